"""Perception actions, and the scene that they share. Importing this registers the built-in ones."""

from situ_agent.actions import (  # noqa: F401
    chain_of_thought,
    contrast,
    draw_boxes,
    grid_crop,
    grounding_crop,
    object_shrink,
    overview,
    quadrant,
    relation,
    zoom,
)
from situ_agent.actions.registry import Action, Verdict, action, action_named, action_names
from situ_agent.perception.scene import Effort, Scene

__all__ = ["Action", "Effort", "Scene", "Verdict", "action", "action_named", "action_names"]
