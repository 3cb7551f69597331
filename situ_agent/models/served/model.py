"""A model on vLLM or another OpenAI-compatible server, called through langchain-openai."""

import asyncio
import contextvars
import json
from dataclasses import replace
from typing import Any

import openai
from langchain_core.messages import convert_to_messages
from langchain_core.outputs import Generation, LLMResult
from langchain_openai import ChatOpenAI
from langsmith import tracing_context
from pydantic import SecretStr

from situ_agent.errors import InputError, ModelError
from situ_agent.models.base import VisionModel
from situ_agent.models.families import Family
from situ_agent.models.served.faults import Rejected, with_retries
from situ_agent.models.served.limits import ServerLimits, frame_seen
from situ_agent.replies.messages import TOP_LOGPROBS, Completion, Position, Reply, Request, image_block

NO_LOGPROBS = (
    f"The server returned no logprobs. Start vLLM with --max-logprobs {TOP_LOGPROBS} or more, "
    "and check that no proxy removes them."
)
_NO_KEY = "EMPTY"
_SHRINK_MARGIN = 0.93
"""A server's pixel cap is known only to within a row of patches, so stay safely under it."""


class ServedModel(VisionModel):
    def __init__(self, chat: ChatOpenAI, name: str | None, family: str | Family | None, max_in_flight: int):
        # Twice the slots, so that the requests of some questions wait while others are being drawn.
        super().__init__(name, family, max_in_flight, max_questions=2 * max_in_flight)
        # A client of our own: theirs may belong to another event loop, and would retry under our retries.
        self._client = chat.root_async_client.with_options(
            max_retries=0,
            timeout=chat.request_timeout or openai.Timeout(None, connect=10),
            http_client=chat.http_async_client or openai.DefaultAsyncHttpxClient(),
        )
        ours = {"root_async_client": self._client, "async_client": self._client.chat.completions}
        fixed = {"disable_streaming": True, "streaming": False, "use_responses_api": False, "cache": False}
        unset = dict.fromkeys(("max_tokens", "n", "logprobs", "top_logprobs", "stop"))
        self._chat = chat.model_copy(update=ours | fixed | unset)
        self.limits = ServerLimits()

    @classmethod
    def at(
        cls,
        base_url: str,
        name: str | None,
        api_key: str | None,
        family: str | Family | None,
        max_in_flight: int,
    ) -> "ServedModel":
        address = base_url.strip().rstrip("/").removesuffix("/chat/completions")
        address = address if "://" in address else f"http://{address}"
        if not address.startswith(("http://", "https://")):
            raise InputError("The server's address must look like http://localhost:8000/v1.")
        address = address if address.count("/") > 2 else f"{address}/v1"
        try:
            # An explicit key, so that OPENAI_API_KEY is never sent to another server.
            chat = ChatOpenAI(base_url=address, api_key=SecretStr((api_key or _NO_KEY).strip()))
        except Exception:
            raise InputError("The server's address must look like http://localhost:8000/v1.") from None
        return cls(chat, name, family, max_in_flight)

    @classmethod
    def wrapping(cls, chat: ChatOpenAI, family: str | Family | None, max_in_flight: int) -> "ServedModel":
        if not isinstance(chat, ChatOpenAI):
            raise InputError(f"from_chat_model takes a ChatOpenAI, not {type(chat).__name__}.")
        return cls(
            chat, chat.model_name if "model_name" in chat.model_fields_set else None, family, max_in_flight
        )

    async def _start(self) -> None:
        try:
            listing = await with_retries(self._list_models, self._client, attempts=4)
        except Rejected as rejection:
            # A gateway may have no model list; with a name we can do without.
            if not self.name or rejection.status_code == 401:
                raise
            listing = []
        if not self.name:
            names = [entry["id"] for entry in listing if not entry.get("parent")]
            if len({entry.get("root") or entry["id"] for entry in listing if entry["id"] in names}) != 1:
                raise ModelError(
                    f"Name the model with --model or SITU_MODEL. The server has: {names or 'none'}."
                )
            self.name = names[0]
        entry = next((entry for entry in listing if entry["id"] == self.name), {})
        self.root = entry.get("root") or ""
        self._recognise(self.root, entry.get("parent") or "", self.name)
        self.limits.context = entry.get("max_model_len")
        self.limits.is_vllm = entry.get("owned_by") == "vllm"
        self.family = self.limits.fitted(self.family)

    async def _list_models(self) -> list[dict[str, Any]]:
        return [model.to_dict() for model in (await self._client.models.list(timeout=10)).data]

    async def complete(self, request: Request) -> Reply:
        replies: list[Reply] = []
        while (have := sum(len(reply.completions) for reply in replies)) < request.samples:
            replies.append(await self._adapting(replace(request, samples=request.samples - have), seed=have))
        return Reply(
            tuple(completion for reply in replies for completion in reply.completions),
            prompt_tokens=sum(reply.prompt_tokens for reply in replies),
            completion_tokens=sum(reply.completion_tokens for reply in replies),
            requests=len(replies),
            frame=replies[0].frame,
        )

    async def _adapting(self, request: Request, seed: int) -> Reply:
        """Send the request, and again in a form that the server takes if it names a limit."""
        while True:
            sent = self.limits.applied_to(request, self.family)
            try:
                return await with_retries(lambda sent=sent: self._send(sent, seed), self._client)  # type: ignore[misc]
            except Rejected as rejection:
                self.limits.learn(rejection, sent, self.family)
                self.family = self.limits.fitted(self.family)
                if self.limits.applied_to(request, self.family) == sent:
                    raise

    async def _send(self, request: Request, seed: int) -> Reply:
        # In an empty context, a parent graph's callbacks and tracer never see the full-size pictures.
        result = await asyncio.create_task(self._generate(request, seed), context=contextvars.Context())
        completions = tuple(map(_completion, result.generations[0][: request.samples]))
        if not completions:
            raise ModelError("The server's reply held no choices.")
        spoke = [completion for completion in completions if completion.text]
        if request.logprobs and spoke and not any(p.top for c in spoke for p in c.positions):
            raise ModelError(NO_LOGPROBS)
        usage = (result.llm_output or {}).get("token_usage") or {}
        frame = frame_seen(request, usage, self.family)
        if frame and frame != request.pictures[-1].size:
            self.limits.pixels = int(frame[0] * frame[1] * _SHRINK_MARGIN)
            self.family = self.limits.fitted(self.family)
        return Reply(
            completions, usage.get("prompt_tokens") or 0, usage.get("completion_tokens") or 0, 1, frame
        )

    async def _generate(self, request: Request, seed: int) -> LLMResult:
        messages = request.chat(image_block)
        # In the body, since ChatOpenAI would rename it to a field that older servers refuse.
        body: dict[str, Any] = {"max_tokens": request.max_tokens}
        if self.limits.is_vllm:
            body |= {"repetition_penalty": 1.0, "top_k": 0}
        if self.family.thinks:
            body["chat_template_kwargs"] = {"enable_thinking": False}
        if request.prefix:
            messages.append({"role": "assistant", "content": request.prefix})
            body |= {"continue_final_message": True, "add_generation_prompt": False}
        if request.schema:
            schema = {"name": request.schema.name, "schema": json.loads(request.schema.text)}
            body["response_format"] = {"type": "json_schema", "json_schema": schema}
        if request.choices:
            body["structured_outputs"] = {"choice": list(request.choices)}
        options: dict[str, Any] = {"temperature": request.temperature, "top_p": 1.0, "seed": seed}
        if request.samples > 1:
            options["n"] = request.samples
        if request.logprobs:
            options |= {"logprobs": True, "top_logprobs": request.top_logprobs}
        with tracing_context(enabled=False):
            return await self._chat.agenerate(
                [convert_to_messages(messages)],
                model=self.name,
                extra_body=body | dict(self._chat.extra_body or {}),
                extra_headers={"X-Session-ID": request.session} if request.session else None,
                **options,
            )


def _completion(generation: Generation) -> Completion:
    info = generation.generation_info or {}
    positions = tuple(
        Position(
            entry["token"],
            _logprob(entry),
            tuple((rival["token"], _logprob(rival)) for rival in entry.get("top_logprobs") or ()),
        )
        for entry in (info.get("logprobs") or {}).get("content") or ()
    )
    return Completion(generation.text, positions, info.get("finish_reason") in ("length", "content_filter"))


def _logprob(entry: dict[str, Any]) -> float:
    """JSON has no NaN, so servers write null."""
    return float("nan" if entry.get("logprob") is None else entry["logprob"])
