"""The queue in front of an engine, and the thread that it computes on."""

import asyncio
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from situ_agent.errors import ModelError
from situ_agent.models.embedded.batch import Prompt
from situ_agent.models.embedded.engine import Engine
from situ_agent.models.embedded.forking import between_forks
from situ_agent.replies.messages import Reply, Request

T = TypeVar("T")


@dataclass
class _Job:
    request: Request
    reply: "asyncio.Future[Reply]"
    prompt: Prompt | None = None


class Worker:
    """Belongs to one process and one event loop.

    It never waits for a batch to fill: the requests that arrive while it reads a picture join that one.
    """

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="situ-model")
        self._queue: deque[_Job] = deque()
        self._task: asyncio.Task[None] | None = None

    async def complete(self, request: Request) -> Reply:
        job = _Job(request, asyncio.get_running_loop().create_future())
        self._queue.append(job)
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._work())
        return await job.reply

    async def _work(self) -> None:
        while self._queue:
            jobs = await self._gather()
            with _failing(jobs):
                await self._decode([job for job in jobs if not job.reply.done()])

    async def _gather(self) -> list[_Job]:
        """Take jobs from the queue and read their pictures, for as long as they fit in one batch."""
        jobs: list[_Job] = []
        while self._queue:
            job = self._queue[0]
            if not (job.prompt or job.reply.done()):
                with _failing([job]):
                    job.prompt = await self._compute([job], partial(self._engine.prepare, job.request))
            if not job.reply.done():
                if jobs and not self._engine.can_batch(_prompts([*jobs, job])):
                    break
                jobs.append(job)
            self._queue.popleft()
        return jobs

    async def _decode(self, jobs: list[_Job]) -> None:
        batch = self._engine.batch(_prompts(jobs))
        while len(done := {index for index, job in enumerate(jobs) if job.reply.done()}) < len(jobs):
            for index, reply in (await self._compute(jobs, partial(batch.step, done))).items():
                if not jobs[index].reply.done():
                    jobs[index].reply.set_result(reply)

    async def _compute(self, jobs: Sequence[_Job], work: Callable[[], T]) -> T:
        self._engine.is_abandoned = lambda: all(job.reply.done() for job in jobs)
        return await asyncio.wrap_future(self._thread.submit(between_forks, work))


def _prompts(jobs: Sequence[_Job]) -> list[Prompt]:
    return [job.prompt for job in jobs if job.prompt]


@contextmanager
def _failing(jobs: Sequence[_Job]) -> Iterator[None]:
    """Hand an error to the jobs that caused it, so that the rest of the queue goes on."""
    try:
        yield
    except Exception as error:
        message = str(error) if isinstance(error, ModelError) else f"The embedded model failed: {error!r}"
        for job in jobs:
            if not job.reply.done():
                job.reply.set_exception(ModelError(message))
