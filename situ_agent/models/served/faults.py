"""The one layer of retries, and what each failure of a server is called."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

import openai
import tenacity

from situ_agent.errors import ModelError, Unavailable

T = TypeVar("T")

ATTEMPTS = 6
BACKOFF = tenacity.wait_exponential(multiplier=0.2) + tenacity.wait_random(0, 0.1)
_LONGEST_RETRY_AFTER = 30
_FIXES = {
    401: "Set SITU_API_KEY to the server's API key.",
    403: "Check that the API key in SITU_API_KEY may use this model.",
    404: "Check the model's name, and that the address ends in /v1.",
}


class Rejected(ModelError):
    """A 4xx reply, which would only be repeated."""

    def __init__(self, message: str, status_code: int) -> None:
        super().__init__(message)
        self.status_code = status_code


async def with_retries(
    call: Callable[[], Awaitable[T]], client: openai.AsyncOpenAI, attempts: int = ATTEMPTS
) -> T:
    retrying = tenacity.AsyncRetrying(
        retry=tenacity.retry_if_exception(_may_pass),
        stop=tenacity.stop_after_attempt(attempts),
        wait=_wait,
        reraise=True,
    )
    try:
        async for attempt in retrying:
            with attempt:
                result = await call()
        return result
    except (openai.APIError, ValueError, TypeError, KeyError, AttributeError) as error:
        failure = _explained(error, client)
    # Raised out here, so that no traceback chains to the request and its key.
    raise failure


def _may_pass(error: BaseException) -> bool:
    if isinstance(error, openai.APIStatusError):
        return error.status_code in (408, 429) or error.status_code >= 500
    return isinstance(error, openai.APIConnectionError)


def _wait(state: tenacity.RetryCallState) -> float:
    error = state.outcome.exception() if state.outcome else None
    asked = error.response.headers.get("retry-after", "") if isinstance(error, openai.APIStatusError) else ""
    return max(BACKOFF(state), min(int(asked), _LONGEST_RETRY_AFTER) if asked.isdecimal() else 0)


def _explained(error: Exception, client: openai.AsyncOpenAI) -> ModelError:
    server = f"{client.base_url.scheme}://{client.base_url.netloc.decode()}{client.base_url.path.rstrip('/')}"
    if isinstance(error, openai.APIConnectionError):
        return Unavailable(
            f"Cannot reach the server at {server}. Check that it is running and the address is right."
        )
    if not isinstance(error, openai.APIStatusError):
        return ModelError(
            f"The reply from {server} is not in OpenAI's format. Check that the address ends in /v1."
        )
    said = str(error.body.get("message", error.body) if isinstance(error.body, dict) else error.body or "")
    said = " ".join((said.replace(client.api_key, "[key]") if len(client.api_key) > 3 else said).split())[
        :400
    ]
    message = (
        f"The server at {server} answered {error.status_code}: {said} {_FIXES.get(error.status_code, '')}"
    )
    return Unavailable(message.strip()) if _may_pass(error) else Rejected(message.strip(), error.status_code)
