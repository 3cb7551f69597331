"""A view is a recipe for an image: plain JSON that maps its pixels back to the original."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from situ_agent.errors import NotFound
from situ_agent.imaging.box import Box, Size
from situ_agent.imaging.filters import Filter, register_filter

Detail = Literal["full", "large", "overview", "medium", "close", "probe", "refine"]


class _Axis:
    """One direction of a view's canvas: the stretches of the original it shows, with the gaps closed."""

    def __init__(self, stretches: Iterable[tuple[int, int]]) -> None:
        self.spans: list[tuple[int, int]] = []
        for start, end in sorted(stretches):
            if self.spans and start <= self.spans[-1][1]:
                self.spans[-1] = (self.spans[-1][0], max(end, self.spans[-1][1]))
            else:
                self.spans.append((start, end))
        self.length = sum(end - start for start, end in self.spans)

    def to_canvas(self, position: float) -> float:
        return sum(min(max(position, start), end) - start for start, end in self.spans)

    def to_original(self, low: float, high: float, extent: int) -> tuple[int, int]:
        """Map a stretch of an axis `extent` long. It covers at least one pixel."""
        first = min(max(round(low * self.length / extent), 0), self.length - 1)
        last = min(max(round(high * self.length / extent) - 1, first), self.length - 1)
        return self._pixel(first), self._pixel(last) + 1

    def _pixel(self, index: int) -> int:
        for start, end in self.spans:
            if index < end - start:
                break
            index -= end - start
        return start + index


class View(BaseModel):
    """What the model is shown. Every box in it, and every box its methods take, is in original pixels.

    Several regions are laid out as in the original with the empty rows and columns between them
    removed, so their left/right and above/below order is kept.
    """

    model_config = ConfigDict(frozen=True)

    image: str
    image_size: Size
    page: int | None = None
    """Which page of a PDF `image` is, from 1."""
    regions: tuple[Box, ...]
    marks: tuple[Box, ...] = ()
    contrast: float = 1.0
    filters: tuple[str, ...] = ()
    description: str = ""
    zoom: float = 1.0
    """How far the view is scaled up, where the model's limit allows."""
    detail: Detail | None = None
    """Which of the family's sizes caps the view. None leaves it to the preset."""
    support: float | None = None
    """How sure the search was that the view holds what the question is about."""
    scout_score: float | None = None
    """From 0 to 1: the score of the scout that proposed the view."""
    evidence: tuple[Box, ...] = ()
    """Where in the view the search found it."""

    @staticmethod
    def of(image: str, size: Size, page: int | None = None) -> "View":
        return View(image=image, image_size=size, page=page, regions=(Box(0, 0, *size),))

    @property
    def bounds(self) -> Box:
        return Box.union(self.regions)

    @property
    def size(self) -> Size:
        across, down = self._axes()
        return across.length, down.length

    @property
    def area(self) -> int:
        return math.prod(self.size)

    @property
    def is_whole(self) -> bool:
        return self.regions == (Box(0, 0, *self.image_size),)

    @property
    def pixel_key(self) -> tuple[Any, ...]:
        """Equal for views that look the same."""
        return self.image, self.regions, self.marks, self.contrast, self.filters

    def replace(self, **changes: Any) -> "View":
        return self.model_copy(update=changes)

    def crop(self, box: Sequence[float], *, zoom: float = 2.0) -> "View":
        return self.compose([box], zoom=zoom)

    def compose(self, boxes: Iterable[Sequence[float]], *, zoom: float = 2.0) -> "View":
        """Keep only these parts of the view."""
        parts = (region.intersection(box) for box in _as_boxes(boxes) for region in self.regions)
        regions = tuple(sorted({part for part in parts if part}))
        if not regions:
            raise NotFound("The crop lies outside the view.")
        return self.replace(regions=regions, zoom=zoom, support=None, scout_score=None, evidence=())

    def draw(self, boxes: Iterable[Sequence[float]]) -> "View":
        return self.replace(marks=tuple(dict.fromkeys([*self.marks, *_as_boxes(boxes)])))

    def describe(self, text: str) -> "View":
        """Add text that the model reads before the question."""
        return self.replace(description=f"{self.description}\n{text}".strip())

    def filtered(self, function: Filter) -> "View":
        """Apply a PIL image-to-image function that moves no pixel."""
        return self.replace(filters=(*self.filters, register_filter(function)))

    def shows(self, box: Box) -> bool:
        return any(region.overlap(box) for region in self.regions)

    def to_original(self, box: Sequence[float], frame: Size | None = None) -> Box:
        """Map a box on this view, drawn at `frame` size, to the original."""
        across, down = self._axes()
        width, height = frame or self.size
        x1, x2 = across.to_original(box[0], box[2], width)
        y1, y2 = down.to_original(box[1], box[3], height)
        return Box(x1, y1, x2, y2)

    def from_original(self, box: Box, frame: Size | None = None) -> tuple[float, float, float, float]:
        """Where an original box lies on this view, drawn at `frame` size."""
        across, down = self._axes()
        width, height = frame or self.size
        x1, x2 = (across.to_canvas(x) * width / across.length for x in (box.x1, box.x2))
        y1, y2 = (down.to_canvas(y) * height / down.length for y in (box.y1, box.y2))
        return x1, y1, x2, y2

    def _axes(self) -> tuple[_Axis, _Axis]:
        return _Axis((r.x1, r.x2) for r in self.regions), _Axis((r.y1, r.y2) for r in self.regions)


def _as_boxes(boxes: Iterable[Sequence[float]]) -> list[Box]:
    return [Box(*(round(edge) for edge in box)) for box in boxes]
