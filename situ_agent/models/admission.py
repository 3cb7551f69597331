"""The one gate in front of a model. Questions wait here undecoded, so memory is bounded under any load."""

import asyncio
import heapq
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, field

from situ_agent.errors import Overloaded
from situ_agent.imaging import Photo
from situ_agent.imaging.pyramid import decoded_bytes

DECODED_BYTES = 1536 << 20


@dataclass(order=True)
class _Place:
    arrival: float
    images: dict[str, int] = field(compare=False)
    """The bytes that each image takes once it is decoded."""
    turn: "asyncio.Future[None]" = field(compare=False)


class Admission:
    """Lets questions in by order of arrival while their number and their decoded images fit."""

    def __init__(self, max_questions: int, max_waiting: int) -> None:
        self._max_questions, self._max_waiting = max_questions, max_waiting
        self._inside: dict[int, _Place] = {}
        self._queue: list[_Place] = []
        self._present = 0

    @contextmanager
    def queued(self, *, may_refuse: bool) -> Iterator[None]:
        """Count a question from its arrival. One that has begun is never refused."""
        if may_refuse and self._present >= self._max_questions + self._max_waiting:
            raise Overloaded(
                f"The queue is at its limit of {self._max_waiting} waiting questions. "
                "Ask again later, or raise the model's max_waiting."
            )
        self._present += 1
        try:
            yield
        finally:
            self._present -= 1

    @asynccontextmanager
    async def admitted(self, arrival: float, photos: Iterable[Photo]) -> AsyncIterator[None]:
        images = {photo.key: decoded_bytes(photo.size) for photo in photos}
        place = _Place(arrival, images, asyncio.get_running_loop().create_future())
        heapq.heappush(self._queue, place)
        try:
            self._admit()
            await place.turn
            yield
        finally:
            self._inside.pop(id(place), None)
            self._admit()

    def _admit(self) -> None:
        while self._queue and (self._queue[0].turn.cancelled() or self._has_room_for(self._queue[0])):
            if not (place := heapq.heappop(self._queue)).turn.cancelled():
                self._inside[id(place)] = place
                place.turn.set_result(None)

    def _has_room_for(self, place: _Place) -> bool:
        held = {key: size for other in self._inside.values() for key, size in other.images.items()}
        fits = not held or place.images.keys() <= held.keys()
        fits = fits or sum((held | place.images).values()) <= DECODED_BYTES
        return fits and len(self._inside) < self._max_questions
