"""SigLIP, made to give a vector for every patch of an image and not one for the whole."""

import itertools
import math
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from tokenizers import Tokenizer
from torch.nn.functional import avg_pool2d, interpolate, normalize
from transformers import SiglipConfig, SiglipModel
from transformers.utils.hub import cached_file

from situ_agent.imaging import Renderer, Size
from situ_agent.models.embedded.hardware import best_device, best_dtype

_TILES = (44, 12)
"""About how many tiles cover the image, at each scale. With 24 at one scale, the best place is right
75% of the time and not 82%; the coarse scale adds five points to the best three."""
_WINDOW = 2
"""Patches along the side of a window that is pooled into one vector. It is also the tiles' overlap.
Single patches are noisier, and windows of four place a small thing less exactly."""
_MOST_ENLARGED = 2
"""A small image gets fewer tiles, so that it is not enlarged by more than this."""
_BATCH = 4


class Encoder:
    """Puts patches and words in one space, where the dot product says how well they match."""

    def __init__(self, name: str, device: str | None) -> None:
        self._device = best_device(device)
        config: Any = SiglipConfig.from_json_file(str(cached_file(name, "config.json")))
        # AutoTokenizer takes twice the memory and time for this vocabulary.
        self._tokenizer = Tokenizer.from_file(str(cached_file(name, "tokenizer.json")))
        self._tokenizer.enable_padding(length=config.text_config.max_position_embeddings)
        self._tokenizer.enable_truncation(config.text_config.max_position_embeddings)
        # The file is mapped twice, so that one mapping can go once its weights are converted. The other keeps
        # the vocabulary, half of all weights, which then takes memory only for the words in use.
        model, mapped = (SiglipModel.from_pretrained(name, config=config) for _ in range(2))
        dtype, vocabulary = best_dtype(self._device), mapped.text_model.embeddings.token_embedding
        self._vision: Any = model.vision_model.to(self._device, dtype)
        self._text: Any = model.text_model
        del self._text.embeddings.token_embedding
        self._text.to(self._device, dtype).embeddings.token_embedding = vocabulary.to(self._device)
        vocabulary.register_forward_hook(lambda _layer, _tokens, vectors: vectors.to(dtype))
        # Several paths, and each stage of a preset, ask with the same words.
        self.encode_words = lru_cache(256)(self._encode_words)
        self._patch: int = config.vision_config.patch_size
        self._side: int = config.vision_config.image_size // self._patch
        self._outside_windows = _outside_windows(self._side).to(self._device)

    @torch.inference_mode()
    def _encode_words(self, words: str) -> NDArray[np.float32]:
        """A unit vector. SigLIP 2 was trained on lower case, padded to the full length."""
        tokens = torch.tensor([self._tokenizer.encode(words.lower()).ids], device=self._device)
        pooled = self._text(tokens).pooler_output
        return normalize(pooled.float())[0].cpu().numpy()

    @torch.inference_mode()
    def encode_image(self, image: Renderer) -> NDArray[np.float16]:
        """Rows x columns of vectors that cover the image evenly: the mean over the scales."""
        grids = dict.fromkeys(self._grid(image.photo.size, tiles) for tiles in _TILES)
        maps = [self._encode_scale(image, *grid) for grid in grids]
        stretched = [interpolate(each[None], maps[0].shape[1:], mode="bilinear")[0] for each in maps]
        return torch.stack(stretched).mean(0).permute(1, 2, 0).contiguous().half().cpu().numpy()

    def _grid(self, size: Size, tiles: int) -> tuple[int, int]:
        """How many tiles go across and down, so that each stays near square."""
        stride = self._side - _WINDOW
        tiles = min(tiles, math.ceil(math.prod(size) * (_MOST_ENLARGED / stride / self._patch) ** 2))
        aspect = max(size) / min(size)
        many = min(round(math.sqrt(tiles * aspect)), tiles)
        few = max(round(many / aspect), 1)
        return (many, few) if size[0] >= size[1] else (few, many)

    def _encode_scale(self, image: Renderer, across: int, down: int) -> torch.Tensor:
        side, stride, patch = self._side, self._side - _WINDOW, self._patch
        columns, rows = across * stride + _WINDOW, down * stride + _WINDOW
        pixels = torch.from_numpy(np.array(image.pixels(size=(columns * patch, rows * patch))))
        pixels = (pixels.to(self._device).permute(2, 0, 1) / 127.5 - 1).to(self._vision.dtype)
        total = torch.zeros(self._vision.config.hidden_size, rows, columns, device=self._device)
        counts = torch.zeros(rows, columns, device=self._device)
        corners = list(itertools.product(range(0, down * stride, stride), range(0, across * stride, stride)))
        for start in range(0, len(corners), _BATCH):
            batch = corners[start : start + _BATCH]
            tiles = [
                pixels[:, y * patch : (y + side) * patch, x * patch : (x + side) * patch] for y, x in batch
            ]
            for (y, x), vectors in zip(batch, self._encode_tiles(torch.stack(tiles)), strict=True):
                total[:, y : y + side, x : x + side] += vectors
                counts[y : y + side, x : x + side] += 1
        return total / counts

    def _encode_tiles(self, tiles: torch.Tensor) -> torch.Tensor:
        """The model's pooling head, run on each window alone. A patch gets the mean of its windows."""
        patches, head = self._vision(tiles).last_hidden_state, self._vision.head
        probes = head.probe.expand(len(tiles), len(self._outside_windows), -1)
        pooled, _ = head.attention(
            probes, patches, patches, attn_mask=self._outside_windows, need_weights=False
        )
        windows = normalize((pooled + head.mlp(head.layernorm(pooled))).float(), dim=-1)
        per_side = self._side - _WINDOW + 1
        grid = windows.mT.reshape(len(tiles), -1, per_side, per_side)
        return avg_pool2d(grid, _WINDOW, stride=1, padding=_WINDOW - 1, count_include_pad=False)


def _outside_windows(side: int) -> torch.Tensor:
    """An attention mask: for each window of a tile, the patches that are not in it."""
    starts = range(side - _WINDOW + 1)
    mask = torch.ones(len(starts), len(starts), side, side, dtype=torch.bool)
    for y, x in itertools.product(starts, starts):
        mask[y, x, y : y + _WINDOW, x : x + _WINDOW] = False
    return mask.reshape(-1, side * side)
