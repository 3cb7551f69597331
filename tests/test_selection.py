import math

import pytest

from situ_agent.results import Candidate, Sample, Token
from situ_agent.selection import SELECTORS, answer_entropy, at_random, confidence, mean_entropy, token_entropy

LN2 = math.log(2)


@pytest.mark.parametrize(
    ("logprobs", "entropy"),
    [
        # 1/2, 1/4, 1/8, 1/16, 1/16 is 1.875 bits.
        ([math.log(p) for p in (1 / 16, 1 / 2, 1 / 8, 1 / 4, 1 / 16)], 1.875 * LN2),
        # The same at half the mass, behind a sampled token from outside the top five.
        ([-10.0, *(math.log(p / 2) for p in (1 / 2, 1 / 4, 1 / 8, 1 / 16, 1 / 16))], 1.875 * LN2),
        ([-LN2, -LN2, -9999.0, -9999.0, -9999.0], LN2),
        ([-LN2, -LN2, math.nan, -math.inf], LN2),
        # One token at 1/2 leaves 1/8 for each of four unknown ones: 2 bits.
        ([-LN2], 2 * LN2),
        ([0.0], 0.0),
        ([], math.log(5)),
        ([-9999.0] * 5, math.log(5)),
    ],
)
def test_entropy_worked_out_by_hand(logprobs, entropy):
    assert token_entropy(logprobs) == pytest.approx(entropy)


def test_filler_counts_for_the_paper_and_not_for_the_answer():
    tokens = [
        Token(text="Answer:", logprob=0, entropy=0, filler=True),
        Token(text=" B", logprob=-1, entropy=1),
    ]
    assert (mean_entropy(tokens), answer_entropy(tokens)) == (0.5, 1.0)


def candidate(answer, entropies, logprob=-1.0, votes=1, support=None):
    tokens = [Token(text="x", logprob=logprob, entropy=entropy) for entropy in entropies]
    sample = Sample(answer=answer, uncertainty=mean_entropy(tokens), tokens=tokens)
    fields = {"answer": answer, "uncertainty": sample.uncertainty, "support": support}
    return Candidate(
        path=answer, status="answered", samples=[sample.model_copy() for _ in range(votes)], **fields
    )


POOL = [
    candidate("mean_entropy", [0.1, 0.5], support=0.1),
    candidate("min_entropy", [0.0, 1.5], support=0.1),
    candidate("max_entropy", [0.4, 0.4], support=0.1),
    candidate("perplexity", [0.9], logprob=-0.1, support=0.1),
    candidate("majority", [1.0], votes=3, support=0.1),
    candidate("evidence", [0.8], support=0.9),
]


@pytest.mark.parametrize("name", [each.path for each in POOL])
def test_each_selector_picks_by_its_own_measure(name):
    assert SELECTORS[name](POOL).answer == SELECTORS[name](POOL[::-1]).answer == name


def test_the_random_selector_follows_its_seed():
    picks = [at_random(seed)(POOL).answer for seed in range(20)]
    assert picks == [at_random(seed)(POOL).answer for seed in range(20)]
    assert len(set(picks)) > 3


def test_confidence_falls_with_entropy_doubt_and_disagreement():
    sure = candidate("red", [0.01], support=0.99)
    unsure, unseen = candidate("red", [1.0], support=0.99), candidate("red", [0.01], support=0.1)
    best = confidence(sure, [sure])
    assert 0.9 < best <= 1
    assert 0 < confidence(unsure, [unsure]) < best
    assert 0 < confidence(unseen, [unseen]) < best
    assert 0 < confidence(sure, [sure, candidate("blue", [0.02], support=0.99)]) < best
