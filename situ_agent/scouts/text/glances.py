"""Quick looks at pixels, with no model."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from situ_agent.imaging import Box, Renderer
from situ_agent.scouts.text.lines import Line

_GLANCE_SIZE = 128, 128
_FLAT_SHARE = 0.3
"""Pages and screens have 0.37 to 0.77. Photos have about 0.2, or 0.4 with a clear sky."""
_PANEL_SIDE, _SAME_GROUND = 2000, 4
"""At this size a one-pixel border of a 4K screen still differs from the ground by more than this."""
_SHARP_SIDE = 1024
_ROW_HEIGHT = 24
_INK_CONTRAST = 12
_SOFT_STEP = 0.3
"""Across a sharp edge, most of the contrast comes in one step. Across a smudge, less than this share."""
_SMUDGE_LENGTH, _REACH = 2, 24
"""In line heights: the shortest smudge that may be a value, and how far from its label it may end."""


def is_drawn(image: Renderer) -> bool:
    """Whether the image has the flat colours of a page, a chart or a screen."""
    grey = np.asarray(image.pixels(size=_GLANCE_SIZE).convert("L"))
    return bool(np.mean(grey[:, 1:] == grey[:, :-1]) > _FLAT_SHARE)


def is_blurred(image: Renderer) -> bool:
    """Whether the image has contrast, but no sharp edge anywhere."""
    grey = _grey(image, min(_SHARP_SIDE / max(image.photo.size), 1.0))
    step = max(np.abs(np.diff(grey, axis=axis)).max(initial=0) for axis in (0, 1))
    return bool(np.ptp(grey) > _INK_CONTRAST and step < _SOFT_STEP * np.ptp(grey))


def _grey(image: Renderer, scale: float) -> NDArray[np.int16]:
    width, height = (max(round(side * scale), 1) for side in image.photo.size)
    return np.asarray(image.pixels(size=(width, height)).convert("L"), dtype=np.int16)


def panel_around(line: Box, image: Renderer) -> Box:
    """How far the ground that a line is printed on reaches: to the edge of its panel, or of the page."""
    import cv2

    scale = min(_PANEL_SIDE / max(image.photo.size), 1.0)
    grey = _grey(image, scale)
    x1, y1, x2, y2 = (max(int(edge * scale), 0) for edge in line)
    behind = slice(y1, y2 + 1), slice(x1, x2 + 1)
    is_ground = np.abs(grey - np.bincount(grey[behind].ravel()).argmax()) <= _SAME_GROUND
    _, patches, extents, _ = cv2.connectedComponentsWithStats(is_ground.astype(np.uint8), connectivity=4)
    left, top, width, height, _ = extents[np.bincount(patches[behind][is_ground[behind]]).argmax()]
    return Box(*(round(edge / scale) for edge in (left, top, left + width, top + height)))


def smudge_by(label: Box, image: Renderer, lines: Sequence[Line]) -> Box | None:
    """Blurred ink that OCR did not read, where a label's value would be: beside it or under it."""
    reach, margin = _REACH * label.height, label.height // 4
    beside = Box(label.x2, label.y1 - margin, label.x2 + reach, label.y2 + margin)
    under = Box(label.x1, label.y2, label.x1 + reach // 2, label.y2 + 2 * label.height)
    for place in filter(None, (each.intersection(image.photo.view.bounds) for each in (beside, under))):
        # Whatever lies past the next line belongs to that line.
        starts = [line.box.x1 for line in lines if line.box.overlap(place) > line.box.area / 3]
        place = place._replace(x2=min([place.x2, *starts]))
        if place.width >= _SMUDGE_LENGTH * label.height and _is_smudge(place, image, label.height):
            return place
    return None


def _is_smudge(place: Box, image: Renderer, line_height: int) -> bool:
    scale = _ROW_HEIGHT / line_height
    size = max(round(place.width * scale), 1), max(round(place.height * scale), 3)
    grey = np.asarray(image.pixels(place, size).convert("L"), dtype=float)
    contrast, step = np.ptp(grey, axis=0), np.abs(np.diff(grey, axis=0)).max(0)
    # A line of ink has the same ground above and below it. A shadow or a gradient has not.
    is_line = np.abs(grey[0] - grey[-1]) < contrast / 2
    is_soft = (contrast > _INK_CONTRAST) & (step < _SOFT_STEP * contrast) & is_line
    return bool(is_soft.sum() > max(_SMUDGE_LENGTH * _ROW_HEIGHT, 0.6 * (contrast > _INK_CONTRAST).sum()))
