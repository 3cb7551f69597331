from situ_agent.imaging import Box, View
from situ_agent.perception.action import action
from situ_agent.perception.scene import Scene


@action
async def grounding_crop(view: View, scene: Scene) -> View:
    """Crop a quarter of the image around everything the question mentions."""
    boxes = await scene.locate(view)
    return view.crop(Box.union(boxes).grown_to(view.area / 4, inside=view.bounds))
