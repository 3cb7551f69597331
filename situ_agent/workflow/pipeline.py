"""Running the graph for one question, as `ask`, the node, the tool and the endpoint all do."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass

from langchain_core.runnables import RunnableConfig, ensure_config

from situ_agent.errors import SituError
from situ_agent.question import Question
from situ_agent.results import Event, Plan, Result, Selected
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
                given |= {"options": list(question.options), "must_look": asking.must_look}  # type: ignore[typeddict-item]
                if asking.plan:
                    given["given_plan"] = asking.plan.model_dump(mode="json")
                config = asking.config if asking.origin else _standing_alone(asking.config)
                await (asking.origin or Origin(None)).call(self.graph, given, run, config, name=asking.name)
                if not results:
                    raise SituError(
                        "An action called interrupt(), which needs a checkpointed graph. "
                        "Use as_node(), as_tool() or situ.graph.builder.compile(checkpointer=...)."
                    )
                yield results[0], run
        finally:
            run.deadline.end()


def _standing_alone(config: RunnableConfig | None) -> RunnableConfig:
    """Inside a graph's node, keep its trace and the user's own keys, but not its checkpointer or its task."""
    inherited = ensure_config().get("configurable", {}) | (config or {}).get("configurable", {})
    own = {key: value for key, value in inherited.items() if not key.startswith(("__", "checkpoint_"))}
    return (config or {}) | {"configurable": own | {"checkpoint_ns": "situ"}}
