"""What a server takes, learnt from its model list, its refusals and its token counts."""

import math
import re
from dataclasses import dataclass, replace
from typing import Any

from situ_agent.errors import ModelError
from situ_agent.imaging import Size
from situ_agent.models.base import Refit
from situ_agent.models.families import Family
from situ_agent.models.served.faults import Rejected
from situ_agent.replies.messages import TOP_LOGPROBS, Request

_ROOM_FOR_TEXT = 1024
_LEAST_REPLY = 64
_TEMPLATE_TOKENS = 21
"""Qwen2.5-VL's system line, role markers and image markers."""
_LEAST_PLAUSIBLE_CAP = 100
"""Below this many image tokens, the server is just not counting them."""
_ROUGH_TOKEN = re.compile(r"[A-Za-z]{1,10}|\d|[!-/:-@\[-`{-~]{1,2}\n*|\S")

_CONTEXT = re.compile(
    r"(?:context (?:length|size)(?: is(?: only)?)?|model length of|max_model_len)[ =(]+(\d+)"
)
_TOO_LONG = re.compile(r"context (?:length|size|window)|model length|max_model_len|too long")
_TOO_MANY_IMAGES = re.compile(r"at most \d+ image|(?:one|single|too many|multiple) images?|limit.mm")
_NO_PREFIX = re.compile(r"continue_final_message|add_generation_prompt|prefill|assistant|last message")
_NO_SAMPLES = re.compile(r"\bn\b|n_cmpl|completion choice")
_NO_SCHEMA = re.compile(r"response.format|json.schema|schema|structured.output|guided|grammar")
_NO_CHOICES = re.compile(r"structured.output|guided|grammar")
_LOGPROB_CAP = re.compile(r"logprobs.*max allowed: (\d+)")


def text_tokens(request: Request) -> int:
    """An estimate of the prompt without its pictures."""
    turns = (said for turn in request.turns for said in turn)
    text = " ".join((request.system, *turns, request.prompt, request.prefix))
    return len(_ROUGH_TOKEN.findall(text)) + _TEMPLATE_TOKENS + 10 * len(request.turns)


@dataclass
class ServerLimits:
    is_vllm: bool = False
    context: int | None = None
    pixels: int | None = None
    top_logprobs: int = TOP_LOGPROBS
    takes_several_images: bool = True
    takes_prefix: bool = True
    takes_samples: bool = True
    takes_schema: bool = True
    takes_choices: bool = True

    def fitted(self, family: Family) -> Family:
        """The family, with its largest view cut to what this server takes."""
        caps = [family.max_pixels, self.pixels or family.max_pixels]
        if self.context:
            caps.append((self.context - min(_ROOM_FOR_TEXT, self.context // 3)) * family.patch**2)
        return replace(family, max_pixels=min(caps))

    def applied_to(self, request: Request, family: Family) -> Request:
        request = replace(
            request,
            pictures=request.pictures if self.takes_several_images else request.pictures[-1:],
            prefix=request.prefix if self.takes_prefix else "",
            samples=request.samples if self.takes_samples else 1,
            schema=request.schema if self.takes_schema else None,
            choices=request.choices if self.takes_choices else (),
            top_logprobs=self.top_logprobs,
        )
        if not self.context:
            return request
        pictures = sum(family.image_tokens(picture.size) for picture in request.pictures)
        room = self.context - pictures - int(text_tokens(request) * 1.3)
        if room < min(request.max_tokens, _LEAST_REPLY) and len(request.pictures) > 1:
            return self.applied_to(replace(request, pictures=request.pictures[-1:]), family)
        return replace(request, max_tokens=min(request.max_tokens, max(room, _LEAST_REPLY)))

    def learn(self, rejection: Rejected, sent: Request, family: Family) -> None:
        """Note the limit that a refusal names. Raises where only the caller can fix the request."""
        said = str(rejection).lower()
        if rejection.status_code not in (400, 413, 422, 501):
            return
        if cap := _LOGPROB_CAP.search(said):
            if int(cap[1]) < TOP_LOGPROBS - 1:
                raise ModelError(f"{rejection} Start vLLM with --max-logprobs {TOP_LOGPROBS} or more.")
            self.top_logprobs = int(cap[1])
        elif len(sent.pictures) > 1 and _TOO_MANY_IMAGES.search(said):
            self.takes_several_images = False
        elif _TOO_LONG.search(said) or rejection.status_code == 413:
            if context := _CONTEXT.search(said):
                self.context = int(context[1])
            if sent.pictures and self.applied_to(sent, family) == sent:
                pixels = min(math.prod(sent.pictures[-1].size) // 2, self.fitted(family).max_pixels)
                raise Refit(f"{rejection} Raise the server's --max-model-len.", pixels)
        elif sent.schema and _NO_SCHEMA.search(said):
            self.takes_schema = False
        elif sent.choices and _NO_CHOICES.search(said):
            self.takes_choices = False
        elif sent.prefix and _NO_PREFIX.search(said):
            self.takes_prefix = False
        elif sent.samples > 1 and _NO_SAMPLES.search(said):
            self.takes_samples = False


def frame_seen(request: Request, usage: dict[str, Any], family: Family) -> Size | None:
    """The size at which the model saw the picture. It matters only where boxes are in its pixels."""
    if not request.pictures:
        return None
    size = request.pictures[-1].size
    if family.boxes != "pixels" or len(request.pictures) > 1:
        return size
    expected, text = family.image_tokens(size), text_tokens(request)
    prompt = usage.get("prompt_tokens") or 0
    itemised = ((usage.get("prompt_tokens_details") or {}).get("multimodal_tokens") or {}).get("image")
    counted = itemised or prompt - text
    # Only a count that leaves no room for the text is proof; the text's own count is an estimate.
    if counted < _LEAST_PLAUSIBLE_CAP or counted >= expected - (0 if itemised else text * 0.75):
        return size
    # A shrunk image has whole rows and columns, so few sizes are possible and the nearest is exact.
    caps = range(counted * 3 // 4, min(counted * 5 // 4, expected))
    frames = {family.snap(size, tokens * family.patch**2) for tokens in caps}
    return min(frames, key=lambda frame: (abs(family.image_tokens(frame) - counted), frame))
