"""`situ calibrate`: fit a `Calibration` to stored runs, and measure it on images that the fit did not see."""

import os
from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import NamedTuple

from pydantic import BaseModel

from situ_agent.batch.settings import Settings
from situ_agent.errors import InputError
from situ_agent.evaluation.fitting import Choice, fit_confidence, fit_selector
from situ_agent.evaluation.scoring import is_accepted
from situ_agent.evaluation.statistics import auroc, share
from situ_agent.evaluation.store import Record, calibration_of, read_run
from situ_agent.evaluation.summary import answered_candidates
from situ_agent.results import Candidate
from situ_agent.selection import Calibration, by_evidence, confidence
from situ_agent.selection.evidence import confidence_signals, selector_signals

LEAST_QUESTIONS = 20
FOLDS = 5
"""Also the least number of images, since all of an image's questions go into one fold."""
_THRESHOLDS = (0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)


class Threshold(BaseModel):
    """What `min_confidence` would give."""

    min_confidence: float
    coverage: float
    right_among_answered: float | None


class Quality(BaseModel):
    accuracy: float
    auroc: float | None
    brier: float
    """The mean squared gap between confidence and rightness. Lower is better."""
    thresholds: list[Threshold]


class Fit(BaseModel):
    """A calibration, and how well it does."""

    calibration: Calibration
    images: int
    before: Quality
    """Under the weights that the runs used."""
    after: Quality
    """Cross-validated: each image's questions under weights that were fitted without that image."""
    kept_selector: bool
    """True where the selector's weights were left alone: the run used another, or the fit chose worse."""


class _Outcome(NamedTuple):
    is_right: bool
    confidence: float | None = None
    is_doubted: bool = False
    """True where the status is `unsure` at any confidence."""


class _Question(NamedTuple):
    record: Record
    candidates: list[Candidate]
    """Empty where no selector and no confidence decided the result, as for `not_found`."""
    is_by_evidence: bool

    def winner(self, calibration: Calibration) -> Candidate:
        if self.is_by_evidence:
            return by_evidence(self.candidates, calibration)
        return min(self.candidates, key=lambda candidate: candidate.rank or 0)

    def is_right(self, candidate: Candidate) -> bool:
        return is_accepted(candidate.answer, self.record)

    def outcome(self, calibration: Calibration) -> _Outcome:
        if not self.candidates:
            return _Outcome(self.record.correct)
        winner = self.winner(calibration)
        return _Outcome(
            self.is_right(winner), confidence(winner, self.candidates, calibration), bool(winner.doubt)
        )


def calibrate(runs: Iterable[str | os.PathLike[str]] | str | os.PathLike[str]) -> Fit:
    """Fit the `evidence` selector and confidence to a model, from stored runs and with no model call.

    The weights are drawn towards those that the first run used, so a small run changes them little.

    Args:
        runs: One or more folders from `situ eval`, all of one model.

    Returns:
        The calibration, with its figures.

    Raises:
        InputError: A folder holds no run, the runs are of different models, or they are too small.

    Example:
        situ = Situ(calibration=calibrate("runs/mine").calibration)
    """
    stored = [read_run(folder) for folder in ([runs] if isinstance(runs, str | os.PathLike) else runs)]
    models = sorted({_model_of(settings) for settings, _ in stored})
    if len(models) > 1:
        raise InputError(f"The runs are of different models ({', '.join(models)}). Calibrate each by itself.")
    # A question that two runs share counts once.
    questions = list(
        {
            (record.fingerprint, record.image): _question(record, settings)
            for settings, records in stored
            for record in records
            if not record.is_bad_row
        }.values()
    )
    usable = [question for question in questions if question.candidates]
    _check_is_enough(usable)
    prior = calibration_of(stored[0][0])
    before = _quality([question.outcome(prior) for question in questions])
    after = _cross_validated(questions, prior, fits_selector=True)
    kept_selector = after.accuracy < before.accuracy or not any(each.is_by_evidence for each in usable)
    if kept_selector:
        after = _cross_validated(questions, prior, fits_selector=False)
    fitted = _fitted(usable, prior, fits_selector=not kept_selector)
    return Fit(
        calibration=fitted.model_copy(update={"model": models[0], "questions": len(usable)}),
        images=len({question.record.image for question in usable}),
        before=before,
        after=after,
        kept_selector=kept_selector,
    )


def _model_of(settings: Settings) -> str:
    return str(settings.get("weights") or settings["model"])


def _question(record: Record, settings: Settings) -> _Question:
    result = record.result
    # A search that saw nothing gives a confidence of exactly 0, whatever the weights.
    was_selected = result and result.confidence > 0 and result.status != "not_found" and not result.parts
    return _Question(
        record, answered_candidates(record) if was_selected else [], settings["selector"] == "evidence"
    )


def _check_is_enough(usable: Sequence[_Question]) -> None:
    images = len({question.record.image for question in usable})
    if len(usable) < LEAST_QUESTIONS or images < FOLDS:
        raise InputError(
            f"The runs hold {len(usable)} questions with an answer, on {images} images. A fit needs at least "
            f"{LEAST_QUESTIONS} on {FOLDS}: run `situ eval` on more."
        )
    if len({question.record.correct for question in usable}) == 1:
        harder = "right: add harder" if usable[0].record.correct else "wrong: add easier"
        raise InputError(
            f"A fit needs both right and wrong answers, and all of these are {harder} questions."
        )


def _fitted(questions: Sequence[_Question], prior: Calibration, *, fits_selector: bool) -> Calibration:
    """The selector comes first, since confidence is in the answer that it picks."""
    choices = [
        Choice(selector_signals(each.candidates), list(map(each.is_right, each.candidates)))
        for each in questions
        if fits_selector and each.is_by_evidence
    ]
    fitted = prior.model_copy(update={"selector": fit_selector(choices, prior.selector)})
    winners = [(each, each.winner(fitted)) for each in questions]
    signals = [
        (confidence_signals(won, each.candidates, fitted), each.is_right(won)) for each, won in winners
    ]
    return fitted.model_copy(update={"confidence": fit_confidence(signals, prior.confidence)})


def _cross_validated(questions: Sequence[_Question], prior: Calibration, *, fits_selector: bool) -> Quality:
    images = sorted({question.record.image for question in questions if question.candidates})
    fold_of = {image: number % FOLDS for number, image in enumerate(images)}
    fits = [
        _fitted(
            [each for each in questions if each.candidates and fold_of[each.record.image] != fold],
            prior,
            fits_selector=fits_selector,
        )
        for fold in range(FOLDS)
    ]
    return _quality([each.outcome(fits[fold_of.get(each.record.image, 0)]) for each in questions])


def _quality(outcomes: Sequence[_Outcome]) -> Quality:
    rated = [(each.confidence, each.is_right) for each in outcomes if each.confidence is not None]
    answered = {
        least: [each.is_right for each in outcomes if (each.confidence or 0) >= least and not each.is_doubted]
        for least in _THRESHOLDS
    }
    return Quality(
        accuracy=fmean(each.is_right for each in outcomes),
        auroc=auroc(
            *([sureness for sureness, is_right in rated if is_right == side] for side in (True, False))
        ),
        brier=fmean((sureness - is_right) ** 2 for sureness, is_right in rated),
        thresholds=[
            Threshold(
                min_confidence=least, coverage=len(each) / len(outcomes), right_among_answered=share(each)
            )
            for least, each in answered.items()
        ],
    )
