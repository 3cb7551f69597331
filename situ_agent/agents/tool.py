"""The graph as a tool that a planner calls with a question and, at most, an image's reference."""

import asyncio
import json
from contextlib import suppress
from typing import Annotated, Any

from langchain_core.tools import BaseTool, StructuredTool, ToolException
from langgraph.prebuilt import ToolRuntime
from pydantic import BaseModel, BeforeValidator, Field

from situ_agent.agents.asking import messages_of, parents_stream, stored
from situ_agent.background import on_background, run_sync
from situ_agent.conversation import Attachment, Conversation
from situ_agent.errors import InputError, SituError
from situ_agent.prompting import prompt
from situ_agent.question import Question
from situ_agent.results import Result
from situ_agent.workflow import Path
from situ_agent.workflow.nodes import digest
from situ_agent.workflow.pipeline import Asking, Pipeline
from situ_agent.workflow.run import NO_IMAGE, Images
from situ_agent.workflow.step import Origin

_Output = tuple[str, dict[str, Any]]


def _listed(options: object) -> object:
    """Planners often send a list as JSON text, and numbers as numbers."""
    if isinstance(options, str):
        with suppress(ValueError):
            options = json.loads(options or "null")
    return [str(option) for option in options] or None if isinstance(options, list) else options


class _Arguments(BaseModel):
    question: str = Field(description=prompt("tool_question"))
    image: str | None = Field(None, description=prompt("tool_image"))
    options: Annotated[list[str] | None, BeforeValidator(_listed)] = Field(
        None, description=prompt("tool_options")
    )


def build_tool(pipeline: Pipeline, path: Path | None = None) -> BaseTool:
    async def ask(given: _Arguments, runtime: ToolRuntime[Any, Any] | None, origin: Origin) -> _Output:
        try:
            attachments = await asyncio.to_thread(_meant, given.image, runtime.state if runtime else [])
            asking = Asking(
                Images([attachment.image for attachment in attachments], len(attachments)),
                Question.checked(given.question, given.options),
                must_look=True,
                emit=parents_stream(),
                origin=origin if runtime else None,
                name=digest(runtime and runtime.tool_call_id),
            )
            result = await pipeline.answer(asking)
        except SituError as error:
            raise ToolException(str(error)) from None
        return summary(result, await asyncio.to_thread(lambda: attachments[result.image].reference)), stored(
            result
        )

    def call(runtime: ToolRuntime[Any, Any] = None, **given: Any) -> _Output:  # type: ignore[assignment]
        return run_sync(ask(_Arguments(**given), runtime, Origin(None)))

    async def acall(runtime: ToolRuntime[Any, Any] = None, **given: Any) -> _Output:  # type: ignore[assignment]
        return await on_background(ask(_Arguments(**given), runtime, Origin(asyncio.get_running_loop())))

    return StructuredTool.from_function(
        call,
        acall,
        name=path.name.replace("+", "_then_") if path else "ask_about_image",
        description=prompt("tool", how=" ".join(step.description for step in path.steps) if path else ""),
        args_schema=_Arguments,
        response_format="content_and_artifact",
        handle_tool_error=True,
    )


def _meant(image: str | None, state: Any) -> list[Attachment]:
    conversation, name = Conversation(messages_of(state) or []), (image or "").strip(" []")
    if not name:
        if not conversation.attachments:
            raise InputError(NO_IMAGE)
        return conversation.latest_attachments
    known = {attachment.reference: attachment for attachment in conversation.attachments}
    if name in known:
        return [known[name]]
    if not any(sign in name for sign in "/\\.:"):
        raise InputError(
            f"There is no image {name[:40]!r}. The conversation has: {', '.join(known) or 'none'}."
        )
    return [Attachment(name)]


def summary(result: Result, image: str) -> str:
    """A result as text for a planner. `image` is what the planner calls the image."""
    width, height = result.image_size
    where = f"boxes {[list(box) for box in result.evidence]}" if result.evidence else "all"
    page = f"page {result.page} of " if result.page else ""
    return "\n".join(
        [
            # A guess about a thing that was not seen would be passed on as a fact.
            "Answer: not found" if result.status == "not_found" else f"Answer: {result.answer}",
            f"Confidence {result.confidence:.2f} of 1; uncertainty {result.uncertainty:.2f}.",
            f"Looked at {where} of {page}{image} ({width}x{height}).",
            f"Status: {result.status}. {result.reason or ''}".strip(),
            *result.notes,
        ]
    )
