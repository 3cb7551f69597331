from situ_agent.errors import NotFound, Skipped
from situ_agent.imaging import View
from situ_agent.perception.action import Verdict, action
from situ_agent.perception.scene import Scene
from situ_agent.perception.search import find_each
from situ_agent.perception.sightings import place_of
from situ_agent.perception.spatial import place_in_words
from situ_agent.perception.stating import stated
from situ_agent.perception.tuning import TUNING
from situ_agent.prompting import prompt


@action
async def where(view: View, scene: Scene) -> Verdict | View:
    """Find the thing, and say which part of the image it is in."""
    if scene.plan.kind != "where":
        raise Skipped("The question is not about where something is.")
    target, *_ = await scene.objects()
    (sightings,) = await find_each(scene, view, [target])
    place = place_of(sightings)
    if place.chance < TUNING.unseen:
        raise NotFound(f"The model saw no {target or 'such thing'}.")
    scene.report([place.box])
    shown = view.draw([place.box]).replace(
        support=place.chance, scout_score=place.view.scout_score, evidence=(place.box,)
    )
    words = place_in_words(place.box, scene.image.bounds)
    return stated(shown, words, prompt("placed", name=target or "object", place=words), scene)
