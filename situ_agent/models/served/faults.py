"""A server's failures, and the one layer of retries."""

from collections.abc import Awaitable, Callable, Iterable
from typing import TypeVar

import tenacity

from situ_agent.errors import ModelError, Unavailable
from situ_agent.models.served.masking import masked

T = TypeVar("T")

ATTEMPTS = 6
BACKOFF = tenacity.wait_exponential(multiplier=0.2) + tenacity.wait_random(0, 0.1)
_LONGEST_RETRY_AFTER = 30
_CHARACTERS_READ, _CHARACTERS_SHOWN = 50_000, 400
_FIXES = {
    401: "Set SITU_API_KEY to the server's API key.",
    403: "Check that the API key in SITU_API_KEY may use this model.",
    404: "Check the model's name, and that the address ends in /v1.",
}


class Fault(Exception):
    """One failed request. Its message is fit to show. It never leaves this package: see `as_error`."""

    def __init__(
        self, message: str, *, status: int = 0, said: str = "", may_pass: bool = False, retry_after: str = ""
    ) -> None:
        super().__init__(message)
        self.status = status
        """The HTTP status, or 0 where there was none."""
        self.said = said
        """The server's own words in lower case, to learn its limits from. They may hold a secret."""
        self.may_pass = may_pass or status in (408, 429) or (status >= 500 and status != 501)
        self.retry_after = min(int(retry_after), _LONGEST_RETRY_AFTER) if retry_after.isdecimal() else 0

    @classmethod
    def quoting(
        cls, who: str, status: int, said: str, secrets: Iterable[str], retry_after: str = ""
    ) -> "Fault":
        """A fault that gives the server's reason on one line, without the secrets."""
        reason = " ".join(masked(said[:_CHARACTERS_READ], secrets).split())[:_CHARACTERS_SHOWN]
        outcome = f"answered {status}" if status else "failed"
        message = f"{who} {outcome}: {reason} {_FIXES.get(status, '')}".strip()
        return cls(message, status=status, said=said[:_CHARACTERS_SHOWN].lower(), retry_after=retry_after)

    def as_error(self) -> ModelError:
        """The error for users. Raise it outside the `except` block, so that it chains to no request."""
        return (Unavailable if self.may_pass else ModelError)(str(self))


async def with_retries(call: Callable[[], Awaitable[T]], attempts: int = ATTEMPTS) -> T:
    """Make the call again while it raises a `Fault` that may pass."""
    retrying = tenacity.AsyncRetrying(
        retry=tenacity.retry_if_exception(lambda error: isinstance(error, Fault) and error.may_pass),
        stop=tenacity.stop_after_attempt(attempts),
        wait=_wait,
        reraise=True,
    )
    try:
        async for attempt in retrying:
            with attempt:
                result = await call()
        return result
    except Fault as fault:
        error = fault.as_error()
    raise error


def _wait(state: tenacity.RetryCallState) -> float:
    fault = state.outcome.exception() if state.outcome else None
    return max(BACKOFF(state), fault.retry_after if isinstance(fault, Fault) else 0)
