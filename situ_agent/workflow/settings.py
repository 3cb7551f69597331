"""What a `Situ` binds to its graph. None of it changes from one question to the next."""

import math
from dataclasses import dataclass

from situ_agent.errors import InputError
from situ_agent.imaging import Access
from situ_agent.models import VisionModel
from situ_agent.scouts.choice import Scouts
from situ_agent.selection import Calibration, Selector
from situ_agent.workflow.stages import Preset


@dataclass(frozen=True)
class Settings:
    model: VisionModel
    preset: Preset
    selector: Selector
    calibration: Calibration | None
    """None takes the one that comes with the model's family."""
    min_confidence: float
    scouts: Scouts
    access: Access
    timeout: float | None
    """None takes the model's default, which does not count the queue."""
    budget: int | None


def checked_timeout(timeout: object) -> float | None:
    if timeout is None:
        return None
    if isinstance(timeout, bool) or not isinstance(timeout, int | float) or not 0 < timeout < math.inf:
        raise InputError("The timeout must be a number of seconds above 0.")
    return float(timeout)
