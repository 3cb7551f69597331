"""Progress events, as they appear on LangGraph's custom stream and in `Situ.stream`."""

from typing import Literal

from pydantic import BaseModel

from situ_agent.imaging import Box
from situ_agent.results.result import Candidate, Result


class PathStarted(BaseModel):
    type: Literal["path_started"] = "path_started"
    path: str


class Located(BaseModel):
    type: Literal["located"] = "located"
    path: str
    boxes: list[Box]


class Answered(BaseModel):
    """A candidate is complete, whatever its status."""

    type: Literal["answered"] = "answered"
    path: str
    candidate: Candidate


class Selected(BaseModel):
    """The last event of a question."""

    type: Literal["selected"] = "selected"
    path: str
    result: Result


Event = PathStarted | Located | Answered | Selected
