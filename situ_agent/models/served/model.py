"""A model on vLLM or another server, reached by its address or through a LangChain chat model."""

import asyncio
import math
from contextlib import suppress
from dataclasses import replace
from typing import Any

from cachetools import LRUCache
from langchain_core.runnables import Runnable

from situ_agent.background import per_process
from situ_agent.errors import ModelError, Unavailable
from situ_agent.imaging import Size
from situ_agent.models.base import VisionModel
from situ_agent.models.families import Family
from situ_agent.models.served import frames
from situ_agent.models.served.bodies import Json
from situ_agent.models.served.connection import SESSION_HEADER, AddressConnection, Connection
from situ_agent.models.served.faults import Fault, with_retries
from situ_agent.models.served.limits import ServerLimits
from situ_agent.models.served.reading import image_tokens_in, reply_in
from situ_agent.models.sharing import SharedCalls
from situ_agent.replies.messages import Reply, Request, image_block

LISTING_SECONDS = 10.0


class ServedModel(VisionModel):
    """Adapts each request to what its server has proved to take. `limits` holds what it has learnt."""

    def __init__(
        self, connection: Connection, name: str | None, family: str | Family | None, max_in_flight: int
    ) -> None:
        # Twice the slots, so that the requests of some questions wait while others are being drawn.
        super().__init__(name, family, max_in_flight, max_questions=2 * max_in_flight)
        self.limits = ServerLimits()
        self._connection = connection
        self._given_name, self._given_family = name, self.family
        self._identity: tuple[Any, ...] | None = None
        """What the model list last said of the model."""
        self._is_alias = True
        """Whether a restart could put another model behind the name, and the model list would show it."""
        self._may_have_restarted = False
        self._text_tokens: LRUCache[Request, int] = LRUCache(256)

    @classmethod
    def at(
        cls,
        base_url: str,
        name: str | None,
        api_key: str | None,
        family: str | Family | None,
        max_in_flight: int,
    ) -> "ServedModel":
        """See `VisionModel.connect`."""
        return cls(AddressConnection(base_url, api_key), name, family, max_in_flight)

    @classmethod
    def wrapping(
        cls, chat: Runnable[Any, Any], family: str | Family | None, max_in_flight: int
    ) -> "ServedModel":
        """See `VisionModel.from_chat_model`."""
        # Imported here: the OpenAI client takes a third of the command line's start-up.
        from situ_agent.models.served.chat_models import connection_through

        connection = connection_through(chat)
        return cls(connection, connection.name, family, max_in_flight)

    @per_process
    def _listings(self) -> SharedCalls[None]:
        return SharedCalls(keep=0)

    async def ready(self) -> None:
        """Find the model, and before each later question check that the server still has the same one."""
        if self._identity is None:
            await self._listings.get("first", self._start)
        else:
            await self._check_for_another_model()

    async def _start(self) -> None:
        self._adopt(await with_retries(self._first_listing, attempts=4))

    async def _first_listing(self) -> list[Json]:
        try:
            return await self._listing()
        except Fault as fault:
            # A gateway may have no model list; with a name we can do without.
            if not self._given_name or fault.may_pass or fault.status == 401:
                raise
            return []

    async def _listing(self) -> list[Json]:
        with suppress(TimeoutError):
            async with asyncio.timeout(LISTING_SECONDS):
                return await self._connection.models()
        raise Unavailable(
            f"The server did not list its models within {LISTING_SECONDS:g} s. Is it overloaded?"
        )

    async def _check_for_another_model(self) -> None:
        async def check() -> None:
            try:
                self._adopt(await self._listing())
            except (Fault, Unavailable):
                # If the server is down, the requests themselves say so. If it comes back, check again.
                self._may_have_restarted = True

        if self._is_alias:
            await self._listings.get("again", check)

    def _adopt(self, listing: list[Json]) -> None:
        """Take the model from the server's list. If it is another one, forget all about the last."""
        name = self._given_name or _only_model(listing)
        entry = next((entry for entry in listing if entry["id"] == name), {})
        if len(listing) == 1 and listing[0].get("owned_by") == "llamacpp":
            entry = listing[0]  # llama-server answers to any name.
        meta = entry.get("meta") if isinstance(entry.get("meta"), dict) else None
        context = entry.get("max_model_len") or (meta or {}).get("n_ctx")
        names = [entry.get(key) or "" for key in ("root", "parent", "id")]
        identity = (name, *names, context, meta)
        self._may_have_restarted = False
        if identity == self._identity:
            return
        self._is_alias = bool(self._identity or not self._given_name or entry.get("root") or meta)
        self._identity, self.name, self.root = identity, name, names[0]
        self.limits = ServerLimits(entry.get("owned_by") or "", context if isinstance(context, int) else None)
        if not self._connection.speaks_openai:
            self.limits.refused |= {"n", "continue_final_message"}
        self.family = self._given_family
        self._recognise(*names, name)
        self.family = self.limits.fitted(self.family)
        self.searches.clear()
        self._text_tokens.clear()

    async def complete(self, request: Request) -> Reply:
        replies: list[Reply] = []
        while (have := sum(len(reply.completions) for reply in replies)) < request.samples:
            replies.append(await self._reply_to(replace(request, samples=request.samples - have), seed=have))
        return _merged(replies)

    async def _reply_to(self, request: Request, seed: int) -> Reply:
        sent, body = await with_retries(lambda: self._send_adapting(request, seed))
        if self._may_have_restarted and _may_hold_boxes(sent):
            await self._check_for_another_model()
        return await self._with_frame(reply_in(body, sent), sent, image_tokens_in(body))

    def _form_of(self, request: Request, seed: int) -> tuple[Request, Json]:
        sent = self.limits.applied_to(request, self.family)
        return sent, {"model": self.name, **self.limits.parameters(sent, seed, self.family)}

    async def _send_adapting(self, request: Request, seed: int) -> tuple[Request, Json]:
        """Send the request, and again in another form for as long as a refusal shows what to change."""
        while True:
            sent, parameters = self._form_of(request, seed)
            try:
                return sent, await self._send(sent, parameters)
            except Fault as caught:
                fault = caught
            self._may_have_restarted |= fault.may_pass and self._is_alias
            if fault.status == 404:
                await self._check_for_another_model()
            try:
                self.limits.learn(fault, sent, parameters, self.family)
            finally:
                self.family = self.limits.fitted(self.family)
            if self._form_of(request, seed) != (sent, parameters):
                continue
            if fault.status not in (400, 422) or not (request.schema or request.choices):
                raise fault
            # Servers refuse constraints in too many wordings to know them all.
            plain = await self._send_adapting(replace(request, schema=None, choices=()), seed)
            self.limits.refused |= parameters.keys() - self._form_of(plain[0], seed)[1].keys()
            return plain

    async def _send(self, request: Request, parameters: Json) -> Json:
        messages = request.chat(image_block)
        if request.prefix:
            messages.append({"role": "assistant", "content": request.prefix})
        headers = {SESSION_HEADER: request.session} if request.session else {}
        return await self._connection.chat(messages, parameters, headers)

    async def _with_frame(self, reply: Reply, sent: Request, image_tokens: int) -> Reply:
        """The reply with the size at which its picture was seen. That stays None where it is in doubt."""
        if not sent.pictures:
            return reply
        size = sent.pictures[-1].size
        if self.family.boxes != "pixels":
            return replace(reply, frame=size)
        if len(sent.pictures) > 1 or not reply.prompt_tokens:
            return reply
        expected = frames.whole_patches(size, self.family)
        estimate = image_tokens or reply.prompt_tokens - frames.text_tokens(sent) - self.limits.added_tokens
        if frames.looks_unchanged(expected, estimate, self.family):
            return replace(reply, frame=expected)
        if not _may_hold_boxes(sent):
            return reply
        await self._check_for_another_model()
        if self.family.boxes != "pixels":
            return replace(reply, frame=size)
        if not image_tokens:
            # The same prompt without its picture shows exactly how many of the tokens are text.
            image_tokens = reply.prompt_tokens
            text = replace(sent, pictures=(), max_tokens=1, samples=1, session="")
            if text not in self._text_tokens:
                counting = await self._reply_to(text, seed=0)
                self._text_tokens[text] = counting.prompt_tokens
                self.limits.added_tokens = counting.prompt_tokens - frames.text_tokens(text)
                reply = _merged([reply, replace(counting, completions=())])
            image_tokens -= self._text_tokens[text]
        frame = frames.frame_of(size, image_tokens, self.family)
        self._note_resizing(expected, frame)
        return replace(reply, frame=frame)

    def _note_resizing(self, size: Size, frame: Size | None) -> None:
        if frame and math.prod(frame) < math.prod(size):
            self.limits.stay_under(math.prod(frame))
            self.family = self.limits.fitted(self.family)
        elif frame and frame != size:
            self.limits.enlarges = True


def _may_hold_boxes(request: Request) -> bool:
    """Answers and probes ask for logprobs. Their frames are not worth a further request."""
    return bool(request.pictures) and not request.logprobs


def _only_model(listing: list[Json]) -> str:
    """One model may have several names, and adapters beside it."""
    bases = [entry for entry in listing if not entry.get("parent")]
    if len({entry.get("root") or entry["id"] for entry in bases}) != 1:
        names = [entry["id"] for entry in bases[:20]]
        raise ModelError(f"Name the model with --model or SITU_MODEL. The server has: {names or 'none'}.")
    return str(bases[0]["id"])


def _merged(replies: list[Reply]) -> Reply:
    return Reply(
        tuple(completion for reply in replies for completion in reply.completions),
        prompt_tokens=sum(reply.prompt_tokens for reply in replies),
        completion_tokens=sum(reply.completion_tokens for reply in replies),
        requests=sum(reply.requests for reply in replies),
        frame=replies[0].frame,
    )
