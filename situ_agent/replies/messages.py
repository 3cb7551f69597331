"""The request and reply that every model speaks."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from situ_agent.imaging import Size, data_url

TOP_LOGPROBS = 6
"""One more than entropy uses: vLLM lets a sampled token from outside the top k push rank k out."""

# InternVL locates the name inside <ref> tags, which mark no role or image.
_SPECIAL_TOKEN_START = re.compile(
    r"<(?!/?ref>)(?=[|｜]|[^\s<>]{1,40}>)|\[(?=/?(?:[gs]?MASK|INST|IMG)\w{0,8}\])"
)


def as_plain_text(text: str) -> str:
    """Break anything shaped like a special token with a zero-width space, so that it stays text."""
    return _SPECIAL_TOKEN_START.sub("\\g<0>\u200b", text)


class Picture(NamedTuple):
    jpeg: bytes
    size: Size


def image_block(picture: Picture) -> dict[str, Any]:
    return {"type": "image_url", "image_url": {"url": data_url(picture.jpeg)}}


class JsonSchema(NamedTuple):
    name: str
    text: str
    """The schema as JSON text, which keeps a request hashable."""


@dataclass(frozen=True)
class Request:
    prompt: str
    pictures: tuple[Picture, ...] = ()
    """The last one is the view in question; any before it are context and may be dropped."""
    turns: tuple[tuple[str, str], ...] = ()
    """Earlier user and assistant texts, in pairs."""
    system: str = ""
    """A system message. Empty leaves the model's own."""
    schema: JsonSchema | None = None
    """Holds the reply to this JSON schema. A model or server that cannot goes by the prompt alone."""
    choices: tuple[str, ...] = ()
    """Holds the reply to one of these texts. A server that cannot goes by the prompt alone."""
    prefix: str = ""
    """The start of the assistant's reply. A server that cannot continue one goes without."""
    max_tokens: int = 256
    samples: int = 1
    """Sample i uses seed i."""
    temperature: float = 0.0
    logprobs: bool = True
    top_logprobs: int = TOP_LOGPROBS
    session: str = ""
    """Equal for all requests about one image, so that a router keeps them on one replica."""

    def chat(self, picture_block: Callable[[Picture], dict[str, Any]]) -> list[dict[str, Any]]:
        """Chat messages, without the prefix. Pictures come before text, so that prefix caches hit."""
        spoken: list[tuple[str, list[dict[str, Any]], str]] = [
            (role, [], text)
            for turn in self.turns
            for role, text in zip(("user", "assistant"), turn, strict=True)
        ]
        if self.system:
            spoken.insert(0, ("system", [], self.system))
        spoken.append(("user", [picture_block(picture) for picture in self.pictures], self.prompt))
        return [
            {"role": role, "content": [*blocks, {"type": "text", "text": as_plain_text(text)}]}
            for role, blocks, text in spoken
        ]


class Position(NamedTuple):
    """One generated token, with its rivals as the model gave them: in any order, maybe none."""

    token: str
    logprob: float
    top: tuple[tuple[str, float], ...]


@dataclass(frozen=True)
class Completion:
    text: str
    positions: tuple[Position, ...] = ()
    """Every generated token, reasoning and end token included."""
    cut_off: bool = False


@dataclass(frozen=True)
class Reply:
    completions: tuple[Completion, ...]
    prompt_tokens: int = 0
    completion_tokens: int = 0
    requests: int = 1
    frame: Size | None = None
    """The size at which the model saw the last picture, after any resizing by its server."""
