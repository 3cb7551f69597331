from situ_agent.imaging import View
from situ_agent.perception.action import Verdict, action
from situ_agent.perception.answering import answer
from situ_agent.perception.scene import Scene


@action
async def chain_of_thought(view: View, scene: Scene) -> Verdict:
    """Reason step by step before answering."""
    return Verdict(view=view, samples=await answer(view, scene, reasoned=True))
