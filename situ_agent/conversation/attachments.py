"""Finding the images and files in a message, however they are packed."""

import base64
import hashlib
import json
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from langchain_core.messages import BaseMessage
from PIL import Image
from pydantic import BaseModel

from situ_agent.errors import InputError
from situ_agent.imaging import ImageInput, Photo

_IMAGE_BLOCKS = ("image", "image_url", "input_image")
_TEXT_BLOCKS = ("text", "input_text", "output_text", "tool_result", "search_result", "guard_content")
_LINK_BLOCKS = ("resource_link", "resource", "file")
_HOLDERS = ("image_url", "source", "file", "image", "resource", "inline_data", "inlineData")
_DATA = ("base64", "data", "blob", "file_data", "bytes")
_ADDRESSES = ("url", "uri", "file_url", "path")
_MEDIA_TYPES = ("mime_type", "mimeType", "media_type")
# A data URL, or bare base64 that opens as a PNG, JPEG, WebP, GIF or PDF file does. Lines may be wrapped.
_EMBEDDED = re.compile(
    r"(?:data:(?:image/[\w.+-]+|application/(?:pdf|octet-stream))?(?:;[\w=.-]+){0,4};base64,"
    r"|(?<![\w+/])(?=iVBORw0KGgo|/9j/|_9j_|UklGR|R0lGOD|JVBERi0))"
    r"((?:[A-Za-z0-9+/]{60,76}+\r?\n){2,}+[A-Za-z0-9+/]*+=?=?|[A-Za-z0-9+/_-]{40,}+=?=?)"
)


@dataclass(frozen=True, eq=False)
class Attachment:
    source: "ImageInput | None"
    """None for a block whose content is not in the message, such as a file in a provider's store."""
    may_be_image: bool = True
    """False where its block says that it is something else, such as a table or a sound."""

    @property
    def reference(self) -> str:
        """From the content, so that it holds when earlier messages are trimmed or summarised."""
        if isinstance(self.source, Image.Image | np.ndarray):
            return "image-" + Photo.open(self.source).key[:6]
        content = self.source if isinstance(self.source, str) else repr(self.source)
        return "image-" + hashlib.sha256(content.encode(errors="replace")).hexdigest()[:6]

    def image(self) -> ImageInput:
        if self.source is None:
            raise InputError(
                "The attachment is a provider's file id, or not an image or a PDF, so it cannot be read "
                "here. Send the image's data."
            )
        return self.source


def _data_url(data: object) -> str:
    text = base64.b64encode(data).decode() if isinstance(data, bytes) else str(data)
    if text.startswith("data:"):
        return text
    return f"data:;base64,{text}".replace("-", "+").replace("_", "/")  # From the URL-safe alphabet.


def _attachment_of(block: Mapping[Any, Any], *, any_file: bool) -> Attachment | None:
    # The payload is in the block itself, or one level down.
    inner = next((block[key] for key in _HOLDERS if isinstance(block.get(key), Mapping | str)), block)
    fields = {**block, **inner} if isinstance(inner, Mapping) else {**block, "url": inner}
    data = next(
        (fields[key] for key in _DATA if isinstance(fields.get(key), str | bytes) and fields[key]), None
    )
    source = _data_url(data) if data else next((fields[key] for key in _ADDRESSES if fields.get(key)), None)
    media_type = next((str(fields[key]) for key in _MEDIA_TYPES if fields.get(key)), "")
    kind, is_picture = str(block.get("type", "")), media_type.startswith(("image/", "application/pdf"))
    if any_file:
        if kind in _TEXT_BLOCKS or (not kind and block.keys() & {"text", "cachePoint", "toolResult"}):
            return None
        is_other = (media_type and not is_picture) or kind.endswith(("audio", "video", "text-plain"))
        return Attachment(source, may_be_image=not is_other or "octet-stream" in media_type)
    # In a tool's data, a media type or "type": "image" may merely describe a search result.
    is_block = kind in _IMAGE_BLOCKS or (kind in _LINK_BLOCKS and media_type.startswith("image/"))
    is_attached = (is_picture and data) or (is_block and (source or fields.get("file_id")))
    return Attachment(source) if is_attached else None


def _replaced(value: Any, label: Callable[[Attachment], str], *, any_file: bool = False) -> Any:
    """A copy of any data, with `label`'s text in place of each attachment."""
    match value:
        case str():
            if len(value) > 40 and value.lstrip()[:1] in ("{", "["):
                with suppress(ValueError, RecursionError):
                    parsed = json.loads(value)
                    shown = _replaced(parsed, label)
                    return value if shown == parsed else json.dumps(shown, ensure_ascii=False)
            return _EMBEDDED.sub(lambda found: label(Attachment(_data_url(found[0]))), value)
        case Mapping():
            if attachment := _attachment_of(value, any_file=any_file):
                return {"type": "text", "text": label(attachment)}
            return {key: _replaced(item, label) for key, item in value.items()}
        case list() | tuple():
            return [_replaced(item, label, any_file=any_file) for item in value]
        case BaseModel():
            return _replaced(dict(value), label)
        case np.ndarray() if value.ndim == 3 and value.shape[2] in (3, 4):
            return label(Attachment(value))
        case Image.Image():
            return label(Attachment(value))
        case bytes():
            # A tool may return any bytes. Only those that open as an image are one.
            with suppress(InputError):
                Photo.open(value)
                return label(Attachment(value))
    return value


def replacing_attachments(message: BaseMessage, label: Callable[[Attachment], str]) -> Any:
    """The message's content, with `label`'s text in place of each attachment."""
    # Any file that a user attaches counts, so that one which cannot be read is an error and not ignored.
    return _replaced(message.content, label, any_file=message.type == "human")


def attachments_in(message: BaseMessage) -> list[Attachment]:
    """Those of the content or, where it has none, those of a tool's artifact."""
    found: list[Attachment] = []

    def collect(attachment: Attachment) -> str:
        found.append(attachment)
        return ""

    replacing_attachments(message, collect)
    if message.type == "human":  # Ollama's clients put base64 beside the content.
        found += [Attachment(_data_url(image)) for image in message.additional_kwargs.get("images") or ()]
    if not found:
        _replaced(getattr(message, "artifact", None), collect)
    return found
