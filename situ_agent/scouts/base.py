"""What a scout is. Both methods block, and are called in a worker thread."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from situ_agent.imaging import Box, Renderer


@dataclass(frozen=True)
class Proposal:
    """A place that may show what some words describe. Boxes are in pixels of the upright original."""

    box: Box
    """The thing itself, as closely as the scout can place it."""
    score: float
    """From 0 to 1: the scout's own estimate that this is the place."""
    regions: tuple[Box, ...] = ()
    """What to show the model, such as a value and its labels. Empty shows the box with its surroundings."""
    text: str = ""
    """The text that the scout read there, which the model is given as a hint."""


class Index(Protocol):
    """What a scout has learnt about one image."""

    @property
    def nbytes(self) -> int:
        """The memory that it holds, which counts against the limit on kept indexes."""

    def propose(self, words: str) -> Sequence[Proposal]:
        """Places for these words, best first. Empty if the scout has nothing to offer."""


class Scout(Protocol):
    def index(self, image: Renderer) -> Index:
        """Look at an image once. `image.pixels()` gives it as a PIL image."""


def reads_text(scout: Scout) -> bool:
    """A scout that sets `reads_text = True` is asked by the `read` action; any other, by `zoom`."""
    return bool(getattr(scout, "reads_text", False))
