from situ_agent.imaging import View
from situ_agent.perception.action import action
from situ_agent.perception.scene import Scene


@action
async def overview(view: View, scene: Scene) -> View:
    """Look at the whole image at a small size."""
    return view.replace(detail="overview")
