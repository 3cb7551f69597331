"""Connections to an OpenAI-compatible server: by its address, or through the user's `ChatOpenAI`."""

import os
from abc import abstractmethod
from functools import cached_property as per_process

import httpx2
import openai
from langchain_core.messages import BaseMessage
from langchain_core.outputs import LLMResult
from langchain_openai import ChatOpenAI
from langchain_openai.chat_models.base import BaseChatOpenAI
from pydantic import SecretStr

from situ_agent.errors import InputError, ModelError
from situ_agent.models.served.bodies import Json
from situ_agent.models.served.connection import (
    SHAPE_THE_REPLY,
    BorrowedConnection,
    Connection,
    without_reply_settings,
)
from situ_agent.models.served.faults import Fault
from situ_agent.models.served.masking import NO_KEY, is_ordinary_header
from situ_agent.models.served.transport import CheckedTransport

_ACCOUNT_VARIABLES = ("OPENAI_ORG_ID", "OPENAI_ORGANIZATION", "OPENAI_PROJECT_ID")
_BAD_ADDRESS = "The server's address must look like http://localhost:8000/v1."


class _ThroughOpenAI(Connection):
    _bound: Json
    """Arguments that the user bound to the chat model."""

    @abstractmethod
    def _chat(self, http_client: httpx2.AsyncClient) -> BaseChatOpenAI:
        """The chat model that has the address, key and headers."""

    @abstractmethod
    def _http_client(self) -> httpx2.AsyncClient:
        """The client that opens the sockets."""

    @abstractmethod
    def _may_send(self, header: str, value: str) -> bool:
        """Whether this header, named in lower case, is meant for this server."""

    @per_process
    def _own_chat(self) -> BaseChatOpenAI:
        """A copy with connections of its own. The original's may belong to another loop or process."""
        checked = httpx2.AsyncClient(transport=CheckedTransport(self._http_client(), self._may_send))
        chat = self._chat(checked)
        theirs = chat.root_async_client
        client = theirs.with_options(
            api_key=theirs.api_key.strip() or None,
            # The OpenAI client would append each path to the query.
            base_url=str(theirs.base_url.copy_with(query=None)),
            default_query=dict(httpx2.QueryParams(theirs.base_url.query.decode().removesuffix("/"))),
            max_retries=0,
            timeout=chat.request_timeout or openai.Timeout(None, connect=10),
            http_client=checked,
        )
        ours = {"root_async_client": client, "async_client": client.chat.completions}
        fixed = {"disable_streaming": True, "streaming": False, "use_responses_api": False, "cache": False}
        unset = dict.fromkeys(SHAPE_THE_REPLY & type(chat).model_fields.keys())
        return chat.model_copy(
            update=ours | fixed | unset | {"model_kwargs": without_reply_settings(chat.model_kwargs)}
        )

    async def models(self) -> list[Json]:
        try:
            listing = await self._own_chat.root_async_client.models.list(
                extra_headers=self._bound.get("extra_headers")
            )
        except Exception as error:
            raise _fault_behind(error) from None
        return [model.to_dict(warnings=False) for model in listing.data]

    async def generate(self, messages: list[BaseMessage], parameters: Json, session: str) -> LLMResult:
        try:
            chat = self._own_chat
            options = chat.model_kwargs | self._bound
            theirs = without_reply_settings({**(chat.extra_body or {}), **(options.get("extra_body") or {})})
            # All in the body: ChatOpenAI would rename `max_tokens`, and parse a reply to a schema itself.
            options["extra_body"] = parameters | theirs
            options["extra_headers"] = dict(options.get("extra_headers") or {})
            if session:
                options["extra_headers"]["X-Session-ID"] = session
            return await chat.agenerate([messages], **options | {"model": parameters["model"]})
        except Exception as error:
            raise _fault_behind(error) from None


class AddressConnection(_ThroughOpenAI):
    """To a server's address. Nothing that the environment holds for OpenAI is sent to it."""

    def __init__(self, base_url: str, api_key: str | None) -> None:
        address = base_url.strip()
        try:
            url = httpx2.URL(address if "://" in address else f"http://{address}")
        except httpx2.InvalidURL:
            url = httpx2.URL()
        if url.scheme not in ("http", "https") or not url.host:
            raise InputError(_BAD_ADDRESS)
        path, mark, query = url.raw_path.partition(b"?")
        path = path.rstrip(b"/").removesuffix(b"/chat/completions") or b"/v1"
        self._bound = {}
        self._url = SecretStr(str(url.copy_with(raw_path=path + mark + query, fragment=None)))
        self._key = SecretStr((api_key or "").strip() or NO_KEY)
        if not (self._key.get_secret_value().isascii() and self._key.get_secret_value().isprintable()):
            raise InputError("The API key holds a line break or another character that HTTP cannot send.")

    def _chat(self, http_client: httpx2.AsyncClient) -> BaseChatOpenAI:
        return ChatOpenAI(
            base_url=self._url.get_secret_value(),
            api_key=self._key,
            # Named again, or OPENAI_CUSTOM_HEADERS could replace it.
            default_headers={"Authorization": f"Bearer {self._key.get_secret_value()}"},
            openai_proxy=None,
            http_async_client=http_client,
        )

    def _http_client(self) -> httpx2.AsyncClient:
        return openai.DefaultAsyncHttpxClient()

    def _may_send(self, header: str, value: str) -> bool:
        return is_ordinary_header(header) or header == "authorization"


class OpenAIConnection(BorrowedConnection, _ThroughOpenAI):
    """With the address, key and headers of the user's `ChatOpenAI`, or of a model built on it."""

    def __init__(self, chat: BaseChatOpenAI, bound: Json) -> None:
        self._theirs, self._bound = chat, without_reply_settings(bound)
        self.name = bound.get("model") or (chat.model_name if "model_name" in chat.model_fields_set else None)
        # The OpenAI client reads these from the environment and sends them to any server.
        is_openai = f".{chat.root_async_client.base_url.host}".endswith(".openai.com")
        self._foreign_ids = set() if is_openai else set(map(os.environ.get, _ACCOUNT_VARIABLES))

    def _chat(self, http_client: httpx2.AsyncClient) -> BaseChatOpenAI:
        return self._theirs

    def _http_client(self) -> httpx2.AsyncClient:
        if self._theirs.openai_proxy or not self._theirs.http_async_client:
            return openai.DefaultAsyncHttpxClient(proxy=self._theirs.openai_proxy or None)
        self._claim_borrowed_client()
        client: httpx2.AsyncClient = self._theirs.http_async_client
        return client

    def _may_send(self, header: str, value: str) -> bool:
        return not (header in ("openai-organization", "openai-project") and value in self._foreign_ids)


def _fault_behind(error: Exception) -> Exception:
    """The OpenAI client wraps what its transport raises. Its own errors may quote a key."""
    cause: BaseException | None = error
    while cause:
        if isinstance(cause, Fault | ModelError):
            return cause
        cause = cause.__cause__
    return Fault(
        f"The OpenAI client failed with {type(error).__name__}. Check the key and the headers, "
        "and that the server replies in OpenAI's format."
    )
