"""The graph as a tool that a planner calls with a question and, at most, an image's reference."""

import asyncio
from typing import Annotated, Any

from langchain_core.tools import BaseTool, StructuredTool, ToolException
from langgraph.prebuilt import ToolRuntime
from pydantic import Field

from situ_agent.agents.asking import ask_about, stored
from situ_agent.agents.conversation import Attachment, Conversation
from situ_agent.background import run_sync
from situ_agent.errors import InputError, SituError
from situ_agent.prompting import prompt
from situ_agent.results import Result
from situ_agent.workflow import QuestionGraph
from situ_agent.workflow.presets import actions_of


def build_tool(graph: QuestionGraph, path: str | None = None) -> BaseTool:
    async def ask(
        question: Annotated[str, Field(description=prompt("tool_question"))],
        image: Annotated[str | None, Field(description=prompt("tool_image"))] = None,
        options: Annotated[list[str] | None, Field(description=prompt("tool_options"))] = None,
        runtime: ToolRuntime[Any, Any] = None,  # type: ignore[assignment]
    ) -> tuple[str, dict[str, object]]:
        conversation = Conversation(runtime.state if runtime else [])
        try:
            attachments = await asyncio.to_thread(_meant, image, conversation)
            index, result = await ask_about(graph, attachments, question, options)
        except SituError as error:
            raise ToolException(str(error)) from None
        return _summary(result, attachments[index]), stored(result)

    def ask_sync(*args: Any, **kwargs: Any) -> tuple[str, dict[str, object]]:
        return run_sync(ask(*args, **kwargs))

    ask_sync.__wrapped__, ask_sync.__annotations__ = ask, ask.__annotations__  # type: ignore[attr-defined]
    how = " ".join(action.description for action in actions_of(path)) if path else ""
    return StructuredTool.from_function(
        ask_sync,
        ask,
        name=path.replace("+", "_then_") if path else "ask_about_image",
        description=prompt("tool", how=how),
        response_format="content_and_artifact",
        handle_tool_error=True,
    )


def _meant(image: str | None, conversation: Conversation) -> list[Attachment]:
    name = (image or "").strip(" []")
    if not name:
        return conversation.latest_attachments
    known = {attachment.reference: attachment for attachment in conversation.attachments}
    if name in known:
        return [known[name]]
    if not any(sign in name for sign in "/\\.:"):
        raise InputError(
            f"There is no image {name[:40]!r}. The conversation has: {', '.join(known) or 'none'}."
        )
    return [Attachment(name)]


def _summary(result: Result, attachment: Attachment) -> str:
    width, height = result.image_size
    where = f"boxes {[list(box) for box in result.evidence]}" if result.evidence else "all"
    return "\n".join(
        [
            f"Answer: {result.answer}",
            f"Confidence {result.confidence:.2f} of 1; uncertainty {result.uncertainty:.2f}.",
            f"Looked at {where} of {attachment.reference} ({width}x{height}).",
            *result.notes,
        ]
    )
