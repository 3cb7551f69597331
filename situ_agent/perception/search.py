"""The search for one thing: by the model's boxes where it gives them, and by a beam of probes otherwise."""

import asyncio
import math
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from situ_agent.background import all_of
from situ_agent.errors import NotFound, SituError, Skipped, TimedOut, Unavailable, Unusable
from situ_agent.imaging import Box, Detail, View
from situ_agent.perception import geometry
from situ_agent.perception.scene import Scene, Target

T = TypeVar("T")

_LAST_TILE_SIDE = 400
_SAME_TILE_IOU = 0.7
_BOXES_CHECKED = 2
_DRIFT = 1 / 16
"""How far off, as a share of the picture, a box may be and still lie in the crop that checks it."""
_EVERYWHERE = 2 / 3
_VOTE = 4.0
"""The most log odds with which one tile speaks for or against a point."""
_CUT_SHORT = "It was cut short, to answer within the timeout."
SEEN = 0.5


class Sighting(NamedTuple):
    chance: float
    """P(yes) that `view` shows the thing."""
    view: View
    box: Box
    """The model's box, or else the tile."""
    is_boxed: bool = False


async def _or_nothing(work: Callable[..., Awaitable[list[T]]], *args: object) -> list[T]:
    """For one of several ways to the same end. An outage is not a finding, so it still raises."""
    try:
        return await work(*args)
    except (Unavailable, TimedOut):
        raise
    except SituError:
        return []


def _best_first(sightings: Iterable[Sighting]) -> list[Sighting]:
    return sorted(sightings, key=lambda sighting: -sighting.chance)


def place_of(sightings: list[Sighting]) -> Sighting:
    """The best of `Search.find`'s sightings: a checked box, or else the best tile, narrowed down.

    Tiles overlap, so the thing lies where the likely ones meet and the unlikely ones do not reach.
    """
    best = next((each for each in sightings if each.is_boxed and each.chance >= SEEN), sightings[0])
    if best.is_boxed:
        return best
    cells = best.box.grid(24, 24)
    x, y = np.array([cell.centre for cell in cells]).T
    heat = np.zeros(len(cells))
    for tile in sightings:
        vote = max(_log_odds(tile.chance) - _log_odds(best.chance) + _VOTE, -_VOTE)
        heat += vote * ((x >= tile.box.x1) & (x < tile.box.x2) & (y >= tile.box.y1) & (y < tile.box.y2))
    likely = [cell for cell, value in zip(cells, heat, strict=True) if value > heat.max() - 2]
    # A tile still says yes to a thing that its edge cuts.
    narrowed = Box.union(likely).padded(best.box.long_side // 8).intersection(best.box)
    return best._replace(box=narrowed or best.box)


def _log_odds(chance: float) -> float:
    return math.log((chance + 1e-9) / (1 - chance + 1e-9))


class Search:
    def __init__(self, scene: Scene, view: View) -> None:
        self._scene, self._view = scene, view
        self._last_error: SituError | None = None

    async def find(self, target: Target) -> list[Sighting]:
        """Places where the target may be, likeliest first. Never empty."""
        if self._scene.family.boxes:
            found = await self._by_boxes(target)
        else:
            tiles = await self._scan(target)
            if len(tiles) > 4 and sum(tile.chance >= SEEN for tile in tiles) > _EVERYWHERE * len(tiles):
                raise Skipped("What the question asks about is all over the image.")
            found = await self._descend(target, tiles, self._scene.effort.beam)
        if not found:
            raise self._last_error or NotFound(f"The model saw no {target or 'such thing'}.")
        return found

    async def _by_boxes(self, target: Target) -> list[Sighting]:
        """The overview's boxes and a scan run side by side, so that either can fail."""
        if not self._scene.effort.is_thorough:
            return _best_first(await self._check(target, self._view, await self._overview_boxes(target)))
        located = asyncio.create_task(_or_nothing(self._overview_boxes, target))
        tiles: list[Sighting] = []

        async def from_overview() -> list[Sighting]:
            return await self._check(target, self._view, await located)

        async def from_scan() -> list[Sighting]:
            tiles.extend(await self._scan(target))
            boxes = await _or_nothing(self._scene.boxes, tiles[0].view, target, "probe") if tiles else []
            crops = [self._crop_to_check(box, self._view) for box in await located]
            new = [box for box in boxes if not any(crop.contains(box) for crop in crops)]
            return await self._check(target, tiles[0].view, new[:1]) if new else []

        try:
            checked = [sighting for each in await all_of((from_overview(), from_scan())) for sighting in each]
        finally:
            located.cancel()
        if any(sighting.chance >= SEEN for sighting in checked) or not tiles or tiles[0].chance < SEEN:
            return _best_first([*checked, *tiles[:1]])
        return await self._descend(target, tiles, (1, 1, 1))

    async def _overview_boxes(self, target: Target) -> list[Box]:
        # With one object, this is the very request that the paper's paths make.
        is_alone = len(await self._scene.objects()) == 1 and self._scene.plan.kind != "relation"
        boxes = await self._scene.boxes(
            self._view, None if is_alone else target, self._scene.effort.locate_detail
        )
        return boxes[: _BOXES_CHECKED if is_alone else 1]

    def _crop_to_check(self, box: Box, seen_in: View) -> Box:
        return geometry.around(box, self._view.bounds, seen_in.bounds.long_side * _DRIFT)

    async def _check(self, target: Target, seen_in: View, boxes: list[Box]) -> list[Sighting]:
        """Probe a crop around each box, and locate again inside it, where a box is far more exact."""

        async def check(box: Box) -> list[Sighting]:
            view = self.close_view(self._crop_to_check(box, seen_in))
            steps: list[Coroutine[Any, Any, Any]] = [
                self._scene.probe(view, target),
                _or_nothing(self._scene.boxes, view, target, "close"),
            ]
            chance, refined = await all_of(steps)
            nearest = min(refined, key=lambda each: math.dist(each.centre, box.centre), default=box)
            return [Sighting(chance, view, nearest, is_boxed=True)]

        return [
            sighting for each in await all_of(_or_nothing(check, box) for box in boxes) for sighting in each
        ]

    def close_view(self, box: Box) -> View:
        return self._view.crop(box, zoom=3).replace(detail="close")

    async def _scan(self, target: Target) -> list[Sighting]:
        return await self._probe(target, geometry.scan_tiles(self._view.bounds), "probe")

    async def _descend(self, target: Target, level: list[Sighting], beam: tuple[int, ...]) -> list[Sighting]:
        found = list(level)
        for width in beam:
            if not level or level[0].box.long_side <= _LAST_TILE_SIDE:
                break
            tiles: list[Box] = []
            for child in (child for parent in level[:width] for child in geometry.children(parent.box)):
                if all(child.iou(other) < _SAME_TILE_IOU for other in tiles):
                    tiles.append(child)
            level = await self._probe(target, tiles, "refine")
            found += level
        return _best_first(found)

    async def _probe(self, target: Target, tiles: list[Box], detail: Detail) -> list[Sighting]:
        """Tiles that cannot be read, paid for or waited for are left out."""

        async def probe(tile: Box) -> Sighting | SituError:
            view = self._view.crop(tile, zoom=1).replace(detail=detail)
            try:
                chance = await self._scene.deadline.race(self._scene.probe(view, target), search=True)
            except (Skipped, Unusable, TimedOut) as error:
                return error
            return Sighting(chance, view, tile)

        outcomes = await all_of(probe(tile) for tile in tiles if self._view.shows(tile))
        if any(isinstance(each, TimedOut) for each in outcomes):
            self._scene.note_incomplete_search(_CUT_SHORT)
        seen = [each for each in outcomes if isinstance(each, Sighting)]
        self._last_error = next((each for each in outcomes if isinstance(each, SituError)), self._last_error)
        return _best_first(seen)
