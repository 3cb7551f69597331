import math
from collections.abc import Coroutine
from typing import Any

from situ_agent.background import all_of
from situ_agent.errors import Skipped
from situ_agent.imaging import View
from situ_agent.perception import spatial
from situ_agent.perception.action import Verdict, action
from situ_agent.perception.claims import claims_of_answers
from situ_agent.perception.scene import Scene
from situ_agent.perception.search import find_each
from situ_agent.perception.sightings import place_of

_CENTRE_ERROR = 0.15
"""How far off a box's centre may be, as a share of its side."""


@action
async def relation(view: View, scene: Scene) -> Verdict:
    """Work out left, right, above or below from where the objects are found."""
    targets = scene.plan.targets
    if scene.plan.kind != "relation" or len(targets) not in (1, 2):
        raise Skipped("The question is not about where one thing lies from another.")
    subject, reference = [*targets, "middle of the picture"][:2]
    steps: list[Coroutine[Any, Any, Any]] = [
        claims_of_answers(scene, subject, reference),
        find_each(scene, view, targets),
    ]
    claims, found = await all_of(steps)
    places = [place_of(sightings) for sightings in found]
    boxes = [place.box for place in places]
    scene.report(boxes)
    first, second = [*boxes, scene.image.bounds][:2]
    blur = math.hypot(*(box.long_side * _CENTRE_ERROR for box in boxes))
    chances = spatial.chances(claims, first, second, blur) or {spatial.direction_in_words(first, second): 1.0}
    shown = view.draw(boxes).replace(support=min(place.chance for place in places), evidence=tuple(boxes))
    return Verdict.from_chances(shown, chances, scene)
