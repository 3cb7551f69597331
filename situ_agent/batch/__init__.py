"""`situ batch`: one question over many images. `situ eval` shares its way of asking and of resuming."""

from situ_agent.batch.lines import Line
from situ_agent.batch.runner import ask_each

__all__ = ["Line", "ask_each"]
