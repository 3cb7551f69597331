"""The visual scout's index: a vector for each cell of an image. Words make it a heat map, with peaks."""

import math
from collections.abc import Callable

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from situ_agent.imaging import Box, Size
from situ_agent.replies.words import opening_name
from situ_agent.scouts.base import Proposal

_PROPOSALS = 8
_EXTENT = 0.3
"""A thing reaches as far as the heat stays within this share of the way from its peak to the median.
From 0.25 to 0.35, the boxes overlap the labelled ones best."""
_CLEARANCE = 5
"""Cells around a peak that hold no other proposal: one close-up shows them all."""
_NEARBY = 3
"""A long phrase also names the thing's surroundings, which may match this many cells away. That puts
the thing in the first tight crop for 50 of 71 questions, and not 42."""
_EVEN_MATCH, _MATCH_SPREAD = 0.08, 0.015
"""The logistic curve from a match to a score. A thing that is there peaks at 0.09 to 0.13 (quartiles),
and one that is not at 0.04 to 0.07."""


class FeatureMap:
    def __init__(
        self, vectors: NDArray[np.float16], size: Size, encode_words: Callable[[str], NDArray[np.float32]]
    ) -> None:
        self._vectors, self._size, self._encode_words = vectors, size, encode_words

    @property
    def nbytes(self) -> int:
        return self._vectors.nbytes

    def propose(self, words: str) -> list[Proposal]:
        """The places that match the words best, best first."""
        heat = self._heat(words)
        ground = float(np.median(heat))
        is_free = np.ones(heat.shape, bool)
        proposals: list[Proposal] = []
        while is_free.any() and len(proposals) < _PROPOSALS:
            y, x = divmod(int(np.where(is_free, heat, -np.inf).argmax()), heat.shape[1])
            peak = float(heat[y, x])
            cells = _patch_around(is_free & (heat >= peak - _EXTENT * abs(peak - ground)), x, y)
            taken = Box.union([cells.padded(1), Box(x, y, x + 1, y + 1).padded(_CLEARANCE)])
            is_free[max(taken.y1, 0) : taken.y2, max(taken.x1, 0) : taken.x2] = False
            score = 1 / (1 + math.exp((_EVEN_MATCH - peak) / _MATCH_SPREAD))
            proposals.append(Proposal(self._in_pixels(cells), score))
        return proposals

    def _heat(self, words: str) -> NDArray[np.float32]:
        """How well each cell matches.

        "The suitcase on the bicycle" matches the bicycle best. A long phrase names the thing first, so its
        first half must match at the cell, and the whole need only match nearby.
        """
        vectors, name = self._vectors.astype(np.float32), opening_name(words)
        whole = vectors @ self._encode_words(words)
        if name == words or words.endswith("?"):
            return whole
        opening = vectors @ self._encode_words(name)
        around = sliding_window_view(np.pad(whole, _NEARBY, mode="edge"), (2 * _NEARBY + 1,) * 2)
        heat: NDArray[np.float32] = (opening + around.max(axis=(2, 3))) / 2
        return heat

    def _in_pixels(self, cells: Box) -> Box:
        (width, height), (rows, columns) = self._size, self._vectors.shape[:2]
        left, top = cells.x1 * width // columns, cells.y1 * height // rows
        return Box(left, top, math.ceil(cells.x2 * width / columns), math.ceil(cells.y2 * height / rows))


def _patch_around(is_warm: NDArray[np.bool_], x: int, y: int) -> Box:
    """The bounds of the warm cells that connect to this one."""
    canvas = Image.fromarray(is_warm.astype(np.uint8)).copy()
    ImageDraw.floodfill(canvas, (x, y), 2)
    rows, columns = np.nonzero(np.asarray(canvas) == 2)
    return Box(int(columns.min()), int(rows.min()), int(columns.max()) + 1, int(rows.max()) + 1)
