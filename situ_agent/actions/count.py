from situ_agent.errors import Skipped
from situ_agent.imaging import Box, View
from situ_agent.perception import geometry
from situ_agent.perception.action import Verdict, action
from situ_agent.perception.counting import confirmed_places, tally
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
        return await _without_boxes(view, scene, things or scene.question.text)
    if not things:
        raise Skipped("The question names nothing to count.")
    boxes, gap = await tally(scene, view, things)
    scene.report(boxes)
    doubt = gap and f"A part of the image could not be counted. {gap}"
    if len(boxes) > TUNING.most_counted:
        doubt = f"More than {TUNING.most_counted} are too many to count exactly."
    return _counted(view, boxes, TUNING.sure_support, doubt, scene)


def _counted(view: View, boxes: list[Box], support: float, doubt: str | None, scene: Scene) -> Verdict | View:
    shown, number = view.draw(boxes).replace(support=support, evidence=tuple(boxes)), str(len(boxes))
    fact = prompt("counted", name=" or ".join(scene.plan.targets), number=number)
    return stated(shown, number, fact, scene, doubt)


async def _without_boxes(view: View, scene: Scene, things: str) -> Verdict | View:
    """Count the scouts' places that the model confirms. Large or crowded things are counted by eye."""
    proposals = [each for each in await scene.propose(things) if view.shows(each.box)]
    if not proposals:
        raise Skipped("This model gives no boxes to count, and no scout proposed a place.")
    places = await confirmed_places(scene, view, things, proposals) if scene.plan.targets else []
    if places and max(each.long_side for each in places) <= view.bounds.long_side * TUNING.close_up_share:
        scene.report(places)
        doubt = "This model gives no boxes, so things that stand close together may have been counted as one."
        return _counted(view, places, TUNING.second_best_support, doubt, scene)
    likely = [each.box for each in proposals if each.score >= TUNING.seen] or [proposals[0].box]
    crop = geometry.framed(Box.union(likely), view.bounds, TUNING.group)
    return view.crop(crop).replace(support=TUNING.unverified_support, scout_score=proposals[0].score)
