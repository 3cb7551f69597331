from situ_agent.errors import NotFound, Skipped
from situ_agent.imaging import Box, View
from situ_agent.perception import geometry
from situ_agent.perception.action import action
from situ_agent.perception.scene import Scene, Target
from situ_agent.perception.search import close_view, find_each
from situ_agent.perception.sightings import Sighting, place_of
from situ_agent.perception.tuning import TUNING
from situ_agent.prompting import prompt

_CLOSE_VIEWS = 8
_SAME_CROP_IOU = 0.7


@action
async def zoom(view: View, scene: Scene) -> list[View]:
    """Search the image for each object of the question, and look at it closely."""
    if reason := scene.reason_not_to_search():
        raise Skipped(reason)
    targets, kind = await scene.objects(), scene.plan.kind
    found = await find_each(scene, view, targets)
    if kind == "presence":
        found = [[each for each in sightings if each.is_confirmed] for sightings in found]
        if not all(found):
            raise NotFound("No close-up showed it.")
    places = [place_of(sightings) for sightings in found]
    scene.report(place.box for place in places)
    if len(targets) > 1 or kind == "relation":
        return [_together(view, targets, places, TUNING.second_best_support if kind == "relation" else 1.0)]
    views = _as_probed(view, found[0][:_CLOSE_VIEWS], places[0])
    closer = await _closer(view, scene, places[0], targets[0])
    return [*closer, *(each for each in views if all(each.pixel_key != c.pixel_key for c in closer))]


def _as_probed(whole: View, sightings: list[Sighting], place: Sighting) -> list[View]:
    """Answering a view that was probed costs no new image."""
    has_box = place.is_boxed and place.is_seen
    return [
        _with_evidence(
            whole,
            each.view,
            min(each.chance, TUNING.second_best_support) if has_box and not each.is_boxed else each.chance,
            [place.box if each.is_tile and each.box.contains(place.box) else each.box],
        )
        for each in sightings
    ]


async def _closer(whole: View, scene: Scene, place: Sighting, target: Target) -> list[View]:
    """The best place from closer still, where that is worth another image."""
    if place.is_tile:
        return [_with_evidence(whole, close_view(whole, place.view.bounds), place.chance, [place.box])]
    if place.is_boxed:
        crop = geometry.around(place.box, whole.bounds)
    else:
        crop = geometry.framed(
            place.box, whole.bounds, TUNING.tightest if scene.family.is_small else TUNING.tight
        )
    is_wanted = place.is_boxed or (scene.effort.is_thorough and scene.plan.kind != "presence")
    if not (is_wanted and place.is_seen) or crop.iou(place.view.bounds) >= _SAME_CROP_IOU:
        return []
    view = close_view(whole, crop).replace(scout_score=place.view.scout_score)
    # A scout's box is rough, so a crop this tight may have lost the thing.
    chance = place.chance if place.is_boxed else await scene.probe(view, target)
    return [_with_evidence(whole, view, chance, [place.box])]


def _together(whole: View, targets: list[Target], places: list[Sighting], most_support: float) -> View:
    """One view of all the objects that keeps their layout, and says where each one is."""
    crops = [
        geometry.around(each.box, whole.bounds) if each.is_boxed else each.view.bounds for each in places
    ]
    view = whole.compose(crops, zoom=3)
    for target, place in zip(targets, places, strict=True):
        across, down = (
            f"{at / side * 100:.0f}" for at, side in zip(place.box.centre, whole.image_size, strict=True)
        )
        view = view.describe(prompt("position", name=target or "object", across=across, down=down))
    support = min(most_support, *(place.chance for place in places))
    return _with_evidence(whole, view, support, [place.box for place in places])


def _with_evidence(whole: View, view: View, support: float, evidence: list[Box]) -> View:
    if view.area > whole.area / 2:  # It shows no more detail than the image does.
        support = min(support, TUNING.unverified_support)
    return view.replace(support=support, evidence=tuple(evidence))
