"""The figures of a run, from its stored candidates alone."""

from collections.abc import Callable, Iterable, Sequence
from statistics import fmean

import numpy as np
from pydantic import BaseModel

from situ_agent.actions.registry import DIRECT
from situ_agent.evaluation.layouts import HR_BENCH
from situ_agent.evaluation.scoring import is_right
from situ_agent.evaluation.store import Record, Settings
from situ_agent.results import Candidate, Usage
from situ_agent.selection import SELECTORS, Selector, selector_named

_RESAMPLES = 2000
_BINS = 5

Interval = tuple[float, float]


class Figure(BaseModel):
    value: float
    interval: Interval
    """95%, by bootstrap over images."""
    by_kind: dict[str, float]


class Bin(BaseModel):
    uncertainty: float
    accuracy: float
    questions: int


class Summary(BaseModel):
    questions: int
    accuracy: float
    by_kind: dict[str, float]
    by_path: dict[str, float]
    by_selector: dict[str, float]
    interval: Interval
    errors: int
    gain_over_direct: Figure | None
    ceiling: Figure
    """The share of questions that some candidate answered rightly."""
    locate_hit_rate: float | None
    confidence_auroc: float | None
    per_question: dict[str, float]
    kinds: dict[str, Figure]
    paths: dict[str, Figure]
    selectors: dict[str, Figure]
    as_paths_are_added: dict[str, Figure]
    image_tokens_by_path: dict[str, float]
    by_uncertainty: list[Bin]
    settings: Settings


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

    def mean(drawn: np.ndarray) -> float:
        total, count = drawn @ grouped_totals, drawn @ grouped_counts
        return float((total[count > 0] / count[count > 0]).mean())

    dice = np.random.default_rng(0)
    draws = (
        np.bincount(dice.integers(len(images), size=len(images)), minlength=len(images))
        for _ in range(_RESAMPLES)
    )
    low, high = np.percentile([mean(drawn) for drawn in draws], (2.5, 97.5))
    by_kind = dict(zip(kinds.tolist(), (totals.sum(0) / counts.sum(0)).tolist(), strict=True))
    by_kind.pop("", None)
    return Figure(value=mean(np.ones(len(images))), interval=(low, high), by_kind=by_kind)


def auroc(right: Sequence[float], wrong: Sequence[float]) -> float | None:
    """The chance that a right answer has a higher score than a wrong one."""
    if not right or not wrong:
        return None
    ordered = np.sort(wrong)
    below = np.searchsorted(ordered, right, "left") + np.searchsorted(ordered, right, "right")
    return float(below.mean() / 2 / len(wrong))


def _answered(record: Record, paths: Iterable[str] | None = None) -> list[Candidate]:
    candidates = record.result.candidates if record.result else []
    return [c for c in candidates if c.status == "answered" and (paths is None or c.path in paths)]


def _is_right(record: Record, candidate: Candidate) -> bool:
    return is_right(candidate.answer, record.expected, record.question, record.options)


def scores_with(
    records: Sequence[Record], selector: Selector, paths: Sequence[str] | None = None
) -> list[float]:
    """Which questions this selector gets right from these paths. No candidate counts as wrong."""
    return [float(bool(pool := _answered(r, paths)) and _is_right(r, selector(pool))) for r in records]


def _was_located(record: Record) -> bool:
    """Whether each labelled box has its centre in a box that some path located."""
    located = [box for c in (record.result.candidates if record.result else []) for box in c.boxes]
    return all(
        any(box.x1 <= x <= box.x2 and box.y1 <= y <= box.y2 for box in located)
        for x, y in (label.centre for label in record.boxes)
    )


def _bins(records: Sequence[Record]) -> list[Bin]:
    points = np.array(sorted((r.result.uncertainty, r.correct) for r in records if r.result))
    parts = np.array_split(points, min(_BINS, len(points))) if len(points) else []
    return [
        Bin(uncertainty=part[:, 0].mean(), accuracy=part[:, 1].mean(), questions=len(part)) for part in parts
    ]


def _per_question(records: Sequence[Record], amount: Callable[[Record], float]) -> float:
    return fmean([amount(record) for record in records if record.result] or [0])


def summarise(records: Sequence[Record], settings: Settings, selector: Selector | None = None) -> Summary:
    """`selector` is needed only for a run that used a function of your own."""
    chosen = selector or selector_named(settings["selector"], settings["seed"])
    ran = {c.path for r in records if r.result for c in r.result.candidates if c.status != "skipped"}
    paths = [path for path in settings["paths"] if path in ran or not ran]

    def measured(scores: Sequence[float]) -> Figure:
        return figure(records, scores, kinds_weigh_equally=settings["layout"] == HR_BENCH)

    def own_or_lowest_entropy(pool: Sequence[Candidate]) -> Candidate:
        # A user's selector may count on a path that this table leaves out.
        try:
            return chosen(pool)
        except Exception:
            return SELECTORS["mean_entropy"](pool)

    correct = [float(record.correct) for record in records]
    overall = measured(correct)
    alone = {path: scores_with(records, own_or_lowest_entropy, [path]) for path in paths}
    by_path = {path: measured(scores) for path, scores in alone.items()}
    selectors = {
        name: measured(scores_with(records, selector_named(name, settings["seed"]))) for name in SELECTORS
    }
    of_kind = {kind: [record for record in records if record.kind == kind] for kind in overall.by_kind}
    labelled = [record for record in records if record.boxes]
    # In a staged preset, `direct` runs for some questions only.
    has_baseline = DIRECT in alone and all(
        any(c.path == DIRECT for c in record.result.candidates) for record in records if record.result
    )
    usage = sum((record.result.usage for record in records if record.result), Usage())
    right, wrong = (
        [r.result.confidence for r in records if r.result and r.correct == side] for side in (True, False)
    )
    return Summary(
        questions=len(records),
        accuracy=overall.value,
        interval=overall.interval,
        errors=sum(record.error is not None for record in records),
        by_kind=overall.by_kind,
        by_path={path: each.value for path, each in by_path.items()},
        by_selector={name: each.value for name, each in selectors.items()},
        gain_over_direct=measured(np.subtract(correct, alone[DIRECT]).tolist()) if has_baseline else None,
        ceiling=measured([r.correct or any(_is_right(r, c) for c in _answered(r)) for r in records]),
        locate_hit_rate=fmean(map(_was_located, labelled)) if labelled else None,
        confidence_auroc=auroc(right, wrong),
        per_question={name: total / max(len(right) + len(wrong), 1) for name, total in usage},
        kinds={kind: figure(part, [record.correct for record in part]) for kind, part in of_kind.items()},
        paths=by_path,
        selectors=selectors,
        as_paths_are_added={
            path: measured(scores_with(records, own_or_lowest_entropy, paths[:count]))
            for count, path in enumerate(paths, 1)
        },
        image_tokens_by_path={path: _per_question(records, _tokens_of(path)) for path in paths},
        by_uncertainty=_bins(records),
        settings=settings,
    )


def _tokens_of(path: str) -> Callable[[Record], float]:
    return lambda r: max(
        (c.image_tokens for c in (r.result.candidates if r.result else []) if c.path == path), default=0
    )
