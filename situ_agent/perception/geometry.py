"""Where the searches cut an image."""

import math

from situ_agent.imaging import Box
from situ_agent.perception.tuning import TUNING, Framing

_MOST_PANORAMA_TILES = 32
_LEAST_TILE_SIDE = 448
OVERLAP = 0.2
"""The share of a tile that its neighbour shows too."""
_CHILD_SHARE = 0.6
_LEAST_CLOSE_SIDE = 320


def paper_grid(bounds: Box) -> list[Box]:
    """2x2 up to 2:1, then more cells along the long side, so that they stay near square."""
    aspect = bounds.long_side / min(bounds.width, bounds.height)
    along, across = (2, 2) if aspect < 2 else (3, 2) if aspect < 3 else (min(max(round(aspect), 4), 12), 1)
    return bounds.grid(along, across) if bounds.width >= bounds.height else bounds.grid(across, along)


def scan_tiles(bounds: Box, most: int = TUNING.scan_tiles, least_side: int = 0) -> list[Box]:
    """Overlapping squares that cover `bounds`: the smallest of which `most` are enough."""
    aspect = bounds.long_side / min(bounds.width, bounds.height)
    most = min(max(most, math.ceil(aspect / (1 - OVERLAP))), _MOST_PANORAMA_TILES)

    def side_for(length: int, count: int) -> float:
        return length / (count - (count - 1) * OVERLAP)

    sides = (max(side_for(bounds.width, n), side_for(bounds.height, most // n)) for n in range(1, most + 1))
    return _cover(bounds, max(math.ceil(min(sides)), _LEAST_TILE_SIDE, least_side))


def _cover(bounds: Box, side: int) -> list[Box]:
    def starts(low: int, length: int) -> list[int]:
        steps = math.ceil(max(length - side, 0) / (side * (1 - OVERLAP)))
        return [low + (length - side) * step // steps for step in range(steps + 1)] if steps else [low]

    return [
        Box(x, y, min(x + side, bounds.x2), min(y + side, bounds.y2))
        for y in starts(bounds.y1, bounds.height)
        for x in starts(bounds.x1, bounds.width)
    ]


def children(tile: Box) -> list[Box]:
    """Four overlapping corners."""
    width, height = math.ceil(tile.width * _CHILD_SHARE), math.ceil(tile.height * _CHILD_SHARE)
    return [
        Box(x, y, x + width, y + height)
        for y in (tile.y1, tile.y2 - height)
        for x in (tile.x1, tile.x2 - width)
    ]


def framed(box: Box, bounds: Box, framing: Framing) -> Box:
    """A square crop around a scout's box."""
    wanted = max(box.long_side * framing.times_box, bounds.long_side * framing.share_of_image)
    side = max(min(wanted, bounds.long_side * framing.most_share), box.long_side)
    return box.resized(side, side, inside=bounds)


def around(box: Box, bounds: Box, least_side: float = 0) -> Box:
    """A close view's crop: the box, with some of its surroundings."""
    margin = min(box.long_side, bounds.long_side / 10)
    width, height = (
        max(side + 2 * margin, least_side, _LEAST_CLOSE_SIDE) for side in (box.width, box.height)
    )
    return box.resized(width, height, inside=bounds)
