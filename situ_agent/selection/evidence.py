"""The `evidence` selector, and the confidence in any selector's choice.

Both are weighted sums of a few signals. The signals are worked out here, and the weights are a `Calibration`.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence

from pydantic import BaseModel

from situ_agent.results import Candidate
from situ_agent.selection.calibration import PRIOR, Calibration
from situ_agent.selection.entropy import answer_entropy

Signals = Mapping[str, float]

SHARPNESS = 3.0
"""Scales the scores in a softmax, so that one strong rival counts for more than many weak guesses."""
_LEAST_SUPPORT = 1e-6
_LEAST_CHANCE = 0.01
"""Chances are kept this far from 0 and 1, so that no single signal can settle the matter."""
_NEUTRAL_SCOUT_SCORE = 0.5
"""What a view counts as if no scout proposed it."""
_SAME_PIXELS_IOU = 0.8
_REPEAT_SHARE = 0.5
"""Each further path on the same pixels counts half as much as the last, so all of them add less than one."""


def answer_key(answer: str | None) -> str:
    """Equal for answers that differ only in case, spacing or a closing full stop."""
    return " ".join((answer or "").casefold().split()).rstrip(".。!")


def _entropy(candidate: Candidate) -> float:
    return answer_entropy(candidate.samples[0].tokens)


def _log_support(candidate: Candidate) -> float:
    return 0.0 if candidate.support is None else math.log(max(candidate.support, _LEAST_SUPPORT))


def _scout(candidate: Candidate) -> float:
    score = candidate.view.scout_score if candidate.view else None
    return 0.0 if score is None else math.log(max(score, _LEAST_CHANCE) / _NEUTRAL_SCOUT_SCORE)


def evidence_score(candidate: Candidate) -> float:
    """log P(the view shows what is needed) minus the answer's entropy: a candidate alone, with no weights."""
    return _log_support(candidate) - _entropy(candidate)


def _show_the_same(one: Candidate, other: Candidate) -> bool:
    if not one.view or not other.view or one.view.image != other.view.image:
        return False
    return one.view.bounds.iou(other.view.bounds) >= _SAME_PIXELS_IOU


def _agreement(candidates: Sequence[Candidate]) -> dict[str, float]:
    """For each answer, the strength of the paths that give it, other than the strongest.

    The views of one path tend to make the same mistake, so only its strongest counts.
    """
    witnesses: dict[str, list[Candidate]] = defaultdict(list)
    agreement: dict[str, float] = defaultdict(float)
    for candidate in sorted(candidates, key=evidence_score, reverse=True):
        key = answer_key(candidate.answer)
        if any(candidate.path == other.path for other in witnesses[key]):
            continue
        if witnesses[key]:
            repeats = sum(_show_the_same(candidate, other) for other in witnesses[key])
            agreement[key] += math.exp(evidence_score(candidate)) * _REPEAT_SHARE**repeats
        witnesses[key].append(candidate)
    return agreement


def selector_signals(candidates: Sequence[Candidate]) -> list[Signals]:
    """What speaks for each candidate, under the names of `SelectorWeights`. Higher is better."""
    agreement = _agreement(candidates)
    return [
        {
            "entropy": -_entropy(candidate),
            "support": _log_support(candidate),
            "scout": _scout(candidate),
            "agreement": agreement[answer_key(candidate.answer)],
        }
        for candidate in candidates
    ]


def _weighted_sum(signals: Signals, weights: BaseModel) -> float:
    return math.fsum(signals[name] * weight for name, weight in weights)


def evidence_scores(candidates: Sequence[Candidate], calibration: Calibration = PRIOR) -> list[float]:
    """Score candidates by their entropy, their probe, their scout's score and the agreement among them.

    Args:
        candidates: The answered candidates of one question.
        calibration: The weights.

    Returns:
        A score for each candidate. Higher is better, and only their differences mean anything.
    """
    return [_weighted_sum(signals, calibration.selector) for signals in selector_signals(candidates)]


def by_evidence(candidates: Sequence[Candidate], calibration: Calibration = PRIOR) -> Candidate:
    """The candidate with the highest of the `evidence_scores`. The earlier one wins a tie."""
    scores = evidence_scores(candidates, calibration)
    return candidates[scores.index(max(scores))]


def confidence_signals(
    winner: Candidate, candidates: Sequence[Candidate], calibration: Calibration
) -> Signals:
    """What speaks for the winner being right, under the names of `ConfidenceWeights`."""
    if winner not in candidates:  # A selector may return a copy that reports another sample.
        candidates = [winner, *(c for c in candidates if (c.path, c.view) != (winner.path, winner.view))]
    key, scores = answer_key(winner.answer), evidence_scores(candidates, calibration)
    best = max(scores)
    weights = [math.exp(SHARPNESS * (score - best)) for score in scores]
    backing = sum(w for w, c in zip(weights, candidates, strict=True) if answer_key(c.answer) == key)
    # The winner's own strength, times the share of all scores that backs its answer.
    estimate = math.exp(evidence_score(winner)) * backing / sum(weights)
    estimate = _LEAST_CHANCE + estimate * (1 - 2 * _LEAST_CHANCE)
    return {
        "bias": 1.0,
        "estimate": math.log(estimate / (1 - estimate)),
        "entropy": -_entropy(winner),
        "scout": _scout(winner),
        "agreement": _agreement(candidates)[key],
        "options": float(winner.choice is not None),
    }


def confidence(winner: Candidate, candidates: Sequence[Candidate], calibration: Calibration = PRIOR) -> float:
    """Estimate the chance that the selected answer is right.

    Args:
        winner: What a selector returned.
        candidates: What that selector was given.
        calibration: The weights.

    Returns:
        A number from 0 to 1.

    Example:
        sureness = confidence(by_evidence(candidates), candidates)
    """
    log_odds = _weighted_sum(confidence_signals(winner, candidates, calibration), calibration.confidence)
    return (1 + math.tanh(log_odds / 2)) / 2  # The logistic function, in a form that cannot overflow.
