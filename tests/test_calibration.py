import json
import math
import random
from pathlib import Path
from statistics import fmean

import pytest

from situ_agent import Box, SituError, View, cli
from situ_agent.evaluation import calibrate, read_run
from situ_agent.evaluation.fitting import fit_confidence
from situ_agent.selection import Calibration, by_evidence, confidence
from situ_agent.selection.calibration import ConfidenceWeights
from tests.test_selection import candidate

SETTINGS, (RECORD, *_) = read_run(Path(__file__).parent / "stored" / "format-1")


def pool(dice, trust):
    """Four close views. Each is right with the chance `trust(entropy, support, scout)`."""
    candidates = []
    for number in range(4):
        entropy, support, scout = dice.uniform(0, 1), dice.uniform(0.1, 1), dice.uniform(0.05, 1)
        answer = "red" if dice.random() < trust(entropy, support, scout) else f"wrong {number}"
        view = View.of("image", (4000, 3000)).crop(Box(500 * number, 0, 500 * number + 400, 400))
        fields = {"path": "zoom", "view": view.replace(scout_score=scout), "rank": number + 1}
        candidates.append(candidate(answer, [entropy], support=support).model_copy(update=fields))
    return candidates


def by_the_scout(entropy, support, scout):
    return 0.9 * scout**3


def as_the_prior_expects(entropy, support, scout):
    return support * math.exp(-entropy) * scout**0.5


def write_run(folder, trust, questions, images=50, seed=0, **settings):
    dice, lines = random.Random(seed), []
    for row in range(questions):
        candidates = pool(dice, trust)
        fields = {"row": row, "fingerprint": str(row), "image": str(row % images), "options": []}
        fields["result"] = RECORD.result.model_copy(update={"candidates": candidates})
        fields["correct"] = by_evidence(candidates).answer == "red"
        lines.append(RECORD.model_copy(update=fields).model_dump_json() + "\n")
    folder.mkdir()
    (folder / "run.json").write_text(json.dumps({"format": 2, "settings": SETTINGS | settings}))
    (folder / "results.jsonl").write_text("".join(lines))
    return folder


def on_new_questions(calibration, trust):
    """The accuracy and the mean confidence."""
    dice = random.Random("new")
    won = [(by_evidence(each, calibration), each) for each in (pool(dice, trust) for _ in range(500))]
    return fmean(w.answer == "red" for w, _ in won), fmean(confidence(*each, calibration) for each in won)


def test_a_fit_finds_the_signal_that_tells_and_its_confidence_is_true(tmp_path, capsys):
    run, out = write_run(tmp_path / "run", by_the_scout, 300), tmp_path / "qwen.json"
    assert cli.run(["calibrate", str(run), "--out", str(out), "--json"]) == 0
    fit, fitted = json.loads(capsys.readouterr().out), Calibration.read(out)
    assert (fitted.model, fitted.questions) == ("served", 300)
    assert (
        fit["after"]["accuracy"] > fit["before"]["accuracy"]
        and fit["after"]["brier"] < fit["before"]["brier"]
    )
    accuracy, sureness = on_new_questions(fitted, by_the_scout)
    assert accuracy > on_new_questions(Calibration(), by_the_scout)[0] + 0.05
    assert sureness == pytest.approx(accuracy, abs=0.07)


def test_thirty_questions_do_no_harm(tmp_path):
    fits = [calibrate(write_run(tmp_path / str(n), as_the_prior_expects, 30, seed=n)) for n in range(3)]
    before, _ = on_new_questions(Calibration(), as_the_prior_expects)
    assert all(on_new_questions(fit.calibration, as_the_prior_expects)[0] > before - 0.03 for fit in fits)


def test_the_fit_of_a_bias_worked_out_by_hand():
    # With a prior of N(0, 1), the best bias b has b = right - n * sigmoid(b).
    signals = dict.fromkeys(ConfidenceWeights.model_fields, 0.0) | {"bias": 1.0}
    bias = fit_confidence([(signals, n < 31) for n in range(40)], ConfidenceWeights()).bias
    assert bias == pytest.approx(31 - 40 / (1 + math.exp(-bias)), abs=0.01)


def test_another_selectors_run_fits_only_confidence(tmp_path, capsys):
    run = write_run(tmp_path / "run", by_the_scout, 30, selector="mean_entropy")
    assert cli.run(["calibrate", str(run), "--out", str(tmp_path / "a.json")]) == 0
    fitted = Calibration.read(tmp_path / "a.json")
    assert fitted.selector == Calibration().selector and fitted.confidence != Calibration().confidence
    assert "AUROC" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("runs", "cause"),
    [
        ([{"questions": 12}, {"questions": 12}], "12 questions"),
        ([{"questions": 30, "images": 2}], "on 2 images"),
        ([{"questions": 30, "trust": lambda *signals: 1}], "add harder"),
        ([{"questions": 30}, {"questions": 30, "model": "other"}], "different models"),
    ],
)
def test_runs_that_cannot_give_a_fit_are_refused(tmp_path, runs, cause):
    with pytest.raises(SituError, match=cause):
        calibrate(write_run(tmp_path / str(n), **{"trust": by_the_scout} | run) for n, run in enumerate(runs))


def test_a_file_that_is_no_calibration_is_not_replaced(tmp_path, capsys):
    run = write_run(tmp_path / "run", by_the_scout, 30)
    assert cli.run(["calibrate", str(run), "--out", str(run / "run.json")]) == 1
    assert "is not a calibration" in capsys.readouterr().err and len(read_run(run)[1]) == 30
