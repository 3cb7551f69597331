"""The search for one thing: where the scouts propose, and else by the model's boxes or a beam of probes."""

import asyncio
import itertools
import math
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Sequence
from typing import Any, TypeVar

from situ_agent.background import all_of
from situ_agent.errors import NotFound, SituError, Skipped, TimedOut, Unavailable, Unusable
from situ_agent.imaging import Box, Detail, View
from situ_agent.perception import geometry
from situ_agent.perception.scene import Scene, Target
from situ_agent.perception.sightings import Sighting, best_first
from situ_agent.perception.tuning import TUNING, Framing
from situ_agent.scouts import Proposal

T = TypeVar("T")

_SAME_TILE_IOU = 0.7
_CUT_SHORT = "It was cut short, to answer within the timeout."


async def _or_nothing(work: Callable[..., Awaitable[list[T]]], *args: object) -> list[T]:
    """For one of several ways to the same end. An outage is not a finding, so it still raises."""
    try:
        return await work(*args)
    except (Unavailable, TimedOut):
        raise
    except SituError:
        return []


def _any_seen(sightings: Sequence[Sighting]) -> bool:
    return any(each.is_seen for each in sightings)


class Search:
    """Looks for one target in one view.

    Example:
        sightings = await Search(scene, view, "fire hydrant").find()
    """

    def __init__(self, scene: Scene, view: View, target: Target) -> None:
        self._scene, self._view, self._target = scene, view, target
        self._gaps: list[SituError] = []
        """Why some places went unseen."""

    async def find(self) -> list[Sighting]:
        """Places where the target may be, likeliest first. Never empty.

        Raises:
            NotFound: There is no such place.
            Skipped: The target is all over the image, or the budget is spent.
        """
        if proposals := await self._proposals():
            found = await self._by_scouts(proposals)
        elif self._scene.family.boxes:
            found = await self._by_boxes()
        else:
            found = await self._by_probes()
        if not found:
            raise (
                self._gaps[-1]
                if self._gaps
                else NotFound(f"The model saw no {self._target or 'such thing'}.")
            )
        if self._gaps and not _any_seen(found):
            self._scene.note_incomplete_search(str(self._gaps[-1]))
        return best_first(found)

    async def _proposals(self) -> list[Proposal]:
        scene = self._scene
        if not scene.has_scouts():
            return []
        try:
            proposals = await scene.deadline.race(
                scene.propose(self._target or scene.question.text), search=True
            )
        except TimedOut:
            raise
        except Exception as error:  # A scout may be anyone's code, and the search can do without it.
            scene.note_incomplete_search(f"A scout failed: {type(error).__name__}: {error}")
            return []
        return [each for each in proposals if self._view.shows(each.box)][: scene.effort.proposals]

    async def _by_scouts(self, proposals: list[Proposal]) -> list[Sighting]:
        """The scouts' index stands in for a scan, so the fallback is brief."""
        family = self._scene.family
        found = await self._check_proposals(proposals, TUNING.tight if family.is_small else TUNING.wide)
        if _any_seen(found) or not self._scene.effort.is_thorough:
            return found
        if family.boxes:
            return found + await self._check_boxes(self._view, await _or_nothing(self._overview_boxes))
        # A tight crop may have shown only a part of a large thing.
        if family.is_small and _any_seen(wider := await self._check_proposals(proposals[:1], TUNING.wide)):
            return found + wider
        tiles = await self._scan(TUNING.fallback_tiles)
        closer = await self._descend(tiles, itertools.repeat(1), while_seen=True)
        return found + closer if any(each.is_confirmed for each in closer) else found

    async def _check_proposals(self, proposals: list[Proposal], framing: Framing) -> list[Sighting]:
        async def check(proposal: Proposal) -> list[Sighting]:
            regions = proposal.regions or [geometry.framed(proposal.box, self._view.bounds, framing)]
            view = self._view.compose(regions, zoom=3).replace(detail="probe", scout_score=proposal.score)
            return await self._check(view, proposal.box.intersection(self._view.bounds) or view.bounds)

        return [each for seen in await all_of(map(check, proposals)) for each in seen]

    async def _by_probes(self) -> list[Sighting]:
        tiles = await self._scan(TUNING.scan_tiles)
        is_everywhere = len(tiles) > 4 and sum(tile.is_seen for tile in tiles) > TUNING.everywhere * len(
            tiles
        )
        if is_everywhere and self._scene.plan.kind != "presence":
            raise Skipped("What the question asks about is all over the image.")
        return await self._descend(tiles, self._scene.effort.beam)

    async def _by_boxes(self) -> list[Sighting]:
        """The overview's boxes and a scan run side by side, so that either can fail."""
        if not self._scene.effort.is_thorough:
            return await self._check_boxes(self._view, await self._overview_boxes())
        located = asyncio.create_task(_or_nothing(self._overview_boxes))
        tiles: list[Sighting] = []

        async def from_overview() -> list[Sighting]:
            return await self._check_boxes(self._view, await located)

        async def from_scan() -> list[Sighting]:
            tiles.extend(await self._scan(TUNING.scan_tiles))
            boxes = (
                await _or_nothing(self._scene.boxes, tiles[0].view, self._target, "probe") if tiles else []
            )
            crops = [self._crop_to_check(box, self._view) for box in await located]
            new = [box for box in boxes if not any(crop.contains(box) for crop in crops)]
            return await self._check_boxes(tiles[0].view, new[:1]) if new else []

        try:
            checked = [sighting for each in await all_of((from_overview(), from_scan())) for sighting in each]
        finally:
            located.cancel()
        if _any_seen(checked) or not _any_seen(tiles):
            return [*checked, *tiles[:1]]
        return await self._descend(tiles, (1, 1, 1))

    async def _overview_boxes(self) -> list[Box]:
        # With one object, this is the very request that the paper's paths make.
        is_alone = len(await self._scene.objects()) == 1 and self._scene.plan.kind != "relation"
        boxes = await self._scene.boxes(
            self._view, None if is_alone else self._target, self._scene.effort.locate_detail
        )
        return boxes[: TUNING.boxes_checked if is_alone else 1]

    def _crop_to_check(self, box: Box, seen_in: View) -> Box:
        return geometry.around(box, self._view.bounds, seen_in.bounds.long_side * TUNING.box_drift)

    async def _check_boxes(self, seen_in: View, boxes: list[Box]) -> list[Sighting]:
        checks = (
            self._check(close_view(self._view, self._crop_to_check(box, seen_in)), box) for box in boxes
        )
        return [each._replace(is_boxed=True) for seen in await all_of(checks) for each in seen]

    async def _check(self, view: View, box: Box) -> list[Sighting]:
        """Probe a crop around a box. A model that gives boxes locates inside it, which is far more exact."""
        steps: list[Coroutine[Any, Any, Any]] = [self._probe([view])]
        if self._scene.family.boxes:
            steps.append(_or_nothing(self._scene.boxes, view, self._target, view.detail))
        probed, *located = await all_of(steps)
        refined = [each for boxes in located for each in boxes]
        nearest = min(refined, key=lambda each: math.dist(each.centre, box.centre), default=box)
        return [each._replace(box=nearest, is_boxed=bool(refined)) for each in probed]

    async def _scan(self, most: int) -> list[Sighting]:
        return await self._probe_tiles(geometry.scan_tiles(self._view.bounds, most), "probe")

    async def _descend(
        self, level: list[Sighting], beam: Iterable[int], *, while_seen: bool = False
    ) -> list[Sighting]:
        found = list(level)
        for width in beam:
            if not level or level[0].box.long_side <= TUNING.last_tile_side:
                break
            if while_seen and not level[0].is_seen:
                break
            tiles: list[Box] = []
            for child in (child for parent in level[:width] for child in geometry.children(parent.box)):
                if all(child.iou(other) < _SAME_TILE_IOU for other in tiles):
                    tiles.append(child)
            level = await self._probe_tiles(tiles, "refine")
            found += level
        return found

    async def _probe_tiles(self, tiles: list[Box], detail: Detail) -> list[Sighting]:
        shown = filter(self._view.shows, tiles)
        return await self._probe([self._view.crop(tile, zoom=1).replace(detail=detail) for tile in shown])

    async def _probe(self, views: list[View]) -> list[Sighting]:
        """Views that cannot be read, paid for or waited for are left out."""

        async def probe(view: View) -> Sighting | None:
            try:
                chance = await self._scene.deadline.race(self._scene.probe(view, self._target), search=True)
            except (Skipped, Unusable, TimedOut) as error:
                self._gaps.append(error)
                if isinstance(error, TimedOut):
                    self._scene.note_incomplete_search(_CUT_SHORT)
                return None
            return Sighting(chance, view, view.bounds)

        return best_first(filter(None, await all_of(map(probe, views))))


def close_view(whole: View, box: Box) -> View:
    return whole.crop(box, zoom=3).replace(detail="close")


async def find_each(scene: Scene, view: View, targets: Sequence[Target]) -> list[list[Sighting]]:
    """Search for all the targets at once. See `Search.find`."""
    return await all_of(Search(scene, view, target).find() for target in targets)
