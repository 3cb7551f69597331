"""How unsure a reply is, from the logprobs of its tokens."""

import math
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean

from situ_agent.results import Sample, Token

TOP_K = 5
MASKED_LOGPROB = -9999.0
UNKNOWN_ENTROPY = math.log(TOP_K)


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
