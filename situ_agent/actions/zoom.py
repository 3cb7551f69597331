from situ_agent.background import all_of
from situ_agent.errors import NotFound, Skipped
from situ_agent.imaging import Box, View
from situ_agent.perception import geometry
from situ_agent.perception.action import action
from situ_agent.perception.scene import UNVERIFIED_SUPPORT, Scene, Target
from situ_agent.perception.search import SEEN, Search, Sighting, place_of
from situ_agent.prompting import prompt

_CLOSE_VIEWS = 8
_SECOND_BEST = 0.5
"""The share of its support that a view keeps where a better kind of evidence is at hand."""


@action
async def zoom(view: View, scene: Scene) -> list[View]:
    """Search the image for each object of the question, and look at it closely."""
    if reason := scene.reason_not_to_search():
        raise Skipped(reason)
    targets, search = await scene.objects(), Search(scene, view)
    found = await all_of(map(search.find, targets))
    if scene.plan.kind == "presence":
        found = [[each for each in sightings if each.is_boxed and each.chance >= SEEN] for sightings in found]
        if not all(found):
            raise NotFound("No box of it stood up to a closer look.")
    places = [place_of(sightings) for sightings in found]
    scene.report(place.box for place in places)
    if len(targets) > 1 or scene.plan.kind == "relation":
        return [_together(view, targets, places, _SECOND_BEST if scene.plan.kind == "relation" else 1.0)]
    return _close_views(view, search, found[0][:_CLOSE_VIEWS], places[0])


def _close_views(whole: View, search: Search, sightings: list[Sighting], place: Sighting) -> list[View]:
    """Each sighting as it was probed, which costs no new image, and the best one from closer still."""
    has_box = place.is_boxed and place.chance >= SEEN
    views = [
        _vouched(
            whole,
            each.view,
            each.chance * (_SECOND_BEST if has_box and not each.is_boxed else 1.0),
            [place.box if not each.is_boxed and each.box.contains(place.box) else each.box],
        )
        for each in sightings
    ]
    crop = geometry.around(place.box, whole.bounds) if place.is_boxed else place.view.bounds
    closest = _vouched(whole, search.close_view(crop), place.chance, [place.box])
    if not place.is_boxed:
        return [closest, *(view for view in views if view.pixel_key != closest.pixel_key)]
    return [closest, *views] if has_box and crop.iou(place.view.bounds) < 0.7 else views


def _together(whole: View, targets: list[Target], places: list[Sighting], share: float) -> View:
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
    return _vouched(
        whole, view, share * min(place.chance for place in places), [place.box for place in places]
    )


def _vouched(whole: View, view: View, chance: float, evidence: list[Box]) -> View:
    # A crop of most of the image shows no more detail than the image does.
    share = UNVERIFIED_SUPPORT if view.area > whole.area / 2 else 1.0
    return view.replace(support=chance * share, evidence=tuple(evidence))
