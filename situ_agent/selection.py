"""Token entropy and the selectors: pure functions."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from random import Random
from statistics import fmean

from situ_agent.errors import InputError
from situ_agent.results import Candidate, Sample, Token

Selector = Callable[[Sequence[Candidate]], Candidate]
"""Picks one of the answered candidates, which come in the order of the preset's paths."""

TOP_K = 5
MASKED_LOGPROB = -9999.0
UNKNOWN_ENTROPY = math.log(TOP_K)
_LEAST_SUPPORT = 1e-6


def token_entropy(logprobs: Iterable[float]) -> float:
    """Shannon entropy, in nats, of the five largest logprobs, renormalised.

    Where fewer than five came, the probability that they leave over is spread evenly on the missing
    ones, so a short or empty list never looks certain by accident.
    """
    given = [value for value in logprobs if MASKED_LOGPROB < value < math.inf]
    chances = [math.exp(min(value, 0.0)) for value in sorted(given, reverse=True)[:TOP_K]]
    if missing := TOP_K - len(chances):
        chances += [max(1 - sum(chances), 0.0) / missing] * missing
    total = sum(chances)
    if not total:
        return UNKNOWN_ENTROPY
    return abs(sum(chance / total * math.log(chance / total) for chance in chances if chance))


def distribution_sample(chances: Mapping[str, float]) -> Sample:
    """The likeliest answer as one token, for a path that works its answer out without the model."""
    total = sum(chances.values())
    logprobs = {answer: math.log(chance / total) for answer, chance in chances.items() if chance > 0}
    answer = max(logprobs, key=logprobs.__getitem__)
    token = Token(text=answer, logprob=logprobs[answer], entropy=token_entropy(logprobs.values()))
    return Sample(answer=answer, uncertainty=token.entropy, tokens=[token])


def mean_entropy(tokens: Sequence[Token]) -> float:
    """The paper's equation 2."""
    return fmean(token.entropy for token in tokens)


def answer_entropy(tokens: Sequence[Token]) -> float:
    """Mean entropy without the filler, which would make a wordy reply look sure."""
    return mean_entropy([token for token in tokens if not token.filler] or tokens)


def min_entropy(tokens: Sequence[Token]) -> float:
    return min(token.entropy for token in tokens)


def max_entropy(tokens: Sequence[Token]) -> float:
    return max(token.entropy for token in tokens)


def log_perplexity(tokens: Sequence[Token]) -> float:
    return -fmean(token.logprob for token in tokens)


def evidence_score(candidate: Candidate) -> float:
    """log P(the view shows what is needed) minus the answer's entropy. At most 0; higher is better."""
    support = 1.0 if candidate.support is None else max(candidate.support, _LEAST_SUPPORT)
    return math.log(support) - answer_entropy(candidate.samples[0].tokens)


def answer_key(answer: str | None) -> str:
    """Equal for answers that differ only in case, spacing or a closing full stop."""
    return " ".join((answer or "").casefold().split()).rstrip(".。!")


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


def by_evidence(candidates: Sequence[Candidate]) -> Candidate:
    return max(candidates, key=evidence_score)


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


def confidence(winner: Candidate, candidates: Sequence[Candidate]) -> float:
    """The winner's own score, times the share of all candidates' scores that backs its answer.

    The scores are cubed for the share, so that one strong rival counts for more than many weak guesses.
    """
    weights = [(answer_key(c.answer), math.exp(3 * evidence_score(c))) for c in candidates]
    backing = sum(weight for key, weight in weights if key == answer_key(winner.answer))
    return math.exp(evidence_score(winner)) * backing / sum(weight for _, weight in weights)
