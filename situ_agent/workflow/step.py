"""One coroutine as a node for both `invoke` and `ainvoke`, and calling a subgraph from it."""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from dataclasses import dataclass
from typing import Any

from langchain_core.runnables import Runnable, RunnableConfig, RunnableLambda, ensure_config
from langchain_core.runnables.config import set_config_context
from langgraph.constants import CONFIG_KEY_CHECKPOINTER
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import Durability

from situ_agent.background import in_own_thread, on_background, on_loop, run_sync
from situ_agent.limits import MAX_PATHS

Graph = CompiledStateGraph[Any, Any, Any, Any]

# A parent's limits are for its own steps. A sync run needs a thread for each path.
OWN_LIMITS = RunnableConfig(recursion_limit=1000, max_concurrency=MAX_PATHS + 1)


def is_checkpointed(config: RunnableConfig | None) -> bool:
    return bool((config or {}).get("configurable", {}).get(CONFIG_KEY_CHECKPOINTER))


@dataclass(frozen=True)
class Origin:
    """Where the calling graph runs: on an event loop, or in threads (None)."""

    loop: asyncio.AbstractEventLoop | None

    async def call(
        self,
        graph: Graph,
        input: Any,
        context: Any,
        config: RunnableConfig | None = None,
        *,
        name: str = "",
        keeps_steps: bool = False,
    ) -> Any:
        """Run a subgraph. `name` keeps its checkpoints apart from others that the same node starts."""
        configurable = (config or {}).get("configurable") or ensure_config().get("configurable", {})
        config = (config or {}) | OWN_LIMITS
        if not is_checkpointed({"configurable": configurable}):
            return await graph.ainvoke(input, config, context=context)
        if name:
            namespace = f"{configurable['checkpoint_ns']}|{name}"
            config["configurable"] = configurable | {"checkpoint_ns": namespace}
        # It borrows the parent's checkpointer, which works only in the parent's way: sync, or on its loop.
        # With "exit", it stores something only if it pauses or fails.
        durability: Durability | None = None if keeps_steps else "exit"
        if self.loop:
            return await on_loop(
                graph.ainvoke(input, config, context=context, durability=durability), self.loop
            )
        return await in_own_thread(
            lambda: graph.invoke(input, config, context=context, durability=durability)
        )


class Step(RunnableLambda[Any, Any]):
    """Runs `work(input, origin)` on the background loop. It adds no run to a trace, so no second input.

    It is a `RunnableLambda` only because LangGraph looks in those for the subgraph to draw.
    """

    def __init__(
        self,
        name: str,
        work: Callable[[Any, Origin], Coroutine[Any, Any, Any]],
        subgraph: Graph | None = None,
    ) -> None:
        super().__init__(lambda input: input, name=name)
        self._work, self.deps = work, [subgraph] if subgraph else []

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        with set_config_context(ensure_config(config)) as context:
            return context.run(run_sync, self._work(input, Origin(None)))

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        work = on_background(self._work(input, Origin(asyncio.get_running_loop())))
        with set_config_context(ensure_config(config)) as context:
            task = asyncio.create_task(work, context=context.copy())
        return await task

    def stream(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Iterator[Any]:
        return Runnable.stream(self, input, config)

    def astream(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> AsyncIterator[Any]:
        return Runnable.astream(self, input, config)

    def transform(
        self, input: Iterator[Any], config: RunnableConfig | None = None, **kwargs: Any
    ) -> Iterator[Any]:
        return Runnable.transform(self, input, config)

    def atransform(
        self, input: AsyncIterator[Any], config: RunnableConfig | None = None, **kwargs: Any
    ) -> AsyncIterator[Any]:
        return Runnable.atransform(self, input, config)
