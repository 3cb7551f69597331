"""Reading questions and images from messages, in OpenAI's, Anthropic's and LangChain's block shapes."""

import base64
import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, convert_to_messages

from situ_agent.errors import InputError
from situ_agent.imaging import ImageInput
from situ_agent.prompting import prompt


@dataclass(frozen=True)
class Attachment:
    source: "ImageInput | None"
    """None for a block that points into a provider's file store."""

    @property
    def reference(self) -> str:
        """From the content, so that it holds when earlier messages are trimmed or summarised."""
        content = self.source if isinstance(self.source, str) else repr(self.source)
        return "image-" + hashlib.sha256(content.encode(errors="replace")).hexdigest()[:6]

    def image(self) -> ImageInput:
        if self.source is None:
            raise InputError("The image is a provider's file id, which cannot be read here. Send its data.")
        return self.source


def attachment_in(block: object) -> Attachment | None:
    if not isinstance(block, Mapping):
        return None
    # The payload is in the block itself, or one level down.
    inner = next(
        (block[key] for key in ("image_url", "source", "file", "image") if block.get(key) is not None), block
    )
    fields = {**block, **inner} if isinstance(inner, Mapping) else {"url": inner}
    data = fields.get("base64") or fields.get("data")
    source = next((fields[key] for key in ("url", "file_data", "path") if fields.get(key) is not None), None)
    if data:
        text = base64.b64encode(data).decode() if isinstance(data, bytes) else str(data)
        source = text if text.startswith("data:") else f"data:;base64,{text}"
    media_type = str(fields.get("mime_type") or fields.get("mimeType") or fields.get("media_type") or "")
    is_image = (
        block.get("type") in ("image", "image_url", "input_image")
        or media_type.startswith("image/")
        or (isinstance(source, str) and source.startswith("data:image/"))
    )
    return Attachment(source) if is_image else None


def attachments_in(message: BaseMessage) -> list[Attachment]:
    blocks = message.content if isinstance(message.content, list) else []
    return [attachment for attachment in map(attachment_in, blocks) if attachment]


def text_of(message: BaseMessage) -> str:
    blocks = message.content if isinstance(message.content, list) else [message.content]
    texts = (
        block if isinstance(block, str) else str(block.get("text") or "")
        for block in blocks
        if isinstance(block, str) or block.get("type") in ("text", "input_text", "output_text")
    )
    return "\n".join(texts).strip()


def field_of(state: Any, name: str) -> Any:
    """A graph's state may be a dict, a dataclass or a pydantic model."""
    return state.get(name) if isinstance(state, Mapping) else getattr(state, name, None)


class Conversation:
    def __init__(self, state: Any) -> None:
        messages = state if isinstance(state, Sequence) else field_of(state, "messages") or []
        self.messages = convert_to_messages(messages)
        self._with_images = [index for index, message in enumerate(self.messages) if attachments_in(message)]
        self._asked = [
            index for index, message in enumerate(self.messages) if isinstance(message, HumanMessage)
        ]

    @property
    def attachments(self) -> list[Attachment]:
        return [attachment for message in self.messages for attachment in attachments_in(message)]

    @property
    def latest_attachments(self) -> list[Attachment]:
        return attachments_in(self.messages[self._with_images[-1]]) if self._with_images else []

    @property
    def question(self) -> str:
        """The user's last words, even if an image came after them in a message of its own."""
        for message in reversed(self.messages[: self._asked[-1] + 1] if self._asked else []):
            if isinstance(message, HumanMessage) and text_of(message):
                return text_of(message)
            if isinstance(message, AIMessage) and "situ_error" not in message.response_metadata:
                break
        return ""

    @property
    def history(self) -> list[list[str]]:
        """The questions before the last, each with the reply to it."""
        turns = []
        for start, end in zip(self._asked, self._asked[1:], strict=False):
            replies = [m for m in self.messages[start:end] if isinstance(m, AIMessage) and text_of(m)]
            if (
                (asked := text_of(self.messages[start]))
                and replies
                and "situ_error" not in replies[-1].response_metadata
            ):
                is_about_another = bool(self._with_images) and start < self._with_images[-1]
                turns.append([asked, prompt("other_image") if is_about_another else text_of(replies[-1])])
        return turns
