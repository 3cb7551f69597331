"""The size at which a model saw a picture, worked out from the number of tokens that its server counted.

A server may shrink or enlarge a picture without saying so. That shifts every box of a model that writes
boxes in pixels, so their frame has to be known exactly.
"""

import math
import re
import sys

from situ_agent.imaging import Size
from situ_agent.models.families import Family
from situ_agent.replies.messages import Request

_TEMPLATE_TOKENS = 21
"""Qwen2.5-VL's system line, role markers and image markers."""
_ROUGH_TOKEN = re.compile(r"[A-Za-z]{1,10}|\d|[!-/:-@\[-`{-~]{1,2}\n*|\S")
_MOST_MARKERS = 3
"""The tokens around a picture that are not its own: Qwen's start and end markers, and a line break."""


def text_tokens(request: Request) -> int:
    """An estimate of the prompt without its pictures."""
    turns = (said for turn in request.turns for said in turn)
    text = " ".join((request.system, *turns, request.prompt, request.prefix))
    return len(_ROUGH_TOKEN.findall(text)) + _TEMPLATE_TOKENS + 10 * len(request.turns)


def whole_patches(size: Size, family: Family) -> Size:
    """What a server with no limits makes of a size. One chosen for this family stays as it is."""
    return family.snap(size, sys.maxsize)


def looks_unchanged(size: Size, estimate: int, family: Family) -> bool:
    """Whether an estimate of a picture's tokens is nearer to its own size than to any other."""
    # Any resizing adds or takes away at least one row and one column of patches.
    least_change = sum(size) // family.patch - 1
    return abs(estimate - family.image_tokens(size)) < least_change / 2


def frame_of(size: Size, tokens: int, family: Family) -> Size | None:
    """The one size of whole patches that has this picture's shape and number of tokens, if there is one."""
    if tokens <= 0:
        return None
    if looks_unchanged(unchanged := whole_patches(size, family), tokens, family):
        return unchanged
    patches = [side / family.patch for side in size]
    # Qwen's preprocessing rounds down when it shrinks and up when it enlarges; a proxy's resizing is
    # followed by rounding to the nearest.
    for rounding in (math.floor if tokens < math.prod(patches) else math.ceil, round):
        grids = {
            (rounding(patches[0] * scale), rounding(patches[1] * scale))
            for scale in _scales(patches, math.sqrt(tokens / math.prod(patches)))
        }
        fitting = [grid for grid in grids if 0 <= tokens - math.prod(grid) <= _MOST_MARKERS and min(grid)]
        if fitting:
            columns, rows = fitting[0]
            return (columns * family.patch, rows * family.patch) if len(fitting) == 1 else None
    return None


def _scales(patches: list[float], near: float) -> list[float]:
    """Scales on both sides of each one, close to `near`, at which a side gains or loses half a patch."""
    reach = 2 / min(patches)
    return [
        halves / 2 / side + nudge
        for side in patches
        for halves in range(max(1, int(2 * side * (near - reach))), int(2 * side * (near + reach)) + 1)
        for nudge in (-1e-9, 1e-9)
    ]
