"""The connection through a user's `ChatOpenAI`, or a chat model built on it."""

import json
import os

import httpx2
from langchain_openai.chat_models.base import BaseChatOpenAI

from situ_agent.background import per_process
from situ_agent.errors import ModelError
from situ_agent.models.served.bodies import Json
from situ_agent.models.served.borrowed import (
    REPLY_SETTINGS,
    BorrowedConnection,
    generate,
    without_reply_settings,
)
from situ_agent.models.served.exchange import TIMEOUT, exchange, new_client
from situ_agent.models.served.faults import Fault

_ACCOUNT_HEADERS = ("openai-organization", "openai-project")
_ACCOUNT_VARIABLES = ("OPENAI_ORG_ID", "OPENAI_ORGANIZATION", "OPENAI_PROJECT_ID")


class ChatOpenAIConnection(BorrowedConnection[BaseChatOpenAI]):
    """Uses the chat model's address, key and headers, on connections of its own."""

    def __init__(self, chat: BaseChatOpenAI, bound: Json) -> None:
        super().__init__(chat, bound)
        self.name = bound.get("model") or (chat.model_name if "model_name" in chat.model_fields_set else None)
        # The OpenAI client reads these from the environment and sends them to any server.
        is_openai = f".{chat.root_async_client.base_url.host}".endswith(".openai.com")
        ids = () if is_openai else filter(None, map(os.environ.get, _ACCOUNT_VARIABLES))
        self._withheld = {(header, value) for value in ids for header in _ACCOUNT_HEADERS}

    @per_process
    def _own_chat(self) -> BaseChatOpenAI:
        """A copy with a client of its own. The original's may belong to another event loop or process."""
        chat, theirs = self._chat, self._chat.root_async_client
        if chat.openai_proxy or not chat.http_async_client:
            sockets = new_client(chat.openai_proxy or None)
        else:
            self._claim_the_users_client()
            sockets = chat.http_async_client
        client = theirs.with_options(
            api_key=theirs.api_key.strip() or None,
            # The OpenAI client would append each path to the query.
            base_url=str(theirs.base_url.copy_with(query=None)),
            default_query=dict(httpx2.QueryParams(theirs.base_url.query.decode().removesuffix("/"))),
            max_retries=0,
            timeout=chat.request_timeout or TIMEOUT,
            http_client=httpx2.AsyncClient(transport=_ExchangingTransport(sockets, self._withheld)),
        )
        ours = {"root_async_client": client, "async_client": client.chat.completions}
        fixed = {"streaming": False, "use_responses_api": False}
        unset = dict.fromkeys(REPLY_SETTINGS & type(chat).model_fields.keys())
        kept = {"model_kwargs": without_reply_settings(chat.model_kwargs)}
        return chat.model_copy(update=ours | fixed | unset | kept)

    async def models(self) -> list[Json]:
        try:
            models = self._own_chat.root_async_client.models
            listing = await models.list(extra_headers=self._bound.get("extra_headers"))
        except Exception as error:
            raise _fault_behind(error) from None
        return [model.to_dict(warnings=False) for model in listing.data]

    async def chat(self, messages: list[Json], parameters: Json, headers: dict[str, str]) -> Json:
        arguments = self._own_chat.model_kwargs | self._bound | {"model": parameters["model"]}
        theirs = {**(self._chat.extra_body or {}), **(arguments.get("extra_body") or {})}
        # All in the body: ChatOpenAI would rename `max_tokens`, and parse a reply to a schema itself.
        arguments["extra_body"] = parameters | without_reply_settings(theirs)
        arguments["extra_headers"] = {**(arguments.get("extra_headers") or {}), **headers}
        try:
            return await generate(self._own_chat, messages, arguments)
        except Exception as error:
            raise _fault_behind(error) from None


class _ExchangingTransport(httpx2.AsyncBaseTransport):
    """Puts `exchange` under the OpenAI client, which would read a reply without end."""

    def __init__(self, client: httpx2.AsyncClient, withheld: set[tuple[str, str]]) -> None:
        self._client, self._withheld = client, withheld

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        headers = {
            name: text.strip() for name, text in request.headers.items() if (name, text) not in self._withheld
        }
        content = await request.aread()
        sent = self._client.build_request(
            request.method, str(request.url), headers=headers, content=content, extensions=request.extensions
        )
        # Not as `json=`, which refuses the -Infinity that some servers write for a masked token.
        reply = json.dumps(await exchange(self._client, sent))
        return httpx2.Response(200, text=reply, headers={"content-type": "application/json"})


def _fault_behind(error: Exception) -> Exception:
    """The OpenAI client wraps what its transport raises. Its own errors may quote a key."""
    cause: BaseException | None = error
    while cause:
        if isinstance(cause, Fault | ModelError):
            return cause
        cause = cause.__cause__
    return Fault(f"The OpenAI client failed with {type(error).__name__}. Check the chat model's settings.")
