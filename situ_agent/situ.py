"""The `Situ` object: a model and settings bound to the graph, and the ways to call it."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NoReturn, TypedDict, TypeVar, Unpack

from langchain_core.runnables import Runnable, RunnableConfig
from langchain_core.tools import BaseTool
from pydantic import BaseModel

from situ_agent.agents.asking import Style
from situ_agent.agents.node import Node, OtherTurns
from situ_agent.agents.tool import build_tool
from situ_agent.background import async_items_of, items_of, on_background, run_sync
from situ_agent.conversation import History, turns_of
from situ_agent.errors import InputError
from situ_agent.extraction import Extraction, extract
from situ_agent.imaging import Access, ImageInput, Photo
from situ_agent.models import VisionModel
from situ_agent.question import Question
from situ_agent.results import Event, Plan, Result
from situ_agent.scouts import Scout
from situ_agent.scouts.choice import Scouts
from situ_agent.selection import Calibration, Selector, selector_named
from situ_agent.workflow.pipeline import Asking, Pipeline
from situ_agent.workflow.presets import preset_named
from situ_agent.workflow.run import Images
from situ_agent.workflow.settings import Settings, checked_timeout
from situ_agent.workflow.stages import PathLike, Preset, as_path
from situ_agent.workflow.step import Step

if TYPE_CHECKING:
    from situ_agent.agents.middleware import ImageReferences

Data = TypeVar("Data", bound=BaseModel)

_LEAST_BUDGET = 64


class AskOptions(TypedDict, total=False):
    """The keyword arguments of `Situ.ask`, which describes them."""

    history: History | None
    page: int | None
    timeout: float | None
    plan: Plan | None
    config: RunnableConfig | None


class Situ:
    """Answers questions about images. One object serves any number of threads, loops and questions.

    Args:
        model: The vision-language model. By default, the server at `SITU_BASE_URL` or else the embedded one.
        preset: `default`, `fast`, `paper`, a baseline's name, or your own `Preset`.
        paths: Run these in place of the preset's paths.
        selector: A selector's name, or a function that picks one of the candidates.
        samples: Replies to draw for each view.
        timeout: Seconds for a question, its wait in the queue included. Without it, a question has
            120 s on a served model or 600 s on an embedded one, and the queue does not count.
        budget: The most distinct image tokens for a question.
        min_confidence: A result under this is `unsure`.
        calibration: Weights from `situ calibrate`, as a file or a `Calibration`.
        scouts: True, False or a list of your own. None is on for an embedded model and off for a served one.
        allow_folders: Where a file that a message, a tool call or a graph input names may be.
        allow_hosts: The same for a URL.

    Raises:
        SituError: A setting cannot be used.

    Example:
        situ = Situ(VisionModel.connect("http://localhost:8000/v1"), preset="fast", timeout=30)
    """

    def __init__(
        self,
        model: VisionModel | None = None,
        *,
        preset: str | Preset = "default",
        paths: Sequence[PathLike] | None = None,
        selector: str | Selector | None = None,
        samples: int | None = None,
        timeout: float | None = None,
        budget: int | None = None,
        min_confidence: float = 0.5,
        calibration: str | os.PathLike[str] | Calibration | None = None,
        scouts: bool | Sequence[Scout] | None = None,
        allow_folders: Iterable[str | os.PathLike[str]] = (),
        allow_hosts: Iterable[str] = (),
    ) -> None:
        if not isinstance(model, VisionModel | None):
            raise InputError(
                "Situ takes a VisionModel: use VisionModel.connect, .embedded or .from_chat_model."
            )
        if budget is not None and budget < _LEAST_BUDGET:
            raise InputError(f"The budget must be at least {_LEAST_BUDGET} image tokens.")
        if not 0 <= min_confidence <= 1:
            raise InputError("min_confidence must be from 0 to 1.")
        self.model = model or VisionModel.from_environment()
        chosen = preset_named(preset)
        chosen = chosen if paths is None else chosen.with_paths(paths)
        self.scouts = Scouts(scouts, by_default=self.model.is_embedded and chosen.plans)
        chosen = chosen if self.scouts.wanted else chosen.without_scouts()
        self.preset = (chosen if samples is None else chosen.with_samples(samples)).resolved()
        self.selector = selector_named(selector or self.preset.selector)
        self.timeout = checked_timeout(timeout) or self.model.default_timeout
        self.budget, self.min_confidence = budget, min_confidence
        self.calibration = (
            calibration if isinstance(calibration, Calibration | None) else Calibration.read(calibration)
        )
        self.pipeline = Pipeline(
            Settings(
                model=self.model,
                preset=self.preset,
                selector=self.selector,
                calibration=self.calibration,
                min_confidence=min_confidence,
                scouts=self.scouts,
                access=Access(allow_folders, allow_hosts),
                timeout=checked_timeout(timeout),
                budget=budget,
            )
        )
        self.graph = self.pipeline.graph
        """The compiled LangGraph graph. `graph.builder` compiles it with a checkpointer or a cache."""

    def ask(
        self,
        image: "ImageInput | Sequence[ImageInput]",
        question: str,
        options: Sequence[str] | None = None,
        **more: Unpack[AskOptions],
    ) -> Result:
        """Answer a question about an image, a PDF, or a list of them.

        Args:
            image: A path, bytes, a PIL image, an array or a data URL. Any path is read, so never pass
                a string that a stranger typed.
            question: In any language.
            options: The possible answers, if there is a fixed set.
            history: Earlier turns: (question, answer) pairs, role and content dicts, or LangChain messages.
            page: The page of a PDF, from 1. Without it, the page is found from the question.
            timeout: Seconds for this question, its wait in the queue included.
            plan: Your own `Plan`, in place of the model's.
            config: A LangChain config, for callbacks, tags and metadata.

        Returns:
            The result. Check its `status` before you use its `answer`.

        Raises:
            SituError: The input cannot be used, the queue is full, or no path gave an answer.

        Example:
            result = situ.ask("invoice.png", "And when is it due?", history=[("What is the total?", "84.10")])
        """
        return run_sync(self._answer(image, question, options, more))

    async def aask(
        self,
        image: "ImageInput | Sequence[ImageInput]",
        question: str,
        options: Sequence[str] | None = None,
        **more: Unpack[AskOptions],
    ) -> Result:
        """`ask` for async code. Cancelling it cancels its requests."""
        return await on_background(self._answer(image, question, options, more))

    def stream(
        self,
        image: "ImageInput | Sequence[ImageInput]",
        question: str,
        options: Sequence[str] | None = None,
        **more: Unpack[AskOptions],
    ) -> Iterator[Event]:
        """`ask`, as progress events that end with `Selected`. Closing the stream cancels its requests."""
        return items_of(lambda emit: self._answer(image, question, options, more, emit))

    def astream(
        self,
        image: "ImageInput | Sequence[ImageInput]",
        question: str,
        options: Sequence[str] | None = None,
        **more: Unpack[AskOptions],
    ) -> AsyncIterator[Event]:
        """`stream` for async code."""
        return async_items_of(lambda emit: self._answer(image, question, options, more, emit))

    def extract(
        self, image: ImageInput, model: type[Data], *, page: int | None = None, timeout: float | None = None
    ) -> Extraction[Data]:
        """Fill a pydantic model from an image or a PDF. Each field is one question, on one index.

        Args:
            image: As for `ask`.
            model: Its fields' names and descriptions say what to read, and their types how to read it.
            page: The page of a PDF, from 1. Without it, each field's page is found.
            timeout: Seconds for all the fields together.

        Returns:
            `data`, the filled model, and `fields`, a `Result` for each field. A field that is not
            shown, or not read surely, has its default, or else None.

        Raises:
            NotFound: A required field is not shown.
            SituError: A field's type cannot be extracted, or as for `ask`.

        Example:
            total = situ.extract("invoice.png", Invoice).data.total
        """
        return run_sync(self.aextract(image, model, page=page, timeout=timeout))

    async def aextract(
        self, image: ImageInput, model: type[Data], *, page: int | None = None, timeout: float | None = None
    ) -> Extraction[Data]:
        """`extract` for async code."""
        photo = await asyncio.to_thread(Photo.open, image, page)

        async def ask(question: str, options: Sequence[str] | None, plan: Plan) -> Result:
            return await self.aask(photo, question, options, plan=plan, page=page, timeout=timeout)

        return await extract(ask, model)

    async def _answer(
        self,
        image: object,
        question: str,
        options: Sequence[str] | None,
        more: AskOptions,
        emit: Callable[[Event], None] = lambda event: None,
    ) -> Result:
        if unknown := more.keys() - AskOptions.__optional_keys__:
            raise TypeError(f"Unexpected keyword arguments: {', '.join(sorted(unknown))}")
        asking = Asking(
            Images.of(image, more.get("page"), is_trusted=True),
            Question.checked(question, options, turns_of(more.get("history"))),
            timeout=more.get("timeout"),
            plan=more.get("plan"),
            emit=emit,
            config=more.get("config"),
        )
        return await self.pipeline.answer(asking)

    def as_node(
        self,
        *,
        style: Style = "chat",
        other_turns: OtherTurns = "reply",
        image_key: str | None = None,
        question_key: str | None = None,
        output_key: str | None = None,
    ) -> Runnable[Any, dict[str, Any]]:
        """A node for your graph. By default it reads `messages` and adds one `AIMessage`.

        Args:
            style: `chat` replies in a sentence, as the system message asks; `brief` gives the bare answer.
            other_turns: With `pass`, a turn that is not about an image gets no message, for your own bot.
            image_key: Read the image, or a list of them, from this key of the state.
            question_key: Read the question from this key.
            output_key: Write the `Result`, as JSON, to this key, and add no message.

        Returns:
            The node. It raises `SituError` if the server fails, or if the state lacks a key that it needs.

        Example:
            StateGraph(CompactMessagesState).add_node("vqa", situ.as_node())
        """
        return Step(
            "situ", Node(self.pipeline, style, other_turns, image_key, question_key, output_key), self.graph
        )

    def as_tool(self, action: PathLike | None = None) -> BaseTool:
        """A tool with which a planner asks about the conversation's images.

        Args:
            action: Answer through this one action or path, and not through the preset's.

        Returns:
            The tool. Its artifact is the `Result` as JSON, and a failure comes back as an error message.

        Example:
            create_agent(planner, tools=[situ.as_tool()], middleware=[situ.middleware()])
        """
        if action is None:
            return build_tool(self.pipeline)
        path = as_path(action)
        preset = self.preset.with_paths([path]).resolved()
        return build_tool(Pipeline(replace(self.pipeline.settings, preset=preset)), path)

    def middleware(self) -> "ImageReferences":
        """For `create_agent`: the planner sees short references in place of images."""
        try:
            from situ_agent.agents.middleware import ImageReferences
        except ModuleNotFoundError:
            raise InputError(
                "The middleware needs langchain: install situ-agent with its [agents] extra."
            ) from None
        return ImageReferences()

    def __reduce__(self) -> NoReturn:
        raise InputError(
            "A Situ holds connections and a compiled graph, so it cannot be pickled or copied. Share this "
            "one (it survives a fork), or build one in each process, such as at the top of a module."
        )
