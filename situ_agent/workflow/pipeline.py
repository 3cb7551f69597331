"""Running the graph for one question, as `ask`, the node, the tool and the endpoint all do."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass

from langchain_core.runnables import RunnableConfig, ensure_config

from situ_agent.errors import SituError
from situ_agent.models import Completion, Request
from situ_agent.planning import load_planner
from situ_agent.question import Question
from situ_agent.results import Event, Plan, Result, Selected, Usage
from situ_agent.workflow.graph import build_graph
from situ_agent.workflow.nodes import digest
from situ_agent.workflow.run import Images, Run
from situ_agent.workflow.settings import Settings
from situ_agent.workflow.state import QuestionInput
from situ_agent.workflow.step import Origin


@dataclass(frozen=True)
class Asking:
    """One question, and how it was asked."""

    images: Images
    question: Question
    timeout: float | None = None
    plan: Plan | None = None
    must_look: bool = False
    """True where an image came with the question, which therefore is no small talk."""
    emit: Callable[[Event], None] = lambda event: None
    config: RunnableConfig | None = None
    origin: Origin | None = None
    """Given, the graph runs as a subgraph of the calling one, and can pause with it. None stands alone."""
    name: str = ""
    """Tells it from other questions that the calling node asks at the same time."""


class Pipeline:
    def __init__(self, settings: Settings) -> None:
        self.settings, self.graph = settings, build_graph(settings)
        paths = settings.preset.all_paths.values()
        self._may_pause = not all(step.is_built_in for path in paths for step in path.steps)

    async def load(self) -> None:
        """Find or load the model and the scouts now, so that the first question need not wait."""
        await self.settings.model.ready()
        await load_planner(self.settings.model)
        await self.settings.scouts.loaded()

    async def pass_on(self, request: Request) -> tuple[Completion, Usage]:
        """Send a request without images to the model as it is, through the same gate."""
        run = Run(self.settings, Images((), 0), None)
        async with run.admitted():
            return (await run.send("chat", request)).completions[0], run.usage_since_last()

    async def answer(self, asking: Asking) -> Result:
        """Runs on the background loop."""
        async with self.answered(asking) as (result, _):
            return result

    @asynccontextmanager
    async def answered(self, asking: Asking) -> AsyncIterator[tuple[Result, Run]]:
        """The result and its run, which still has its place and its deadline, for a last request."""
        results: list[Result] = []

        def emit(event: Event) -> None:
            if isinstance(event, Selected):
                results.append(event.result)
            asking.emit(event)

        run, question = Run(self.settings, asking.images, asking.timeout, emit), asking.question
        try:
            # Before the graph starts, so that a waiting question has none of its many objects.
            async with run.admitted():
                photos = await run.photos(asking.images.default if asking.images.are_new else ())
                # The run holds the images, so that no trace or checkpoint has to.
                run.label = f"{digest(question, len(asking.images.sources))} {photos}"
                given = QuestionInput(
                    image=run.label, question=question.text, history=[*map(list, question.history)]
                )
                given |= {"options": list(question.options), "must_look": asking.must_look}
                if asking.plan:
                    given["given_plan"] = asking.plan.model_dump(mode="json")
                config = asking.config if asking.origin else _standing_alone(asking.config)
                # If one tool call pauses, the others of its node run again, and must know that they finished.
                keeps_steps = bool(asking.name) and self._may_pause
                origin = asking.origin or Origin(None)
                output = await origin.call(
                    self.graph, given, run, config, name=asking.name, keeps_steps=keeps_steps
                )
                if not output.get("result"):
                    raise SituError(
                        "An action called interrupt(), which needs a checkpointed graph. "
                        "Use as_node(), as_tool() or situ.graph.builder.compile(checkpointer=...)."
                    )
                # A call that had finished before a pause emits nothing more.
                yield results[0] if results else Result.model_validate(output["result"]), run
        finally:
            run.deadline.end()


def _standing_alone(config: RunnableConfig | None) -> RunnableConfig:
    """Inside a graph's node, keep its trace and the user's own keys, but not its checkpointer or its task."""
    inherited = ensure_config().get("configurable", {}) | (config or {}).get("configurable", {})
    own = {key: value for key, value in inherited.items() if not key.startswith(("__", "checkpoint_"))}
    return {**(config or RunnableConfig()), "configurable": own | {"checkpoint_ns": "situ"}}
