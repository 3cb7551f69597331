"""Scouts: cheap models that index an image once, and propose where the large model should look."""

from situ_agent.scouts.base import Index, Proposal, Scout, reads_text

__all__ = ["Index", "Proposal", "Scout", "reads_text"]
