"""Running a transformers model: each view is encoded once, and later prompts start from its cached prefix."""

import copy
import io
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import torch
from cachetools import LRUCache
from PIL import Image
from transformers import AutoModelForImageTextToText, AutoProcessor, DynamicCache, DynamicLayer

from situ_agent.models.embedded.int8 import int8_is_supported, quantise
from situ_agent.models.embedded.tiles import EXAMPLE_SIDE, encode_tile, example_picture
from situ_agent.models.families import Family
from situ_agent.prompting import prompt
from situ_agent.replies.messages import Completion, Picture, Position, Reply, Request, as_plain_text

_PREFIX_CACHE_BYTES = 1 << 30
_LEAST_INT8_WIDTH = 960
"""SmolVLM-500M's. In int8, the 256M model's narrower language model picks other letters."""
_PROMPT_MARK = "\x00prompt\x00"


class Abandoned(Exception):
    """Nobody waits for this batch any more."""


class _Prefix(NamedTuple):
    """The model's state after the part of a prompt that ends with its pictures."""

    cache: Any
    length: int
    rope_deltas: torch.Tensor | None
    """Qwen's position offset, which transformers keeps on the model rather than in the cache."""

    @property
    def nbytes(self) -> int:
        held = (value for layer in self.cache.layers for value in vars(layer).values())
        return min(
            sum(value.nbytes for value in held if isinstance(value, torch.Tensor)), _PREFIX_CACHE_BYTES
        )


def best_dtype(device: torch.device) -> torch.dtype:
    """bfloat16 where the hardware has it; emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    abilities = torch.cpu.get_capabilities()
    return torch.bfloat16 if abilities.get("avx512_bf16") or abilities.get("amx_bf16") else torch.float32


class Engine:
    def __init__(self, name: str, device: str | None, exact: bool = False) -> None:
        self.device = torch.device(
            device or torch.accelerator.current_accelerator(check_available=True) or "cpu"
        )
        source = str(Path(name).expanduser()) if name.startswith("~") else name
        self.processor: Any = AutoProcessor.from_pretrained(source)  # type: ignore[no-untyped-call]
        self._tile: int | None = (getattr(self.processor.image_processor, "max_image_size", None) or {}).get(
            "longest_edge"
        )
        # Its accuracy has been measured on the 512 px SmolVLM models only.
        in_int8 = self._tile == 512 and not exact and int8_is_supported(self.device)
        dtype = torch.float32 if in_int8 else best_dtype(self.device)
        model: Any = AutoModelForImageTextToText.from_pretrained(source, dtype=dtype)
        self.model = model.to(self.device).eval()
        self._tokenizer = self.processor.tokenizer
        thinks = "enable_thinking" in str(self.processor.chat_template)
        self._template_options = {"enable_thinking": False} if thinks else {}
        ends = self.model.generation_config.eos_token_id
        self._end_tokens = {*(ends if isinstance(ends, list) else [ends]), self._tokenizer.eos_token_id}
        self._prefixes: LRUCache[object, _Prefix] = LRUCache(
            _PREFIX_CACHE_BYTES, lambda prefix: prefix.nbytes
        )
        # Only plain keys and values can be joined across pictures; sliding and recurrent states cannot.
        is_plain = all(type(layer) is DynamicLayer for layer in DynamicCache(config=self.model.config).layers)
        self.batch_size = 8 if is_plain else 1
        self._abandoned: Callable[[], bool] = bool
        if in_int8:
            blocks = [self.model.model.vision_model]
            if self.model.config.text_config.hidden_size >= _LEAST_INT8_WIDTH:
                blocks.append(self.model.model.text_model)
            quantise(blocks, self._run_example)
        for stack in self.model.modules():
            for layer in stack if isinstance(stack, torch.nn.ModuleList) else ():
                layer.register_forward_pre_hook(self._stop_if_abandoned)

    def _run_example(self) -> None:
        picture, file = example_picture(), io.BytesIO()
        picture.save(file, "JPEG")
        request = Request(prompt("calibration"), (Picture(file.getvalue(), picture.size),))
        self._prefill(self.template(request), 0, [request.pictures])

    @property
    def architecture(self) -> str:
        """Names the family of a model in a folder of any name."""
        return "smolvlm" if self._tile else str(self.model.config.model_type)

    def fitted(self, family: Family) -> Family:
        """The family, with its largest view cut to what this model's processor leaves alone."""
        largest = self.processor.image_processor.size.get("longest_edge")
        if family.boxes == "pixels" and largest:  # For Qwen, this "edge" is a number of pixels.
            return replace(family, max_pixels=min(family.max_pixels, largest))
        if family.tile and self._tile and self._tile != family.tile:
            return replace(family, tile=self._tile, max_pixels=largest**2)
        return family

    def _stop_if_abandoned(self, *_: object) -> None:
        if self._abandoned():
            raise Abandoned

    @torch.inference_mode()
    def complete(self, requests: Sequence[Request], abandoned: Callable[[], bool] = bool) -> list[Reply]:
        """Answer requests that differ only in the pixels of their pictures."""
        self._abandoned = abandoned
        request = requests[0]
        head, overhang, tail = self._split(request)
        prefixes = self._prefixes_for(head, overhang, [each.pictures for each in requests])
        cache = copy.deepcopy(prefixes[0].cache)
        if len(prefixes) > 1:
            for index, layer in enumerate(cache.layers):
                layer.keys = torch.cat([prefix.cache.layers[index].keys for prefix in prefixes])
                layer.values = torch.cat([prefix.cache.layers[index].values for prefix in prefixes])
        if deltas := [prefix.rope_deltas for prefix in prefixes if prefix.rope_deltas is not None]:
            self.model.model.rope_deltas = torch.cat(deltas)
        logits = self._step(torch.tensor([tail] * len(requests)), cache)
        if request.samples > 1:
            rows = torch.arange(len(requests), device=self.device).repeat_interleave(request.samples)
            cache.reorder_cache(rows)
            logits = logits[rows]
        completions = self._decode(logits, cache, request)
        groups = [
            completions[start:][: request.samples] for start in range(0, len(completions), request.samples)
        ]
        return [
            Reply(
                tuple(group),
                prompt_tokens=prefixes[0].length + len(tail),
                completion_tokens=sum(len(completion.positions) for completion in group),
                frame=request.pictures[-1].size if request.pictures else None,
            )
            for group in groups
        ]

    def template(self, request: Request) -> str:
        messages = request.chat(lambda _: {"type": "image"})
        text: str = self.processor.apply_chat_template(
            messages, add_generation_prompt=True, tokenize=False, **self._template_options
        )
        return (
            f"{text} {request.prefix}" if request.prefix and not text[-1].isspace() else text + request.prefix
        )

    def _split(self, request: Request) -> tuple[str, int, list[int]]:
        """The text before the prompt, how many of its tokens merge with the prompt, and the other tokens."""
        head, _, rest = self.template(replace(request, prompt=_PROMPT_MARK)).partition(_PROMPT_MARK)
        head_ids, all_ids = (
            self._tokenizer.encode(text, add_special_tokens=False)
            for text in (head, head + as_plain_text(request.prompt) + rest)
        )
        shared = next((at for at, token in enumerate(head_ids) if token != all_ids[at]), len(head_ids))
        return head, len(head_ids) - shared, all_ids[shared:]

    def inputs(self, text: str, batch: Sequence[tuple[Picture, ...]]) -> Any:
        images = [[Image.open(io.BytesIO(picture.jpeg)) for picture in pictures] for pictures in batch]
        bos = self._tokenizer.bos_token
        options: dict[str, Any] = {"add_special_tokens": not (bos and text.startswith(bos))}
        if self._tile and batch[0]:
            # Left alone, the processor scales every picture up to its largest size: 17 tiles for a thumbnail.
            longest = max(max(picture.size) for picture in batch[0])
            tile = EXAMPLE_SIDE if longest == EXAMPLE_SIDE else self._tile
            options |= {
                "do_image_splitting": longest > tile,
                "size": {"longest_edge": math.ceil(longest / tile) * tile},
                "max_image_size": {"longest_edge": tile},
            }
        encoded = self.processor(
            text=[text] * len(batch), images=images if batch[0] else None, return_tensors="pt", **options
        )
        return encoded.to(self.device, dtype=self.model.dtype)

    def _prefixes_for(self, head: str, overhang: int, batch: list[tuple[Picture, ...]]) -> list[_Prefix]:
        known = {pictures: self._prefixes.get((head, overhang, pictures)) for pictures in batch}
        if new := [pictures for pictures, prefix in known.items() if prefix is None]:
            for pictures, prefix in zip(new, self._prefill(head, overhang, new), strict=True):
                known[pictures] = self._prefixes[head, overhang, pictures] = prefix
        return [prefix for prefix in map(known.get, batch) if prefix]

    def _prefill(self, head: str, overhang: int, batch: list[tuple[Picture, ...]]) -> list[_Prefix]:
        inputs = self.inputs(head, batch)
        shape = inputs["input_ids"].shape
        length = shape[1] - overhang
        inputs = {
            name: value[:, :length] if value.shape == shape else value for name, value in inputs.items()
        }
        if self._tile and "pixel_values" in inputs:
            inputs = self._with_tiles_encoded(inputs)
        if hasattr(self.model.model, "rope_deltas"):
            self.model.model.rope_deltas = None
        cache = self.model(**inputs, use_cache=True, logits_to_keep=1).cache
        deltas = getattr(self.model.model, "rope_deltas", None)
        prefixes = []
        for row in range(len(batch)):
            own = copy.deepcopy(cache)
            own.reorder_cache(torch.tensor([row], device=self.device))
            prefixes.append(_Prefix(own, length, None if deltas is None else deltas[row : row + 1]))
        return prefixes

    def _with_tiles_encoded(self, inputs: dict[str, Any]) -> dict[str, Any]:
        embedded = self.model.get_input_embeddings()(inputs["input_ids"])
        tiles = [encode_tile(self.model.model, tile) for tile in inputs["pixel_values"].flatten(0, 1)]
        embedded[inputs["input_ids"] == self.model.config.image_token_id] = torch.cat(tiles)
        return {"inputs_embeds": embedded}

    def _step(self, tokens: torch.Tensor, cache: Any) -> torch.Tensor:
        output = self.model(input_ids=tokens.to(self.device), cache=cache, use_cache=True, logits_to_keep=1)
        logits: torch.Tensor = output.logits[:, -1].float()
        return logits

    def _decode(self, logits: torch.Tensor, cache: Any, request: Request) -> list[Completion]:
        dice = [torch.Generator().manual_seed(row % request.samples) for row in range(len(logits))]
        said: list[list[tuple[int, Position]]] = [[] for _ in dice]
        speaking = set(range(len(dice)))
        for step in range(request.max_tokens):
            if step:
                logits = self._step(torch.tensor([[tokens[-1][0]] for tokens in said]), cache)
            logprobs = logits.log_softmax(-1).cpu()
            for row in sorted(speaking):
                said[row].append(self._pick(logprobs[row], dice[row], request))
            speaking = {row for row in speaking if said[row][-1][0] not in self._end_tokens}
            if not speaking:
                break
        return [
            Completion(
                self._tokenizer.decode([token for token, _ in tokens], skip_special_tokens=True),
                tuple(position for _, position in tokens),
                cut_off=row in speaking,
            )
            for row, tokens in enumerate(said)
        ]

    def _pick(self, logprobs: torch.Tensor, dice: torch.Generator, request: Request) -> tuple[int, Position]:
        """Logprobs are taken before temperature, as vLLM's are."""
        values, indices = logprobs.topk(request.top_logprobs)
        token = int(indices[0])
        if request.temperature:
            token = int(torch.multinomial((logprobs / request.temperature).softmax(-1), 1, generator=dice))
        rivals = tuple(zip(self._tokenizer.batch_decode(indices[:, None]), values.tolist(), strict=True))
        return token, Position(self._tokenizer.decode([token]), float(logprobs[token]), rivals)
