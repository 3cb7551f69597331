"""The one event loop that all model work runs on.

HTTP clients and semaphores belong to a loop. Keeping them on this one lets a model be shared by sync
callers, threads and any number of the application's own loops.
"""

import asyncio
import os
import threading
from collections.abc import AsyncIterator, Coroutine, Iterator
from concurrent.futures import Future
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
