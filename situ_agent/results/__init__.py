"""What a question gives back."""

from situ_agent.results.events import Answered, Event, Located, PathStarted, Selected
from situ_agent.results.plan import Kind, Plan
from situ_agent.results.result import Candidate, Result, ResultStatus, Sample, Token, Usage

__all__ = [
    "Answered",
    "Candidate",
    "Event",
    "Kind",
    "Located",
    "PathStarted",
    "Plan",
    "Result",
    "ResultStatus",
    "Sample",
    "Selected",
    "Token",
    "Usage",
]
