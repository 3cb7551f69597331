"""Computing in float32 from weights that stay in 16 bits: the same results, in about half the memory."""

from typing import Any

import torch


class _WideningLinear(torch.nn.Module):
    def __init__(self, linear: torch.nn.Linear) -> None:
        super().__init__()
        self._stored = linear.weight.detach()  # No parameter, so that `float()` leaves it alone.
        self.bias = linear.bias

    def forward(self, values: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.linear(values, self._stored.float(), self.bias)


def widen(model: Any) -> None:
    """Make a model on the CPU compute in float32. The output layer is too large to convert at each step."""
    for parent in list(model.model.modules()):
        for name, child in list(parent.named_children()):
            if isinstance(child, torch.nn.Linear):
                setattr(parent, name, _WideningLinear(child))
    model.float()
