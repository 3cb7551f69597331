"""Asking many questions in one long run: a few at a time, and through a restart of the server."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from typing import TypeVar, Unpack

from situ_agent.errors import InputError, ModelError, SituError, Unavailable
from situ_agent.imaging import ImageInput
from situ_agent.models import Request
from situ_agent.results import Result
from situ_agent.situ import AskOptions, Situ

T = TypeVar("T")

OUTAGE_SECONDS = 600
"""How long to wait for a server to come back: a restart loads the weights again."""
_ATTEMPTS = 3


def has_failed_path(result: Result) -> bool:
    return any(candidate.status == "failed" for candidate in result.candidates)


class Asker:
    """Asks through a `Situ`, so that a failure counts against a question only if the server is well."""

    def __init__(self, situ: Situ, concurrency: int) -> None:
        if concurrency < 1:
            raise InputError("The concurrency must be at least 1.")
        self._situ = situ
        # The embedded model answers one at a time, and a question that waits would use up its timeout.
        self._concurrency = 1 if situ.model.is_embedded else concurrency
        self._weights = ""
        self.outage: Unavailable | None = None
        """Set if `connect` found no server. A finished run needs none, so only `ask` raises it."""

    async def connect(self) -> None:
        """Learn a served model's name and family."""
        try:
            if not self._situ.model.is_embedded:
                async with asyncio.timeout(self._situ.timeout):
                    await self._situ.model.ready()
                self._weights = self._situ.model.root
        except Unavailable as error:
            self.outage = error
        except TimeoutError:
            self.outage = Unavailable(f"The server did not list its models within {self._situ.timeout:g} s.")

    async def for_each(self, items: Iterator[T], work: Callable[[T], Awaitable[None]]) -> None:
        """Work on a few items at a time. `items` may block, and is read no further ahead than needed."""
        reading = asyncio.Lock()

        async def worker() -> None:
            while True:
                async with reading:
                    item = await asyncio.to_thread(next, items, None)
                if item is None:
                    return
                await work(item)

        try:
            async with asyncio.TaskGroup() as group:
                for _ in range(self._concurrency):
                    group.create_task(worker())
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None

    async def ask(
        self,
        images: Sequence[ImageInput],
        question: str,
        options: Sequence[str] | None,
        **more: Unpack[AskOptions],
    ) -> Result | SituError:
        """The result, or this question's own failure. Raises if the model cannot answer anything."""
        if self.outage:
            raise self.outage
        outcome: Result | SituError
        for _ in range(_ATTEMPTS):
            try:
                outcome = await self._situ.aask(images, question, options, **more)
            except InputError as error:
                return error
            except SituError as error:
                outcome = error
            if isinstance(outcome, Result) and not has_failed_path(outcome):
                break
            was_down = await self._wait_for_server()
            retryable = isinstance(outcome, Result) and any(c.retryable for c in outcome.candidates)
            if not (was_down or retryable or isinstance(outcome, Unavailable)):
                break
        if self._weights and self._situ.model.root != self._weights:
            raise ModelError(
                f"The server now runs {self._situ.model.root}, and this run began on {self._weights}. "
                "Serve that again to resume, or use another --out."
            )
        return outcome

    async def _wait_for_server(self) -> bool:
        """Whether it had to wait."""
        model, started, was_down = self._situ.model, time.monotonic(), False
        while True:
            try:
                await model.ready()
                async with model.slots, asyncio.timeout(model.default_timeout):
                    await model.complete(Request("Hello.", max_tokens=1))
                return was_down
            except (Unavailable, TimeoutError) as error:
                if time.monotonic() - started > OUTAGE_SECONDS:
                    reason = str(error) or "The server does not reply."
                    raise Unavailable(f"{reason} Run the same command again to resume.") from None
                was_down = True
                await asyncio.sleep(1)
