"""What a question gives back."""

from situ_agent.results.events import Answered, Event, Located, PathStarted, Selected
from situ_agent.results.result import Candidate, Result, Sample, Token, Usage

__all__ = [
    "Answered",
    "Candidate",
    "Event",
    "Located",
    "PathStarted",
    "Result",
    "Sample",
    "Selected",
    "Token",
    "Usage",
]
