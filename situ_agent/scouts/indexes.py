"""Each image's index is built once, shared by all questions, and kept in memory for a while."""

import asyncio
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from cachetools import TTLCache

from situ_agent.background import once_per_process
from situ_agent.imaging import Renderer
from situ_agent.models.sharing import SharedCalls
from situ_agent.scouts.base import Index, Proposal, Scout

T = TypeVar("T")

KEPT_BYTES = 256 << 20
KEPT_SECONDS = 600


class _Indexes:
    def __init__(self) -> None:
        # With its scout, whose id is in the key and so must not be given to another object.
        self._kept: TTLCache[object, tuple[Scout, Index]] = TTLCache(
            KEPT_BYTES, KEPT_SECONDS, getsizeof=lambda entry: min(max(entry[1].nbytes, 1), KEPT_BYTES)
        )
        self._building: SharedCalls[Index] = SharedCalls(keep=0)
        # A scout's model uses several cores by itself, and each call holds its own tiles.
        self._threads = ThreadPoolExecutor(max((os.cpu_count() or 1) // 4, 2), "situ-scout")

    async def in_thread(self, work: Callable[[], T]) -> T:
        return await asyncio.wrap_future(self._threads.submit(work))

    async def of(self, scout: Scout, image: Renderer) -> Index:
        key = id(scout), image.photo.key

        async def build() -> Index:
            index = await self.in_thread(lambda: scout.index(image))
            self._kept[key] = scout, index
            # The cache alone would hold an old entry until its next use.
            asyncio.get_running_loop().call_later(KEPT_SECONDS + 1, self._kept.expire)
            return index

        kept = self._kept.get(key)
        return kept[1] if kept else await self._building.get(key, build)


_indexes = once_per_process(_Indexes)


async def index_of(scout: Scout, image: Renderer) -> Index:
    """The scout's index of the image, which is built if need be."""
    return await _indexes().of(scout, image)


async def in_scout_thread(work: Callable[[], T]) -> T:
    return await _indexes().in_thread(work)


async def proposals(scout: Scout, image: Renderer, words: str) -> Sequence[Proposal]:
    index = await index_of(scout, image)
    return await in_scout_thread(lambda: index.propose(words))
