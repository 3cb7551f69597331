"""A transformers model in this process: queues requests, and hands alike ones to the engine together."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from situ_agent.errors import ModelError
from situ_agent.models.base import VisionModel
from situ_agent.models.families import Family
from situ_agent.replies.messages import Reply, Request

if TYPE_CHECKING:
    from situ_agent.models.embedded.engine import Engine

_GATHERING_SECONDS = 0.05
"""Long enough for the rest of a scan's tiles to be drawn and join the batch."""


class _Job(NamedTuple):
    request: Request
    reply: "asyncio.Future[Reply]"

    @property
    def shape(self) -> object:
        """Equal for requests that differ only in their pixels."""
        return replace(self.request, pictures=(), session=""), [
            picture.size for picture in self.request.pictures
        ]


class EmbeddedModel(VisionModel):
    default_timeout = 600.0
    is_embedded = True

    def __init__(self, name: str, family: str | Family | None, device: str | None, exact: bool) -> None:
        # One question at a time: they share the processor, so two would each take twice as long.
        super().__init__(name, family, max_in_flight=64, max_questions=1)
        self._device, self.exact = device, exact
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="situ-model")
        self._engine: Engine
        self._queue: list[_Job] = []
        self._worker: asyncio.Task[None] | None = None

    async def _start(self) -> None:
        await asyncio.wrap_future(self._thread.submit(self._load))

    def _load(self) -> None:
        try:
            from situ_agent.models.embedded.engine import Engine
        except ImportError as error:
            raise ModelError(
                f"The embedded model needs {error.name}: install situ-agent with its [local] extra, "
                "or set SITU_BASE_URL to a server."
            ) from None
        try:
            self._engine = Engine(self.name, self._device, self.exact)
        except (OSError, ValueError, ImportError, RuntimeError, AssertionError) as error:
            raise ModelError(
                f"Cannot load the model {self.name}: {' '.join(str(error).split())[:300]}"
            ) from None
        self._recognise(self.name, self._engine.architecture)
        self.family = self._engine.fitted(self.family)

    async def complete(self, request: Request) -> Reply:
        job = _Job(request, asyncio.get_running_loop().create_future())
        self._queue.append(job)
        if self._worker is None or self._worker.done():
            self._worker = asyncio.create_task(self._work())
        return await job.reply

    async def _work(self) -> None:
        await asyncio.sleep(_GATHERING_SECONDS)
        while batch := self._next_batch():
            try:
                outcomes: list[Reply | Exception] = [
                    *await asyncio.wrap_future(self._thread.submit(self._run, batch))
                ]
            except Exception as error:
                outcomes = [ModelError(f"The embedded model failed: {error!r}") for _ in batch]
            for job, outcome in zip(batch, outcomes, strict=True):
                if job.reply.done():
                    continue
                if isinstance(outcome, Reply):
                    job.reply.set_result(outcome)
                else:
                    job.reply.set_exception(outcome)

    def _run(self, batch: list[_Job]) -> list[Reply]:
        requests = [job.request for job in batch]
        return self._engine.complete(requests, abandoned=lambda: all(job.reply.done() for job in batch))

    def _next_batch(self) -> list[_Job]:
        waiting = [job for job in self._queue if not job.reply.done()]
        batch = [job for job in waiting if job.shape == waiting[0].shape][: self._engine.batch_size]
        taken = {job.reply for job in batch}
        self._queue = [job for job in waiting if job.reply not in taken]
        return batch
