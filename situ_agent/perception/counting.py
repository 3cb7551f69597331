"""Finding every object of a kind, and merging what was seen twice."""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

from situ_agent.background import all_of
from situ_agent.errors import NotFound, Skipped, TimedOut, Unusable
from situ_agent.imaging import Box, Detail, View
from situ_agent.perception import geometry
from situ_agent.perception.scene import Scene
from situ_agent.perception.tuning import TUNING
from situ_agent.replies.words import words_of
from situ_agent.scouts import Proposal

NUMBER_WORDS = "zero one two three four five six seven eight nine ten eleven twelve"
_DIGITS = {word: str(number) for number, word in enumerate(NUMBER_WORDS.split())}
_SAME_IOU = 0.3
"""Two boxes of a small object are often a few pixels apart, and those of two neighbours barely overlap."""
_EDGE = 0.01
"""A box this near to a tile's edge, as a share of the tile, may be cut by it."""


class Detection(NamedTuple):
    box: Box
    tile: Box
    is_cut: bool = False


class Tally(NamedTuple):
    boxes: list[Box]
    """One for each object."""
    gap: str | None
    """Why a part of the image went uncounted."""


async def tally(scene: Scene, view: View, target: str) -> Tally:
    """Find every `target`. The overview gives their size, and that gives the size of the tiles.

    Raises:
        SituError: Nothing could be counted, or the server failed.
    """
    bounds, gaps = view.bounds, []

    async def detect(tile: Box, detail: Detail) -> list[Detection] | None:
        try:
            asked = scene.boxes(view.crop(tile, zoom=1 if tile == bounds else 2), target, detail, every=True)
            boxes = await scene.deadline.race(asked, search=True)
        except NotFound:
            return []
        except (Skipped, Unusable, TimedOut) as error:
            gaps.append(error)
            return None
        return [Detection(box, tile, _is_cut(box, tile, bounds)) for box in boxes]

    overview = await detect(bounds, scene.effort.locate_detail) or []
    smallest = min((each.box.long_side for each in overview), default=0)
    tiles = geometry.scan_tiles(bounds, TUNING.count_tiles, smallest * TUNING.objects_a_tile)
    if len(tiles) == 1:
        if gaps:
            raise gaps[0]
        return Tally([each.box for each in overview], None)
    gaps.clear()
    seen = await all_of(detect(tile, "medium") for tile in tiles if view.shows(tile))
    if all(each is None for each in seen):
        raise gaps[0]
    # The overview's boxes drift, so it counts only what no tile could see whole.
    large = [each for each in overview if each.box.long_side > tiles[0].long_side * geometry.OVERLAP]
    boxes = merged([*large, *(each for found in seen for each in found or ())])
    return Tally(boxes, str(gaps[0]) if gaps else None)


def _is_cut(box: Box, tile: Box, bounds: Box) -> bool:
    return any(
        edge != border and abs(side - edge) <= tile.long_side * _EDGE
        for side, edge, border in zip(box, tile, bounds, strict=True)
    )


def _likeness(one: Detection, other: Detection) -> float:
    """How well two boxes agree, within the part of the image that both tiles show."""
    if one.tile == other.tile or not (shared := one.tile.intersection(other.tile)):
        return 0.0
    first, second = one.box.intersection(shared), other.box.intersection(shared)
    if not first or not second:
        return 0.0
    # The box of a sliver is inexact, so it need only lie in the other.
    is_piece = any(
        d.is_cut and first.overlap(second) > part.area / 2 for d, part in ((one, first), (other, second))
    )
    return max(first.iou(second), _SAME_IOU * is_piece)


def merged(detections: Sequence[Detection]) -> list[Box]:
    """One box for each object, in reading order. Two boxes from one tile are always two objects."""
    groups = {each: frozenset([each]) for each in detections}
    pairs = ((_likeness(*pair), pair) for pair in combinations(groups, 2) if pair[0].box.overlap(pair[1].box))
    for _, (one, other) in sorted((each for each in pairs if each[0] >= _SAME_IOU), reverse=True):
        both = groups[one] | groups[other]
        if len({each.tile for each in both}) == len(both):
            groups |= dict.fromkeys(both, both)

    def box_of(group: frozenset[Detection]) -> Box:
        whole = sorted((each.tile.area, each.box) for each in group if not each.is_cut)
        return whole[0][1] if whole else Box.union(each.box for each in group)

    return sorted(map(box_of, set(groups.values())), key=lambda box: (box.y1, box.x1))


async def confirmed_places(scene: Scene, view: View, target: str, proposals: list[Proposal]) -> list[Box]:
    """The scouts' best places in which the model sees the target. Those that nearly touch are one."""
    likely = [each.box for each in proposals if each.score >= proposals[0].score * TUNING.alike]
    crops = (view.compose([geometry.framed(box, view.bounds, TUNING.tight)], zoom=3) for box in likely)
    chances = await all_of(scene.probe(crop, target, "probe") for crop in crops)
    places: list[Box] = []
    for box in (box for box, chance in zip(likely, chances, strict=True) if chance >= TUNING.seen):
        reach = box.padded(round(view.bounds.long_side * TUNING.touching))
        touched = [each for each in places if each.overlap(reach)]
        places = [*(each for each in places if each not in touched), Box.union([box, *touched])]
    return sorted(places, key=lambda box: (box.y1, box.x1))


def as_digits(reply: str) -> str:
    """A reply that is a number and no more, such as "Two." or "2.", as bare digits. Any other stays."""
    number = _DIGITS.get(words := " ".join(words_of(reply)), words)
    return number if number.isdigit() else reply
