"""8-bit linear layers for x86 processors: about twice as fast as float32.

Plain dynamic quantisation drowns in these models' outlier channels. So each channel's range is evened
out against its weights (the SmoothQuant idea), and each token gets a scale of its own.
"""

from collections.abc import Callable

import torch

# Seven bits: without VNNI, products of full bytes overflow.
_STEPS = 63
# The vision encoder's second MLP layer causes over half of the error, for a sixth of the gain.
_KEPT_IN_FLOAT = ("fc2",)


def int8_is_supported(device: torch.device) -> bool:
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx2"))


class Int8Linear(torch.nn.Module):
    def __init__(self, linear: torch.nn.Linear, input_range: torch.Tensor) -> None:
        super().__init__()
        weight = linear.weight.detach()
        smoothing = (input_range.clamp_min(1e-3) / weight.abs().amax(0).clamp_min(1e-4)).sqrt()
        weight = weight * smoothing
        self._unsmoothing = 1 / smoothing
        self._scales = weight.abs().amax(1).clamp_min(1e-12) / 127
        self._zeros = torch.zeros(len(weight), dtype=torch.long)
        self._packed = torch.ops.onednn.qlinear_prepack((weight / self._scales[:, None]).round().char(), None)
        self._bias = linear.bias

    def forward(self, values: torch.Tensor) -> torch.Tensor:
        rows = values.flatten(0, -2) * self._unsmoothing
        step = torch.maximum(rows.amax(1, keepdim=True), -rows.amin(1, keepdim=True)).clamp_min(1e-6) / _STEPS
        levels = rows.div_(step).add_(_STEPS + 1.5).byte()
        output: torch.Tensor = torch.ops.onednn.qlinear_pointwise(
            levels,
            1.0,
            _STEPS + 1,
            self._packed,
            self._scales,
            self._zeros,
            None,
            1.0,
            0,
            torch.float32,
            "none",
            [],
            "",
        ).mul_(step)
        if self._bias is not None:
            output.add_(self._bias)
        return output.unflatten(0, values.shape[:-1])  # type: ignore[no-any-return, no-untyped-call]


@torch.inference_mode()
def quantise(blocks: list[torch.nn.Module], run_example: Callable[[], object]) -> None:
    """Replace the linear layers in `blocks`, with the ranges that one example run shows."""
    ranges: dict[torch.nn.Module, torch.Tensor] = {}

    def record(layer: torch.nn.Module, inputs: tuple[torch.Tensor]) -> None:
        # The first token is an attention sink, with values unlike any other's.
        ranges.setdefault(layer, inputs[0].flatten(0, -2)[1:].abs().amax(0))

    places = [
        (parent, name)
        for block in blocks
        for parent in block.modules()
        for name, child in parent.named_children()
        if isinstance(child, torch.nn.Linear) and name not in _KEPT_IN_FLOAT
    ]
    hooks = [getattr(parent, name).register_forward_pre_hook(record) for parent, name in places]
    run_example()
    for hook in hooks:
        hook.remove()
    for parent, name in places:
        linear = getattr(parent, name)
        setattr(parent, name, Int8Linear(linear, ranges.pop(linear)))
