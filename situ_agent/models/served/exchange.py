"""One HTTP exchange with a server: the reply is capped, checked, and put in OpenAI's exact format."""

from contextlib import aclosing

import httpx
import httpx2

from situ_agent.models.served import bodies
from situ_agent.models.served.faults import Fault
from situ_agent.models.served.masking import secrets_in, shown_address

MAX_REPLY_BYTES = 16 * 2**20
"""A token with its rivals is about 600 bytes, so this holds five replies of 4,096 tokens."""
TIMEOUT = httpx2.Timeout(None, connect=10)
"""A busy server may take any time to answer. The question's own timeout bounds that wait."""
_MAX_REDIRECTS = 3


def new_client(proxy: str | None = None) -> httpx2.AsyncClient:
    """A client with as many connections as there are requests, which `max_in_flight` limits."""
    return httpx2.AsyncClient(timeout=TIMEOUT, limits=httpx2.Limits(max_connections=None), proxy=proxy)


async def exchange(client: httpx2.AsyncClient, request: httpx2.Request) -> bodies.Json:
    """The reply to a chat request (POST) or a request for the model list (GET). Raises `Fault`."""
    url = str(request.url)
    server = f"server at {shown_address(url)}"
    try:
        response, text = await _following_redirects(client, request, server)
    # A user's own client may be of either library.
    except (httpx.LocalProtocolError, httpx2.LocalProtocolError):
        raise Fault("The API key or a header holds a line break. Remove it.") from None
    except (httpx.RequestError, httpx2.RequestError, OSError):
        advice = "Check that it is running and the address is right."
        raise Fault(f"Cannot reach the {server}. {advice}", may_pass=True) from None
    body = bodies.parsed(text)
    try:
        refusal = None if response.is_success else (response.status_code, bodies.reason_in(body))
        if not (failure := refusal or bodies.error_in(body)):
            return bodies.as_chat_reply(body) if request.method == "POST" else bodies.as_model_list(body)
    except (TypeError, KeyError, AttributeError, ValueError):
        advice = "Check that the address ends in /v1."
        raise Fault(f"The reply from the {server} is not in OpenAI's format. {advice}") from None
    secrets = secrets_in(url, response.request.headers)
    raise Fault.quoting(f"The {server}", *failure, secrets, response.headers.get("retry-after", ""))


async def _following_redirects(
    client: httpx2.AsyncClient, request: httpx2.Request, server: str
) -> tuple[httpx2.Response, str]:
    """Only within the server: the client itself would carry the images and headers to any other."""
    for _ in range(_MAX_REDIRECTS + 1):
        response = await client.send(request, stream=True, follow_redirects=False)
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
