import asyncio
import json
import shutil
import subprocess
import time
from pathlib import Path

import pytest

from situ_agent import Box, SituError, action, cli
from situ_agent.batch import asking
from situ_agent.evaluation import evaluate, read_run, summarise
from situ_agent.evaluation.statistics import auroc, figure
from situ_agent.imaging import Photo
from tests.support.pictures import MEDIUM, OPTIONS, QUESTION, encoded, marked, scene
from tests.support.processes import SITU, wait_until
from tests.support.server import Refusal
from tests.test_cli import MARKUP, Page

STORED = Path(__file__).parent / "stored"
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
    assert len(page.sources) == 5 and [tag for tag, _ in page.tags].count("svg") == 3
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
    monkeypatch.setattr(asking, "OUTAGE_SECONDS", 0)
    with pytest.raises(SituError, match=cause):
        evaluate(make(preset="plain"), dataset, tmp_path / "run")
    assert not (tmp_path / "run" / "results.jsonl").exists()


def test_a_run_of_format_1_opens():
    settings, records = read_run(STORED / "format-1")
    assert [record.result.answer for record in records] == ["red", "blue", "green"]
    assert summarise(records, settings).by_path["direct"] == pytest.approx(2 / 3)


def test_intervals_and_averages():
    _, (record, *_) = read_run(STORED / "format-1")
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


def test_accepted_answers_and_history_reach_the_score_and_the_model(make, server, dataset, tmp_path):
    row = {"image": "1.jpg", "question": QUESTION, "answer": "navy"}
    rows = [row | {"accept": ["blue"], "history": [["Who drew it?", "Ada"]]}, row, row | {"answer": None}]
    dataset.write_text("\n".join(map(json.dumps, rows)))
    summary = evaluate(make(preset="plain"), dataset, tmp_path / "run")
    assert [record.correct for record in read_run(tmp_path / "run")[1]] == [True, False, False]
    assert (summary.by_path["direct"], summary.not_found_recall) == (pytest.approx(1 / 3), 0)
    assert sum("Ada" in seen.text for seen in server.requests) == 1


def test_figures_by_status_and_kind():
    settings, (record, *_) = read_run(STORED / "format-1")

    def ended(status, confidence, correct, **fields):
        result = record.result.model_copy(update={"status": status, "confidence": confidence})
        return record.model_copy(update={"result": result, "correct": correct, **fields})

    records = [
        ended("answered", 0.9, True),
        ended("answered", 0.8, False, boxes=[Box(900, 900, 950, 950)]),
        ended("unsure", 0.3, True),
        ended("not_found", 0.0, True, expected=None, kind="absent", boxes=[]),
        record.model_copy(update={"result": None, "correct": False, "error": "500", "boxes": []}),
    ]
    summary = summarise(records, settings)
    assert (summary.coverage, summary.right_among_answered, summary.not_found_recall) == (0.4, 0.5, 1)
    assert {status: each.questions for status, each in summary.by_status.items()} == {
        "answered": 2,
        "unsure": 1,
        "not_found": 1,
        "error": 1,
    }
    assert (summary.outcomes_by_kind["large"].coverage, summary.outcomes_by_kind["absent"].coverage) == (
        0.5,
        0,
    )
    # The whole image holds every box, and does not count.
    assert summary.in_first_five_views == pytest.approx(2 / 3)
    assert [(each.confidence, each.accuracy) for each in summary.by_confidence] == [
        (0, 1),
        (0.3, 1),
        (0.8, 0),
        (0.9, 1),
    ]


@pytest.mark.parametrize("status", [400, 500])
def test_failed_rows_are_asked_again(make, server, dataset, tmp_path, status):
    def refuse_one(seen):
        if "(1)" in seen.text:
            raise Refusal(status)

    server.script = refuse_one
    assert evaluate(make(preset="plain"), dataset, tmp_path / "run", limit=2).errors == 1
    server.script, server.requests = lambda seen: None, []
    summary = evaluate(make(preset="plain"), dataset, tmp_path / "run", limit=2)
    assert (summary.errors, summary.accuracy, len(server.requests)) == (0, 1, 1)


@pytest.mark.parametrize(
    "name", ["summary.json", "report.html", "views/1-0.jpg", "results.jsonl", "run.json"]
)
def test_a_folder_with_the_users_files_is_refused(make, dataset, tmp_path, name):
    mine = tmp_path / "run" / name
    mine.parent.mkdir(parents=True)
    mine.write_text("mine")
    with pytest.raises(SituError, match="Use another"):
        evaluate(make(preset="plain"), dataset, tmp_path / "run")
    assert mine.read_text() == "mine"


def test_a_model_list_that_never_comes_ends_at_the_timeout(make, dataset, tmp_path, monkeypatch):
    situ = make(preset="plain", timeout=0.05)
    monkeypatch.setattr(situ.model, "ready", lambda: asyncio.sleep(600))
    with pytest.raises(SituError, match=r"within 0\.05 s"):
        evaluate(situ, dataset, tmp_path / "run")


def test_changed_code_in_an_action_is_noticed(make, server, dataset, tmp_path):
    def run(side):
        @action
        async def corner(view, scene):
            return view.crop((0, 0, side, side))

        return evaluate(make(preset="plain", paths=[corner]), dataset, tmp_path / "run", limit=1)

    assert run(400) == run(400) and len(server.requests) == 1
    with pytest.raises(SituError, match="custom_code changed in action corner"):
        run(50)


def test_what_is_not_shown_and_a_second_image_are_scored(make, dataset, tmp_path):
    (tmp_path / "empty.jpg").write_bytes(encoded(scene(MEDIUM)))
    rows = [
        {"image": "2.jpg", "question": "What colour is the giraffe?", "answer": None},
        {"image": ["empty.jpg", "2.jpg"], "question": QUESTION, "answer": "green"},
        {"image": ["empty.jpg", "2.jpg"], "question": QUESTION, "answer": "red"},
    ]
    dataset.write_text("\n".join(map(json.dumps, rows)))
    summary = evaluate(make(), dataset, tmp_path / "run")
    assert [record.correct for record in read_run(tmp_path / "run")[1]] == [True, True, False]
    assert (summary.not_found_recall, summary.by_selector["evidence"]) == (1, pytest.approx(2 / 3))
    assert summary.by_path["direct"] == 0 and Page((tmp_path / "run" / "report.html").read_text()).sources


@pytest.mark.parametrize("version", [1, 2])
def test_a_stored_run_prints_its_tables(version, capsys):
    assert cli.run(["report", str(STORED / f"format-{version}")]) == 0
    assert "By status" in capsys.readouterr().out
    lines = (STORED / f"format-{version}" / "results.jsonl").read_text().splitlines()
    for line, record in zip(map(json.loads, lines), read_run(STORED / f"format-{version}")[1], strict=True):
        assert (record.expected, record.result.answer) == (line["expected"], line["result"]["answer"])
        assert len(record.result.candidates) == len(line["result"]["candidates"])


def test_a_run_of_format_1_is_shown_but_not_added_to(make, server, dataset, tmp_path):
    folder = shutil.copytree(STORED / "format-1", tmp_path / "run")
    line = json.loads((folder / "results.jsonl").read_text().splitlines()[0])
    # The fingerprint that release 0.1 gives this row. The JPEG's bytes depend on Pillow's version.
    line |= {"fingerprint": "326628e874f7736a", "image": Photo.open(tmp_path / "0.jpg").key}
    line["result"]["confidence"] = 0.2
    (folder / "results.jsonl").write_text(stored := json.dumps(line) + "\n")
    assert evaluate(make(), dataset, folder, limit=1).by_status["unsure"].accuracy == 1
    with pytest.raises(SituError, match="earlier release"):
        evaluate(make(), dataset, folder)
    assert not server.requests and (folder / "results.jsonl").read_text() == stored
