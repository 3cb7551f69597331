"""Fitting a `Calibration` to answers whose rightness is known.

Both fits are one model: a softmax over alternatives, some right, with a Gaussian prior on the weights.
For the selector the alternatives are the candidates; for confidence they are "right" and "wrong".
"""

from collections.abc import Sequence
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from situ_agent.selection.calibration import ConfidenceWeights, SelectorWeights
from situ_agent.selection.evidence import SHARPNESS, Signals

Weights = TypeVar("Weights", bound=BaseModel)
Array = NDArray[np.float64]

_SELECTOR_SPREAD = 0.25
"""The prior's standard deviation. Thirty questions move a weight little, and some hundreds settle it."""
_CONFIDENCE_SPREAD = 0.5
_LEVEL_SPREAD = 1.0
"""For `bias` and `options`: how often a model is right differs most from one model to the next."""
_LEAST_ENTROPY_WEIGHT = 0.25
"""Entropy stays in the score, whatever a small run says."""
_LUCK = 0.1
"""Added to a question's likelihood, so that one right guess from a blind view cannot pull the weights far."""
_STEPS = 100


class Choice(NamedTuple):
    """One question's alternatives."""

    signals: Sequence[Signals]
    is_right: Sequence[bool]


def fit_selector(choices: Sequence[Choice], prior: SelectorWeights) -> SelectorWeights:
    """The weights under which a right candidate most often scores highest."""
    contested = [choice for choice in choices if len(set(choice.is_right)) == 2]
    floors = [_LEAST_ENTROPY_WEIGHT if name == "entropy" else 0.0 for name, _ in prior]
    return _fit(contested, prior, [_SELECTOR_SPREAD] * len(floors), floors, scale=SHARPNESS, luck=_LUCK)


def fit_confidence(winners: Sequence[tuple[Signals, bool]], prior: ConfidenceWeights) -> ConfidenceWeights:
    """A logistic regression of rightness on the winners' signals."""
    choices = [
        Choice([signals, dict.fromkeys(signals, 0.0)], [right, not right]) for signals, right in winners
    ]
    spreads = [_LEVEL_SPREAD if name in ("bias", "options") else _CONFIDENCE_SPREAD for name, _ in prior]
    # Better evidence must not lower the confidence.
    floors = [-np.inf if name in ("bias", "options", "entropy") else 0.0 for name, _ in prior]
    return _fit(choices, prior, spreads, floors, scale=1.0, luck=0.0)


def _fit(
    choices: Sequence[Choice],
    prior: Weights,
    spreads: list[float],
    floors: list[float],
    *,
    scale: float,
    luck: float,
) -> Weights:
    """The likeliest weights at or above their floors, by Newton's method."""
    if not choices:
        return prior
    names, centre = [name for name, _ in prior], np.array([weight for _, weight in prior])
    precision = np.power(spreads, -2.0)
    rows = scale * np.array([[each[name] for name in names] for choice in choices for each in choice.signals])
    is_right = np.concatenate([choice.is_right for choice in choices])
    question = np.repeat(range(len(choices)), [len(choice.signals) for choice in choices])
    starts = np.searchsorted(question, range(len(choices)))

    def cost_slope_curvature(weights: Array) -> tuple[float, Array, Array]:
        scores = rows @ weights
        chances = np.exp(scores - np.logaddexp.reduceat(scores, starts)[question])
        likelihood = np.add.reduceat(chances * is_right, starts) + max(luck, np.finfo(float).tiny)
        centred = rows - np.add.reduceat(rows * chances[:, None], starts)[question]
        cost = precision @ (weights - centre) ** 2 / 2 - np.log(likelihood).sum()
        slope = precision * (weights - centre) - (chances * is_right / likelihood[question]) @ centred
        return cost, slope, np.diag(precision) + centred.T * chances @ centred

    weights, length = np.maximum(centre, floors), 1.0
    for _ in range(_STEPS):
        cost, slope, curvature = cost_slope_curvature(weights)
        free, step = (weights > floors) | (slope < 0), np.zeros(len(names))
        step[free] = np.linalg.solve(curvature[np.ix_(free, free)], slope[free])
        tried = np.maximum(weights - length * step, floors)
        weights, length = (tried, 1.0) if cost_slope_curvature(tried)[0] <= cost else (weights, length / 2)
    return type(prior)(**dict(zip(names, weights.round(3).tolist(), strict=True)))
