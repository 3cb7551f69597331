"""Vision-language models behind one request and reply type."""

from situ_agent.models.base import VisionModel
from situ_agent.models.families import FAMILIES, Family
from situ_agent.replies.messages import Completion, Picture, Position, Reply, Request

__all__ = ["FAMILIES", "Completion", "Family", "Picture", "Position", "Reply", "Request", "VisionModel"]
