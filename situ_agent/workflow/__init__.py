"""The graph: its state, its presets, its nodes, and running it for one question."""

from situ_agent.workflow.presets import PRESETS
from situ_agent.workflow.stages import Path, Preset, Stage

__all__ = ["PRESETS", "Path", "Preset", "Stage"]
