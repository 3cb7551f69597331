"""Asking the open question of a conversation, as the node, the tool and the endpoint do."""

from collections.abc import Callable, Mapping, Sequence
from contextvars import copy_context
from typing import Any, Literal

from langchain_core.runnables import ensure_config
from langgraph.config import get_stream_writer

from situ_agent.agents.phrasing import brief, phrase
from situ_agent.conversation import Conversation
from situ_agent.conversation.options import split_options
from situ_agent.errors import InputError
from situ_agent.question import Question
from situ_agent.results import Event, Result
from situ_agent.workflow.pipeline import Asking, Pipeline
from situ_agent.workflow.run import NO_IMAGE, Images

Style = Literal["chat", "brief"]
NO_QUESTION = "What would you like to know about the image?"


def field_of(state: Any, name: str) -> Any:
    """A graph's state may be a dict, a dataclass or a pydantic model."""
    return state.get(name) if isinstance(state, Mapping) else getattr(state, name, None)


def messages_of(state: Any) -> Any:
    """None where the state has none."""
    return state if isinstance(state, Sequence) else field_of(state, "messages")


def parents_stream() -> Callable[[Event], None]:
    """Passes progress on to the calling graph's `custom` stream, under that graph's own namespace."""
    if "checkpoint_ns" not in ensure_config().get("configurable", {}):
        return lambda event: None
    write, context = get_stream_writer(), copy_context()
    return lambda event: context.copy().run(write, event)


def images_of(conversation: Conversation) -> Images:
    sources = [attachment.image for attachment in conversation.attachments]
    return Images(sources, len(conversation.latest_attachments), are_new=conversation.has_new_image)


def open_question(conversation: Conversation) -> Asking:
    """Raises `InputError`, in words for the user, where there is none."""
    if not (question := conversation.question):
        raise InputError(NO_QUESTION if conversation.attachments else NO_IMAGE)
    asked = Question.checked(*split_options(question), conversation.history)
    return Asking(images_of(conversation), asked, must_look=conversation.has_new_image)


async def reply_to(
    pipeline: Pipeline, asking: Asking, conversation: Conversation, *, style: Style, skips_chat: bool = False
) -> tuple[Result, str]:
    """The result, and the reply that says it. With `skips_chat`, small talk gets no reply."""
    async with pipeline.answered(asking) as (result, run):
        if result.is_small_talk and skips_chat:
            return result, ""
        if style == "brief":
            text = brief(result)
        else:
            question, model = asking.question, pipeline.settings.model
            text = await phrase(
                result,
                said=conversation.question or question.text,
                history=question.history,
                system=conversation.system,
                model=model,
                send=run.send,
            )
            result = result.model_copy(update={"usage": result.usage + run.usage_since_last()})
    asked = sorted({candidate.image for candidate in result.candidates})
    # A letter may have been asked for in a fixed format.
    stands_alone = (
        result.choice or result.status == "not_found" or (result.plan and result.plan.asks_which_image)
    )
    if len(asked) > 1 and not stands_alone:
        text = f"{text} (from image {asked.index(result.image) + 1} of {len(asked)})"
    return result, text


def stored(result: Result) -> dict[str, Any]:
    """Plain JSON for a message. Only the winner keeps its tokens, so that checkpoints stay small."""
    slim = [
        c.model_copy(update={"samples": c.samples[: c.rank == 1]}).model_dump(mode="json")
        | {"view": c.view and c.view.model_dump(mode="json", exclude_defaults=True)}
        for c in result.candidates
    ]
    return result.model_dump(mode="json", exclude={"candidates"}) | {"candidates": slim}
