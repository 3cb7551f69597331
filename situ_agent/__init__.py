"""Answers about small details in large images. Exports load on first use, so the CLI starts fast."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from situ_agent.agents.compact_state import CompactMessagesState as CompactMessagesState
    from situ_agent.agents.traces import shrink_images as shrink_images
    from situ_agent.errors import NotFound as NotFound
    from situ_agent.errors import Overloaded as Overloaded
    from situ_agent.errors import SituError as SituError
    from situ_agent.extraction import Extraction as Extraction
    from situ_agent.imaging import Box as Box
    from situ_agent.imaging import View as View
    from situ_agent.models import Family as Family
    from situ_agent.models import VisionModel as VisionModel
    from situ_agent.perception.action import Action as Action
    from situ_agent.perception.action import Verdict as Verdict
    from situ_agent.perception.action import action as action
    from situ_agent.perception.effort import Effort as Effort
    from situ_agent.perception.scene import Scene as Scene
    from situ_agent.results import Candidate as Candidate
    from situ_agent.results import Plan as Plan
    from situ_agent.results import Result as Result
    from situ_agent.scouts import Proposal as Proposal
    from situ_agent.scouts import Scout as Scout
    from situ_agent.selection import Calibration as Calibration
    from situ_agent.situ import Situ as Situ
    from situ_agent.workflow import Path as Path
    from situ_agent.workflow import Preset as Preset
    from situ_agent.workflow import Stage as Stage

_HOMES = {
    "Action": "perception.action",
    "Box": "imaging",
    "Calibration": "selection",
    "Candidate": "results",
    "CompactMessagesState": "agents.compact_state",
    "Effort": "perception.effort",
    "Extraction": "extraction",
    "Family": "models",
    "NotFound": "errors",
    "Overloaded": "errors",
    "Path": "workflow",
    "Plan": "results",
    "Preset": "workflow",
    "Proposal": "scouts",
    "Result": "results",
    "Scene": "perception.scene",
    "Scout": "scouts",
    "Situ": "situ",
    "SituError": "errors",
    "Stage": "workflow",
    "Verdict": "perception.action",
    "View": "imaging",
    "VisionModel": "models",
    "action": "perception.action",
    "shrink_images": "agents.traces",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'situ_agent' has no attribute {name!r}")
    return getattr(import_module(f"situ_agent.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
