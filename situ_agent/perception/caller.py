"""One question's way to the model: draws views, sends equal requests once, and keeps to time and budget."""

import asyncio
import os
from collections.abc import AsyncIterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from functools import cache

from situ_agent.errors import Skipped, TimedOut
from situ_agent.imaging import Detail, Photo, Renderer, Size, View
from situ_agent.models import Picture, Reply, Request, VisionModel
from situ_agent.models.base import Refit
from situ_agent.models.sharing import SharedCalls
from situ_agent.models.tracing import model_run
from situ_agent.perception.clock import Clock
from situ_agent.results import Usage

Shot = tuple[View, Detail]
_Drawing = tuple[View, Size]

# Each view's share of a budget. One question's views in the default preset add up to about 1.
_BUDGET_SHARES: dict[Detail, float] = {
    "full": 0.35,
    "large": 0.13,
    "overview": 0.1,
    "medium": 0.03,
    "close": 0.04,
    "probe": 0.014,
    "refine": 0.006,
}
_BUDGET_FOR_SEARCH = 0.9
"""The rest is kept for answering from what was found."""
_SMALLEST_VIEW_TOKENS = 64


@cache
def _painters() -> ThreadPoolExecutor:
    """As many threads as cores: more would only hold more half-drawn images."""
    return ThreadPoolExecutor(min(os.cpu_count() or 1, 8), thread_name_prefix="situ-render")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_painters.cache_clear)


class Caller:
    def __init__(self, model: VisionModel, timeout: float, budget: int | None) -> None:
        self.model, self.budget = model, budget
        self.clock = Clock(timeout)
        self._usage = Usage()
        self._images_sent: set[object] = set()
        self._answers: SharedCalls[Reply] = SharedCalls(keep=256)
        self._renderer: Renderer | None = None
        self._users = 0
        self._held = AsyncExitStack()
        self._opening: SharedCalls[None] = SharedCalls(keep=1)

    @property
    def usage(self) -> Usage:
        return self._usage.model_copy(update={"seconds": round(self.clock.seconds, 3)})

    @asynccontextmanager
    async def working_on(self, photo: Photo) -> AsyncIterator[None]:
        """The first path in waits for the question's turn and decodes; the last one out lets go."""
        self._users += 1
        try:
            await self._opening.get("open", lambda: self._open(photo))
            yield
        finally:
            self._users -= 1
            if not self._users:
                self._opening.forget("open")
                self._renderer = None
                self.clock.switch(on=False)
                await self._held.aclose()

    async def _open(self, photo: Photo) -> None:
        try:
            # Downloading and loading weights is not the question's time.
            async with asyncio.timeout(None if self.model.is_embedded else self.clock.timeout):
                await self.model.ready()
        except TimeoutError:
            raise TimedOut(
                f"The server did not reply within the timeout of {self.clock.timeout:g} s."
            ) from None
        await self._held.enter_async_context(self.model.admission.admitted(photo))
        self.clock.switch(on=True)
        self._renderer = Renderer(photo)
        await asyncio.wrap_future(_painters().submit(self._renderer.decode))

    def size_for(self, view: View, detail: Detail) -> Size:
        family = self.model.family
        limit = family.pixel_limit(detail)
        if self.budget is not None:
            tokens = max(self.budget * _BUDGET_SHARES[detail], _SMALLEST_VIEW_TOKENS)
            limit = min(limit, int(tokens) * family.patch**2)
        return family.size_for(view, limit)

    async def send(
        self, name: str, request: Request, shots: Sequence[Shot] = (), *, search: bool = False
    ) -> Reply:
        """`name` labels the run in a trace. A search's reply is also shared with other questions."""
        # Held here: a shared request may outlive the question that began it.
        renderer = self._renderer
        assert renderer, "requests are made inside working_on"
        drawings = [(view, self.size_for(view, detail)) for view, detail in shots]
        request = replace(request, session=shots[0][0].image if shots else "")

        async def fitting() -> Reply:
            sent = drawings
            while True:
                self._charge(sent, _BUDGET_FOR_SEARCH if search else 1.0)
                try:
                    return await self._send(name, request, sent, renderer)
                except Refit as refit:
                    if refit.pixels < _SMALLEST_VIEW_TOKENS * self.model.family.patch**2:
                        raise
                    sent = [(view, self.model.family.size_for(view, refit.pixels)) for view, _ in sent[-1:]]

        shared = self.model.searches if search else self._answers
        return await shared.get((request, *((view.pixel_key, size) for view, size in drawings)), fitting)

    async def _send(self, name: str, request: Request, drawings: list[_Drawing], renderer: Renderer) -> Reply:
        pictures = [
            Picture(await asyncio.wrap_future(_painters().submit(renderer.jpeg, view, size)), size)
            for view, size in drawings
        ]
        request = replace(request, pictures=tuple(pictures))
        async with model_run(name, self.model.name, request) as record, self.clock.holding(self.model.slots):
            reply = await self.model.complete(request)
            record(reply)
        self._usage += Usage(
            requests=reply.requests,
            prompt_tokens=reply.prompt_tokens,
            completion_tokens=reply.completion_tokens,
        )
        return reply

    def _charge(self, drawings: list[_Drawing], share: float) -> None:
        new = {(view.pixel_key, size) for view, size in drawings} - self._images_sent
        tokens = sum(self.model.family.image_tokens(size) for _, size in new)
        if tokens and self.budget is not None and self._usage.image_tokens + tokens > self.budget * share:
            raise Skipped(f"The budget of {self.budget} image tokens is spent.")
        self._images_sent |= new
        self._usage.image_tokens += tokens
