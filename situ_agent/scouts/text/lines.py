"""Lines of text on a page, whether OCR or a PDF's text layer found them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from situ_agent.imaging import Box
from situ_agent.scouts.base import Proposal

_LEGIBLE = 0.9
_LEAST_DENSITY = 0.8
"""Characters for each line height of length. Chinese has a little over one, and Latin about two."""


class Line(NamedTuple):
    """A run of words with no wide gap in it, such as one cell of a table."""

    text: str
    box: Box
    legibility: float = 1.0
    """From 0 to 1: how sure the reader was of its characters."""

    @property
    def is_legible(self) -> bool:
        """OCR drops the letters of a script that it lacks and stays sure of the rest, so those count too."""
        return (
            self.legibility >= _LEGIBLE
            and len(self.text) >= _LEAST_DENSITY * self.box.width / self.box.height
        )


@dataclass(frozen=True)
class Reading(Proposal):
    """A proposal whose text is told apart into a value and its labels."""

    value: str = ""
    label: str = ""
    is_legible: bool = True


def legible_share(lines: Iterable[Line]) -> float:
    """How much of the text was read well, by length. It is low for a blurred page or an unknown script."""
    lengths = [(line.box.width / line.box.height, line.is_legible) for line in lines]
    return sum(length for length, is_read in lengths if is_read) / (sum(each for each, _ in lengths) or 1)


def rows(lines: Iterable[Line]) -> list[list[Line]]:
    """Group lines that stand side by side: from the top down, and each row from left to right."""
    found: list[list[Line]] = []
    for line in sorted(lines, key=lambda line: line.box.centre[1]):
        first = found[-1][0].box if found else None
        if first and line.box.centre[1] - first.centre[1] < min(first.height, line.box.height) / 2:
            found[-1].append(line)
        else:
            found.append([line])
    return [sorted(row, key=lambda line: line.box.x1) for row in found]


def in_reading_order(lines: Iterable[Line]) -> list[Line]:
    return [line for row in rows(lines) for line in row]


def paragraph_of(start: Line, lines: Sequence[Line]) -> list[Line]:
    """The lines that are stacked on this one, with less than a line's height between them."""
    bounds, gap = start.box, start.box.height
    while True:
        near = bounds._replace(y1=bounds.y1 - gap // 2, y2=bounds.y2 + gap)
        found = [line for line in lines if line.box.overlap(near)]
        if (grown := Box.union([bounds, *(line.box for line in found)])) == bounds:
            return found
        bounds = grown
