import math

import pytest

from situ_agent import Box, SituError, View
from situ_agent.results import Candidate, Sample, Token
from situ_agent.selection import (
    SELECTORS,
    Calibration,
    answer_entropy,
    at_random,
    by_evidence,
    confidence,
    default_calibration,
    mean_entropy,
    token_entropy,
)
from tests.support.eyes import one_of
from tests.support.pictures import QUESTION, marked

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


WHOLE = View.of("image", (4000, 3000))


def seen(path, answer, chance, support, box=None):
    """A candidate whose one token has this chance, on a crop or else on the whole image."""
    made = candidate(answer, [token_entropy([math.log(chance)])], support=support)
    return made.model_copy(update={"path": path, "view": WHOLE.crop(box) if box else WHOLE})


def four_paths(answer, chance):
    return [
        seen("direct", answer, chance, 0.3),
        seen("draw_boxes", answer, chance, 0.3),
        seen("grounding_crop", answer, chance, 0.5, Box(500, 400, 2500, 1900)),
        seen("grid_crop", answer, chance, 0.5, Box(0, 0, 2000, 1500)),
    ]


@pytest.mark.parametrize("chance", [0.9, 0.98])
def test_one_path_that_repeats_itself_loses_to_paths_that_agree(chance):
    junk = [seen("zoom", "addCriterion", 0.98, 0.98, Box(n, 0, n + 300, 300)) for n in range(0, 2400, 300)]
    winner = by_evidence([*junk, *four_paths("blue", chance)])
    assert (winner.answer, winner.path) == ("blue", "grounding_crop")


def test_a_confirmed_close_up_beats_guesses_that_agree():
    close = seen("zoom", "blue", 0.9, 0.9, Box(0, 0, 300, 300))
    assert by_evidence([*four_paths("grey", 0.6), close]) is close
    same_pixels = [seen(f"whole {number}", "grey", 0.99, 0.3) for number in range(6)]
    assert by_evidence([*same_pixels, close]) is close
    assert by_evidence([*four_paths("blue", 0.98), close]) is close


def test_agreement_raises_confidence_most_from_other_paths_and_pixels():
    close = seen("zoom", "blue", 0.9, 0.8, Box(0, 0, 300, 300))
    same_path = seen("zoom", "blue", 0.9, 0.7, Box(0, 0, 900, 900))
    same_pixels = close.model_copy(update={"path": "other"})
    apart = seen("other", "Blue.", 0.9, 0.8, Box(0, 0, 900, 900))
    alone, repeated, copied, backed = (
        confidence(close, [close, *more]) for more in ([], [same_path], [same_pixels], [apart])
    )
    assert alone == pytest.approx(repeated) and alone < copied < backed


def test_the_weights_decide():
    pool = [seen("a", "sure", 0.99, 0.2), seen("b", "seen", 0.8, 0.9)]
    assert by_evidence(pool).answer == "seen"
    assert by_evidence(pool, Calibration(selector={"support": 0})).answer == "sure"
    assert confidence(pool[1], pool, Calibration(confidence={"bias": -1e6})) == 0


def test_a_calibration_is_read_back(tmp_path):
    fitted = Calibration(model="qwen", selector={"scout": 2})
    (tmp_path / "qwen.json").write_text(fitted.model_dump_json(), encoding="utf-8-sig")
    assert Calibration.read(tmp_path / "qwen.json") == fitted
    assert default_calibration("../no such family") == Calibration()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (None, "No such file"),
        ("not JSON", "not a calibration"),
        ('{"format": 1, "settings": {}}', "selector: Field required"),
        ('{"format": 1, "selector": {"entropy": NaN}}', "selector.entropy"),
        ('{"format": 1, "selector": {"entropi": 1}}', "selector.entropi"),
        ('{"format": 9, "selector": {"new": 1}}', "format 9"),
    ],
)
def test_a_file_that_is_no_calibration_is_refused(tmp_path, text, cause):
    if text:
        (tmp_path / "file.json").write_text(text)
    with pytest.raises(SituError, match=cause):
        Calibration.read(tmp_path / "file.json")


@pytest.mark.parametrize("chance", [0.98, 0.7])
def test_junk_from_the_close_ups_loses_in_a_whole_question(make, server, chance):
    def junk_in_close_ups(seen):  # Only a close-up is sent beside an overview.
        if seen.kind == "answer" and len(seen.jpegs) == 2:
            return [one_of("addCriterion", chance, ["~", "^"])]
        return None

    server.script = junk_in_close_ups
    result = make().ask(marked(box=Box(100, 100, 200, 200)), QUESTION)
    assert "addCriterion" in [candidate.answer for candidate in result.candidates]
    assert result.answer == "blue"
