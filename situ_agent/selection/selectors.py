"""The selectors: each picks one of the answered candidates."""

from collections import Counter
from collections.abc import Callable, Sequence
from random import Random

from situ_agent.errors import InputError
from situ_agent.results import Candidate, Token
from situ_agent.selection.entropy import log_perplexity, max_entropy, mean_entropy, min_entropy
from situ_agent.selection.evidence import answer_key, by_evidence

Selector = Callable[[Sequence[Candidate]], Candidate]
"""Picks one of the answered candidates, which come in the order of the preset's paths."""


def _lowest(measure: Callable[[Sequence[Token]], float]) -> Selector:
    def select(candidates: Sequence[Candidate]) -> Candidate:
        return min(
            candidates, key=lambda c: (measure(c.samples[0].tokens), log_perplexity(c.samples[0].tokens))
        )

    return select


def by_perplexity(candidates: Sequence[Candidate]) -> Candidate:
    """The likeliest of all samples: on one view, this is best of N."""
    every = [candidate.led_by(sample) for candidate in candidates for sample in candidate.samples]
    return _lowest(log_perplexity)(every)


def by_majority(candidates: Sequence[Candidate]) -> Candidate:
    """Every sample votes; the lowest entropy breaks a tie."""
    ballots = [(candidate, sample) for candidate in candidates for sample in candidate.samples]
    votes = Counter(answer_key(sample.answer) for _, sample in ballots)
    candidate, sample = min(ballots, key=lambda b: (-votes[answer_key(b[1].answer)], b[1].uncertainty))
    return candidate.led_by(sample)


def at_random(seed: int = 0) -> Selector:
    """A draw that depends on the seed and the candidates alone, not on what was asked before."""

    def random(candidates: Sequence[Candidate]) -> Candidate:
        drawn_for = [(c.path, c.answer, c.uncertainty, c.view and c.view.image) for c in candidates]
        return Random(f"{seed}{drawn_for}").choice(candidates)

    return random


SELECTORS: dict[str, Selector] = {
    "evidence": by_evidence,
    "mean_entropy": _lowest(mean_entropy),
    "min_entropy": _lowest(min_entropy),
    "max_entropy": _lowest(max_entropy),
    "perplexity": by_perplexity,
    "majority": by_majority,
    "random": at_random(),
}


def selector_named(selector: str | Selector, seed: int = 0) -> Selector:
    if callable(selector):
        return selector
    if selector not in SELECTORS:
        raise InputError(f"Unknown selector {selector!r}. Choose from: {', '.join(SELECTORS)}.")
    return at_random(seed) if selector == "random" else SELECTORS[selector]


def selector_name(selector: Selector) -> str:
    built_in = (name for name, each in SELECTORS.items() if each is selector)
    return next(built_in, None) or getattr(selector, "__name__", type(selector).__name__)
