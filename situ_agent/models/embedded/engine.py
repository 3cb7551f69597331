"""A loaded transformers model. It reads each picture once, and later prompts start from the cached prefix."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from cachetools import LRUCache
from transformers import AutoConfig, AutoModelForImageTextToText, DynamicCache

from situ_agent.errors import ModelError
from situ_agent.models.embedded.attention import BY_HEAD, by_head_is_faster
from situ_agent.models.embedded.batch import Batch, Prompt
from situ_agent.models.embedded.hardware import best_device, best_dtype
from situ_agent.models.embedded.inputs import Preprocessor, SplitPrompt, shared_length
from situ_agent.models.embedded.prefixes import Prefix, can_be_cut, joined
from situ_agent.models.embedded.sampling import Rules
from situ_agent.models.embedded.widening import widen
from situ_agent.models.families import Family
from situ_agent.replies.messages import Picture, Reply, Request

_LEAST_CACHE_BYTES = 128 << 20
"""About 3,200 of SmolVLM-500M's tokens, or 45 one-tile views: a conversation's worth, within 4 GB in all."""
_WEIGHTS_PER_CACHE_BYTE = 16
"""A larger model gets a larger cache: Qwen2.5-VL-7B's 1 GB holds one 8K picture."""
_KEPT_TILES = 256
"""Encoded tiles, at 120 KB each, so that a picture is not encoded again after other turns."""
_MOST_PROMPTS = 8
"""In one batch. No reply comes until all of their pictures are read."""
_MOST_PADDING = 64
"""Tokens for each prompt that joins a batch. On a CPU, these cost as much as the two steps that it saves."""
_WORTH_CACHING = 128
"""Fewer new tokens than this, after a long cached text, are a conversation's own turns and rarely recur."""


class Abandoned(Exception):
    """Nobody waits for this work any more."""


class Engine:
    """Not thread-safe: use it from one thread at a time."""

    def __init__(self, name: str, device: str | None, exact: bool = False) -> None:
        self.device = best_device(device)
        source = str(Path(name).expanduser()) if name.startswith("~") else name
        config = AutoConfig.from_pretrained(source)
        self.preprocessor = Preprocessor(source, config)
        is_by_head = self.preprocessor.tile and not exact and by_head_is_faster(self.device)
        dtype = best_dtype(self.device)
        # Wholly in float32, SmolVLM-500M and the scouts together take over 4 GB.
        is_widened = self.preprocessor.tile and self.device.type == "cpu" and dtype == torch.float32
        model: Any = AutoModelForImageTextToText.from_pretrained(
            source,
            dtype="auto" if is_widened else dtype,
            attn_implementation={"vision_config": BY_HEAD} if is_by_head else None,
        )
        if is_widened:
            widen(model)
        self.model = model.to(self.device).eval()
        ends = self.model.generation_config.eos_token_id
        ends = [self.preprocessor.tokenizer.eos_token_id, *(ends if isinstance(ends, list) else [ends])]
        self._end_tokens = [token for token in dict.fromkeys(ends) if token is not None]
        self._context: int = config.get_text_config().max_position_embeddings
        self._can_cut = can_be_cut(DynamicCache(config=config))
        self._cache_bytes = max(_LEAST_CACHE_BYTES, model.get_memory_footprint() // _WEIGHTS_PER_CACHE_BYTE)
        self._prefixes: LRUCache[tuple[tuple[int, ...], tuple[Picture, ...]], Prefix] = LRUCache(
            self._cache_bytes, lambda prefix: min(prefix.nbytes, self._cache_bytes)
        )
        """By a head's tokens, in which each picture is one placeholder, and its pictures."""
        self._tiles: LRUCache[bytes, torch.Tensor] = LRUCache(_KEPT_TILES)
        self.is_abandoned: Callable[[], bool] = bool
        """Asked before each layer. True stops the work with `Abandoned`."""
        for stack in self.model.modules():
            for layer in stack if isinstance(stack, torch.nn.ModuleList) else ():
                layer.register_forward_pre_hook(self._stop_if_abandoned)

    @property
    def architecture(self) -> str:
        """Names the family of a model in a folder of any name."""
        return "smolvlm" if self.preprocessor.tile else str(self.model.config.model_type)

    def fitted(self, family: Family) -> Family:
        """The family, with its largest view cut to what this model's processor leaves alone."""
        largest = self.preprocessor.processor.image_processor.size.get("longest_edge")
        tile = self.preprocessor.tile
        if family.boxes == "pixels" and largest:  # For Qwen, this "edge" is a number of pixels.
            return replace(family, max_pixels=min(family.max_pixels, largest))
        if family.tile and tile and tile != family.tile:
            return replace(family, tile=tile, max_pixels=largest**2)
        return family

    @torch.inference_mode()
    def prepare(self, request: Request) -> Prompt:
        """Read a request's pictures and earlier turns, unless they are cached.

        Raises:
            ModelError: The prompt is longer than the model's context.
        """
        split = self.preprocessor.split(request)
        if request.pictures:
            prefix, tail = self._picture_prefix(split, request.pictures), split.tail
        else:
            prefix, tail = self._text_prefix(split)
        gap = split.gap if request.choices else ""
        choices = [self.preprocessor.tokens(gap + choice) for choice in dict.fromkeys(request.choices)]
        # Before digits the gap is a token of its own. It joins the prompt, so that the first logprobs tell.
        if gap and all(choice[:1] == self.preprocessor.tokens(gap) for choice in choices):
            tail, choices, gap = tail + choices[0][:1], [choice[1:] for choice in choices], ""
        max_tokens = min(request.max_tokens, self._room_after(prefix.length + len(tail)))
        return Prompt(prefix, tail, Rules(request, max_tokens, self._end_tokens, choices, gap))

    def can_batch(self, prompts: Sequence[Prompt]) -> bool:
        """Whether these are quicker together than apart, and take no more memory than the prefix cache."""
        tails = [len(prompt.tail) for prompt in prompts]
        padding = max(tails) * len(tails) - sum(tails)
        rows = sum(prompt.rules.request.samples for prompt in prompts)
        longest = max(prompt.length for prompt in prompts) + max(
            prompt.rules.max_tokens for prompt in prompts
        )
        sample = prompts[0].prefix
        return len(prompts) == 1 or (
            self._can_cut
            and len(prompts) <= _MOST_PROMPTS
            and padding <= _MOST_PADDING * (len(prompts) - 1)
            and rows * longest * sample.nbytes / sample.cache.get_seq_length() <= self._cache_bytes
        )

    def batch(self, prompts: Sequence[Prompt]) -> Batch:
        return Batch(self.model, self.preprocessor.tokenizer, prompts)

    def complete(self, requests: Sequence[Request]) -> list[Reply]:
        """Answer requests as one batch, on this thread."""
        batch = self.batch([self.prepare(request) for request in requests])
        replies: dict[int, Reply] = {}
        while len(replies) < len(requests):
            replies |= batch.step()
        return [replies[index] for index in range(len(requests))]

    def _stop_if_abandoned(self, *_: object) -> None:
        if self.is_abandoned():
            raise Abandoned

    def _room_after(self, prompt_tokens: int) -> int:
        if prompt_tokens >= self._context:
            raise ModelError(
                f"The prompt has {prompt_tokens:,} tokens, and the embedded model takes {self._context:,}. "
                "Shorten the question or the history."
            )
        return self._context - prompt_tokens

    def _head_inputs(self, split: SplitPrompt, pictures: tuple[Picture, ...]) -> dict[str, Any]:
        inputs = self.preprocessor.tensors(split.head, pictures)
        shape = inputs["input_ids"].shape
        length = shape[1] - split.overhang
        self._room_after(length + len(split.tail))
        inputs = inputs.to(self.device, dtype=self.model.dtype)
        return {name: value[:, :length] if value.shape == shape else value for name, value in inputs.items()}

    def _picture_prefix(self, split: SplitPrompt, pictures: tuple[Picture, ...]) -> Prefix:
        tokens = self.preprocessor.tokens(split.head)
        key = tuple(tokens[: len(tokens) - split.overhang]), pictures
        if key not in self._prefixes:
            inputs = self._head_inputs(split, pictures)
            length = inputs["input_ids"].shape[1]
            if self.preprocessor.tile:
                inputs = {"inputs_embeds": self._embed_tiles(inputs["input_ids"], inputs["pixel_values"][0])}
            cache = self.model(**inputs, use_cache=True, logits_to_keep=1).cache
            shift = getattr(self.model.model, "rope_deltas", None)
            self._prefixes[key] = Prefix(cache, length, 0 if shift is None else int(shift))
        return self._prefixes[key]

    def _embed_tiles(self, tokens: torch.Tensor, tiles: torch.Tensor) -> torch.Tensor:
        """SmolVLM's input, encoded one tile at a time, which keeps memory small."""
        embedded: torch.Tensor = self.model.get_input_embeddings()(tokens)
        embedded[tokens == self.model.config.image_token_id] = torch.cat([*map(self._encode_tile, tiles)])
        return embedded

    def _encode_tile(self, pixels: torch.Tensor) -> torch.Tensor:
        key = hashlib.sha256(pixels.contiguous().view(torch.uint8).cpu().numpy().data).digest()
        if key not in self._tiles:
            self._tiles[key] = self.model.get_image_features(pixels[None, None]).pooler_output[0]
        return self._tiles[key]

    def _text_prefix(self, split: SplitPrompt) -> tuple[Prefix, list[int]]:
        """The longest cached start of a prompt without pictures, and the tokens after it."""
        head = self._head_inputs(split, ())["input_ids"][0].tolist()
        texts = [text for text, pictures in self._prefixes if not pictures]
        if not self._can_cut:
            texts = [text for text in texts if shared_length(text, head) == len(text)]
        nearest = max(texts, key=lambda text: shared_length(text, head), default=())
        known = shared_length(nearest, head)
        prefix = Prefix(self._prefixes[nearest, ()].cache, known) if known else None
        if prefix is None or len(head) - known > min(known, _WORTH_CACHING):
            cache = self.model(
                input_ids=torch.tensor([head[known:]], device=self.device),
                position_ids=torch.arange(known, len(head), device=self.device)[None],
                cache=joined([prefix]) if prefix else None,
                use_cache=True,
                logits_to_keep=1,
            ).cache
            prefix = self._prefixes[tuple(head), ()] = Prefix(cache, len(head))
        return prefix, head[prefix.length :] + split.tail
