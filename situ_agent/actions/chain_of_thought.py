from situ_agent.actions.answering import answer
from situ_agent.actions.registry import Verdict, action
from situ_agent.actions.scene import Scene
from situ_agent.imaging import View


@action
async def chain_of_thought(view: View, scene: Scene) -> Verdict:
    """Reason step by step before answering."""
    return Verdict(view=view, samples=await answer(view, scene, reasoned=True))
