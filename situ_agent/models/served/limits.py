"""What a server takes, learnt from its model list and its refusals, and a request put in that form."""

import json
import math
import re
from dataclasses import dataclass, field, replace

from situ_agent.models.base import Refit
from situ_agent.models.families import Family
from situ_agent.models.served.bodies import Json
from situ_agent.models.served.faults import Fault
from situ_agent.models.served.frames import text_tokens
from situ_agent.models.served.reading import LOGPROBS_FIX
from situ_agent.replies.messages import TOP_LOGPROBS, Request

_ROOM_FOR_TEXT = 1024
_LEAST_REPLY = 64
_UNDER_THE_CAP = 0.93
"""A server's cap on pixels is known only to within a row of patches, so stay safely under it."""

_LEAST_CAP = 448 * 448
"""A refusal of a picture this small has some other cause, and must not shrink all later views."""

_REFUSALS = (400, 413, 422, 501)
_SOUNDS_LIKE_A_REFUSAL = re.compile(
    r"support|allowed|invalid|unexpected keyword|exceed|must|too (?:large|many)"
)
"""llama-server and Ollama refuse some requests with a 500, and a chat model may raise without a status."""
_CONTEXT = re.compile(
    r"(?:context (?:length|size)(?: is(?: only)?)?|model length of|max_model_len)[ =(]+(\d+)"
)
_TOO_LONG = re.compile(r"context (?:length|size|window)|model length|max_model_len|too long")
_ENCODER_CACHE = re.compile(r"(\d+)\D+encoder cache size\D+(\d+)")
_TOO_LARGE = re.compile(r"encoder cache|image.{0,60}(?:too (?:large|big)|exceed)|too large to process")
_TOO_MANY_IMAGES = re.compile(r"at most \d+ image|(?:one|single|too many|multiple) images?|limit.mm")
_NO_SYSTEM = re.compile(r"system (?:role|message|prompt)|developer instruction|roles must alternate")
_CONSTRAINT = r"|structured.output|guided|grammar"
_OPTIONAL = {
    "response_format": r"response.format|schema" + _CONSTRAINT,
    **{name: name + _CONSTRAINT for name in ("structured_outputs", "grammar", "regex")},
    "continue_final_message": r"continue_final_message|add_generation_prompt|prefill|assistant|last message",
    "n": r"(?<!\\)\bn\b|n_cmpl|completion choice|multiple candidates",
    "chat_template_kwargs": r"chat_template_kwargs|enable_thinking",
    "reasoning_effort": r"reasoning|\bthink",
    "max_tokens": r"max_completion_tokens|keyword argument 'max_tokens'",
    # Not a complaint about its value: without a temperature, later requests would not be greedy.
    "temperature": r"temperature.*(?:support|permit)|\bun(?:supported|recog|known|expected).*temperature",
    **{name: name.replace("_", ".?") for name in ("top_k", "top_p", "repetition_penalty", "seed")},
}
"""The parameters that a request can do without, and the words in which servers refuse each."""


@dataclass
class ServerLimits:
    owner: str = ""
    """The model list's `owned_by`, which names the server: "vllm", "llamacpp" or "sglang"."""
    context: int | None = None
    pixels: int | None = None
    """The largest picture that the server is known to take unchanged."""
    enlarges: bool = False
    added_tokens: int = 0
    """How far its count of a prompt's text is above the estimate, as when a gateway adds instructions."""
    top_logprobs: int = TOP_LOGPROBS
    takes_several_images: bool = True
    takes_system: bool = True
    refused: set[str] = field(default_factory=set)
    """Parameters that are no longer sent."""

    def fitted(self, family: Family) -> Family:
        """The family, with its largest view cut to what this server takes."""
        caps = [family.max_pixels, self.pixels or family.max_pixels]
        if self.context:
            caps.append((self.context - min(_ROOM_FOR_TEXT, self.context // 3)) * family.patch**2)
        return replace(family, max_pixels=min(caps))

    def stay_under(self, pixels: float) -> int:
        """Note a cap on a picture's pixels, and return the size that is safe."""
        safe = int(min(pixels * _UNDER_THE_CAP, self.pixels or math.inf))
        self.pixels = max(safe, _LEAST_CAP)
        return safe

    def applied_to(self, request: Request, family: Family) -> Request:
        """The request without what the server refuses, and with a reply that fits its context."""
        request = replace(
            request,
            pictures=request.pictures if self.takes_several_images else request.pictures[-1:],
            prefix="" if "continue_final_message" in self.refused else request.prefix,
            samples=1 if "n" in self.refused else request.samples,
            top_logprobs=self.top_logprobs,
        )
        if request.system and not self.takes_system:
            request = replace(request, system="", prompt=f"{request.system}\n\n{request.prompt}")
        if not self.context:
            return request
        pictures = sum(family.image_tokens(picture.size) for picture in request.pictures)
        room = self.context - pictures - int(text_tokens(request) * 1.3)
        if room < min(request.max_tokens, _LEAST_REPLY) and len(request.pictures) > 1:
            return self.applied_to(replace(request, pictures=request.pictures[-1:]), family)
        return replace(request, max_tokens=min(request.max_tokens, max(room, _LEAST_REPLY)))

    def parameters(self, request: Request, seed: int, family: Family) -> Json:
        """Everything in the request's body but its model and messages."""
        length = "max_completion_tokens" if "max_tokens" in self.refused else "max_tokens"
        body: Json = {
            length: request.max_tokens,
            "temperature": request.temperature,
            "top_p": 1.0,
            "seed": seed,
        }
        if request.samples > 1:
            body["n"] = request.samples
        if request.logprobs:
            body |= {"logprobs": True, "top_logprobs": request.top_logprobs}
        if self.owner == "vllm":
            # Or the model's own generation config applies.
            body |= {"repetition_penalty": 1.0, "top_k": 0}
        if family.thinks:
            body["chat_template_kwargs"] = {"enable_thinking": False}
            if self.owner not in ("vllm", "llamacpp", "sglang"):
                body["reasoning_effort"] = "none"  # The only switch that Ollama reads.
        if request.prefix:
            body |= {"continue_final_message": True, "add_generation_prompt": False}
        if request.schema:
            schema = {"name": request.schema.name, "schema": json.loads(request.schema.text)}
            body["response_format"] = {"type": "json_schema", "json_schema": schema}
        if request.choices:
            body |= self._one_of(request.choices)
        return {name: value for name, value in body.items() if name not in self.refused}

    def _one_of(self, choices: tuple[str, ...]) -> Json:
        """Not as a JSON schema, under which a letter merges with its quotation mark into another token."""
        if self.owner == "llamacpp":
            return {"grammar": "root ::= " + " | ".join(json.dumps(c, ensure_ascii=False) for c in choices)}
        if self.owner == "sglang":
            return {"regex": f"({'|'.join(map(re.escape, choices))})"}
        return {"structured_outputs": {"choice": list(choices)}}

    def learn(self, fault: Fault, sent: Request, parameters: Json, family: Family) -> None:
        """Note the limit that a refusal names. Raises `Refit` where the picture has to be smaller."""
        said = fault.said
        if not (
            fault.status in _REFUSALS or (fault.status in (0, 500) and _SOUNDS_LIKE_A_REFUSAL.search(said))
        ):
            return
        largest = max((math.prod(picture.size) for picture in sent.pictures), default=0)
        named = {
            name: found.start()
            for name in parameters.keys() & _OPTIONAL.keys()
            if (found := re.search(_OPTIONAL[name], said))
        }
        if len(sent.pictures) > 1 and _TOO_MANY_IMAGES.search(said):
            self.takes_several_images = False
        elif _TOO_LONG.search(said):
            if context := _CONTEXT.search(said):
                self.context = int(context[1])
            if sent.pictures and self.applied_to(sent, family) == sent:
                pixels = min(math.prod(sent.pictures[-1].size) // 2, self.fitted(family).max_pixels)
                raise Refit(f"{fault} Raise the server's --max-model-len.", pixels)
        elif largest and (_TOO_LARGE.search(said) or fault.status == 413):
            tokens = _ENCODER_CACHE.search(said)
            share = min(int(tokens[2]) / max(int(tokens[1]), 1), 1) if tokens else 0.5
            raise Refit(f"{fault} Let the server take larger images.", self.stay_under(largest * share))
        elif sent.logprobs and "logprobs" in said:
            # Entropy uses five, which is also the most that several hosted APIs give.
            self.top_logprobs = TOP_LOGPROBS - 1
            if sent.top_logprobs == self.top_logprobs:
                raise Fault(f"{fault} {LOGPROBS_FIX}")
        elif sent.system and _NO_SYSTEM.search(said):
            self.takes_system = False
        elif named:
            self.refused.add(min(named, key=named.__getitem__))
