"""What every way of reaching a served model has in common."""

import os
from abc import ABC, abstractmethod
from typing import Any, NoReturn, Self

from langchain_core.messages import BaseMessage
from langchain_core.outputs import LLMResult

from situ_agent.errors import InputError, ModelError
from situ_agent.models.served.bodies import Json

FIELD_NAMES = {
    "max_tokens": ("max_tokens", "max_output_tokens", "max_new_tokens", "num_predict"),
    "logprobs": ("logprobs", "response_logprobs"),
    **{name: (name,) for name in ("top_logprobs", "temperature", "top_p", "seed")},
}
"""The parameters that any chat model is given, each with the names that LangChain's providers use for it."""
SHAPE_THE_REPLY = {
    *(field for fields in FIELD_NAMES.values() for field in fields),
    *("n", "max_completion_tokens", "stop", "stream", "stream_options", "response_format"),
    *("tools", "tool_choice", "parallel_tool_calls"),
}
"""Each request settles these, whatever the chat model was built or bound with."""


class Connection(ABC):
    """Sends chat requests. Its methods raise `Fault`."""

    name: str | None = None
    """The model that the user's chat model names."""
    speaks_openai = True
    """Whether it takes `n`, an assistant prefix, constraints and a server's own parameters."""

    @abstractmethod
    async def models(self) -> list[Json]:
        """The server's model list."""

    @abstractmethod
    async def generate(self, messages: list[BaseMessage], parameters: Json, session: str) -> LLMResult:
        """One request, with `parameters` named as in OpenAI's chat API."""


class BorrowedConnection(Connection):
    """Through a chat model that the user built. A deep copy shares that model, and never changes it."""

    _user_of_borrowed_client: int | None = None

    def _claim_borrowed_client(self) -> None:
        """A client that the user made cannot be opened anew, and two processes on one socket swap replies."""
        self._user_of_borrowed_client = self._user_of_borrowed_client or os.getpid()
        if self._user_of_borrowed_client != os.getpid():
            raise ModelError(
                "This chat model's connections belong to the process that this one was forked from. "
                "Build the chat model after the fork, or use VisionModel.connect."
            )

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update({name: value for name, value in vars(self).items() if name != "_own_chat"})
        return twin

    def __reduce__(self) -> NoReturn:
        raise InputError(
            "A model from from_chat_model cannot be pickled, since the chat model holds connections. "
            "Build it in each process, or use VisionModel.connect."
        )


def without_reply_settings(options: Json) -> Json:
    return {name: value for name, value in options.items() if name not in SHAPE_THE_REPLY}
