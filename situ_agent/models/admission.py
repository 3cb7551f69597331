"""The queue in which questions wait, undecoded, so that memory is bounded under any load."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from situ_agent.imaging import Photo
from situ_agent.imaging.pyramid import decoded_bytes

DECODED_BYTES = 1536 << 20


class Admission:
    """Lets questions in by order of arrival while their number and their decoded images fit."""

    def __init__(self, max_questions: int) -> None:
        self.max_questions = max_questions
        self._inside: list[Photo] = []
        self._front_of_queue = asyncio.Lock()
        self._left = asyncio.Event()

    @asynccontextmanager
    async def admitted(self, photo: Photo) -> AsyncIterator[None]:
        async with self._front_of_queue:
            while not self._has_room_for(photo):
                self._left.clear()
                await self._left.wait()
            self._inside.append(photo)
        try:
            yield
        finally:
            self._inside.remove(photo)
            self._left.set()

    def _has_room_for(self, photo: Photo) -> bool:
        images = {each.key: decoded_bytes(each.size) for each in (*self._inside, photo)}
        fits = len(images) == 1 or sum(images.values()) <= DECODED_BYTES
        return fits and len(self._inside) < self.max_questions
