import math

from situ_agent.background import all_of
from situ_agent.errors import Skipped
from situ_agent.imaging import View
from situ_agent.perception.action import Verdict, action
from situ_agent.perception.scene import Scene
from situ_agent.perception.search import Search, place_of
from situ_agent.perception.spatial import relation_in


@action
async def relation(view: View, scene: Scene) -> Verdict:
    """Work out left, right, above or below from where the objects are found."""
    if not (asked := relation_in(scene.question)):
        raise Skipped("The question is not about where one thing lies from another.")
    search = Search(scene, view)
    places = [place_of(sightings) for sightings in await all_of(map(search.find, asked.names))]
    boxes = [place.box for place in places]
    scene.report(boxes)
    blur = math.hypot(*(place.box.long_side * (0.1 if place.is_boxed else 0.15) for place in places))
    chances = asked.chances(boxes[0], boxes[1] if len(boxes) > 1 else scene.image.bounds, blur)
    support = min(place.chance for place in places)
    return Verdict.from_chances(
        view.draw(boxes).replace(support=support, evidence=tuple(boxes)), chances, scene
    )
