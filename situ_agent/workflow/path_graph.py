"""One path as a small graph: a ToolNode for each action, then the answer."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, cast

from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, StructuredTool
from langgraph.errors import GraphBubbleUp
from langgraph.graph import END, START, StateGraph
from langgraph.prebuilt import ToolNode, ToolRuntime
from langgraph.runtime import get_runtime
from langgraph.types import TracePolicy
from typing_extensions import TypedDict

from situ_agent.background import on_background, run_sync
from situ_agent.errors import InputError, SituError, Unavailable, Unreadable
from situ_agent.imaging import View
from situ_agent.perception.action import Action, Verdict
from situ_agent.perception.answering import answer
from situ_agent.perception.scene import Scene
from situ_agent.replies.reading import CannotSee
from situ_agent.results import Answered, Candidate, Event, Sample
from situ_agent.workflow.state import Json, brief
from situ_agent.workflow.step import Graph, Origin, Step, is_checkpointed

logger = logging.getLogger("situ_agent")


class PathState(TypedDict):
    views: list[Json]
    """Still to be acted on or answered: each a `view`, and the number of its `scene`."""
    candidates: list[Json]


@dataclass(frozen=True)
class Track:
    """A path's scene for one of the plan's questions and one image, and how its candidates are recorded."""

    scene: Scene
    path: str
    part: int
    image: int
    emit: Callable[[Event], None]

    def answered(self, view: View, samples: list[Sample], support: float | None, **fields: Any) -> Json:
        reported = samples[0].model_dump(include={"answer", "choice", "uncertainty"})
        return self._record(
            view, samples=samples, support=support, **({"status": "answered"} | reported | fields)
        )

    def ended_by(self, error: Exception, view: View | None = None) -> Json:
        """The candidate of a path that an error ended. The other paths go on."""
        if isinstance(error, GraphBubbleUp):
            raise error
        if isinstance(error, CannotSee) and error.sample and view:
            return self.answered(view, [error.sample], None, status=error.status, error=str(error))
        if isinstance(error, Unreadable):
            support = view and self.scene.known_support(view)
            return self._record(
                view, status=error.status, error=str(error), doubt=str(error), support=support
            )
        if isinstance(error, SituError):
            retryable = isinstance(error, Unavailable)
            return self._record(view, status=error.status, error=str(error), retryable=retryable)
        logger.debug("Path %s failed", self.path, exc_info=error)
        return self._record(view, status="failed", error=f"{type(error).__name__}: {error}")

    def _record(self, view: View | None, **fields: Any) -> Json:
        candidate = Candidate(
            path=self.path,
            part=self.part,
            image=self.image,
            page=self.scene.image.page,
            view=view,
            boxes=list(view.evidence if view and view.evidence else self.scene.located),
            image_tokens=sum(self.scene.images_used.values()),
            **fields,
        )
        self.emit(Answered(path=self.path, candidate=candidate))
        return candidate.model_dump(mode="json", exclude_defaults=True)


def pending(view: View, scene: int) -> Json:
    return {"view": view.model_dump(mode="json", exclude_defaults=True), "scene": scene}


def _as_tool(action: Action) -> BaseTool:
    async def act(view: View, scene: int, track: Track) -> tuple[str, PathState]:
        try:
            if view.image != track.scene.image.image:
                raise InputError("The image changed while the question was paused. Ask again.")
            outcomes = await track.scene.deadline.race(action(view, track.scene))
        except Exception as error:
            return str(error), {"views": [], "candidates": [track.ended_by(error)]}
        views = [each for each in outcomes if isinstance(each, View)]
        verdicts = [each for each in outcomes if isinstance(each, Verdict)]
        summary = [f"View of {[list(region) for region in each.regions]}" for each in views]
        return "\n".join(summary + [each.samples[0].answer for each in verdicts]), {
            "views": [pending(each, scene) for each in views],
            "candidates": [
                track.answered(v.view, v.samples, track.scene.known_support(v.view), doubt=v.doubt)
                for v in verdicts
            ],
        }

    def call(view: View, scene: int, runtime: ToolRuntime[Any, Any]) -> tuple[str, PathState]:
        return run_sync(act(view, scene, runtime.context[scene]))

    async def acall(view: View, scene: int, runtime: ToolRuntime[Any, Any]) -> tuple[str, PathState]:
        return await on_background(act(view, scene, runtime.context[scene]))

    return StructuredTool.from_function(
        call, acall, action.name, action.description, response_format="content_and_artifact"
    )


class ActionNode(ToolNode):
    """Calls its tool on each view. No message enters the state, so none can leak into a parent's stream."""

    def __init__(self, action: Action) -> None:
        super().__init__([_as_tool(action)], name=action.name, handle_tool_errors=False)
        self.trace, self._may_pause = False, not action.is_built_in

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> PathState:
        call = super().invoke
        return _after(input, [call(batch, config) for batch in self._batches(input, config)])

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> PathState:
        call = super().ainvoke
        return _after(input, [await call(batch, config) for batch in self._batches(input, config)])

    def _batches(self, state: PathState, config: RunnableConfig | None) -> list[list[Json]]:
        calls = [
            {"type": "tool_call", "id": str(number), "name": self.name, "args": arguments}
            for number, arguments in enumerate(state["views"])
        ]
        # LangGraph matches the replies to interrupts by their order, so calls that may pause take turns.
        if self._may_pause and is_checkpointed(config):
            return [[call] for call in calls]
        return [calls] if calls else []


def _after(state: PathState, outputs: list[Json]) -> PathState:
    made = [message.artifact for output in outputs for message in output["messages"]]
    return {
        "views": [view for each in made for view in each["views"]],
        "candidates": state["candidates"] + [candidate for each in made for candidate in each["candidates"]],
    }


async def _answer_view(view: View, track: Track) -> Json:
    scene = track.scene

    async def weigh() -> float | None:
        return await scene.deadline.race(scene.support(view))

    support = asyncio.create_task(weigh())
    try:
        samples = await scene.deadline.race(answer(view, scene))
        (weighed,) = await asyncio.gather(support, return_exceptions=True)
        if isinstance(weighed, Unavailable):
            raise weighed
        return track.answered(
            view, samples, scene.known_support(view) if isinstance(weighed, BaseException) else weighed
        )
    except Exception as error:
        return track.ended_by(error, view)
    finally:
        support.cancel()
        await asyncio.gather(support, return_exceptions=True)


async def _answer_views(state: PathState, origin: Origin) -> PathState:
    tracks = cast(list[Track], get_runtime().context)
    answers = (
        _answer_view(View.model_validate(each["view"]), tracks[each["scene"]]) for each in state["views"]
    )
    return {"views": [], "candidates": state["candidates"] + await asyncio.gather(*answers)}


def build_path(actions: Sequence[Action]) -> Graph:
    """Its context is the list of the path's tracks."""
    builder = StateGraph(PathState)
    policy = TracePolicy(process_inputs=brief, process_outputs=brief)
    steps: list[str] = []
    for action in actions:
        is_taken = action.name in (*steps, "answer")
        steps.append(f"{action.name}_{len(steps) + 1}" if is_taken else action.name)
        builder.add_node(steps[-1], ActionNode(action), trace_policy=policy)
    builder.add_node("answer", Step("answer", _answer_views), trace_policy=policy)
    for earlier, later in pairwise([START, *steps, "answer", END]):
        builder.add_edge(earlier, later)
    return builder.compile(name="steps")
