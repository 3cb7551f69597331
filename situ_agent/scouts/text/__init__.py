"""The text scout: reads an image's text once, and proposes the value that a question asks for."""

from situ_agent.scouts.text.scout import TextScout

__all__ = ["TextScout"]
