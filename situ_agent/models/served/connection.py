"""How requests reach a served model, and the plain way: to an address."""

import json
from abc import ABC, abstractmethod

import httpx2
from pydantic import SecretStr

from situ_agent.background import per_process
from situ_agent.errors import InputError
from situ_agent.models.served.bodies import Json
from situ_agent.models.served.exchange import exchange, new_client
from situ_agent.models.served.masking import NO_KEY

SESSION_HEADER = "X-Session-ID"
"""Routers keep requests with the same value on one replica."""


class Connection(ABC):
    """Requests and replies are in the format of OpenAI's chat API. Each method raises `Fault`."""

    name: str | None = None
    """The model that the user's chat model names."""
    speaks_openai = True
    """Whether it takes `n`, an assistant prefix, constraints and a server's own parameters."""

    @abstractmethod
    async def models(self) -> list[Json]:
        """The server's model list."""

    @abstractmethod
    async def chat(self, messages: list[Json], parameters: Json, headers: dict[str, str]) -> Json:
        """The reply to one request."""


class AddressConnection(Connection):
    """Sends the key that it is given, and nothing that the environment holds for OpenAI."""

    def __init__(self, base_url: str, api_key: str | None) -> None:
        address, key = base_url.strip(), (api_key or "").strip() or NO_KEY
        try:
            self._url = httpx2.URL(address if "://" in address else f"http://{address}")
        except httpx2.InvalidURL:
            self._url = httpx2.URL()
        if self._url.scheme not in ("http", "https") or not self._url.host:
            raise InputError("The server's address must look like http://localhost:8000/v1.")
        if not (key.isascii() and key.isprintable()):
            raise InputError("The API key holds a line break or another character that HTTP cannot send.")
        self._key = SecretStr(key)

    @per_process
    def _client(self) -> httpx2.AsyncClient:
        client = new_client()
        client.headers["Authorization"] = f"Bearer {self._key.get_secret_value()}"
        return client

    def _address_of(self, endpoint: bytes) -> httpx2.URL:
        path, mark, query = self._url.raw_path.partition(b"?")
        base = path.rstrip(b"/").removesuffix(b"/chat/completions") or b"/v1"
        return self._url.copy_with(raw_path=base + endpoint + mark + query, fragment=None)

    async def models(self) -> list[Json]:
        request = self._client.build_request("GET", self._address_of(b"/models"))
        return list((await exchange(self._client, request))["data"])

    async def chat(self, messages: list[Json], parameters: Json, headers: dict[str, str]) -> Json:
        address = self._address_of(b"/chat/completions")
        body = parameters | {"messages": messages, "stream": False}  # Some gateways stream by default.
        # As ASCII, which also carries half a surrogate pair in a user's text.
        content, headers = json.dumps(body), {"Content-Type": "application/json", **headers}
        request = self._client.build_request("POST", address, content=content, headers=headers)
        return await exchange(self._client, request)
