"""Keeps images out of a planner's prompt. The state keeps them, for the tool."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any, Required

from langchain.agents.middleware import AgentMiddleware, AgentState, ModelRequest, ModelResponse
from langchain_core.messages import AnyMessage

from situ_agent.agents.compact_state import CompactMessages
from situ_agent.conversation import Attachment, attachments_in, replacing_attachments
from situ_agent.prompting import prompt


class CompactAgentState(AgentState[Any]):
    """`CompactMessagesState` for an agent: `create_agent(..., state_schema=CompactAgentState)`."""

    messages: Required[CompactMessages]


class ImageReferences(AgentMiddleware[Any, Any]):
    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        return handler(_with_references(request))

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> ModelResponse[Any]:
        return await handler(await asyncio.to_thread(_with_references, request))


def _with_references(request: ModelRequest[Any]) -> ModelRequest[Any]:
    return request.override(messages=[_without_images(message) for message in request.messages])


def _without_images(message: AnyMessage) -> AnyMessage:
    if not (attachments := attachments_in(message)):
        return message
    content = replacing_attachments(message, _mention)
    if content == message.content:
        # They are in a tool's artifact, which no planner is shown.
        mentions = "\n".join(map(_mention, attachments))
        content = (
            f"{content}\n{mentions}"
            if isinstance(content, str)
            else [*content, {"type": "text", "text": mentions}]
        )
    return message.model_copy(update={"content": content})


def _mention(attachment: Attachment) -> str:
    return prompt("image_reference", reference=attachment.reference)
