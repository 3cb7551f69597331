from situ_agent.actions import geometry
from situ_agent.actions.registry import action
from situ_agent.actions.scene import UNVERIFIED_SUPPORT, Scene, Target
from situ_agent.actions.search import SEEN, Search, Sighting, all_of
from situ_agent.errors import Skipped
from situ_agent.imaging import Box, View
from situ_agent.prompting import prompt

CLOSE_VIEWS = 5


@action
async def zoom(view: View, scene: Scene) -> list[View]:
    """Search the image for each object of the question, and look at it closely."""
    if reason := scene.reason_not_to_search():
        raise Skipped(reason)
    targets, search = await scene.objects(), scene.search(view)
    found = await all_of(map(search.find, targets))
    places = [search.place(sightings) for sightings in found]
    scene.report(place.box for place in places)
    if len(targets) > 1 or scene.relation:
        return [_together(view, targets, places)]
    return _close_views(view, search, found[0], CLOSE_VIEWS if scene.effort.is_thorough else 3)


def _close_views(whole: View, search: Search, sightings: list[Sighting], count: int) -> list[View]:
    best = sightings[0]
    return [_vouched(whole, each.view, each.chance, [each.box]) for each in sightings[:count]]


def _together(whole: View, targets: list[Target], places: list[Sighting]) -> View:
    """One view of all the objects that keeps their layout, and says where each one is."""
    crops = [geometry.around(place.box, whole.bounds) if place.is_boxed else place.box for place in places]
    view = whole.compose(crops, zoom=3)
    width, height = whole.image_size
    for target, (x, y) in zip(targets, (place.box.centre for place in places), strict=True):
        view = view.describe(
            prompt(
                "position",
                name=target or "object",
                across=f"{x / width * 100:.0f}",
                down=f"{y / height * 100:.0f}",
            )
        )
    return _vouched(whole, view, min(place.chance for place in places), [place.box for place in places])


def _vouched(whole: View, view: View, chance: float, evidence: list[Box]) -> View:
    # A crop of most of the image shows no more detail than the image does.
    share = UNVERIFIED_SUPPORT if view.area > whole.area / 2 else 1.0
    return view.replace(support=chance * share, evidence=tuple(evidence))
