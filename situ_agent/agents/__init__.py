"""The graph inside agents: as a node, as a tool, and the middleware that keeps images from a planner."""

from situ_agent.agents.node import build_node
from situ_agent.agents.tool import build_tool
from situ_agent.agents.traces import shrink_images

__all__ = ["build_node", "build_tool", "shrink_images"]
