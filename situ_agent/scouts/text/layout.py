"""Numbers that describe lines and pairs of lines, from which the ranker tells what labels what.

Nothing here decides anything: the ranker's weights do. Lengths are in line heights.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from situ_agent.scouts.text.lines import Line
from situ_agent.scouts.text.meanings import Floats

TRAITS = 16
_LINK_TRAITS = [0, 1, 2, 3, 4, 5, 7, 9, 13]
"""With all traits, the links learn the generator's habits, and fail on real pages."""
LINE_FEATURES = len(_LINK_TRAITS) + 4 * 5
PAIR_FEATURES = 22
_NEIGHBOURS = 12
"""Beside its row and its column, a line is paired with this many nearby, and as many wordy ones above."""


class Layout(NamedTuple):
    lines: Floats
    """For each line: its traits, and how near and how wordy its neighbours on four sides are."""
    pairs: NDArray[np.intp]
    """Two rows: a line, and another that may say what it is."""
    geometry: Floats
    """For each pair."""
    is_adjacent: NDArray[np.bool_]
    """For each pair: whether the other line is the first with words above, below or to the left."""


def traits(lines: Sequence[Line]) -> Floats:
    """What each line looks like, whatever its language."""
    heights = np.array([max(line.box.height, 1) for line in lines])
    usual, top, bottom = np.median(heights), min(x.box.y1 for x in lines), max(x.box.y2 for x in lines)
    rows = []
    for (text, box, _), height in zip(lines, heights, strict=True):
        length, words = max(len(text), 1), text.split() or [""]
        digits, letters = sum(map(str.isdigit, text)), sum(map(str.isalpha, text))
        rows.append(
            [
                digits / length,
                letters / length,
                digits > 0,
                letters > 2,
                sum(map(str.isupper, text)) / max(letters, 1),
                np.log(length) / 3,
                np.log(len(words)) / 2,
                text.endswith((":", "：")),
                ":" in text[:-1] and text[:1].isalpha(),
                text.endswith((".", "!", "?", "。")),
                text[:1].islower(),
                text[:1].isdigit(),
                text[-1:].isdigit(),
                sum(word[:1].isupper() for word in words) / len(words),
                np.clip(np.log(height / usual), -1, 1),
                np.exp(-(box.y1 - top) / (bottom - top + 1) * 8),
            ]
        )
    return np.array(rows, np.float32)


def describe(lines: Sequence[Line]) -> Layout:
    own = traits(lines)
    x1, y1, x2, y2 = np.array([line.box for line in lines], np.float32).T
    heights, centres, middles = np.maximum(y2 - y1, 1), (x1 + x2) / 2, (y1 + y2) / 2
    # In each square array, [i, j] tells of line j as seen from line i.
    unit = np.minimum.outer(heights, heights)
    across, down = (centres - centres[:, None]) / unit, (middles - middles[:, None]) / unit
    gap = (np.maximum.outer(x1, x1) - np.minimum.outer(x2, x2)) / unit
    other = ~np.eye(len(lines), dtype=bool)
    in_row = (abs(down) < 0.55) & other
    in_stack = (gap < 0) & ~in_row & other
    row_of = _row_numbers(middles, heights)
    # A heading need not lie over its cells, but of its row's lines it is the nearest to them.
    nearest_of_row = _is_least_of_row(np.maximum(gap, 0) + abs(across) / 20, row_of)
    in_column = (in_stack | (nearest_of_row & nearest_of_row.T)) & ~in_row & other
    is_wordy = (own[:, 1] > 0.6) & (own[:, 3] > 0)
    distance = np.where(other, np.hypot(np.maximum(gap, 0) / 2, down), np.inf)
    rank = _ranks(distance)
    title_rank = _ranks(np.where(is_wordy & (down < -0.55), np.hypot(gap.clip(0) / 4, down), np.inf))
    is_title = (title_rank < _NEIGHBOURS) & is_wordy & (down < -0.55)
    i, j = pairs = np.array(np.nonzero((in_row | in_column | (rank < _NEIGHBOURS) | is_title) & other))

    def between(members: NDArray[np.bool_], places: Floats) -> Floats:
        """How many of i's members lie between i and j."""
        order = np.argsort(places)
        counts, at = np.cumsum(members[:, order], 1, dtype=np.int16), np.argsort(order)
        ahead = np.abs(counts[i, at[j]] - counts[i, at[i]])
        return _squashed(ahead - (members[i, j] & (at[j] > at[i])))

    row_length = in_row.sum(1)
    geometry = [
        *(_squashed(each[i, j]) for each in (across, down, gap, rank, rank.T)),
        *(_squashed(3 * abs(edge[j] - edge[i]) / unit[i, j]) for edge in (x1, x2, centres)),
        *(each[i, j] for each in (in_row, in_stack, nearest_of_row, nearest_of_row.T)),
        np.where(is_title[i, j], 1 / (1 + title_rank[i, j]), 0),
        np.clip(np.log(heights[j] / heights[i]), -1, 1),
        between(in_row, centres),
        between(in_row & is_wordy, centres),
        between(in_column, middles),
        between(in_column & is_wordy, middles),
        between(in_column & ~is_wordy, middles),
        _squashed(_widest_blank(in_column | ~other, middles, i, j) / unit[i, j]),
        _squashed(abs(row_of[j] - row_of[i])),
        _squashed(abs(row_length[j] - row_length[i])),
    ]
    sides = [in_row & (across < 0), in_row & (across > 0), in_stack & (down < 0), in_stack & (down > 0)]
    around = [_neighbour(np.where(side, distance, np.inf), own, x1, x2, heights) for side in sides]
    described = np.column_stack([own[:, _LINK_TRAITS], *around])
    beside = sides[0][i, j] & (between(in_row & is_wordy, centres) == 0)
    stacked = in_stack[i, j] & (between(in_stack & is_wordy, middles) == 0)
    features = described.astype(np.float32), pairs, np.column_stack(geometry).astype(np.float32)
    return Layout(*features, is_adjacent=is_wordy[j] & (beside | stacked))


def _squashed(values: NDArray[np.generic]) -> Floats:
    return np.asarray(np.arcsinh(values.astype(np.float32)) / 2, np.float32)


def _ranks(distances: Floats) -> NDArray[np.intp]:
    return distances.argsort(1).argsort(1)


def _row_numbers(middles: Floats, heights: Floats) -> NDArray[np.intp]:
    numbers, row, start = np.zeros(len(middles), np.intp), -1, -np.inf
    for line in np.argsort(middles):
        if middles[line] - start > 0.5 * heights[line]:
            row, start = row + 1, middles[line]
        numbers[line] = row
    return numbers


def _is_least_of_row(distances: Floats, row_of: NDArray[np.intp]) -> NDArray[np.bool_]:
    order = np.argsort(row_of)
    least = np.minimum.reduceat(distances[:, order], np.unique(row_of[order], return_index=True)[1], axis=1)
    return np.asarray(distances <= least[:, row_of])


def _widest_blank(
    members: NDArray[np.bool_], places: Floats, i: NDArray[np.intp], j: NDArray[np.intp]
) -> Floats:
    """The longest step down i's column on the way to j. A long one means that the table ended."""
    widest = np.zeros(members.shape, np.float32)
    for along in (places, -places):
        order = np.argsort(along)
        passed = np.maximum.accumulate(np.where(members[:, order], along[order], -np.inf), axis=1)
        steps = np.where(along[order][1:] > along[:, None], along[order][1:] - passed[:, :-1], 0)
        widest[:, order[1:]] += np.maximum.accumulate(steps, axis=1)
    return widest[i, j]


def _neighbour(distances: Floats, own: Floats, x1: Floats, x2: Floats, heights: Floats) -> Floats:
    nearest, distance = distances.argmin(1), distances.min(1)
    exists = np.isfinite(distance)
    offsets = (_squashed(abs(edge[nearest] - edge) / heights) for edge in (x1, x2))
    features = [own[nearest, 1], exists, _squashed(np.where(exists, distance, 0)), *offsets]
    return np.asarray(np.column_stack(features) * exists[:, None])
