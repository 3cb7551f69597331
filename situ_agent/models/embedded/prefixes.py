"""The model's state after the start of a prompt, from which later prompts go on."""

import copy
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch.nn.functional import pad
from transformers import DynamicCache, DynamicLayer


class Prefix(NamedTuple):
    cache: Any
    """A transformers cache with one row. It is shared, so only copies of it go to the model."""
    length: int
    """How many of the cache's tokens count. Where `can_be_cut`, it may be fewer than the cache holds."""
    shift: int = 0
    """The next token's position, less `length`. Qwen gives a picture fewer positions than tokens."""

    @property
    def nbytes(self) -> int:
        held = (value for layer in self.cache.layers for value in vars(layer).values())
        return sum(value.nbytes for value in held if isinstance(value, torch.Tensor))


def can_be_cut(cache: Any) -> bool:
    """Plain keys and values can be cut and joined. Sliding windows and recurrent states cannot."""
    return all(type(layer) is DynamicLayer for layer in cache.layers)


def joined(prefixes: Sequence[Prefix]) -> Any:
    """A new cache with a row for each prefix, padded on the left to the longest."""
    if not can_be_cut(prefixes[0].cache):
        (only,) = prefixes
        return copy.deepcopy(only.cache)
    longest = max(prefix.length for prefix in prefixes)

    def stacked(states: list[torch.Tensor]) -> torch.Tensor:
        rows = [state[:, :, : prefix.length] for state, prefix in zip(states, prefixes, strict=True)]
        if len(rows) == 1:
            return rows[0]
        return torch.cat([pad(row, (0, 0, longest - row.shape[2], 0)) for row in rows])

    cache = DynamicCache()
    for index, layers in enumerate(zip(*(prefix.cache.layers for prefix in prefixes), strict=True)):
        keys, values = [layer.keys for layer in layers], [layer.values for layer in layers]
        cache.update(stacked(keys), stacked(values), index)
    return cache
