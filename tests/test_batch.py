import csv
import json
import os
import subprocess

import pytest

from situ_agent import Box, SituError, cli
from situ_agent.batch import ask_each
from situ_agent.batch.fingerprint import code_fingerprint
from situ_agent.batch.sources import images_in
from tests.support.pictures import QUESTION, marked, scene
from tests.support.processes import SITU, wait_until
from tests.support.server import Refusal

COLOURS = ["blue", "green", "red", "yellow"]


def picture(colour):
    return marked(colour, size=(448, 336), box=Box(100, 100, 200, 200))


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "photos" / "z").mkdir(parents=True)
    for name, colour in zip(["blue.jpg", "green.JPG", "red.jpg", "z/yellow.jpg"], COLOURS, strict=True):
        (tmp_path / "photos" / name).write_bytes(picture(colour))
    return tmp_path / "photos"


@pytest.fixture
def batch(make, folder, tmp_path):
    def run(out="out.jsonl", source=folder, question=QUESTION, **more):
        return ask_each(make(preset="plain"), source, question, tmp_path / out, **more)

    return run


def read(file):
    with file.open(encoding="utf-8-sig", newline="") as lines:
        return list(csv.DictReader(lines) if file.suffix == ".csv" else map(json.loads, lines))


def test_a_bad_file_costs_only_its_own_line(server, folder, tmp_path, capsys):
    for name in ("broken.png", "notes.txt", "._blue.jpg"):
        (folder / name).write_text("no image")
    out = tmp_path / "out.jsonl"
    command = [
        "batch",
        str(folder),
        QUESTION,
        "--out",
        str(out),
        "--base-url",
        server.url,
        "--preset",
        "plain",
    ]
    assert cli.run(command) == 0
    assert [line["answer"] for line in read(out)] == ["blue", None, "green", "red", "yellow"]
    blue, broken, *_ = read(out)
    assert (blue["image"], blue["status"], blue["error"]) == (str(folder / "blue.jpg"), "answered", None)
    assert (
        broken["status"] == "error" and broken["error"] and "4 answered, 1 error" in capsys.readouterr().err
    )


def test_running_again_asks_only_what_failed_changed_or_is_new(batch, server, folder, tmp_path):
    (folder / "mended.jpg").write_text("no image")
    batch()
    for name in ("mended.jpg", "blue.jpg", "new.jpg"):
        (folder / name).write_bytes(picture("red") + name.encode())
    (folder / "green.JPG").unlink()
    server.requests = []
    assert [line.answer for line in batch()] == ["red"] * 4 + ["yellow"]
    assert len(server.requests) == 3
    assert [line["answer"] for line in read(tmp_path / "out.jsonl")] == ["red"] * 4 + ["yellow", "green"]


def test_after_a_kill_nothing_is_lost_or_asked_twice(batch, server, folder, tmp_path):
    server.delay = lambda seen: 0 if len(server.requests) <= 2 else 100
    out = tmp_path / "out.csv"
    command = [*SITU, "batch", folder, QUESTION, "--out", out, "--base-url", server.url, "--preset", "plain"]
    with subprocess.Popen([*command, "--concurrency", "1"]) as process:
        assert wait_until(lambda: len(server.requests) == 3)
        with pytest.raises(SituError, match="Another run"):
            batch(out.name)
        process.kill()
    assert (len(read(out)), len(server.requests)) == (2, 3)
    with out.open("a") as file:
        file.write('"cut sho')
    server.delay, server.requests = 0, []
    batch(out.name)
    assert [line["answer"] for line in read(out)] == COLOURS and len(server.requests) == 2


@pytest.mark.parametrize(
    ("said", "written"),
    [
        ("=1+1", "'=1+1"),
        ("@SUM(A1)", "'@SUM(A1)"),
        ("-2+3", "'-2+3"),
        ("-2.5", "-2.5"),
        ('Grö, "ß"', 'Grö, "ß"'),
    ],
)
def test_text_stays_text_in_a_spreadsheet(batch, server, folder, tmp_path, said, written):
    server.script = lambda seen: said
    assert batch("out.csv", folder / "red.jpg")[0].answer == said
    assert batch("out.csv", folder / "red.jpg")[0].answer == said
    assert sum(bool(seen.jpegs) for seen in server.requests) == 1
    assert [line["answer"] for line in read(tmp_path / "out.csv")] == [written]


@pytest.mark.parametrize("out", ["out.csv", "out.jsonl"])
def test_odd_file_names_are_answered_once(batch, server, folder, tmp_path, out):
    for name in (b"caf\xe9.jpg", b'two\nlines".jpg'):
        (folder / "z" / os.fsdecode(name)).write_bytes(picture("red") + name)
    assert batch(out, folder / "z") == batch(out, folder / "z")
    assert [line["answer"] for line in read(tmp_path / out)] == ["red", "red", "yellow"]
    assert len(server.requests) == 3


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("list.txt", '\ufeff"photos/red.jpg"\r\n\r\nmissing.jpg\r\n./photos/red.jpg\r\nphotos/blue.jpg'),
        ("list.csv", "id;Image\n1;photos/red.jpg\n2;missing.jpg\n3;photos/blue.jpg\n"),
    ],
)
def test_a_list_is_read_from_its_own_folder(batch, tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    assert [line.answer for line in batch(source=tmp_path / name)] == ["red", None, "blue"]


@pytest.mark.parametrize("mine", ["mine", "mine\n", '{"image": "a.jpg", "answer": "mine"}\n'])
@pytest.mark.parametrize("has_run", [False, True])
def test_it_overwrites_nothing_that_it_did_not_write(batch, folder, tmp_path, mine, has_run):
    if has_run:
        batch(source=folder / "z")
    (tmp_path / "out.jsonl").write_text(mine)
    with pytest.raises(SituError, match="did not write"):
        batch()
    assert (tmp_path / "out.jsonl").read_text() == mine


def test_one_file_never_mixes_questions(batch, folder, tmp_path):
    batch(source=folder / "z")
    with pytest.raises(SituError, match="question was"):
        batch(question="What colour is the marker, please?")
    (tmp_path / "out.jsonl").unlink()
    assert len(batch(question="What colour is the marker, please?")) == 4


def test_what_no_image_could_mend_ends_the_batch(batch, server, tmp_path):
    def refuse(seen):
        raise Refusal(404)

    with pytest.raises(SituError, match="empty"):
        batch(question=" ")
    with pytest.raises(SituError, match=r"\.jsonl or \.csv"):
        batch("out.xlsx")
    server.script = refuse
    with pytest.raises(SituError, match="404"):
        batch()
    assert read(tmp_path / "out.jsonl") == []


CODE = """
MARGIN, SIZES, calls = 8, {"side": 4}, []
def helper(box): return box + MARGIN
def make(zoom):
    def crop(view, scene, extra=1):
        calls.append(view)
        return [helper(each) * zoom * SIZES["side"] + 2 for each in view]
    return crop
crop = make(3)
"""


@pytest.mark.parametrize(
    ("old", "new", "is_same"),
    [
        ("+ 2", "+ 5", False),
        ("box +", "box -", False),
        ("= 8", "= 9", False),
        (": 4", ": 5", False),
        ("make(3)", "make(4)", False),
        ("extra=1", "extra=2", False),
        ("def make", "# A comment.\n\ndef make", True),
        ("[]", "[1, 2]", True),
    ],
)
def test_a_fingerprint_changes_with_what_the_code_does(old, new, is_same):
    before, after = {}, {}
    exec(CODE, before)
    exec(CODE.replace(old, new), after)
    assert (code_fingerprint(before["crop"]) == code_fingerprint(after["crop"])) == is_same


def test_page_applies_only_to_files_with_pages(batch, folder):
    first, second = (scene((448, 336), **{colour: Box(100, 100, 200, 200)}) for colour in ("red", "blue"))
    for name in ("a.gif", "a.tif"):
        first.save(folder / name, save_all=True, append_images=[second])
    assert [line.answer for line in batch(page=2)[:2]] == ["red", "blue"]


def test_linked_folders_are_read_once(tmp_path):
    for name in ("photos", "elsewhere"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "a.jp2").touch()
    (tmp_path / "photos" / "linked").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "elsewhere" / "back").symlink_to(tmp_path / "photos")
    assert images_in(tmp_path / "photos") == [tmp_path / "photos/a.jp2", tmp_path / "photos/linked/a.jp2"]
