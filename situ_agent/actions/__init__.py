"""The built-in perception actions, one file each. Importing this registers their names."""

from situ_agent.actions.chain_of_thought import chain_of_thought
from situ_agent.actions.contrast import contrast
from situ_agent.actions.count import count
from situ_agent.actions.draw_boxes import draw_boxes
from situ_agent.actions.grid_crop import grid_crop
from situ_agent.actions.grounding_crop import grounding_crop
from situ_agent.actions.object_shrink import object_shrink
from situ_agent.actions.overview import overview
from situ_agent.actions.presence import presence
from situ_agent.actions.quadrant import quadrant
from situ_agent.actions.read import read
from situ_agent.actions.relation import relation
from situ_agent.actions.transcribe import transcribe
from situ_agent.actions.where import where
from situ_agent.actions.zoom import zoom

__all__ = [
    "chain_of_thought",
    "contrast",
    "count",
    "draw_boxes",
    "grid_crop",
    "grounding_crop",
    "object_shrink",
    "overview",
    "presence",
    "quadrant",
    "read",
    "relation",
    "transcribe",
    "where",
    "zoom",
]
