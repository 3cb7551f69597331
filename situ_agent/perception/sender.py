"""One question's requests: draws their views, sends equal ones once, and keeps to the budget."""

import asyncio
import os
import zlib
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from situ_agent.background import once_per_process
from situ_agent.errors import Skipped
from situ_agent.imaging import Detail, Photo, Renderer, Size, View
from situ_agent.models import Picture, Reply, Request, VisionModel
from situ_agent.models.base import Refit
from situ_agent.models.sharing import SharedCalls
from situ_agent.models.tracing import model_run
from situ_agent.perception.deadline import Deadline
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


@once_per_process
def _painters() -> ThreadPoolExecutor:
    """As many threads as cores: more would only hold more half-drawn images."""
    return ThreadPoolExecutor(min(os.cpu_count() or 1, 8), thread_name_prefix="situ-render")


class Sender:
    def __init__(self, model: VisionModel, deadline: Deadline, budget: int | None) -> None:
        self.model, self.deadline, self.budget = model, deadline, budget
        self.usage = Usage()
        """Requests and their tokens. Distinct image tokens are in `images_sent`."""
        self.images_sent: dict[str, int] = {}
        """The tokens of each distinct picture."""
        self.renderers: dict[str, Renderer] = {}
        """By the photo's key. They hold decoded pixels, so they are dropped whenever the question waits."""
        self._replies: SharedCalls[Reply] = SharedCalls(keep=256)

    async def decode(self, photo: Photo) -> None:
        """Make a photo's views ready to send. A damaged file raises here, before any of them is."""
        renderer = self.renderers.setdefault(photo.key, Renderer(photo))
        await asyncio.wrap_future(_painters().submit(renderer.decode))

    def size_for(self, view: View, detail: Detail) -> Size:
        family = self.model.family
        limit = family.pixel_limit(detail)
        if self.budget is not None:
            tokens = max(
                self.budget * _BUDGET_SHARES[detail] / (len(self.renderers) or 1), _SMALLEST_VIEW_TOKENS
            )
            limit = min(limit, int(tokens) * family.patch**2)
        return family.size_for(view, limit)

    async def send(
        self,
        name: str,
        request: Request,
        shots: Sequence[Shot] = (),
        *,
        share_if: Callable[[Reply], object] | None = None,
    ) -> Reply:
        """`name` labels the run in a trace. `share_if` marks a search, whose reply other questions reuse.

        It says whether the reply could be read. One that could not is never kept for them.
        """
        drawings = [(view, self.size_for(view, detail)) for view, detail in shots]
        # Held here: a shared request may outlive the question that began it.
        renderers = dict(self.renderers)
        request = replace(request, session=shots[0][0].image if shots else "")
        key = (request, *((view.pixel_key, size) for view, size in drawings))

        async def fitting() -> Reply:
            sent = drawings
            while True:
                self._charge(sent, _BUDGET_FOR_SEARCH if share_if else 1.0)
                try:
                    return await self._send(name, request, sent, renderers)
                except Refit as refit:
                    if refit.pixels < _SMALLEST_VIEW_TOKENS * self.model.family.patch**2:
                        raise
                    sent = [(view, self.model.family.size_for(view, refit.pixels)) for view, _ in sent[-1:]]

        async def shared() -> Reply:
            return await (self.model.searches.get(key, fitting, share_if) if share_if else fitting())

        return await self._replies.get(key, shared)

    async def _send(
        self, name: str, request: Request, drawings: list[_Drawing], renderers: dict[str, Renderer]
    ) -> Reply:
        pictures = [
            Picture(
                await asyncio.wrap_future(_painters().submit(renderers[view.image].jpeg, view, size)), size
            )
            for view, size in drawings
        ]
        request = replace(request, pictures=tuple(pictures))
        async with model_run(name, self.model.name, request) as record:
            with self.deadline.queueing():
                async with self.model.slots:
                    with self.deadline.requesting():
                        reply = await self.model.complete(request)
            record(reply)
        self.usage += Usage(
            requests=reply.requests,
            prompt_tokens=reply.prompt_tokens,
            completion_tokens=reply.completion_tokens,
        )
        return reply

    def tokens_of(self, drawings: Sequence[_Drawing]) -> dict[str, int]:
        """Each picture's image tokens, under a short name that is the same in every process."""
        return {
            f"{zlib.crc32(repr((view.pixel_key, size)).encode()):x}": self.model.family.image_tokens(size)
            for view, size in drawings
        }

    def _charge(self, drawings: list[_Drawing], share: float) -> None:
        sent = self.images_sent | self.tokens_of(drawings)
        if self.budget is not None and sent != self.images_sent and sum(sent.values()) > self.budget * share:
            raise Skipped(f"The budget of {self.budget} image tokens is spent.")
        self.images_sent = sent
