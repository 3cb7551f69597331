"""The one box type."""

import math
from collections.abc import Iterable
from typing import NamedTuple

Size = tuple[int, int]


class Box(NamedTuple):
    """x1, y1, x2, y2 in pixels of the upright original; x2 and y2 lie just outside."""

    x1: int
    y1: int
    x2: int
    y2: int

    @staticmethod
    def union(boxes: Iterable["Box"]) -> "Box":
        lefts, tops, rights, bottoms = zip(*boxes, strict=True)
        return Box(min(lefts), min(tops), max(rights), max(bottoms))

    @property
    def width(self) -> int:
        return self.x2 - self.x1

    @property
    def height(self) -> int:
        return self.y2 - self.y1

    @property
    def long_side(self) -> int:
        return max(self.width, self.height)

    @property
    def area(self) -> int:
        return self.width * self.height

    @property
    def centre(self) -> tuple[float, float]:
        return (self.x1 + self.x2) / 2, (self.y1 + self.y2) / 2

    def intersection(self, other: "Box") -> "Box | None":
        shared = Box(
            max(self.x1, other.x1), max(self.y1, other.y1), min(self.x2, other.x2), min(self.y2, other.y2)
        )
        return shared if shared.width > 0 and shared.height > 0 else None

    def overlap(self, other: "Box") -> int:
        shared = self.intersection(other)
        return shared.area if shared else 0

    def iou(self, other: "Box") -> float:
        shared = self.overlap(other)
        return shared / (self.area + other.area - shared) if shared else 0.0

    def contains(self, other: "Box") -> bool:
        return self.intersection(other) == other

    def padded(self, margin: int) -> "Box":
        return Box(self.x1 - margin, self.y1 - margin, self.x2 + margin, self.y2 + margin)

    def resized(self, width: float, height: float, *, inside: "Box") -> "Box":
        """A box of this size about the same centre, shifted and if need be cut to lie in `inside`."""
        width, height = min(math.ceil(width), inside.width), min(math.ceil(height), inside.height)
        left = min(max((self.x1 + self.x2 - width) // 2, inside.x1), inside.x2 - width)
        top = min(max((self.y1 + self.y2 - height) // 2, inside.y1), inside.y2 - height)
        return Box(left, top, left + width, top + height)

    def grown_to(self, area: float, *, inside: "Box") -> "Box":
        """A box of `area` in the shape of `inside`, larger only along a side that this one exceeds."""
        share = math.sqrt(area / inside.area)
        return self.resized(
            max(self.width, inside.width * share), max(self.height, inside.height * share), inside=inside
        )

    def grid(self, columns: int, rows: int) -> list["Box"]:
        """An even partition, row by row."""
        columns, rows = min(columns, self.width), min(rows, self.height)
        xs = [self.x1 + self.width * step // columns for step in range(columns + 1)]
        ys = [self.y1 + self.height * step // rows for step in range(rows + 1)]
        return [Box(xs[x], ys[y], xs[x + 1], ys[y + 1]) for y in range(rows) for x in range(columns)]
