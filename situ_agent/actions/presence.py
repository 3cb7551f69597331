from situ_agent.actions.zoom import zoom
from situ_agent.errors import NotFound, Skipped
from situ_agent.imaging import View
from situ_agent.perception.action import Verdict, action
from situ_agent.perception.scene import Scene
from situ_agent.perception.search import find_each
from situ_agent.perception.stating import stated
from situ_agent.perception.tuning import TUNING
from situ_agent.prompting import prompt


@action
async def presence(view: View, scene: Scene) -> list[View | Verdict]:
    """Answer "is there ...?" from a close-up that shows the thing, or with no if a full search finds none."""
    if scene.plan.kind != "presence":
        raise Skipped("The question is not about whether something is there.")
    try:
        return await zoom(view, scene)
    except NotFound:
        # Of several things, the one that is missing may not settle the question: "a cat or a dog?"
        if not scene.effort.is_thorough or scene.is_search_incomplete or len(scene.plan.targets) > 1:
            raise
    thing, *_ = [*scene.plan.targets, "such thing"]
    searched = view.replace(support=TUNING.sure_support * (1 - await _nearest_miss(view, scene)))
    return [stated(searched, "no", prompt("ruled_out", name=thing), scene)]


async def _nearest_miss(view: View, scene: Scene) -> float:
    """The highest P(yes) among the views that said no. The search's replies are reused, not sent again."""
    try:
        (sightings,) = await find_each(scene, view, await scene.objects())
    except NotFound:
        return 0.0
    return max((each.chance for each in sightings if not each.is_seen), default=0.0)
