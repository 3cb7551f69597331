"""A faster attention for SmolVLM's vision encoder, on CPUs with AVX-512 bfloat16."""

from typing import Any

import torch
from transformers import AttentionInterface

BY_HEAD = "situ_by_head"


def by_head_is_faster(device: torch.device) -> bool:
    """Torch's fused attention uses a CPU's bfloat16 instructions only through AMX."""
    abilities = torch.cpu.get_capabilities()
    return device.type == "cpu" and bool(abilities.get("avx512_bf16")) and not abilities.get("amx_bf16")


def _attend_by_head(
    _module: torch.nn.Module,
    queries: torch.Tensor,
    keys: torch.Tensor,
    values: torch.Tensor,
    _mask: None,
    scaling: float,
    **_: Any,
) -> tuple[torch.Tensor, None]:
    """One head at a time, so that its scores stay in the CPU's cache. They are rounded to bfloat16.

    There is no mask, because a tile is never padded.
    """
    heads = zip(*(each.flatten(0, 1).contiguous() for each in (queries * scaling, keys, values)), strict=True)
    attended = torch.stack([(query @ key.T).softmax(-1) @ value for query, key, value in heads])
    return attended.view(queries.shape).transpose(1, 2), None


AttentionInterface.register(BY_HEAD, _attend_by_head)
