"""One decoded photo at full, half, quarter... size, so that a view costs about its own pixels."""

import math
import threading
from collections.abc import Callable

import pic_scale
from PIL import Image

from situ_agent.imaging.box import Box, Size

_STRIP_PIXELS = 1 << 20
"""pic-scale copies its input and holds the GIL. In strips it takes half the time, and stalls no one."""
_LEAST_SIDE_TO_ROUND = 64
"""In a smaller view, half a pixel is a noticeable share."""


def decoded_bytes(size: Size) -> int:
    """Pillow keeps four bytes a pixel, and the smaller levels add a third."""
    return math.prod(size) * 16 // 3


class Pyramid:
    def __init__(self, size: Size) -> None:
        self.nbytes = decoded_bytes(size)
        self._levels: list[Image.Image] = []
        self.lock = threading.Lock()

    def fill(self, decode: Callable[[], Image.Image]) -> None:
        with self.lock:
            if not self._levels:
                self._levels.append(decode())

    def level(self, halvings: int) -> Image.Image:
        with self.lock:
            while len(self._levels) <= halvings:
                self._levels.append(self._levels[-1].reduce(2))
            return self._levels[halvings]

    def cut(self, region: Box, size: Size) -> Image.Image:
        """A new image of `region` at `size`, without metadata, from the smallest level with the detail."""
        shrink = min(region.width / size[0], region.height / size[1])
        halvings = max(0, math.floor(math.log2(shrink)))
        x1, y1, x2, y2 = (edge / 2**halvings for edge in region)
        level = self.level(halvings)
        if shrink > 1 and min(size) >= _LEAST_SIDE_TO_ROUND:
            return _shrunk(level, Box(round(x1), round(y1), round(x2), round(y2)), size)
        cut = level.resize(size, Image.Resampling.BICUBIC, box=(x1, y1, x2, y2))
        # Here and not on the opened file, whose decoder keeps its own state in `info`.
        cut.info = {}
        return cut


def _shrunk(image: Image.Image, region: Box, size: Size) -> Image.Image:
    """Quicker than Pillow's resize. Edges are rounded to whole pixels, so things move by under a pixel."""
    if region.area <= _STRIP_PIXELS:
        return _resized(image.crop(region), size)
    shrunk = Image.new("RGB", size, None)
    for place in Box(0, 0, *size).grid(1, math.ceil(region.area / _STRIP_PIXELS)):
        top, bottom = (region.y1 + round(y * region.height / size[1]) for y in (place.y1, place.y2))
        strip = Box(region.x1, top, region.x2, max(bottom, top + 1))
        shrunk.paste(_resized(image.crop(strip), (place.width, place.height)), place)
    return shrunk


def _resized(image: Image.Image, size: Size) -> Image.Image:
    # Hamming is less work than bicubic, and as sharp when shrinking.
    resized: Image.Image = pic_scale.resize(image, size, pic_scale.Resampling.HAMMING)
    return resized
