from situ_agent.imaging import View
from situ_agent.perception.action import action
from situ_agent.perception.scene import Scene


@action
async def contrast(view: View, scene: Scene) -> View:
    """Raise the contrast by half, for dim or hazy images."""
    return view.replace(contrast=view.contrast * 1.5)
