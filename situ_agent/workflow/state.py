"""The graph's state. It holds the question's data alone, as plain JSON."""

from typing import Annotated, Any, NotRequired

from langgraph.channels import EphemeralValue
from typing_extensions import TypedDict

Json = dict[str, Any]


class QuestionInput(TypedDict):
    image: Any
    question: str
    # Ephemeral, so that on a thread one turn's options never reach the next.
    options: NotRequired[Annotated[list[str] | None, EphemeralValue]]
    history: NotRequired[Annotated[list[list[str]] | None, EphemeralValue]]
    timeout: NotRequired[Annotated[float | None, EphemeralValue]]


class QuestionOutput(TypedDict):
    result: Json


class Asked(TypedDict):
    """The checked input."""

    id: str
    question: str
    options: list[str]
    history: list[list[str]]
    timeout: float


class Progress(TypedDict):
    stage: int | None
    """The stage to run next; None once there is a result."""


def merge_paths(known: dict[str, list[Json]], new: dict[str, list[Json]] | None) -> dict[str, list[Json]]:
    """By path, so that order of arrival means nothing. None starts a new question."""
    return {} if new is None else known | new


class State(QuestionInput, QuestionOutput, Progress):
    asked: Asked
    candidates: Annotated[dict[str, list[Json]], merge_paths]


class PathState(TypedDict):
    views: list[Json]
    """Still to be acted on or answered."""
    candidates: list[Json]


def brief(value: Any) -> Any:
    """For traces: the same data without views and tokens, which would fill them."""
    if isinstance(value, dict):
        return {key: brief(item) for key, item in value.items() if key not in ("samples", "view")}
    return [brief(item) for item in value] if isinstance(value, list) else value
