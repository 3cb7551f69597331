from situ_agent.imaging import View
from situ_agent.perception.action import action
from situ_agent.perception.scene import Scene


@action
async def grid_crop(view: View, scene: Scene) -> View:
    """Cut the image into a grid, and keep the cell likeliest to hold each object of the question."""
    # Not scaled up: a lone cell is then the very picture that was probed, and the server has it cached.
    return view.compose(await scene.best_cells(view), zoom=1)
