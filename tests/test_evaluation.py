import json
import shutil
import subprocess
import time
from pathlib import Path

import pytest

from situ_agent import Box, SituError, cli
from situ_agent.evaluation import evaluate, read_run, runner, summarise
from situ_agent.evaluation.summary import auroc, figure
from tests.support.pictures import OPTIONS, QUESTION, marked
from tests.support.processes import SITU, wait_until
from tests.support.server import Refusal
from tests.test_cli import MARKUP, Page

SMALL, LARGE = Box(1300, 900, 1330, 930), Box(100, 100, 200, 200)


@pytest.fixture
def dataset(tmp_path):
    """The plain model reads the two large markers and misses the four small ones."""
    rows = []
    for number, colour in enumerate(["red", "blue", "green"] * 2):
        box = LARGE if number < 2 else SMALL
        (tmp_path / f"{number}.jpg").write_bytes(marked(colour, box=box))
        row = {
            "id": number,
            "image": f"{number}.jpg",
            "question": f"{QUESTION} ({number})",
            "options": OPTIONS,
        }
        rows.append(
            row
            | {
                "answer": colour,
                "kind": "large" if number < 2 else "small",
                "boxes": [box],
                "targets": ["hint"],
            }
        )
    (tmp_path / "cases.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return tmp_path / "cases.jsonl"


def test_the_tables_come_from_the_stored_candidates(dataset, server, tmp_path, capsys):
    command = [
        "eval",
        str(dataset),
        "--out",
        str(tmp_path / "run"),
        "--base-url",
        server.url,
        "--preset",
        "paper",
    ]
    assert cli.run([*command, "--json"]) == 0
    summary, asked = json.loads(capsys.readouterr().out), len(server.requests)
    assert (summary["questions"], summary["accuracy"], summary["by_kind"]) == (6, 1, {"large": 1, "small": 1})
    assert summary["by_path"] == pytest.approx(
        {"direct": 1 / 3, "draw_boxes": 1 / 3, "grounding_crop": 1, "grid_crop": 1 / 3}
    )
    assert [each["value"] for each in summary["as_paths_are_added"].values()] == pytest.approx(
        [1 / 3, 1 / 3, 1, 1]
    )
    assert (summary["by_selector"]["majority"], summary["by_selector"]["perplexity"]) == pytest.approx(
        (1 / 3, 1)
    )
    assert summary["gain_over_direct"]["value"] == pytest.approx(2 / 3)
    assert (summary["ceiling"]["value"], summary["locate_hit_rate"]) == (1, 1)
    assert summary["per_question"]["requests"] == asked / 6
    assert not any("hint" in seen.text or "1330" in seen.text for seen in server.requests)
    assert cli.run(command) == 0
    assert "By selector" in capsys.readouterr().out and len(server.requests) == asked


def test_bad_rows_count_as_wrong_and_the_page_shows_wrong_answers_as_text(make, dataset, tmp_path):
    good = {"image": "0.jpg", "question": MARKUP, "answer": "red", "kind": MARKUP}
    bad = [
        good | {"image": "later.jpg", "question": QUESTION},
        good | {"options": ["a", "b"]},
        good | {"question": ""},
        [1],
    ]
    with dataset.open("a") as file:
        file.write("{broken\n" + "".join(json.dumps(row) + "\n" for row in [*bad, good]))
    summary = evaluate(make(preset="plain"), dataset, tmp_path / "run")
    assert (summary.questions, summary.errors, summary.accuracy) == (12, 5, pytest.approx(2 / 12))
    page = Page((tmp_path / "run" / "report.html").read_text())
    assert len(page.sources) == 5 and [tag for tag, _ in page.tags].count("svg") == 2
    assert MARKUP in page.text and "script" not in dict(page.tags)
    shutil.copy(tmp_path / "0.jpg", tmp_path / "later.jpg")
    assert evaluate(make(preset="plain"), dataset, tmp_path / "run").accuracy == pytest.approx(3 / 12)


def test_after_a_kill_nothing_is_lost_or_asked_twice(make, server, dataset, tmp_path):
    server.delay = lambda seen: 0 if any(f"({n})" in seen.text for n in (0, 1, 4)) else 100
    results = tmp_path / "run" / "results.jsonl"
    command = [*SITU, "eval", dataset, "--out", results.parent, "--base-url", server.url, "--preset", "plain"]
    with subprocess.Popen(command) as process:
        assert wait_until(lambda: results.exists() and results.read_text().count("\n") == 3)
        with pytest.raises(SituError, match="Another run"):
            evaluate(make(preset="plain"), dataset, results.parent)
        process.kill()
    with results.open("a") as file:
        file.write('{"format":1,"row":3,"fing')
    server.delay, server.requests = 0, []
    assert evaluate(make(preset="plain"), dataset, results.parent).questions == 6
    assert len(server.requests) == 3
    assert sorted(json.loads(line)["id"] for line in results.read_text().splitlines()) == list("012345")


def test_one_folder_never_mixes_settings_or_data_sets(make, server, dataset, tmp_path):
    evaluate(make(preset="plain"), dataset, tmp_path / "run", limit=2)
    with pytest.raises(SituError, match="preset was plain, now paper"):
        evaluate(make(preset="paper"), dataset, tmp_path / "run")
    assert (
        evaluate(make(preset="plain"), dataset, tmp_path / "run", limit=3).questions
        == len(server.requests)
        == 3
    )
    server.root = "Qwen/Qwen2.5-VL-3B-Instruct"
    with pytest.raises(SituError, match="weights was"):
        evaluate(make(preset="plain"), dataset, tmp_path / "run")
    server.root = type(server).root
    (tmp_path / "1.jpg").write_bytes(marked("yellow"))
    with pytest.raises(SituError, match="different data set"):
        evaluate(make(preset="plain"), dataset, tmp_path / "run")
    assert len(read_run(tmp_path / "run")[1]) == len(server.requests) == 3


def test_an_outage_costs_no_question_and_no_path(make, server, dataset, tmp_path):
    def down_for_a_while(seen):
        if len(server.requests) > 9 and time.monotonic() < server.requests[9].started + 1.5:
            raise Refusal(0)

    server.script = down_for_a_while
    assert evaluate(make(preset="paper"), dataset, tmp_path / "run").accuracy == 1
    assert not any(record.result.notes for record in read_run(tmp_path / "run")[1])


@pytest.mark.parametrize(("status", "cause"), [(503, "resume"), (404, "404")])
def test_a_server_that_answers_nothing_ends_the_run_unrecorded(
    make, server, dataset, tmp_path, monkeypatch, status, cause
):
    def refuse(seen):
        raise Refusal(status)

    server.script = refuse
    monkeypatch.setattr(runner, "OUTAGE_SECONDS", 0)
    with pytest.raises(SituError, match=cause):
        evaluate(make(preset="plain"), dataset, tmp_path / "run")
    assert not (tmp_path / "run" / "results.jsonl").exists()


def test_a_run_of_format_1_opens():
    settings, records = read_run(Path(__file__).parent / "stored" / "format-1")
    assert [record.result.answer for record in records] == ["red", "blue", "green"]
    assert summarise(records, settings).by_path["direct"] == pytest.approx(2 / 3)


def test_intervals_and_averages():
    _, (record, *_) = read_run(Path(__file__).parent / "stored" / "format-1")
    apart = [record.model_copy(update={"image": str(n), "kind": "ab"[n < 20]}) for n in range(100)]
    scores = [n < 50 for n in range(100)]
    assert figure(apart, scores).interval == pytest.approx((0.4, 0.6), abs=0.02)
    assert figure(apart, scores, kinds_weigh_equally=True).value == pytest.approx((1 + 30 / 80) / 2)
    unread = [*apart[:30], record.model_copy(update={"kind": ""})]
    assert figure(unread, [1] * 30 + [0], kinds_weigh_equally=True).value > 0.96
    together = [record.model_copy(update={"image": str(n // 25)}) for n in range(100)]
    assert figure(together, scores).interval == (0, 1)
    assert auroc([0.9, 0.5], [0.5, 0.1]) == 0.875


def test_no_gain_is_claimed_over_a_direct_path_that_never_ran(make, dataset, tmp_path):
    summary = evaluate(make(preset="fast"), dataset, tmp_path / "run")
    assert (summary.accuracy, summary.gain_over_direct) == (1, None)
