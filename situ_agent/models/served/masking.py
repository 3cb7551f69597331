"""Keeps keys and passwords out of error messages, which reach logs, traces and run files."""

import base64
import re
from collections.abc import Iterable, Iterator, Mapping
from urllib.parse import parse_qsl, unquote, urlsplit

NO_KEY = "EMPTY"
"""Stands in for a key where the user has none."""
_MASK = "[hidden]"
_ORDINARY_SEGMENT = re.compile(r"v\d{1,2}(beta\d?)?|api|openai|chat|completions|models|deployments")
_ORDINARY_HEADER = re.compile(r"accept.*|content-.*|connection|host|user-agent|x-stainless-.*|x-session-id")
"""These belong to HTTP or the client, and hold no credential."""
_SHORT = 6
"""A shorter secret is masked only as a whole word, so that the rest of a message stays readable."""


def shown_address(url: str) -> str:
    """The address without its user, password and query, and without path segments that may be keys."""
    parts = urlsplit(url)
    path = parts.path.removesuffix("/chat/completions").removesuffix("/models")
    segments = [each if _ORDINARY_SEGMENT.fullmatch(each) else _MASK for each in path.split("/") if each]
    return "/".join([f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}", *segments])


def secrets_in(url: str, headers: Mapping[str, str]) -> Iterator[str]:
    """Each part of a request that may be a credential."""
    parts = urlsplit(url)
    user, password = unquote(parts.username or ""), unquote(parts.password or "")
    if user or password:
        yield from (user, password, base64.b64encode(f"{user}:{password}".encode()).decode())
    yield from (unquote(each) for each in parts.path.split("/") if not _ORDINARY_SEGMENT.fullmatch(each))
    yield from (value or name for name, value in parse_qsl(parts.query, keep_blank_values=True))
    for name, value in headers.items():
        if not _ORDINARY_HEADER.fullmatch(name.lower()):
            # Also each word alone: the key after "Bearer", or one cookie's value.
            yield value
            yield from (word for word in re.split(r"[\s;,]+|=(?=[^=\s])", value)[1:] if word != NO_KEY)


def masked(text: str, secrets: Iterable[str]) -> str:
    """The text without the secrets, whether they are plain or escaped for a URL, JSON or HTML."""
    for secret in sorted({each.strip() for each in secrets} - {""}, key=len, reverse=True):
        pattern = "".join(map(_spellings, secret))
        if len(secret) < _SHORT:
            pattern = rf"(?:(?<![^\W_])|(?<=%[\da-f]{{2}})){pattern}(?![^\W_])"
        text = re.sub(pattern, _MASK, text, flags=re.IGNORECASE)
    return text


def _spellings(character: str) -> str:
    if character.isascii() and character.isalnum():
        return character
    code = ord(character)
    in_url = "".join(f"%(?:25)?{byte:02x}" for byte in character.encode())
    as_is = "[ +]" if character == " " else re.escape(character)
    return rf"(?:{in_url}|\\+u{code:04x}|&#x0*{code:x};|&#0*{code};|&(?:amp|lt|gt|quot);|\\{{0,3}}{as_is})"
