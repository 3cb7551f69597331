import io
import json
import pickle
import signal
import subprocess
from functools import partial
from html.parser import HTMLParser

import pytest
from PIL import Image

from situ_agent import Result, cli
from situ_agent.selection import Calibration
from tests.support.pictures import MEDIUM, QUESTION, encoded, marked, scene
from tests.support.processes import SITU, run_python, wait_until

MARKUP = "<script>alert(1)</script> [bold]{{ 7*7 }}"


@pytest.fixture
def photo(tmp_path, server, monkeypatch):
    monkeypatch.setenv("SITU_BASE_URL", server.url)
    (tmp_path / "photo.jpg").write_bytes(marked())
    return str(tmp_path / "photo.jpg")


def test_ask_prints_the_answer_and_the_paths(photo, capsys):
    assert cli.run(["ask", photo, QUESTION, "--option", "grey", "--option", "blue", "--preset", "paper"]) == 0
    out, err = capsys.readouterr()
    assert out.startswith("B. blue\n") and "* grounding_crop" in out and "grid_crop" in out
    assert "located" in err


def test_ask_takes_several_images_and_says_why_it_is_unsure(photo, tmp_path, capsys):
    (tmp_path / "empty.jpg").write_bytes(encoded(scene(MEDIUM)))
    (tmp_path / "wary.json").write_text(Calibration(confidence={"bias": -9}).model_dump_json())
    command = [
        "ask",
        str(tmp_path / "empty.jpg"),
        photo,
        QUESTION,
        "--no-scouts",
        "--calibration",
        str(tmp_path / "wary.json"),
    ]
    assert cli.run([*command, "--min-confidence", "0.7"]) == 0
    answer, status, source, *_ = capsys.readouterr().out.splitlines()
    assert (answer, source) == ("blue", f"From {photo}.")
    assert status.startswith("Status: unsure") and "under 0.7" in status
    assert cli.run(["ask", photo, photo]) == 1
    assert "Give the question last" in capsys.readouterr().err


def test_a_page_is_chosen_in_ask_eval_and_batch(photo, tmp_path, capsys):
    first, second = (
        Image.open(io.BytesIO(marked(colour, size=(200, 200), box=(50, 50, 150, 150))))
        for colour in ("red", "green")
    )
    first.save(pdf := tmp_path / "two.pdf", save_all=True, append_images=[second], resolution=300)
    assert cli.run(["ask", str(pdf), QUESTION, "--page", "2", "--preset", "plain"]) == 0
    out = capsys.readouterr().out
    assert out.startswith("green\n") and "two.pdf, page 2" in out
    batch = [
        "batch",
        str(tmp_path),
        QUESTION,
        "--page",
        "2",
        "--preset",
        "plain",
        "--out",
        str(tmp_path / "a.jsonl"),
    ]
    assert cli.run(batch) == 0
    lines = list(map(json.loads, (tmp_path / "a.jsonl").read_text().splitlines()))
    assert [(line["page"], line["error"]) for line in lines] == [(None, None), (2, None)]
    (tmp_path / "cases.csv").write_text(f"image,page,question,answer\ntwo.pdf,2,{QUESTION},red\n")
    assert (
        cli.run(["eval", str(tmp_path / "cases.csv"), "--preset", "plain", "--out", str(tmp_path / "run")])
        == 0
    )
    view = Image.open(tmp_path / "run" / "views" / "1-0.jpg")
    assert view.getpixel((view.width // 2, view.height // 2)) == pytest.approx((0, 255, 0), abs=20)


def test_json_is_the_result_alone(photo, capsys):
    assert cli.run(["ask", photo, QUESTION, "--json", "--paths", "direct, contrast+zoom"]) == 0
    result = Result.model_validate_json(capsys.readouterr().out)
    assert (result.answer, result.choice, result.path) == ("blue", None, "contrast+zoom")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--model", "nope"], "does not exist"),
        (["--preset", "x"], "Unknown preset"),
        (["--calibration", "none.json"], "Cannot read the calibration"),
        (["--min-confidence", "50"], "from 0 to 1"),
        (["--report", "no/a.html"], "folder"),
    ],
)
def test_an_expected_failure_is_one_line(photo, capsys, arguments, cause):
    assert cli.run(["ask", photo, QUESTION, *arguments]) == 1
    out, err = capsys.readouterr()
    assert not out and len(err.splitlines()) == 1 and cause in err


def test_the_report_does_not_replace_the_photo(photo, capsys):
    assert cli.run(["ask", photo, QUESTION, "--report", photo]) == 1
    assert "will not replace" in capsys.readouterr().err


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    @property
    def sources(self):
        return [attributes["src"] for _, attributes in self.tags if "src" in attributes]


def test_the_report_is_self_contained_and_text_stays_text(photo, server, tmp_path, capsys):
    server.script = lambda seen: f"{MARKUP}\x1b[2J" if seen.kind == "answer" else None
    assert (
        cli.run(
            [
                "ask",
                photo,
                f"What colour is the marker {MARKUP}?",
                "--preset",
                "paper",
                "--report",
                str(tmp_path / "a.html"),
            ]
        )
        == 0
    )
    page, out = Page((tmp_path / "a.html").read_text()), capsys.readouterr().out
    assert len(page.sources) == 5 and all(source.startswith("data:image/jpeg") for source in page.sources)
    assert "script" not in dict(page.tags) and page.text.count(MARKUP) >= 6
    assert MARKUP in out and "\x1b" not in out


def test_a_result_shows_in_a_notebook_and_survives_json_and_pickle(make):
    result = make().ask(marked(), f"What colour is the marker {MARKUP}?")
    page = Page(result._repr_html_())
    assert len(page.sources) == 1 and MARKUP in page.text and "script" not in dict(page.tags)
    for copy in (Result.model_validate_json(result.model_dump_json()), pickle.loads(pickle.dumps(result))):
        assert copy == result and "blue" in Page(copy.to_html()).text


@pytest.mark.parametrize(
    ("settings", "check", "status", "fix"),
    [
        ({}, "box alignment", "ok", ""),
        ({}, "limits", "ok", ""),
        ({"gives_logprobs": False}, "logprobs", "failed", "--max-logprobs"),
        ({"convention": "thousandths"}, "box alignment", "failed", "--family"),
        ({"root": "acme/seer"}, "family", "limited", "--family"),
        ({"max_pixels": 1003520}, "limits", "limited", "max_pixels"),
        ({"max_images": 1}, "limits", "limited", "--limit-mm-per-prompt"),
        ({"max_model_len": 4096}, "limits", "limited", "--max-model-len"),
    ],
)
def test_check_names_each_fault_with_its_fix(photo, server, capsys, settings, check, status, fix):
    vars(server).update(settings)
    assert cli.run(["check", "--json"]) == (status == "failed")
    finding = next(each for each in json.loads(capsys.readouterr().out) if each["check"] == check)
    assert finding["status"] == status and fix in finding["detail"] + finding["fix"]


def test_ctrl_c_ends_a_question_without_a_traceback(photo, server):
    server.delay = 100
    # A test run in the background inherits an ignored SIGINT.
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    command = [*SITU, "ask", photo, QUESTION]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=heed) as process:
        assert wait_until(lambda: server.requests)
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=30)[1].strip() == "situ: interrupted"
    assert process.returncode == 130


def test_the_cli_loads_nothing_heavy_and_the_package_no_extra():
    script = "import sys; from situ_agent import {}; print(sorted(set({}) & set(sys.modules)))"
    assert run_python("-c", script.format("cli", ["pydantic", "PIL", "langgraph"])).strip() == "[]"
    assert run_python("-c", script.format("Situ", ["torch", "transformers", "pyarrow"])).strip() == "[]"
