"""The HTTP layer under the OpenAI client: it chooses the headers that leave, and checks what comes back."""

import json
from collections.abc import Callable
from contextlib import aclosing

import httpx
import httpx2

from situ_agent.models.served import bodies
from situ_agent.models.served.faults import Fault
from situ_agent.models.served.masking import secrets_in, shown_address

MAX_REPLY_BYTES = 16 * 2**20
"""A token with its rivals is about 600 bytes, so this holds five replies of 4,096 tokens."""
_MAX_REDIRECTS = 3


class CheckedTransport(httpx2.AsyncBaseTransport):
    """Sends through `client`, and returns a reply in OpenAI's exact format or raises `Fault`.

    The OpenAI client alone would read a reply without end, and follow a redirect to any host.
    """

    def __init__(self, client: httpx2.AsyncClient, may_send: Callable[[str, str], bool]) -> None:
        self._client, self._may_send = client, may_send

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        url = str(request.url)
        server = f"server at {shown_address(url)}"
        headers = {name: text.strip() for name, text in request.headers.items() if self._may_send(name, text)}
        sent = self._client.build_request(
            request.method, url, headers=headers, content=await request.aread(), extensions=request.extensions
        )
        try:
            response, text = await self._exchange(sent, server)
        except (httpx.LocalProtocolError, httpx2.LocalProtocolError):
            raise Fault("The API key or a header holds a line break. Remove it.") from None
        except (httpx.RequestError, httpx2.RequestError, OSError):
            advice = "Check that it is running and the address is right."
            raise Fault(f"Cannot reach the {server}. {advice}", may_pass=True) from None
        body = bodies.parsed(text)
        try:
            refusal = None if response.is_success else (response.status_code, bodies.reason_in(body))
            if not (failure := refusal or bodies.error_in(body)):
                reply = bodies.in_openai_format(body) if request.method == "POST" else _as_listing(body)
                return httpx2.Response(
                    200, text=json.dumps(reply), headers={"content-type": "application/json"}
                )
        except (TypeError, KeyError, AttributeError, ValueError):
            advice = "Check that the address ends in /v1."
            raise Fault(f"The reply from the {server} is not in OpenAI's format. {advice}") from None
        secrets = secrets_in(url, response.request.headers)
        raise Fault.quoting(f"The {server}", *failure, secrets, response.headers.get("retry-after", ""))

    async def _exchange(self, request: httpx2.Request, server: str) -> tuple[httpx2.Response, str]:
        for _ in range(_MAX_REDIRECTS + 1):
            response = await self._client.send(request, stream=True, follow_redirects=False)
            async with aclosing(response):
                if not response.next_request:
                    return response, await _read(response, server)
            old, request = request.url, response.next_request
            new = request.url
            if (new.host, new.port) != (old.host, old.port) or new.scheme not in (old.scheme, "https"):
                break
        raise Fault(
            f"The {server} redirects to {shown_address(str(request.url))}. If you trust it, use that address."
        )


async def _read(response: httpx2.Response, server: str) -> str:
    content = bytearray()
    async for chunk in response.aiter_bytes():
        content += chunk
        if len(content) > MAX_REPLY_BYTES:
            raise Fault(
                f"The reply from the {server} is over the limit of {MAX_REPLY_BYTES >> 20} MB. "
                "Check that it honours max_tokens, or ask for fewer samples."
            )
    return content.decode("utf-8-sig", errors="replace")


def _as_listing(body: bodies.Json | list[bodies.Json]) -> bodies.Json:
    entries = body if isinstance(body, list) else body["data"] or ()
    return {"data": [entry for entry in entries if entry["id"]]}
