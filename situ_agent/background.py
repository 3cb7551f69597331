"""The one event loop that all model work runs on, and the ways to reach it.

HTTP clients and semaphores belong to a loop. Keeping them on this one lets a model be shared by sync
callers, threads and any number of the application's own loops.
"""

import asyncio
import contextvars
import os
import threading
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable, Iterator
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Any, Generic, TypeAlias, TypeVar

from situ_agent.errors import SituError

T = TypeVar("T")
Producer: TypeAlias = Callable[[Callable[[T], None]], Coroutine[Any, Any, object]]
"""Work that reports items through the function that it is given."""

_THREAD_NAME = "situ-loop"


class _ByProcess(dict[int, T]):
    """A value for each process id. A child keeps its parent's, since closing them would harm the parent."""

    def __init__(self) -> None:
        self._locks: dict[int, threading.Lock] = {}

    def of_this_process(self, make: Callable[[], T]) -> T:
        if (process := os.getpid()) not in self:
            with self._locks.setdefault(process, threading.Lock()):
                if process not in self:
                    self[process] = make()
        return self[process]

    def __reduce__(self) -> tuple[Any, ...]:
        return _ByProcess, ()


def once_per_process(make: Callable[[], T]) -> Callable[[], T]:
    """Cache a function's result, and make it anew after a fork, which threads and loops do not survive."""
    values: _ByProcess[T] = _ByProcess()
    return lambda: values.of_this_process(make)


class per_process(Generic[T]):
    """Like `functools.cached_property`, but made anew after a fork, and in a pickle or a deep copy."""

    def __init__(self, make: Callable[[Any], T]) -> None:
        self._make, self.__doc__ = make, make.__doc__

    def __get__(self, instance: object, owner: type) -> T:
        values: _ByProcess[T] = vars(instance).setdefault(f"_{self._make.__name__}_by_process", _ByProcess())
        return values.of_this_process(lambda: self._make(instance))


@once_per_process
def _loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name=_THREAD_NAME, daemon=True).start()
    return loop


def _submit_to_block_on(work: Coroutine[Any, Any, T]) -> Future[T]:
    if threading.current_thread().name == _THREAD_NAME:
        work.close()
        raise SituError("A blocking call inside an async action would hang. Await its async form instead.")
    return asyncio.run_coroutine_threadsafe(work, _loop())


async def on_loop(work: Coroutine[Any, Any, T], loop: asyncio.AbstractEventLoop) -> T:
    """Await `work` on `loop`. Cancelling the caller cancels it."""
    if loop is asyncio.get_running_loop():
        return await work
    return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, loop))


async def on_background(work: Coroutine[Any, Any, T]) -> T:
    return await on_loop(work, _loop())


def run_sync(work: Coroutine[Any, Any, T]) -> T:
    """Block on `work`, which runs on the background loop. Ctrl-C cancels it."""
    future = _submit_to_block_on(work)
    try:
        return future.result()
    finally:
        future.cancel()


async def in_own_thread(work: Callable[[], T]) -> T:
    """For work that may block for ever, and so must neither fill a pool nor keep the process alive."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=(run,), daemon=True).start()
    return await asyncio.wrap_future(future)


async def all_of(work: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
    """Run together. The first failure cancels the rest, so that no request outlives its path."""
    tasks = [asyncio.create_task(each) for each in work]
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()


def items_of(produce: Producer[T]) -> Iterator[T]:
    """What `produce` reports. It never waits for the reader, and is cancelled if the reader leaves."""
    queue: SimpleQueue[tuple[T] | None] = SimpleQueue()
    future = _submit_to_block_on(produce(lambda item: queue.put((item,))))
    future.add_done_callback(lambda _: queue.put(None))
    try:
        for (item,) in iter(queue.get, None):
            yield item
        future.result()
    finally:
        future.cancel()


async def async_items_of(produce: Producer[T]) -> AsyncIterator[T]:
    """`items_of` for a reader on any event loop."""
    queue: asyncio.Queue[tuple[T] | None] = asyncio.Queue()
    reader = asyncio.get_running_loop()

    def report(item: T) -> None:
        reader.call_soon_threadsafe(queue.put_nowait, (item,))

    future = asyncio.wrap_future(asyncio.run_coroutine_threadsafe(produce(report), _loop()))
    future.add_done_callback(lambda _: queue.put_nowait(None))
    try:
        while entry := await queue.get():
            yield entry[0]
        await future
    finally:
        future.cancel()
