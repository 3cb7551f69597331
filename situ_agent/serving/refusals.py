"""Errors in OpenAI's shape, and who may call the endpoint."""

import hmac
from contextlib import suppress
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse

from situ_agent.errors import InputError, Overloaded, TimedOut, Unavailable

_RETRY_AFTER_SECONDS = 5
_STATUSES = ((InputError, 400), (Overloaded, 429), (Unavailable, 503), (TimedOut, 504))
_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}


async def error_response(request: Request, error: Exception) -> JSONResponse:
    if isinstance(error, HTTPException):
        status, message = error.status_code, error.detail
    else:
        status, message = next((code for kind, code in _STATUSES if isinstance(error, kind)), 502), str(error)
    kind = _TYPES.get(status, "invalid_request_error" if status < 500 else "server_error")
    code = "invalid_api_key" if status == 401 else None
    return JSONResponse(
        {"error": {"message": message, "type": kind, "param": None, "code": code}},
        status,
        {"Retry-After": str(_RETRY_AFTER_SECONDS)} if status in (429, 503) else None,
    )


def is_loopback(host: str | None) -> bool:
    with suppress(ValueError):
        return host == "localhost" or ip_address(host or "").is_loopback
    return False


def _is_local_url(url: str) -> bool:
    with suppress(ValueError):
        return is_loopback(urlsplit(url).hostname)
    return False


def check_caller(request: Request, key: str | None, *, is_local: bool) -> None:
    """On loopback, a web page in the user's browser could otherwise call the endpoint."""
    headers = request.headers
    if is_local and not _is_local_url(f"//{headers.get('host', '')}"):
        raise HTTPException(403, "The Host must be localhost. To serve other names, use --host and a key.")
    if is_local and "origin" in headers and not _is_local_url(headers["origin"]):
        raise HTTPException(403, "Web pages from other origins may not call this endpoint.")
    scheme, _, given = headers.get("authorization", "").partition(" ")
    if key and not (scheme.lower() == "bearer" and hmac.compare_digest(given.strip().encode(), key.encode())):
        raise HTTPException(401, "The API key is missing or wrong. Send it as `Authorization: Bearer KEY`.")
