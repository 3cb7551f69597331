"""The graph as a node in someone else's graph."""

import asyncio
from dataclasses import dataclass, replace
from typing import Any, Literal, get_args

from langchain_core.messages import AIMessage

from situ_agent.agents.asking import (
    Style,
    field_of,
    images_of,
    messages_of,
    open_question,
    parents_stream,
    reply_to,
    stored,
)
from situ_agent.conversation import Conversation
from situ_agent.errors import InputError
from situ_agent.question import Question
from situ_agent.workflow.pipeline import Asking, Pipeline
from situ_agent.workflow.run import Images
from situ_agent.workflow.step import Origin

OtherTurns = Literal["reply", "pass"]


@dataclass(frozen=True)
class Node:
    """`Situ.as_node` describes the fields."""

    pipeline: Pipeline
    style: Style
    other_turns: OtherTurns
    image_key: str | None
    question_key: str | None
    output_key: str | None

    def __post_init__(self) -> None:
        for name, allowed in (("style", Style), ("other_turns", OtherTurns)):
            if getattr(self, name) not in get_args(allowed):
                raise InputError(f"{name} must be {' or '.join(map(repr, get_args(allowed)))}.")

    async def __call__(self, state: Any, origin: Origin) -> dict[str, Any]:
        messages = messages_of(state)
        if messages is None and not (self.image_key and self.question_key and self.output_key):
            raise InputError(
                "The state has no `messages`. Add that key, or name your own: "
                'as_node(image_key="...", question_key="...", output_key="...").'
            )
        for setting in ("image_key", "question_key"):
            if (key := getattr(self, setting)) and field_of(state, key) is None:
                raise InputError(f"The state has no value for {key!r}, which is the node's {setting}.")
        conversation = await asyncio.to_thread(Conversation, messages or [])
        has_image = self.image_key or any(each.may_be_image for each in conversation.latest_attachments)
        if self.other_turns == "pass" and not has_image:
            return {}
        if self.output_key:
            return {
                self.output_key: stored(await self.pipeline.answer(self._asking(state, conversation, origin)))
            }
        # What the user can fix is said to them. A broken server raises, for the application's retry policy.
        try:
            result, text = await reply_to(
                self.pipeline,
                self._asking(state, conversation, origin),
                conversation,
                style=self.style,
                skips_chat=self.other_turns == "pass",
            )
        except InputError as error:
            return {"messages": [AIMessage(str(error), response_metadata={"situ_error": str(error)})]}
        if self.other_turns == "pass" and result.is_small_talk:
            return {}
        place = (
            conversation.place_of(result.image) if result.candidates and not self.image_key else result.image
        )
        reply = AIMessage(text, response_metadata={"situ": stored(result), "situ_image": place})
        reply.usage_metadata = {
            "input_tokens": result.usage.prompt_tokens,
            "output_tokens": result.usage.completion_tokens,
            "total_tokens": result.usage.prompt_tokens + result.usage.completion_tokens,
        }
        return {"messages": [reply]}

    def _asking(self, state: Any, conversation: Conversation, origin: Origin) -> Asking:
        if self.question_key:
            asking = Asking(images_of(conversation), Question.checked(field_of(state, self.question_key)))
        else:
            asking = open_question(conversation)
        images = Images.of(field_of(state, self.image_key)) if self.image_key else asking.images
        return replace(asking, images=images, emit=parents_stream(), origin=origin)
