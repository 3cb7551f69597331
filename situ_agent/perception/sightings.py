"""What a search finds, and the best place among its finds."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from situ_agent.imaging import Box, View
from situ_agent.perception.tuning import TUNING

_VOTE = 4.0
"""The most log odds with which one tile speaks for or against a point."""


class Sighting(NamedTuple):
    """A view that was probed for a thing."""

    chance: float
    """P(yes) that `view` shows the thing."""
    view: View
    box: Box
    """The model's box, or else the scout's, or else the tile."""
    is_boxed: bool = False
    """Whether `box` is the model's."""

    @property
    def is_seen(self) -> bool:
        return self.chance >= TUNING.seen

    @property
    def is_tile(self) -> bool:
        return not self.is_boxed and self.view.scout_score is None

    @property
    def is_confirmed(self) -> bool:
        """Seen from close up. Among a scan's many wide tiles, one often says yes by mistake."""
        closest = max(max(self.view.image_size) * TUNING.close_up_share, TUNING.last_tile_side)
        return self.is_seen and (not self.is_tile or self.view.bounds.long_side <= closest)


def best_first(sightings: Iterable[Sighting]) -> list[Sighting]:
    """By the probe, with a scout's score at half its weight, as in the `evidence` selector."""

    def merit(sighting: Sighting) -> tuple[bool, float]:
        score = sighting.view.scout_score
        return sighting.is_seen, sighting.chance * math.sqrt(TUNING.seen if score is None else score)

    return sorted(sightings, key=merit, reverse=True)


def place_of(sightings: list[Sighting]) -> Sighting:
    """The best of `Search.find`'s sightings: a checked box, or else the best view. A tile is narrowed down.

    Tiles overlap, so the thing lies where the likely ones meet and the unlikely ones do not reach.
    """
    best = next((each for each in sightings if each.is_boxed and each.is_seen), sightings[0])
    if not best.is_tile:
        return best
    cells = best.box.grid(24, 24)
    x, y = np.array([cell.centre for cell in cells]).T
    heat = np.zeros(len(cells))
    for tile in (each for each in sightings if each.is_tile):
        vote = max(log_odds(tile.chance) - log_odds(best.chance) + _VOTE, -_VOTE)
        heat += vote * ((x >= tile.box.x1) & (x < tile.box.x2) & (y >= tile.box.y1) & (y < tile.box.y2))
    likely = [cell for cell, value in zip(cells, heat, strict=True) if value > heat.max() - 2]
    # A tile still says yes to a thing that its edge cuts.
    narrowed = Box.union(likely).padded(best.box.long_side // 8).intersection(best.box)
    return best._replace(box=narrowed or best.box)


def log_odds(chance: float) -> float:
    return math.log((chance + 1e-9) / (1 - chance + 1e-9))
