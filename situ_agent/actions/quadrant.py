import re

from situ_agent.errors import Unusable
from situ_agent.imaging import View
from situ_agent.perception.action import action
from situ_agent.perception.scene import Scene
from situ_agent.prompting import prompt


@action
async def quadrant(view: View, scene: Scene) -> View:
    """Let the model choose one of the four corners or the centre, and zoom in on it."""
    reply = await scene.ask(view, prompt("quadrant", question=scene.question.in_context))
    number = re.search(r"\b[1-5]\b(?! regions)", reply)
    if not number:
        raise Unusable(f"The reply named no region: {reply[:80]!r}")
    bounds = view.bounds
    regions = [*bounds.grid(2, 2), bounds.resized(bounds.width / 2, bounds.height / 2, inside=bounds)]
    region = regions[min(int(number[0]), len(regions)) - 1]
    scene.report([region])
    return view.crop(region)
