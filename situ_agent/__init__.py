"""Answers about small details in large images. Exports load on first use, so the CLI starts fast."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from situ_agent.actions import Scene as Scene
    from situ_agent.actions import Verdict as Verdict
    from situ_agent.actions import action as action
    from situ_agent.agents import shrink_images as shrink_images
    from situ_agent.errors import NotFound as NotFound
    from situ_agent.errors import SituError as SituError
    from situ_agent.imaging import Box as Box
    from situ_agent.imaging import View as View
    from situ_agent.models import Family as Family
    from situ_agent.models import VisionModel as VisionModel
    from situ_agent.results import Candidate as Candidate
    from situ_agent.results import Result as Result
    from situ_agent.situ import Situ as Situ
    from situ_agent.workflow import Preset as Preset

_HOMES = {
    "Box": "imaging",
    "Candidate": "results",
    "Family": "models",
    "NotFound": "errors",
    "Preset": "workflow",
    "Result": "results",
    "Scene": "actions",
    "Situ": "situ",
    "SituError": "errors",
    "Verdict": "actions",
    "View": "imaging",
    "VisionModel": "models",
    "action": "actions",
    "shrink_images": "agents",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'situ_agent' has no attribute {name!r}")
    return getattr(import_module(f"situ_agent.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
