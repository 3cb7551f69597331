"""The one graph: prepare, a Send to every path of the stage, and the entropy reducer."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Coroutine, Iterator
from contextlib import aclosing
from functools import partial
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph._internal._runnable import RunnableCallable
from langgraph.config import get_stream_writer
from langgraph.graph import END, START, StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.pregel._read import ChannelRead
from langgraph.types import Send, TracePolicy, omit_payload

from situ_agent.background import Pace, holding, iterate_sync, on_background, run_sync
from situ_agent.imaging import Access
from situ_agent.limits import MAX_PATHS
from situ_agent.results import Event
from situ_agent.workflow.nodes import Emit, Nodes
from situ_agent.workflow.path import build_path
from situ_agent.workflow.state import Json, Progress, QuestionInput, QuestionOutput, State, brief

REDUCER = "entropy_reducer"
# About what the graph itself costs a question, so throughput loses nothing.
_starts = Pace(0.02)


class QuestionGraph(CompiledStateGraph[State, None, QuestionInput, QuestionOutput]):
    """A compiled graph that opens its input image first, so that a trace records a name and not megabytes.

    Under a checkpointer the input stays as it came, since a resumed run has to read it again.
    """

    def __init__(self, *, access: Access, places: asyncio.Semaphore, **attributes: Any) -> None:
        super().__init__(**attributes)
        self.access, self.places = access, places

    async def _opened(self, input: Any) -> Any:
        if self.checkpointer is False and isinstance(input, dict) and input.get("image") is not None:
            return input | {"image": await self.access.open(input["image"])}
        return input

    def stream(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Iterator[Any]:
        if self.checkpointer is False:
            # Threads cannot be cancelled, so closing a sync stream would wait for every request.
            return iterate_sync(self.astream(input, config, **kwargs))
        return super().stream(input, config, **kwargs)

    async def astream(
        self, input: Any, config: RunnableConfig | None = None, **kwargs: Any
    ) -> AsyncGenerator[Any, None]:
        opened = await self._opened(input)
        async with holding(self.places):
            await _starts.turn()
            chunks = super().astream(opened, config, **kwargs)
            try:
                async for chunk in chunks:
                    yield chunk
            finally:
                await chunks.aclose()  # type: ignore[attr-defined]

    async def events(
        self, asked: QuestionInput, config: RunnableConfig | None = None
    ) -> AsyncGenerator[Event, None]:
        """One question's progress, ending with `Selected`."""
        async with aclosing(self.astream(asked, config, stream_mode="custom")) as chunks:
            async for chunk in chunks:
                if isinstance(chunk, Event):
                    yield chunk


def _node(work: Callable[[State, Emit], Coroutine[Any, Any, Json]]) -> RunnableCallable:
    """A node for sync and async runs. It reads the state itself: a Send would store the image once a path."""

    def start(config: RunnableConfig) -> Coroutine[Any, Any, Json]:
        return work(ChannelRead.do_read(config, select=list(State.__annotations__)), get_stream_writer())

    def run(_: Progress, config: RunnableConfig) -> Json:
        return run_sync(start(config))

    async def arun(_: Progress, config: RunnableConfig) -> Json:
        return await on_background(start(config))

    return RunnableCallable(run, arun, trace=False)


def build_graph(nodes: Nodes) -> QuestionGraph:
    paths = {name: build_path(name) for name in nodes.preset.paths}

    def fan_out(progress: Progress) -> list[Send] | str:
        if progress["stage"] is None:
            return END
        return [
            Send(name, {"stage": progress["stage"]}) for name in nodes.preset.stages[progress["stage"]].paths
        ]

    async def afan_out(progress: Progress) -> list[Send] | str:
        return fan_out(progress)

    builder = StateGraph(State, input_schema=QuestionInput, output_schema=QuestionOutput)

    def add(name: str, work: Any, traced: Callable[[Any], Any] = brief, *, defer: bool = False) -> None:
        policy = TracePolicy(process_outputs=traced)
        builder.add_node(name, _node(work), input_schema=Progress, trace_policy=policy, defer=defer)

    # Its output repeats the question, which LangSmith's hide-inputs setting would not hide there.
    add("prepare", nodes.prepare, omit_payload)
    for name, steps in paths.items():
        add(name, partial(nodes.run_path, name, steps))
        builder.add_edge(name, REDUCER)
    add(REDUCER, nodes.reduce, defer=True)
    edge = RunnableCallable(fan_out, afan_out, name="fan_out", trace=False)
    first, *later = nodes.preset.stages
    builder.add_edge(START, "prepare")
    builder.add_conditional_edges("prepare", edge, list(first.paths))
    builder.add_conditional_edges(
        REDUCER, edge, [*dict.fromkeys(p for stage in later for p in stage.paths), END]
    )

    compiled = builder.compile(checkpointer=False, name="situ")
    for name, steps in paths.items():
        compiled.nodes[name].subgraphs = [steps]  # So that a drawing shows each path's steps.
    # A streamed run reports these as its outputs, which must not repeat the inputs.
    compiled.stream_channels = ["stage", "candidates", "result"]
    attributes = {key: value for key, value in vars(compiled).items() if key != "__orig_class__"}
    graph = QuestionGraph(access=nodes.access, places=nodes.model.graphs, **attributes)
    # A sync run gives each path a thread, and LangGraph's default pool is smaller than a stage can be.
    return graph.with_config(max_concurrency=MAX_PATHS + 1)
