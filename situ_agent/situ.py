"""The `Situ` object: a model and settings bound to the graph, and the ways to call it."""

import asyncio
import os
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from contextlib import aclosing
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

from langchain_core.runnables import Runnable, RunnableConfig
from langchain_core.tools import BaseTool

from situ_agent.actions import Action
from situ_agent.agents import build_node, build_tool
from situ_agent.background import iterate_sync, run_sync
from situ_agent.errors import InputError
from situ_agent.imaging import Access, ImageInput, Photo
from situ_agent.models import VisionModel
from situ_agent.perception.question import Question
from situ_agent.results import Event, Result, Selected
from situ_agent.selection import Selector, selector_named
from situ_agent.workflow import Preset, QuestionGraph, build_graph
from situ_agent.workflow.nodes import Nodes, checked_timeout
from situ_agent.workflow.presets import preset_named
from situ_agent.workflow.state import QuestionInput

if TYPE_CHECKING:
    from situ_agent.agents.middleware import ImageReferences

_LEAST_BUDGET = 64


class AskOptions(TypedDict, total=False):
    history: Sequence[tuple[str, str]] | None
    """Earlier questions about this image, with their answers."""
    timeout: float | None
    config: RunnableConfig | None


class Situ:
    """Answers questions about images. One object serves any number of threads, loops and questions.

    `budget` caps the distinct image tokens of a question. `allow_folders` and `allow_hosts` name where
    an image in a message, a tool argument or a graph input may come from.
    """

    def __init__(
        self,
        model: VisionModel | None = None,
        *,
        preset: str | Preset = "default",
        paths: Sequence[str | Action] | None = None,
        selector: str | Selector | None = None,
        samples: int | None = None,
        timeout: float | None = None,
        budget: int | None = None,
        allow_folders: Iterable[str | os.PathLike[str]] = (),
        allow_hosts: Iterable[str] = (),
    ) -> None:
        if not isinstance(model, VisionModel | None):
            raise InputError(
                "Situ takes a VisionModel: use VisionModel.connect, .embedded or .from_chat_model."
            )
        if budget is not None and budget < _LEAST_BUDGET:
            raise InputError(f"The budget must be at least {_LEAST_BUDGET} image tokens.")
        self.model = model or VisionModel.from_environment()
        self.preset = preset_named(preset)
        if paths is not None:
            self.preset = self.preset.with_paths(paths)
        if samples is not None:
            self.preset = self.preset.with_samples(samples)
        self.selector = selector_named(selector or self.preset.selector)
        self.timeout = self.model.default_timeout if timeout is None else checked_timeout(timeout)
        self.budget = budget
        self.access = Access(allow_folders, allow_hosts)
        self.graph = self._graph_for(self.preset)

    def ask(
        self,
        image: ImageInput,
        question: str,
        options: Sequence[str] | None = None,
        **more: Unpack[AskOptions],
    ) -> Result:
        """Raises `SituError` if the input cannot be used or no path gives an answer."""
        return run_sync(self.aask(image, question, options, **more))

    async def aask(
        self,
        image: ImageInput,
        question: str,
        options: Sequence[str] | None = None,
        **more: Unpack[AskOptions],
    ) -> Result:
        events = [event async for event in self.astream(image, question, options, **more)]
        return next(event.result for event in events if isinstance(event, Selected))

    def stream(
        self,
        image: ImageInput,
        question: str,
        options: Sequence[str] | None = None,
        **more: Unpack[AskOptions],
    ) -> Iterator[Event]:
        """Progress events, ending with `Selected`, which holds the result."""
        return iterate_sync(self.astream(image, question, options, **more))

    async def astream(
        self,
        image: ImageInput,
        question: str,
        options: Sequence[str] | None = None,
        **more: Unpack[AskOptions],
    ) -> AsyncIterator[Event]:
        if unknown := more.keys() - AskOptions.__optional_keys__:
            raise TypeError(f"Unexpected keyword arguments: {', '.join(sorted(unknown))}")
        checked = Question.checked(question, options, more.get("history"))
        photo = await asyncio.to_thread(Photo.open, image)
        asked = QuestionInput(
            image=photo,
            question=checked.text,
            options=list(checked.options),
            history=[list(turn) for turn in checked.history],
            timeout=more.get("timeout"),
        )
        async with aclosing(self.graph.events(asked, more.get("config"))) as events:
            async for event in events:
                if isinstance(event, Selected):
                    event.result.about(photo, checked.text)
                yield event

    def as_node(self) -> Runnable[Any, dict[str, Any]]:
        """A node for any graph with `messages`. It adds one `AIMessage`."""
        return build_node(self.graph)

    def as_tool(self, action: str | Action | None = None) -> BaseTool:
        """A tool that asks about the conversation's images, by every path or by one action alone."""
        if action is None:
            return build_tool(self.graph)
        preset = self.preset.with_paths([action])
        return build_tool(self._graph_for(preset), preset.paths[0])

    def middleware(self) -> "ImageReferences":
        """For `create_agent`: the planner sees short references in place of images."""
        try:
            from situ_agent.agents.middleware import ImageReferences
        except ModuleNotFoundError:
            raise InputError(
                "The middleware needs langchain: install situ-agent with its [agents] extra."
            ) from None
        return ImageReferences()

    def _graph_for(self, preset: Preset) -> QuestionGraph:
        return build_graph(Nodes(self.model, preset, self.selector, self.access, self.timeout, self.budget))
