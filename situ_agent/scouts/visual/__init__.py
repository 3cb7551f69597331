"""The visual scout: an image-text encoder that says where in a photo some words fit best."""

from situ_agent.scouts.visual.scout import VisualScout

__all__ = ["VisualScout"]
