"""Means with bootstrap intervals, and AUROC."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from statistics import fmean

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from situ_agent.evaluation.store import Record

_RESAMPLES = 2000
_RESAMPLES_AT_ONCE = 100

Interval = tuple[float, float]


class Figure(BaseModel):
    value: float
    interval: Interval
    """95%, by bootstrap over images."""
    by_kind: dict[str, float]


@lru_cache(maxsize=1)
def _resamples(images: int) -> NDArray[np.uint8]:
    """How often each resample holds each image. Drawn once for all the figures of a run."""
    dice = np.random.default_rng(0)
    drawn = (np.bincount(dice.integers(images, size=images), minlength=images) for _ in range(_RESAMPLES))
    return np.array([counts.astype(np.uint8) for counts in drawn])


def figure(
    records: Sequence[Record], scores: Sequence[float], *, kinds_weigh_equally: bool = False
) -> Figure:
    """Questions about one image are not independent, so images are what is resampled."""
    kinds, kind_of = np.unique([record.kind for record in records], return_inverse=True)
    images, image_of = np.unique(
        [record.image or f"row {record.row}" for record in records], return_inverse=True
    )
    totals, counts = np.zeros((2, len(images), len(kinds)))
    np.add.at(totals, (image_of, kind_of), scores)
    np.add.at(counts, (image_of, kind_of), 1)
    group_of = np.ones((len(kinds), 1))
    if kinds_weigh_equally and (named := kinds != "").any():
        group_of = np.eye(len(kinds))[:, named]
        group_of[~named] = 1 / named.sum()  # An unreadable row has no kind, and is shared among them.
    grouped_totals, grouped_counts = totals @ group_of, counts @ group_of

    def means(drawn: NDArray[np.uint8]) -> NDArray[np.float64]:
        total, count = drawn @ grouped_totals, drawn @ grouped_counts
        shares = np.divide(total, count, out=np.zeros_like(total), where=count > 0)
        return np.asarray(shares.sum(1) / (count > 0).sum(1))

    parts = np.split(_resamples(len(images)), _RESAMPLES // _RESAMPLES_AT_ONCE)
    low, high = np.percentile(np.concatenate([means(part) for part in parts]), (2.5, 97.5))
    by_kind = dict(zip(kinds.tolist(), (totals.sum(0) / counts.sum(0)).tolist(), strict=True))
    by_kind.pop("", None)
    return Figure(value=means(np.ones((1, len(images)), np.uint8))[0], interval=(low, high), by_kind=by_kind)


def share(flags: Iterable[bool]) -> float | None:
    """None where it would be a share of nothing."""
    counted = list(flags)
    return fmean(counted) if counted else None


def auroc(right: Sequence[float], wrong: Sequence[float]) -> float | None:
    """The chance that a right answer has a higher score than a wrong one."""
    if not right or not wrong:
        return None
    ordered = np.sort(wrong)
    below = np.searchsorted(ordered, right, "left") + np.searchsorted(ordered, right, "right")
    return float(below.mean() / 2 / len(wrong))
