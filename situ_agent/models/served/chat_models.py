"""The connection through any LangChain chat model, wrapped or not."""

from typing import Any

import httpx
import httpx2
from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import Runnable, RunnableBinding
from langchain_core.runnables.retry import RunnableRetry
from langchain_openai.chat_models.base import BaseChatOpenAI
from pydantic import SecretStr

from situ_agent.errors import InputError
from situ_agent.models.served.bodies import Json
from situ_agent.models.served.borrowed import FIELD_NAMES, BorrowedConnection, generate
from situ_agent.models.served.chat_openai import ChatOpenAIConnection
from situ_agent.models.served.connection import Connection
from situ_agent.models.served.faults import Fault
from situ_agent.models.served.masking import secrets_in

_CONNECTION_ERRORS = (ConnectionError, TimeoutError, httpx.TransportError, httpx2.TransportError)


class ChatModelConnection(BorrowedConnection[BaseChatModel]):
    """Through any other chat model's own client."""

    speaks_openai = False

    def __init__(self, chat: BaseChatModel, bound: Json, retry: RunnableRetry[Any, Any] | None) -> None:
        super().__init__(chat, bound)
        self._retried = retry.retry_exception_types if retry else ()
        names = (
            bound.get("model"),
            *(getattr(chat, key, None) for key in ("model_name", "model", "model_id")),
        )
        self.name = next((name for name in names if name and isinstance(name, str)), type(chat).__name__)

    async def models(self) -> list[Json]:
        return []

    async def chat(self, messages: list[Json], parameters: Json, headers: dict[str, str]) -> Json:
        self._claim_the_users_client()
        # A parameter that the model has a field for is set there: not every model takes it as an argument.
        fields: Json = {}
        arguments = dict(self._bound)
        for name, spellings in FIELD_NAMES.items():
            field = next((each for each in spellings if each in type(self._chat).model_fields), None)
            if name in parameters:
                (fields if field else arguments)[field or name] = parameters[name]
        try:
            return await generate(self._chat.model_copy(update=fields), messages, arguments)
        except Exception as error:
            raise self._fault(error) from None

    def _fault(self, error: Exception) -> Fault:
        status = getattr(error, "status_code", None) or getattr(
            getattr(error, "response", 0), "status_code", 0
        )
        said = f"{type(error).__name__}: {error}"
        fault = Fault.quoting(
            type(self._chat).__name__, status if isinstance(status, int) else 0, said, self._secrets()
        )
        is_retried = self._retried(error) if callable(self._retried) else isinstance(error, self._retried)
        fault.may_pass |= not fault.status and (is_retried or isinstance(error, _CONNECTION_ERRORS))
        return fault

    def _secrets(self) -> list[str]:
        found = []
        for name, value in (vars(self._chat) | self._bound).items():
            if isinstance(value, SecretStr):
                found.append(value.get_secret_value())
            elif isinstance(value, dict) and name.endswith("headers"):
                found += secrets_in("", {header: str(text) for header, text in value.items()})
            elif isinstance(value, str) and name.endswith(("key", "token", "password")):
                found.append(value)
            elif isinstance(value, str) and value.startswith(("http://", "https://")):
                found += secrets_in(value, {})
        return found


def connection_through(runnable: Runnable[Any, Any]) -> Connection:
    """The connection for a chat model, which may be wrapped by `bind`, `with_config` or `with_retry`."""
    bound: Json = {}
    retry = None
    while isinstance(runnable, RunnableBinding | RunnableRetry):
        # One layer of retries takes over from `with_retry`, or the two would multiply.
        retry = runnable if isinstance(runnable, RunnableRetry) else retry
        bound, runnable = {**runnable.kwargs, **bound}, runnable.bound
    if isinstance(runnable, BaseChatOpenAI):
        return ChatOpenAIConnection(runnable, bound)
    if isinstance(runnable, BaseChatModel):
        return ChatModelConnection(runnable, bound, retry)
    raise InputError(
        f"from_chat_model needs one LangChain chat model's own replies, with their logprobs, which a "
        f"{type(runnable).__name__} does not give. Pass the model itself, or wrapped by bind or with_retry."
    )
