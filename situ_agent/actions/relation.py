import math

from situ_agent.actions.registry import Verdict, action
from situ_agent.errors import Skipped
from situ_agent.imaging import View
from situ_agent.perception.scene import Scene
from situ_agent.perception.search import all_of, place_of


@action
async def relation(view: View, scene: Scene) -> Verdict:
    """Work out left, right, above or below from where the objects are found."""
    if not scene.relation:
        raise Skipped("The question is not about where one thing lies from another.")
    search = scene.search(view)
    places = [place_of(sightings) for sightings in await all_of(map(search.find, scene.relation.names))]
    boxes = [place.box for place in places]
    scene.report(boxes)
    blur = math.hypot(*(place.box.long_side * (0.1 if place.is_boxed else 0.15) for place in places))
    chances = scene.relation.chances(boxes[0], boxes[1] if len(boxes) > 1 else scene.image.bounds, blur)
    support = min(place.chance for place in places)
    return Verdict.from_chances(
        view.draw(boxes).replace(support=support, evidence=tuple(boxes)), chances, scene
    )
