from situ_agent.imaging import View
from situ_agent.perception.action import action
from situ_agent.perception.scene import Scene
from situ_agent.prompting import prompt


@action
async def draw_boxes(view: View, scene: Scene) -> View:
    """Draw a frame around everything the question mentions."""
    return view.draw(await scene.locate(view)).describe(prompt("marks"))
