"""The graph's state. What is checkpointed is plain JSON."""

import json
import uuid
from collections.abc import Sequence
from typing import Annotated, Any, NotRequired, Self

from langgraph.channels import DeltaChannel, UntrackedValue
from typing_extensions import TypedDict

from situ_agent.workflow.run import Run

Json = dict[str, Any]


class Live(dict[str, Any]):
    """Holds the `Run` that the nodes of one invocation share.

    Its one item is what a cache key sees of it: the images' hashes. Until they are known it is a random
    value, so that no cached node can answer for a file that has changed under its name.
    """

    def __init__(self) -> None:
        super().__init__(images=uuid.uuid4().hex)
        self.run: Run | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


class LiveChannel(UntrackedValue[Live]):
    """Never checkpointed, and new for each invocation, so also after a resume."""

    def from_checkpoint(self, checkpoint: Live) -> Self:
        channel = super().from_checkpoint(checkpoint)
        channel.update([Live()])
        return channel


def _last(known: Any, writes: Sequence[Any]) -> Any:
    return writes[-1]


def _copied(known: Json | None, new: Json | None) -> Any:
    """A cache key is a pickle, which differs for equal data if its strings are shared differently."""
    return json.loads(json.dumps(new))


def _merged(known: Json, new: Json | None) -> Json:
    """By key, so that the order of arrival means nothing. None starts a new question."""
    return {} if new is None else known | new


class Extras(TypedDict):
    """The inputs that hold for one question only. `prepare` moves them to `asked`."""

    options: NotRequired[list[str] | None]
    history: NotRequired[list[Any] | None]
    timeout: NotRequired[float | None]
    page: NotRequired[int | None]
    given_plan: NotRequired[Json | None]
    must_look: NotRequired[bool | None]


class QuestionInput(Extras):
    image: Any
    """One image or a list of them."""
    question: str


class QuestionOutput(TypedDict):
    result: Json


class NodeInput(Extras):
    """All that a node's output depends on."""

    # Stored when it is written, and not again in each step's checkpoint.
    image: Annotated[list[Any], DeltaChannel(_last, snapshot_frequency=8)]
    question: str
    asked: Json
    live: Annotated[Live, LiveChannel(Live)]
    plan: Annotated[Json | None, _copied]
    planned_for: str | None
    """A hash of the question that the plan was made for. After `update_state`, it no longer matches."""
    stage: int | None
    """The stage to run next; None once there is a result."""
    images_sent: Annotated[Json, _merged]
    """The tokens of each distinct picture so far, which count against the budget."""


class State(NodeInput, QuestionOutput):
    uncached: Annotated[Live, LiveChannel(Live)]
    """Stays random, so that no cache stands in for the reducer, which tries failed paths again."""
    candidates: Annotated[Json, _merged]
    """By stage and path."""
    answered_for: Annotated[Json, _merged]
    """By stage and path: a hash of the images, question and plan that its candidates came from."""
    usage: Annotated[Json, _merged]
    """A share for each time that a node ran."""
    notes: Annotated[Json, _merged]
    """By node."""


def brief(value: Any) -> Any:
    """For traces: the same data without views, tokens and bookkeeping, which would fill them."""
    if isinstance(value, dict):
        dropped = ("samples", "view", "images_sent", "answered_for", "plan", "planned_for")
        return {key: brief(item) for key, item in value.items() if key not in dropped and item is not None}
    return [brief(item) for item in value] if isinstance(value, list) else value
