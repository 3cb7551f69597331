"""A question's deadline. Its clock stands still while all its requests wait behind other questions'."""

import asyncio
import time
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager
from typing import Any, TypeVar

from situ_agent.errors import TimedOut

T = TypeVar("T")

_SEARCH_SHARE = 0.75
"""The rest of the time is kept for answering from what was found."""


class Clock:
    def __init__(self, timeout: float) -> None:
        self.timeout = timeout
        self._spent = 0.0
        self._since: float | None = None
        self._is_on = False
        self._queued = self._in_flight = 0
        self._timers: list[asyncio.TimerHandle] = []
        self._loop = asyncio.get_running_loop()
        self._alarms: dict[float, asyncio.Future[None]] = {
            share: self._loop.create_future() for share in (_SEARCH_SHARE, 1.0)
        }

    @property
    def seconds(self) -> float:
        return self._spent + (0.0 if self._since is None else time.monotonic() - self._since)

    @property
    def has_run_out(self) -> bool:
        return self._alarms[1.0].done()

    def switch(self, *, on: bool) -> None:
        self._is_on = on
        self._update()

    @asynccontextmanager
    async def holding(self, slots: asyncio.Semaphore) -> AsyncIterator[None]:
        """Hold one of the model's slots for a request."""
        self._update(queued=1)
        try:
            await slots.acquire()
        finally:
            self._update(queued=-1)
        self._update(in_flight=1)
        try:
            yield
        finally:
            slots.release()
            self._update(in_flight=-1)

    async def race(self, work: Coroutine[Any, Any, T], *, search: bool = False) -> T:
        """The result of `work`, which is cancelled if the deadline comes first."""
        task, alarm = asyncio.create_task(work), self._alarms[_SEARCH_SHARE if search else 1.0]
        try:
            if not alarm.done():
                await asyncio.wait((task, alarm), return_when=asyncio.FIRST_COMPLETED)
            if task.done():
                return task.result()
            raise TimedOut(f"The timeout of {self.timeout:g} s passed.")
        finally:
            task.cancel()

    def _update(self, queued: int = 0, in_flight: int = 0) -> None:
        self._queued += queued
        self._in_flight += in_flight
        self._spent, self._since = self.seconds, None
        while self._timers:
            self._timers.pop().cancel()
        if self._is_on and (self._in_flight or not self._queued):
            self._since = time.monotonic()
            self._timers = [
                self._loop.call_later(self.timeout * share - self._spent, alarm.set_result, None)
                for share, alarm in self._alarms.items()
                if not alarm.done()
            ]
