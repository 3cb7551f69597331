"""A question's deadline."""

import asyncio
import time
from collections.abc import Coroutine, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, TypeVar

from situ_agent.errors import TimedOut

T = TypeVar("T")

_SEARCH_SHARE = 0.75
"""The rest of the time is kept for answering from what was found."""
_LEAST_WAIT = 0.02


class Deadline:
    """The clock starts at once. Unless `counts_queue`, it stands still while the question only waits."""

    def __init__(self, timeout: float, *, counts_queue: bool) -> None:
        self.timeout, self._counts_queue = timeout, counts_queue
        self._spent, self._since = 0.0, time.monotonic()
        self._pauses = self._in_flight = 0
        self._racing: set[asyncio.Task[Any]] = set()

    @property
    def seconds(self) -> float:
        is_running = self._in_flight or not self._pauses
        return self._spent + (time.monotonic() - self._since if is_running else 0.0)

    @property
    def has_passed(self) -> bool:
        return self.seconds >= self.timeout

    @contextmanager
    def _while(self, *, pauses: int = 0, in_flight: int = 0) -> Iterator[None]:
        def change(sign: int) -> None:
            self._spent, self._since = self.seconds, time.monotonic()
            self._pauses += sign * pauses
            self._in_flight += sign * in_flight

        change(1)
        try:
            yield
        finally:
            change(-1)

    def loading(self) -> AbstractContextManager[None]:
        """While weights are loaded, which no timeout counts."""
        return self._while(pauses=1)

    def queueing(self) -> AbstractContextManager[None]:
        """While the question, or one of its requests, waits behind other questions."""
        return self._while(pauses=not self._counts_queue)

    def requesting(self) -> AbstractContextManager[None]:
        """While a request is with the model. That time always counts."""
        return self._while(in_flight=1)

    async def race(self, work: Coroutine[Any, Any, T], *, search: bool = False) -> T:
        """The result of `work`, which is cancelled if the deadline comes first. A search's comes earlier."""
        task, limit = asyncio.create_task(work), self.timeout * (_SEARCH_SHARE if search else 1.0)
        self._racing.add(task)
        try:
            while not task.done() and (left := limit - self.seconds) > 0:
                await asyncio.wait([task], timeout=max(left, _LEAST_WAIT))
            if task.done():
                return task.result()
            raise TimedOut(f"The timeout of {self.timeout:g} s passed.")
        finally:
            self._racing.remove(task)
            task.cancel()

    def end(self) -> None:
        """Stop all work now. A graph that runs in threads cannot be cancelled in any other way."""
        self._spent = self.timeout
        for task in self._racing:
            task.cancel()
