"""Understanding a question before any image is looked at."""

from situ_agent.planning.planner import load_planner, make_plan
from situ_agent.planning.turn import Send

__all__ = ["Send", "load_planner", "make_plan"]
