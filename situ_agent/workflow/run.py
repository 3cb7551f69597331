"""The live things of one question: its deadline, its place at the gate, its requests and its images.

None of them can be checkpointed, and none is needed to resume: a resumed graph gets a new `Run`.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, nullcontext
from dataclasses import dataclass
from functools import partial

from situ_agent.background import all_of
from situ_agent.errors import InputError
from situ_agent.imaging import ImageInput, Photo
from situ_agent.limits import MAX_IMAGES_PER_MESSAGE
from situ_agent.models import Reply, Request
from situ_agent.models.sharing import SharedCalls
from situ_agent.perception.deadline import Deadline
from situ_agent.perception.sender import Sender
from situ_agent.results import Event, Plan, Usage
from situ_agent.workflow.settings import Settings, checked_timeout

NO_IMAGE = "There is no image in this conversation. Attach one and ask again."


@dataclass(frozen=True)
class Images:
    """The images that a question may mean. One is opened only when it is needed."""

    sources: Sequence[Callable[[], ImageInput]]
    latest: int
    """How many of them, at the end, the question means unless it says otherwise."""
    page: int | None = None
    are_new: bool = True
    """False where the latest came with an earlier question, so that small talk need not open them."""
    is_trusted: bool = False
    """Whether any path may be read. Otherwise `allow_folders` and `allow_hosts` decide."""

    @staticmethod
    def of(given: object, page: int | None = None, *, is_trusted: bool = False) -> "Images":
        """From one image or a list of them."""
        listed = list(given) if isinstance(given, list | tuple) else [] if given is None else [given]
        if not listed:
            raise InputError("The input has no image.")
        sources = [lambda image=image: image for image in listed]
        return Images(sources, len(listed), page, is_trusted=is_trusted)

    @property
    def default(self) -> range:
        return range(len(self.sources) - self.latest, len(self.sources))


class Run:
    def __init__(
        self, settings: Settings, images: Images, timeout: object, emit: Callable[[Event], None] | None = None
    ) -> None:
        given = checked_timeout(timeout) or settings.timeout
        self.settings, self.images, self.emit = settings, images, emit
        by_default = settings.model.default_timeout * max(images.latest, 1)
        self.deadline = Deadline(given or by_default, counts_queue=given is not None)
        self.sender = Sender(settings.model, self.deadline, settings.budget)
        self.label = ""
        """Stands for the images in the graph's input, where the caller holds them."""
        self.paths_run: set[str] = set()
        """Those that ran since the reducer last gave up. Any other that failed is worth another try."""
        self.plans: SharedCalls[tuple[Plan, list[str]]] = SharedCalls(keep=1)
        self._photos: SharedCalls[Photo] = SharedCalls(keep=len(images.sources) or 1)
        self._arrival, self._has_begun = time.monotonic(), False
        self._holders, self._is_ready = 0, False
        self._seconds_reported = 0.0

    async def photos(self, indexes: Sequence[int]) -> list[Photo]:
        if len(indexes) > MAX_IMAGES_PER_MESSAGE:
            raise InputError(f"There are {len(indexes)} images, over the limit of {MAX_IMAGES_PER_MESSAGE}.")
        return await all_of(self._photos.get(index, partial(self._open, index)) for index in indexes)

    async def _open(self, index: int) -> Photo:
        try:
            image = self.images.sources[index]()
            if self.images.is_trusted:
                return await asyncio.to_thread(Photo.open, image, self.images.page)
            return await self.settings.access.open(image, self.images.page)
        except InputError as error:
            raise InputError(
                f"Image {index + 1}: {error}" if self.images.latest > 1 else str(error)
            ) from None

    @asynccontextmanager
    async def admitted(self) -> AsyncIterator[None]:
        """Hold the question's place at the gate. The first holder waits for it, and the last gives it up."""
        if not self._holders:
            self._is_in = asyncio.Event()
            self._place = asyncio.create_task(self._hold_place(self._is_in))
        self._holders += 1
        try:
            if not self._is_in.is_set():
                await self.deadline.race(self._is_in.wait())
            if self._place.done():
                self._place.result()
            yield
        finally:
            self._holders -= 1
            if not self._holders:
                self.sender.renderers.clear()
                self._place.cancel()

    async def _hold_place(self, is_in: asyncio.Event) -> None:
        model, has_begun, self._has_begun = self.settings.model, self._has_begun, True
        try:
            async with AsyncExitStack() as place:
                place.enter_context(model.admission.queued(may_refuse=not has_begun))
                with self.deadline.queueing():
                    photos = await self._likely_photos()
                    await place.enter_async_context(model.admission.admitted(self._arrival, photos))
                if not self._is_ready:
                    with self.deadline.loading() if model.is_embedded else nullcontext():
                        await model.ready()
                    self._is_ready = True
                is_in.set()
                await asyncio.Event().wait()
        finally:
            is_in.set()

    async def _likely_photos(self) -> list[Photo]:
        try:
            return await self.photos(self.images.default)
        except InputError:
            if self.images.are_new:
                raise
            return []

    def forget_attempts(self) -> None:
        """So that a retry of the reducer tries again what has failed."""
        self.paths_run.clear()
        self.plans.clear()

    async def send(self, name: str, request: Request) -> Reply:
        """A request with no image, within the deadline."""
        return await self.deadline.race(self.sender.send(name, request))

    def usage_since_last(self) -> Usage:
        """So that each node writes its share, and their sum covers a question that was resumed."""
        usage, self.sender.usage = self.sender.usage, Usage()
        usage.seconds = round(self.deadline.seconds - self._seconds_reported, 3)
        self._seconds_reported += usage.seconds
        return usage
