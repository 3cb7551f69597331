"""Equal calls made once."""

import asyncio
from collections import Counter
from collections.abc import Callable, Coroutine, Hashable
from typing import Any, Generic, TypeVar

from cachetools import LRUCache

T = TypeVar("T")


class SharedCalls(Generic[T]):
    """Callers with one key share one task. It is cancelled when the last of them leaves.

    Results are kept for later callers; failures are not.
    """

    def __init__(self, keep: int) -> None:
        self._results: LRUCache[Hashable, T] = LRUCache(keep)
        self._running: dict[Hashable, asyncio.Task[T]] = {}
        self._callers: Counter[Hashable] = Counter()

    async def get(
        self,
        key: Hashable,
        call: Callable[[], Coroutine[Any, Any, T]],
        keep_if: Callable[[T], object] = lambda result: True,
    ) -> T:
        if key in self._results:
            return self._results[key]
        if key not in self._running:
            self._running[key] = asyncio.create_task(call())
        self._callers[key] += 1
        try:
            result = await asyncio.shield(self._running[key])
            if self._results.maxsize and keep_if(result):
                self._results[key] = result
            return result
        finally:
            self._callers[key] -= 1
            if not self._callers[key]:
                del self._callers[key]
                self._running.pop(key).cancel()

    def clear(self) -> None:
        self._results.clear()
