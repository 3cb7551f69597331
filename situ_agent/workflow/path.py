"""One path as a small graph: a ToolNode for each action, then the answer."""

import asyncio
import logging
from itertools import pairwise
from typing import Any

from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, StructuredTool
from langgraph.graph import END, START, StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import TracePolicy

from situ_agent.actions import Action, Verdict
from situ_agent.errors import SituError, Unavailable
from situ_agent.imaging import View
from situ_agent.perception.answering import CannotSee, answer
from situ_agent.perception.scene import current_path
from situ_agent.results import Answered, Candidate, Sample
from situ_agent.workflow.presets import actions_of
from situ_agent.workflow.state import Json, PathState, brief

logger = logging.getLogger("situ_agent")


def _record(view: View | None, **fields: Any) -> Json:
    path = current_path.get()
    boxes = list(view.evidence if view and view.evidence else path.boxes)
    candidate = Candidate(
        path=path.name, view=view, boxes=boxes, image_tokens=sum(path.images.values()), **fields
    )
    path.emit(Answered(path=path.name, candidate=candidate))
    return candidate.model_dump(mode="json")


def _answered(view: View, samples: list[Sample], support: float | None, **fields: Any) -> Json:
    reported = samples[0].model_dump(include={"answer", "choice", "uncertainty"})
    return _record(view, samples=samples, support=support, **({"status": "answered"} | reported | fields))


def ended_by(error: Exception, view: View | None = None) -> Json:
    """The candidate of a path that an error ended. The other paths go on."""
    if isinstance(error, CannotSee) and error.sample and view:
        return _answered(view, [error.sample], None, status=error.status, error=str(error))
    if isinstance(error, SituError):
        return _record(view, status=error.status, error=str(error), retryable=isinstance(error, Unavailable))
    logger.debug("Path %s failed", current_path.get().name, exc_info=error)
    return _record(view, status="failed", error=f"{type(error).__name__}: {error}")


def _as_tool(action: Action) -> BaseTool:
    async def act(view: View) -> tuple[str, PathState]:
        scene = current_path.get().scene
        try:
            outcomes = await scene.caller.clock.race(action(view, scene))
        except Exception as error:
            return str(error), {"views": [], "candidates": [ended_by(error)]}
        views = [each for each in outcomes if isinstance(each, View)]
        verdicts = [each for each in outcomes if isinstance(each, Verdict)]
        summary = [f"View of {[list(region) for region in each.regions]}" for each in views]
        return "\n".join(summary + [each.samples[0].answer for each in verdicts]), {
            "views": [each.model_dump(mode="json", exclude_defaults=True) for each in views],
            "candidates": [_answered(v.view, v.samples, scene.known_support(v.view)) for v in verdicts],
        }

    return StructuredTool.from_function(
        coroutine=act,
        name=action.name,
        description=action.description,
        response_format="content_and_artifact",
    )


class ActionNode(ToolNode):
    """Calls its tool on each view. No message enters the state, so none can leak into a parent's stream."""

    def __init__(self, action: Action) -> None:
        super().__init__([_as_tool(action)], name=action.name, handle_tool_errors=False)
        self.trace = False

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> PathState:
        calls = [
            {"type": "tool_call", "id": str(number), "name": self.name, "args": {"view": view}}
            for number, view in enumerate(input["views"])
        ]
        messages = (await super().ainvoke(calls, config, **kwargs))["messages"] if calls else []
        return {
            "views": [view for message in messages for view in message.artifact["views"]],
            "candidates": input["candidates"]
            + [c for message in messages for c in message.artifact["candidates"]],
        }


async def _answer_view(view: View) -> Json:
    scene = current_path.get().scene
    support = asyncio.create_task(scene.caller.clock.race(scene.support(view)))
    try:
        samples = await scene.caller.clock.race(answer(view, scene))
        (weighed,) = await asyncio.gather(support, return_exceptions=True)
        if isinstance(weighed, Unavailable):
            raise weighed
        return _answered(
            view, samples, scene.known_support(view) if isinstance(weighed, BaseException) else weighed
        )
    except Exception as error:
        return ended_by(error, view)
    finally:
        support.cancel()
        await asyncio.gather(support, return_exceptions=True)


async def _answer_views(state: PathState) -> PathState:
    answered = await asyncio.gather(*(_answer_view(View.model_validate(view)) for view in state["views"]))
    return {"views": [], "candidates": state["candidates"] + answered}


def build_path(path: str) -> CompiledStateGraph[PathState]:
    builder = StateGraph(PathState)
    steps: list[str] = []
    for action in actions_of(path):
        steps.append(action.name if action.name not in steps else f"{action.name}_{len(steps) + 1}")
        builder.add_node(steps[-1], ActionNode(action))
    builder.add_node("answer", _answer_views, trace_policy=TracePolicy(process_outputs=brief))
    for earlier, later in pairwise([START, *steps, "answer", END]):
        builder.add_edge(earlier, later)
    return builder.compile(checkpointer=False, name="steps")
