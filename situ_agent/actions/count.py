from situ_agent.errors import Skipped
from situ_agent.imaging import Box, View
from situ_agent.perception import geometry
from situ_agent.perception.action import Verdict, action
from situ_agent.perception.counting import tally
from situ_agent.perception.scene import Scene
from situ_agent.perception.stating import stated
from situ_agent.perception.tuning import TUNING
from situ_agent.prompting import prompt


@action
async def count(view: View, scene: Scene) -> Verdict | View:
    """Box every one of the things in overlapping tiles, and count the boxes."""
    if scene.plan.kind != "count":
        raise Skipped("The question is not about how many there are.")
    things = " or ".join(scene.plan.targets)
    if not scene.family.boxes:
        return await _around_all(view, scene, things or scene.question.text)
    if not things:
        raise Skipped("The question names nothing to count.")
    boxes, gap = await tally(scene, view, things)
    scene.report(boxes)
    doubt = gap and f"A part of the image could not be counted. {gap}"
    if len(boxes) > TUNING.most_counted:
        doubt = f"More than {TUNING.most_counted} are too many to count exactly."
    shown = view.draw(boxes).replace(support=TUNING.sure_support, evidence=tuple(boxes))
    number = str(len(boxes))
    return stated(shown, number, prompt("counted", name=things, number=number), scene, doubt)


async def _around_all(view: View, scene: Scene, things: str) -> View:
    """Without boxes, the model counts by eye, in one crop that holds the scouts' likely places."""
    proposals = [each for each in await scene.propose(things) if view.shows(each.box)]
    if not proposals:
        raise Skipped("This model gives no boxes to count, and no scout proposed a place.")
    likely = [each.box for each in proposals if each.score >= TUNING.seen] or [proposals[0].box]
    crop = geometry.framed(Box.union(likely), view.bounds, TUNING.group)
    return view.crop(crop).replace(support=TUNING.unverified_support, scout_score=proposals[0].score)
