"""What all connections through a user's LangChain chat model have in common."""

import asyncio
import contextvars
import copy
import os
from typing import Any, Generic, NoReturn, Self, TypeVar

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import convert_to_messages
from langchain_core.outputs import Generation
from langsmith import tracing_context

from situ_agent.errors import InputError, ModelError
from situ_agent.models.served.bodies import Json, as_chat_reply
from situ_agent.models.served.connection import Connection

Chat = TypeVar("Chat", bound=BaseChatModel)

FIELD_NAMES = {
    "max_tokens": ("max_tokens", "max_output_tokens", "max_new_tokens", "num_predict"),
    "logprobs": ("logprobs", "response_logprobs"),
    **{name: (name,) for name in ("top_logprobs", "temperature", "top_p", "seed")},
}
"""The parameters that any chat model is given, each with the names that LangChain's providers use for it."""
REPLY_SETTINGS = {
    *(field for fields in FIELD_NAMES.values() for field in fields),
    *("n", "max_completion_tokens", "stop", "stream", "stream_options", "response_format"),
    *("tools", "tool_choice", "parallel_tool_calls"),
}
"""Each request settles these, whatever the chat model was built or bound with."""


def without_reply_settings(options: Json) -> Json:
    return {name: value for name, value in options.items() if name not in REPLY_SETTINGS}


class BorrowedConnection(Connection, Generic[Chat]):
    """Never changes the user's chat model. `bound` holds the arguments that were bound to it."""

    def __init__(self, chat: Chat, bound: Json) -> None:
        # A parent graph that streams would make it stream, which corrupts logprobs.
        self._chat = chat.model_copy(update={"disable_streaming": True, "cache": False})
        self._bound = without_reply_settings(bound)
        self._process_that_connected: int | None = None

    def _claim_the_users_client(self) -> None:
        """A client that the user made cannot be opened anew, and two processes on one socket swap replies."""
        self._process_that_connected = self._process_that_connected or os.getpid()
        if self._process_that_connected != os.getpid():
            raise ModelError(
                "This chat model's connections belong to the process that this one was forked from. "
                "Build the chat model after the fork, or use VisionModel.connect."
            )

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(copy.deepcopy(vars(self), {id(self._chat): self._chat}))
        return twin

    def __reduce__(self) -> NoReturn:
        raise InputError(
            "A model from from_chat_model cannot be pickled, since the chat model holds connections. "
            "Build it in each process, or use VisionModel.connect."
        )


async def generate(chat: BaseChatModel, messages: list[Json], arguments: Json) -> Json:
    """Call a chat model, and give its result in OpenAI's format."""

    async def untraced() -> Json:
        with tracing_context(enabled=False):
            result = await chat.agenerate([convert_to_messages(messages)], **arguments)
        generations = result.generations[0]
        message = getattr(generations[0], "message", None) if generations else None
        counts = getattr(message, "usage_metadata", None) or {}
        usage = {
            "prompt_tokens": counts.get("input_tokens"),
            "completion_tokens": counts.get("output_tokens"),
        }
        reported = (result.llm_output or {}).get("token_usage")
        usage |= reported if isinstance(reported, dict) else {}
        return as_chat_reply({"choices": list(map(_as_choice, generations)), "usage": usage})

    # In an empty context, a parent graph's callbacks and tracer never see the full-size pictures.
    return await asyncio.create_task(untraced(), context=contextvars.Context())


def _as_choice(generation: Generation) -> Json:
    metadata = getattr(getattr(generation, "message", None), "response_metadata", {})
    info = metadata | (generation.generation_info or {})
    reason = str(info.get("finish_reason") or info.get("done_reason") or info.get("stop_reason")).lower()
    return {"text": generation.text, "logprobs": info.get("logprobs"), "finish_reason": reason}
