"""The one event loop that all model work runs on.

HTTP clients and semaphores belong to a loop. Keeping them on this one lets a model be shared by sync
callers, threads and any number of the application's own loops.
"""

import asyncio
import os
import threading
import time
from collections.abc import AsyncIterator, Coroutine, Iterator
from concurrent.futures import Future
from contextlib import asynccontextmanager
from functools import cache
from queue import SimpleQueue
from typing import Any, TypeVar

from situ_agent.errors import SituError

T = TypeVar("T")
_THREAD_NAME = "situ-loop"
_starting = threading.Lock()


@cache
def _loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name=_THREAD_NAME, daemon=True).start()
    return loop


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_loop.cache_clear)


def _submit(work: Coroutine[Any, Any, T]) -> Future[T]:
    with _starting:
        return asyncio.run_coroutine_threadsafe(work, _loop())


def _submit_to_block_on(work: Coroutine[Any, Any, T]) -> Future[T]:
    if threading.current_thread().name == _THREAD_NAME:
        work.close()
        raise SituError("A blocking call inside an async action would hang. Await its async form instead.")
    return _submit(work)


async def on_background(work: Coroutine[Any, Any, T]) -> T:
    """Await `work` on the background loop. Cancelling the caller cancels it."""
    return await asyncio.wrap_future(_submit(work))


def run_sync(work: Coroutine[Any, Any, T]) -> T:
    """Block on `work`. Ctrl-C cancels it."""
    future = _submit_to_block_on(work)
    try:
        return future.result()
    finally:
        future.cancel()


def iterate_sync(items: AsyncIterator[T]) -> Iterator[T]:
    """Iterate `items` from sync code. Leaving the loop early cancels the producer."""
    queue: SimpleQueue[tuple[T] | None] = SimpleQueue()

    async def produce() -> None:
        async for item in items:
            queue.put((item,))

    future = _submit_to_block_on(produce())
    future.add_done_callback(lambda _: queue.put(None))
    try:
        for (item,) in iter(queue.get, None):
            yield item
        future.result()
    finally:
        future.cancel()


@asynccontextmanager
async def holding(places: asyncio.Semaphore) -> AsyncIterator[None]:
    """Hold a place of one of the background loop's semaphores, from any loop."""
    entered: Future[None] = Future()
    entered.set_running_or_notify_cancel()

    # Referred to from here, or the waiting task would be collected as garbage.
    never = asyncio.Event()

    async def hold() -> None:
        async with places:
            entered.set_result(None)
            await never.wait()

    holder = _submit(hold())
    try:
        await asyncio.wrap_future(entered)
        yield
    finally:
        holder.cancel()


class Pace:
    """Spaces out starts. A burst of them would hold up an event loop for as long as all of them take."""

    def __init__(self, seconds: float) -> None:
        self._seconds, self._next, self._lock = seconds, 0.0, threading.Lock()

    async def turn(self) -> None:
        with self._lock:
            now = time.monotonic()
            wait, self._next = self._next - now, max(self._next, now) + self._seconds
        if wait > 0:
            await asyncio.sleep(wait)
