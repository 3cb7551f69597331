"""Finding the images and files in a message, however they are packed."""

import base64
import hashlib
import json
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import BaseMessage, SystemMessage
from PIL import Image
from pydantic import BaseModel

from situ_agent.errors import InputError
from situ_agent.imaging import ImageInput, Photo

_IMAGE_BLOCKS = ("image", "image_url", "input_image")
_FILE_BLOCKS = ("file", "input_file", "document", "media", "audio", "input_audio", "video", "video_url")
_HOLDERS = ("image_url", "source", "file", "image", "resource", "inline_data", "inlineData")
_MEDIA_TYPES = ("mime_type", "mimeType", "media_type")
# A data URL, or bare base64 that opens as a PNG, JPEG, WebP, GIF or PDF file does. Lines may be wrapped.
_EMBEDDED = re.compile(
    r"(?:data:(?:image/[\w.+-]+|application/(?:pdf|octet-stream))?(?:;[\w=.-]+){0,4};base64,"
    r"|(?<![\w+/])(?=iVBORw0KGgo|/9j/|UklGR|R0lGOD|JVBERi0))"
    r"((?:[A-Za-z0-9+/]{60,76}+\r?\n){2,}+[A-Za-z0-9+/]*+=?=?|[A-Za-z0-9+/]{40,}+=?=?)"
)


@dataclass(frozen=True, eq=False)
class Attachment:
    source: "ImageInput | None"
    """None for a block whose content is not in the message, such as a file in a provider's store."""

    @property
    def reference(self) -> str:
        """From the content, so that it holds when earlier messages are trimmed or summarised."""
        if isinstance(self.source, Image.Image):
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
    return text if text.startswith("data:") else f"data:;base64,{text}"


def _attachment_of(block: Mapping[Any, Any], *, any_file: bool) -> Attachment | None:
    # The payload is in the block itself, or one level down.
    inner = next((block[key] for key in _HOLDERS if isinstance(block.get(key), Mapping | str)), block)
    fields = {**block, **inner} if isinstance(inner, Mapping) else {**block, "url": inner}
    data = next((fields[key] for key in ("base64", "data", "blob", "file_data") if fields.get(key)), None)
    source = _data_url(data) if data else fields.get("url") or fields.get("file_url") or fields.get("path")
    media_type = next((str(fields[key]) for key in _MEDIA_TYPES if fields.get(key)), "")
    is_picture = media_type.startswith(("image/", "application/pdf"))
    if is_picture and (source or any_file):
        return Attachment(source)
    # In a tool's data, "type": "image" may be a mere label, so there it takes a payload too.
    if block.get("type") in _IMAGE_BLOCKS and (source or any_file or fields.get("file_id")):
        return Attachment(source)
    return Attachment(source) if any_file and block.get("type") in _FILE_BLOCKS else None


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

    if not isinstance(message, SystemMessage):
        replacing_attachments(message, collect)
    if not found:
        _replaced(getattr(message, "artifact", None), collect)
    return found
