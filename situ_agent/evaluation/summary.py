"""The figures of a run, from its stored candidates alone."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from statistics import fmean
from typing import get_args

import numpy as np
from pydantic import BaseModel

from situ_agent.batch.settings import Settings
from situ_agent.evaluation.layouts import HR_BENCH
from situ_agent.evaluation.scoring import is_accepted
from situ_agent.evaluation.statistics import Figure, Interval, auroc, figure, share
from situ_agent.evaluation.store import Record, calibration_of
from situ_agent.evaluation.targets import is_in_first_views, was_located
from situ_agent.perception.action import DIRECT
from situ_agent.results import Candidate, ResultStatus, Usage
from situ_agent.selection import SELECTORS, Selector, by_evidence, selector_named

_BINS = 5


class Bin(BaseModel):
    """A fifth of the questions, with their means."""

    uncertainty: float
    confidence: float
    accuracy: float
    questions: int


class Outcomes(BaseModel):
    """How some questions ended. A share is None where it would be of no questions."""

    questions: int
    accuracy: float | None
    coverage: float | None
    """The share whose status is `answered`."""
    right_among_answered: float | None
    in_first_five_views: float | None
    """Of those with labelled boxes, the share where the first five close views hold every box."""


class Summary(BaseModel):
    """The figures of a run. Shares are from 0 to 1."""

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
    coverage: float
    """The share of questions whose status is `answered`."""
    right_among_answered: float | None
    not_found_recall: float | None
    """Of the questions whose answer is null, the share whose status is `not_found`."""
    by_status: dict[str, Outcomes]
    outcomes_by_kind: dict[str, Outcomes]
    in_first_five_views: float | None
    locate_hit_rate: float | None
    confidence_auroc: float | None
    per_question: dict[str, float]
    kinds: dict[str, Figure]
    paths: dict[str, Figure]
    selectors: dict[str, Figure]
    as_paths_are_added: dict[str, Figure]
    image_tokens_by_path: dict[str, float]
    by_uncertainty: list[Bin]
    by_confidence: list[Bin]
    settings: Settings


def answered_candidates(record: Record, paths: Iterable[str] | None = None) -> list[Candidate]:
    """The candidates among which the selector chose, or those of them that came from `paths`."""
    candidates = record.result.candidates if record.result else []
    # Each image, page and part of a question has its own selection. Rank 1 marks the one reported.
    reported = {(c.image, c.page, c.part) for c in candidates if c.rank == 1}
    ranked = [
        c for c in candidates if c.status == "answered" and c.rank and (c.image, c.page, c.part) in reported
    ]
    return [c for c in ranked if paths is None or c.path in paths]


def scores_with(
    records: Sequence[Record], selector: Selector, paths: Sequence[str] | None = None
) -> list[float]:
    """Which questions this selector gets right from these paths. No candidate counts as wrong."""

    def is_right(record: Record) -> bool:
        pool = answered_candidates(record, paths)
        if record.expected is None:
            # No selector decides that a thing is absent, and a look at the whole image is no search.
            return record.correct and not (paths == [DIRECT] and pool)
        return bool(pool) and is_accepted(selector(pool).answer, record)

    return [float(is_right(record)) for record in records]


def _status(record: Record) -> str:
    return record.result.status if record.result else "error"


def _outcomes(records: Sequence[Record]) -> Outcomes:
    return Outcomes(
        questions=len(records),
        accuracy=share(r.correct for r in records),
        coverage=share(_status(r) == "answered" for r in records),
        right_among_answered=share(r.correct for r in records if _status(r) == "answered"),
        in_first_five_views=share(is_in_first_views(r) for r in records if r.boxes),
    )


def _bins(records: Sequence[Record], measure: str) -> list[Bin]:
    # Ties keep the rows' order: sorted by rightness, they would show a slope that is not there.
    results = sorted(
        ((r.result, r.correct) for r in records if r.result), key=lambda p: getattr(p[0], measure)
    )
    points = np.array([(result.uncertainty, result.confidence, correct) for result, correct in results])
    parts = np.array_split(points, min(_BINS, len(points))) if len(points) else []
    return [
        Bin(uncertainty=p[:, 0].mean(), confidence=p[:, 1].mean(), accuracy=p[:, 2].mean(), questions=len(p))
        for p in parts
    ]


def _per_question(records: Sequence[Record], amount: Callable[[Record], float]) -> float:
    return fmean([amount(record) for record in records if record.result] or [0])


def summarise(records: Sequence[Record], settings: Settings, selector: Selector | None = None) -> Summary:
    """Work out a run's figures, with no model call.

    Args:
        records: The run's records, or some of them.
        settings: The run's settings.
        selector: Needed only for a run that used a function of your own; `mean_entropy` stands in otherwise.

    Returns:
        The figures.

    Example:
        settings, records = read_run("runs/mine")
        print(summarise(records, settings).by_path)
    """
    calibrated = partial(by_evidence, calibration=calibration_of(settings))
    built_in = {name: selector_named(name, settings["seed"]) for name in SELECTORS} | {"evidence": calibrated}
    chosen = (
        calibrated
        if selector is by_evidence
        else selector or built_in.get(settings["selector"], SELECTORS["mean_entropy"])
    )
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
    selectors = {name: measured(scores_with(records, each)) for name, each in built_in.items()}
    of_kind = {kind: [record for record in records if record.kind == kind] for kind in overall.by_kind}
    of_status = {
        name: [r for r in records if _status(r) == name] for name in (*get_args(ResultStatus), "error")
    }
    outcomes = _outcomes(records)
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
        ceiling=measured(
            [r.correct or any(is_accepted(c.answer, r) for c in answered_candidates(r)) for r in records]
        ),
        coverage=outcomes.coverage or 0.0,
        right_among_answered=outcomes.right_among_answered,
        not_found_recall=share(r.correct for r in records if r.expected is None),
        by_status={status: _outcomes(part) for status, part in of_status.items() if part},
        outcomes_by_kind={kind: _outcomes(part) for kind, part in of_kind.items()},
        in_first_five_views=outcomes.in_first_five_views,
        locate_hit_rate=share(was_located(r) for r in records if r.boxes),
        confidence_auroc=auroc(right, wrong),
        per_question={name: total / max(len(right) + len(wrong), 1) for name, total in usage},
        paths=by_path,
        selectors=selectors,
        as_paths_are_added={
            path: measured(scores_with(records, own_or_lowest_entropy, paths[:count]))
            for count, path in enumerate(paths, 1)
        },
        image_tokens_by_path={path: _per_question(records, _tokens_of(path)) for path in paths},
        kinds={kind: figure(part, [record.correct for record in part]) for kind, part in of_kind.items()},
        by_uncertainty=_bins(records, "uncertainty"),
        by_confidence=_bins(records, "confidence"),
        settings=settings,
    )


def _tokens_of(path: str) -> Callable[[Record], float]:
    return lambda r: max(
        (c.image_tokens for c in (r.result.candidates if r.result else []) if c.path == path), default=0
    )
