"""The graph: state, presets, paths and the reducer."""

from situ_agent.workflow.graph import QuestionGraph, build_graph
from situ_agent.workflow.presets import PRESETS, Preset, Stage

__all__ = ["PRESETS", "Preset", "QuestionGraph", "Stage", "build_graph"]
