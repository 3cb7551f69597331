from situ_agent.imaging import Box, View
from situ_agent.perception.action import action
from situ_agent.perception.scene import Scene

_PADDING = 0.1


@action
async def object_shrink(view: View, scene: Scene) -> View:
    """Crop tightly around everything the question mentions."""
    union = Box.union(await scene.locate(view))
    return view.crop(union.padded(round(union.long_side * _PADDING)))
