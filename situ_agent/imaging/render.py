"""Turning a view into pixels. Everything here blocks, so async callers run it in a thread."""

import base64
import io
import threading
from weakref import WeakValueDictionary

from cachetools import LRUCache, cachedmethod
from PIL import Image, ImageDraw, ImageEnhance

from situ_agent.imaging.box import Box, Size
from situ_agent.imaging.filters import find_filter
from situ_agent.imaging.locks import after_fork, fork_safe_lock
from situ_agent.imaging.photo import Photo
from situ_agent.imaging.pyramid import Pyramid
from situ_agent.imaging.view import View

_BACKDROP = (128, 128, 128)

_lock = fork_safe_lock()
_in_use: WeakValueDictionary[str, Pyramid] = WeakValueDictionary()
_recent: LRUCache[str, Pyramid] = LRUCache(256 << 20, getsizeof=lambda pyramid: pyramid.nbytes)
_encoded: LRUCache[object, bytes] = LRUCache(48 << 20, getsizeof=len)


@after_fork
def _unlock_pyramids() -> None:
    """A thread that was decoding one does not exist in the child."""
    for pyramid in _in_use.values():
        pyramid.lock = threading.Lock()


def data_url(jpeg: bytes) -> str:
    return "data:image/jpeg;base64," + base64.b64encode(jpeg).decode()


def to_jpeg(image: Image.Image, quality: int, subsampling: str) -> bytes:
    buffer = io.BytesIO()
    # Pillow would copy a comment from the source file unless told otherwise.
    image.save(buffer, "JPEG", quality=quality, subsampling=subsampling, comment=b"")
    return buffer.getvalue()


class Renderer:
    """Draws views of one photo. The decoded pixels stay in memory for as long as it does."""

    def __init__(self, photo: Photo) -> None:
        with _lock:
            self._pyramid = _in_use.setdefault(photo.key, Pyramid(photo.size))
            if self._pyramid.nbytes <= _recent.maxsize:
                _recent[photo.key] = self._pyramid
        self.photo = photo

    def decode(self) -> None:
        """Decode now, so that a damaged file is reported before any request is made."""
        self._pyramid.fill(self.photo.decode)

    def pixels(self, region: Box | None = None, size: Size | None = None) -> Image.Image:
        """A new RGB image of `region` (by default, all), at `size` (by default, its own)."""
        self.decode()
        region = region or self.photo.view.bounds
        return self._cut(region, size or (region.width, region.height))

    @cachedmethod(lambda _: _encoded, key=lambda _, view, size: (view.pixel_key, size), lock=lambda _: _lock)
    def jpeg(self, view: View, size: Size) -> bytes:
        """The bytes that a model is sent. Full chroma keeps the colour of a 10 px object."""
        return to_jpeg(self.image(view, size), 90, "4:4:4")

    def thumbnail(self, view: View, long_side: int, quality: int = 70) -> bytes:
        scale = min(long_side / max(view.size), 2.0)
        width, height = (max(1, round(side * scale)) for side in view.size)
        return to_jpeg(self.image(view, (width, height)), quality, "4:2:0")

    def image(self, view: View, size: Size) -> Image.Image:
        self.decode()
        canvas = self._lay_out(view, size)
        if view.contrast != 1:
            canvas = ImageEnhance.Contrast(canvas).enhance(view.contrast)
        for function in filter(None, map(find_filter, view.filters)):
            canvas = function(canvas).convert("RGB").resize(size)
        _outline(canvas, [_placed(view, mark, size) for mark in view.marks if view.shows(mark)])
        return canvas

    def _lay_out(self, view: View, size: Size) -> Image.Image:
        if len(view.regions) == 1:
            return self._cut(view.regions[0], size)
        canvas = Image.new("RGB", size, _BACKDROP)
        for region in view.regions:
            place = _placed(view, region, size)
            if place.area:
                canvas.paste(self._cut(region, (place.width, place.height)), place)
        return canvas

    def _cut(self, region: Box, size: Size) -> Image.Image:
        pdf, page = self.photo.pdf, self.photo.page
        if pdf and page and size[0] * size[1] > region.area:
            return pdf.draw(page, region, size)  # Enlarging the page's pixels would blur small print.
        return self._pyramid.cut(region, size)


def _placed(view: View, box: Box, size: Size) -> Box:
    return Box(*(round(edge) for edge in view.from_original(box, size)))


def _outline(canvas: Image.Image, marks: list[Box]) -> None:
    """Frame each mark from outside in black and white, so that no target is covered or tinted."""
    line = max(1, round(max(canvas.size) / 1000))
    innermost = [mark for mark in marks if not any(mark != other and mark.contains(other) for other in marks)]
    targets = [(kept, canvas.crop(kept)) for kept in (mark.padded(line) for mark in innermost)]
    pen = ImageDraw.Draw(canvas)
    for mark in marks:
        pen.rectangle(mark.padded(6 * line), outline="black", width=line)
        pen.rectangle(mark.padded(5 * line), outline="white", width=line)
    for place, pixels in targets:
        canvas.paste(pixels, place)
