"""One decoded photo at full, half, quarter... size, so that a view costs about its own pixels."""

import math
import threading
from collections.abc import Callable

from PIL import Image

from situ_agent.imaging.box import Box, Size

# Hamming is half the work of bicubic and as sharp when shrinking. On a small view the saving is nil.
_LARGE_VIEW_PIXELS = 512 * 512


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
        is_large = shrink > 1 and math.prod(size) > _LARGE_VIEW_PIXELS
        resample = Image.Resampling.HAMMING if is_large else Image.Resampling.BICUBIC
        cut = self.level(halvings).resize(size, resample, box=(x1, y1, x2, y2))
        # Here and not on the opened file, whose decoder keeps its own state in `info`.
        cut.info = {}
        return cut
