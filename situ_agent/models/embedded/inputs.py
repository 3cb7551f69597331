"""Turning a request into the tokens and pixels that a transformers model takes."""

import io
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from PIL import Image
from transformers import PROCESSOR_MAPPING, AutoProcessor, PreTrainedConfig

from situ_agent.replies.messages import Picture, Request

_PROMPT_MARK = "\x00prompt\x00"
_OPENERS = "\"'([{"


class SplitPrompt(NamedTuple):
    """A templated chat, cut where the last message's text begins."""

    head: str
    """The system message, the earlier turns and the pictures: what other requests may share."""
    overhang: int
    """How many of the head's last tokens merge with the text after it, and so belong to the tail."""
    tail: list[int]
    gap: str
    """What the model writes before its first word: a space after "Assistant:", else nothing."""


def _load_processor(source: str, config: PreTrainedConfig) -> Any:
    """The model's processor without its video part, which alone needs torchvision."""
    kind: Any = PROCESSOR_MAPPING.get(type(config), None)
    if kind is None or "video_processor" not in kind.get_attributes():
        return AutoProcessor.from_pretrained(source)  # type: ignore[no-untyped-call]

    class WithoutVideo(kind):  # type: ignore[misc]
        @classmethod
        def get_attributes(cls) -> list[str]:
            return [name for name in kind.get_attributes() if name != "video_processor"]

    return WithoutVideo.from_pretrained(source)


class Preprocessor:
    """A model's chat template, tokenizer and image processor."""

    def __init__(self, source: str, config: PreTrainedConfig) -> None:
        self.processor = _load_processor(source, config)
        self.tokenizer = self.processor.tokenizer
        tile_size = getattr(self.processor.image_processor, "max_image_size", None) or {}
        self.tile: int | None = tile_size.get("longest_edge")
        """The side of the square tiles into which SmolVLM cuts a picture. None for other models."""
        thinks = "enable_thinking" in str(self.processor.chat_template)
        self._template_options = {"enable_thinking": False} if thinks else {}

    def template(self, request: Request) -> str:
        """The whole prompt as text, with a placeholder for each picture."""
        messages = request.chat(lambda _: {"type": "image"})
        text: str = self.processor.apply_chat_template(
            messages, add_generation_prompt=True, tokenize=False, **self._template_options
        )
        return text + (_gap_after(text) + request.prefix if request.prefix else "")

    def split(self, request: Request) -> SplitPrompt:
        text = self.template(request)
        head = self.template(replace(request, prompt=_PROMPT_MARK, prefix="")).rpartition(_PROMPT_MARK)[0]
        head_tokens, all_tokens = self.tokens(head), self.tokens(text)
        shared = shared_length(head_tokens, all_tokens)
        return SplitPrompt(head, len(head_tokens) - shared, all_tokens[shared:], _gap_after(text))

    def tokens(self, text: str) -> list[int]:
        tokens: list[int] = self.tokenizer.encode(text, add_special_tokens=False)
        return tokens

    def tensors(self, text: str, pictures: tuple[Picture, ...]) -> Any:
        """The model's keyword arguments for one prompt."""
        start = self.tokenizer.bos_token
        options: dict[str, Any] = {"add_special_tokens": not (start and text.startswith(start))}
        if self.tile and pictures:
            # Left alone, the processor scales every picture up to its largest size: 17 tiles for a thumbnail.
            longest = max(max(picture.size) for picture in pictures)
            options |= {
                "do_image_splitting": longest > self.tile,
                "size": {"longest_edge": math.ceil(longest / self.tile) * self.tile},
                "do_pad": False,
            }
        images = [[Image.open(io.BytesIO(picture.jpeg)) for picture in pictures]] if pictures else None
        return self.processor(text=[text], images=images, return_tensors="pt", **options)


def shared_length(first: Sequence[int], second: Sequence[int]) -> int:
    """How many tokens two sequences have in common at their start."""
    differences = (at for at, (one, other) in enumerate(zip(first, second, strict=False)) if one != other)
    return next(differences, min(len(first), len(second)))


def _gap_after(text: str) -> str:
    return "" if text[-1].isspace() or text[-1] in _OPENERS else " "
