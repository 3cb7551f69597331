import base64
import csv
import json

import pytest

from situ_agent import Box, SituError
from situ_agent.evaluation.datasets import Dataset
from situ_agent.evaluation.scoring import is_right
from situ_agent.imaging import Photo
from tests.support.pictures import MEDIUM, QUESTION, marked, textured_8k

CHOICES = ["red", "blue", "green", "grey"]
LETTERED = [f"({letter}) {choice}" for letter, choice in zip("ABCD", CHOICES, strict=True)]


def write(file, rows):
    file.parent.mkdir(exist_ok=True)
    if file.suffix == ".parquet":
        import pyarrow.parquet

        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), file)
    elif file.suffix == ".tsv":
        with file.open("w", newline="") as lines:
            csv.writer(lines, delimiter="\t").writerows([rows[0], *(row.values() for row in rows)])
    else:
        file.write_text(json.dumps(rows) if file.suffix == ".json" else "\n".join(map(json.dumps, rows)))
    return file


DATA = base64.b64encode(marked()).decode()
HR = {"index": 7, "question": QUESTION, **dict(zip("ABCD", CHOICES, strict=True)), "answer": "B"}
HR |= {"category": "single", "cycle_category": 0, "image": DATA}
MME = {"index": 7, "question": QUESTION, "multi-choice options": LETTERED, "answer": "B"}
MME |= {"category": "Perception/OCR", "l2-category": "Text"}
MME_JSON = {
    "Question_id": "7",
    "Image": "a.jpg",
    "Text": QUESTION,
    "Answer choices": LETTERED,
    "Ground truth": "B",
}
MME_JSON |= {"Category": "Text", "Subtask": "OCR", "Task": "Perception"}
VSTAR = {"image": "a.jpg", "text": "\n".join([QUESTION, *LETTERED, "Answer with the letter."]), "label": "B"}
VSTAR |= {"category": "direct_attributes", "question_id": "7"}


@pytest.mark.parametrize(
    ("name", "row", "kind"),
    [
        ("hr.tsv", HR, "single"),
        ("hr.parquet", HR, "single"),
        ("mme.tsv", MME | {"image": DATA}, "Perception/OCR/Text"),
        ("mme.parquet", MME | {"bytes": DATA}, "Perception/OCR/Text"),
        ("mme.parquet", MME | {"image": {"bytes": marked(), "path": None}}, "Perception/OCR/Text"),
        ("mme.json", MME_JSON, "Perception/OCR/Text"),
        ("test_questions.jsonl", VSTAR, "direct_attributes"),
    ],
)
def test_published_layouts(tmp_path, name, row, kind):
    (tmp_path / "a.jpg").write_bytes(marked())
    (case,) = Dataset(write(tmp_path / name, [row]))
    assert (case.id, case.question, case.answer, case.kind, case.error) == ("7", QUESTION, "blue", kind, None)
    assert sorted(case.options) == sorted(CHOICES) and (row is VSTAR or list(case.options) == CHOICES)
    assert Photo.open(case.images[0]).size == MEDIUM


def test_a_cell_of_megabytes_is_read(tmp_path):
    (case,) = Dataset(write(tmp_path / "hr.tsv", [HR | {"image": base64.b64encode(textured_8k()).decode()}]))
    assert Photo.open(case.images[0]).size == (7680, 4320)


def test_vstar_by_name_has_boxes_and_is_shuffled_by_seed(tmp_path, monkeypatch):
    label = {
        "target_object": ["marker"],
        "bbox": [[10, 20, 30, 40]],
        "question": QUESTION,
        "options": CHOICES,
    }
    for number in range(12):
        folder = tmp_path / ("direct_attributes" if number < 8 else "relative_position")
        write(folder / f"sa_{number}.json", label)
        (folder / f"sa_{number}.JPG").write_bytes(b"")
    monkeypatch.setattr("huggingface_hub.snapshot_download", lambda repository, **options: str(tmp_path))
    cases = list(Dataset("vstar"))
    assert {(case.answer, case.boxes) for case in cases} == {("red", (Box(10, 20, 40, 60),))}
    assert [case.kind for case in cases].count("relative_position") == 4 and all(
        c.images[0].exists() for c in cases
    )
    assert len({case.options.index("red") for case in cases}) > 2
    assert cases == list(Dataset(tmp_path)) != list(Dataset(tmp_path, seed=1))


CLEAN = 'id,image,question,options,answer\n1,a.jpg,"Größe, bitte?","[""4,5"", ""B""]",B\n2,a.jpg,Why?,,so\n'


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", CLEAN),
        ("a.CSV", "\ufeff" + CLEAN.replace("\n", "\r\n")),
        (
            "a.csv",
            "\n;;;;\nID; Image;Question ;OPTIONS;Answer\n1;a.jpg;Größe, bitte?;4,5"
            "|B;B\n;;;;\n\n2;a.jpg;Why?;;so\n",
        ),
        (
            "a.tsv",
            "id\timage\tquestion\toptions\tanswer\n1\ta.jpg\tGröße, bitte?\t['4,5', "
            "'B']\tB\n2\ta.jpg\tWhy?\t\tso",
        ),
        (
            "a.jsonl",
            '\ufeff{"ID": 1, "image": "a.jpg", "question": "Größe, bitte?", "options": ["4,5", "B"], '
            '"answer": "B"}\r\n'
            "\r\n// An open one.\n"
            '{"id": 2, "image": "a.jpg", "question": "Why?", "options": null, "answer": "so"}',
        ),
    ],
)
def test_our_own_format_as_people_save_it(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    read = [
        (case.id, case.images[0].name, case.question, case.options, case.answer)
        for case in Dataset(tmp_path / name)
    ]
    assert read == [("1", "a.jpg", "Größe, bitte?", ("4,5", "B"), "B"), ("2", "a.jpg", "Why?", (), "so")]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN.encode("cp1252"), "not UTF-8"),
        (b"", "no questions"),
        (b"picture,text\na,b\n", "Found: picture,text"),
    ],
)
def test_a_file_that_cannot_be_read_says_why(tmp_path, content, cause):
    (tmp_path / "a.csv").write_bytes(content)
    with pytest.raises(SituError, match=cause):
        Dataset(tmp_path / "a.csv")


@pytest.mark.parametrize("given", ["Answer: C", "(c)", "green", "C. green"])
def test_every_way_of_saying_c_scores_as_c(given):
    assert [is_right(given, choice, QUESTION, CHOICES) for choice in CHOICES] == [False, False, True, False]


@pytest.mark.parametrize(
    ("given", "expected", "right"),
    [
        ("The sign says “Open”.", "OPEN", True),
        ("Two.", "2", True),
        ("1,200", "1200", True),
        ("No, there is none.", "no", True),
        ("not open", "open", False),
        ("open or closed", "open", False),
        ("4.5", "4", False),
        ("reopened", "open", False),
        ("€5", "$5", False),
        ("$84.10", "84.10", True),
        ("84.10", "84.10 €", True),
        ("5", "$", False),
        ("Gate", "Gate A", False),
        ("A-", "A+", False),
        ("3", "3.0", True),
        ("It is A.", "A", True),
        ("Yes", "TRUE", True),
    ],
)
def test_open_answers_score_by_normalised_match(given, expected, right):
    assert is_right(given, expected, "What does the sign say?") == right


def test_a_stray_quote_costs_its_own_row_only(tmp_path):
    (tmp_path / "a.csv").write_text(
        'sep=;\nimage;question;answer;x, y\na.jpg;Sign?;"OPEN\nb.jpg;Why?;so;1\nc.jpg;How?;thus'
    )
    cases = list(Dataset(tmp_path / "a.csv"))
    assert [(case.answer, case.options) for case in cases] == [("", ()), ("so", ()), ("thus", ())]
    assert "Line 3" in cases[0].error


@pytest.mark.parametrize(
    ("fields", "options", "answer"),
    [
        ({"options": {"A": "red", "B": "blue"}, "answer": "B"}, ("red", "blue"), "blue"),
        ({"choices": ["red", "blue"], "answer": "BLUE"}, ("red", "blue"), "blue"),
        ({"options": float("nan"), "answer": 4, "x": 1, "y": 2}, (), "4"),
        ({"options": ["red", "blue"], "answer": "dark red"}, (), ""),
    ],
)
def test_a_label_is_read_exactly_or_the_row_is_bad(tmp_path, fields, options, answer):
    (case,) = Dataset(write(tmp_path / "a.jsonl", [{"image": "a.jpg", "question": QUESTION} | fields]))
    assert (case.options, case.answer, bool(case.error)) == (options, answer, not answer)


def only_case(file, **fields):
    (case,) = Dataset(write(file, [{"image": "a.jpg", "question": QUESTION} | fields]))
    return case


@pytest.mark.parametrize("name", ["a.jsonl", "a.tsv"])
@pytest.mark.parametrize(
    "fields",
    [
        {"options": "The choices are listed below:\n(A) red\n(B) blue\n(C) green"},
        {"multi-choice options": "The choices are listed below:\n(A) red\n(B) blue\n(C) green"},
        {"multi-choice options": ["Choices:", "(A) red", "(B) blue", "(C) green"]},
        {"options": {"B": "blue", "C": "green", "A": "red"}},
        {"options": '{"A": "red", "B": "blue", "C": "green", "D": null}'},
        {"options": {"a": "red", "c": "blue", "d": "green"}, "answer": "C"},
        {"options": {"2": "blue", "1": "red", "3": "green"}, "answer": 2},
        {"options": ["B. blue", "A. red", "C. green"]},
        {"options": "(A) red (B) blue (C) green", "answer": "(B) blue"},
        {"options": "['red' 'blue'\n 'green']"},
        {"options": ["red", None, "blue", "green"], "answer": "c"},
        {"choices": {"label": ["A", "B", "C"], "text": ["red", "blue", "green"]}},
        {"option_a": "red", "option_b": "blue", "option_c": "green", "option_d": ""},
        {"Choice C": "green", "Choice A": "red", "Choice B": "blue", "answer": "Option B"},
        {"option1": "red", "option2": "blue", "option3": "green", "answer": "2"},
        {"A": "red", "B": "", "C": "blue", "D": "green", "x": 1, "answer": "C"},
        {"question": f"{QUESTION}\nA. red\nB. blue\nC. green\nAnswer with the letter."},
        {"question": f"{QUESTION} (A) red (B) blue (C) green"},
        {"question": f"{QUESTION}\nA. red, B. blue, C. green\nAnswer with the letter."},
        {"question": f"{QUESTION}\nA. red\nB. blue\nC. green", "options": ["red", "blue", "green"]},
    ],
)
def test_options_go_by_their_own_labels(tmp_path, name, fields):
    case = only_case(tmp_path / name, **{"answer": "B"} | fields)
    assert (case.error, case.question, case.options, case.answer) == (
        None,
        QUESTION,
        ("red", "blue", "green"),
        "blue",
    )


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"options": ["red", "blue"], "answer": 1}, "not one of the options"),
        ({"options": ["red", "blue"], "answer": "A. blue"}, "not one of the options"),
        ({"options": {"1": "2", "2": "3"}, "answer": "2"}, "another's text"),
        ({"options": "Pick one:\nred\nblue", "answer": "B"}, "heading"),
        ({"options": "(A) red\n(B) blue\nor green", "answer": "B"}, "has none"),
        ({"first_choice": "red", "second_choice": "blue", "answer": "B"}, "first_choice"),
        ({"alternatives": ["red", "blue"], "answer": "B"}, "alternatives"),
        ({"answers": ["red", "blue"], "correct_index": 0}, "correct_index"),
        ({"question": "Which?\nA. blue\nB. red", "options": ["red", "blue"], "answer": "A"}, "another order"),
        ({"answer": ""}, "no answer"),
        ({"answer": float("nan")}, "no answer"),
        ({"answer": "x", "image": f"{DATA},{DATA}"}, "JSON list"),
        ({"answer": "x", "boxes": [[0.1, 0.1, 0.9, 0.9]]}, "pixels"),
    ],
)
def test_a_row_without_one_plain_meaning_is_bad(tmp_path, fields, cause):
    assert cause in only_case(tmp_path / "a.jsonl", **fields).error


@pytest.mark.parametrize("name", ["a.jsonl", "a.tsv", "a.parquet"])
@pytest.mark.parametrize(
    "fields",
    [
        {"answer": ["blue", "navy"]},
        {"answers": ["blue", "navy", "blue"]},
        {"answer": "blue", "accept": ["navy"]},
        {"answer": "blue", "accept": "navy|blue"},
        {"answer": ["B", "C"], "options": ["red", "blue", "navy"]},
    ],
)
def test_every_listed_answer_is_kept(tmp_path, name, fields):
    case = only_case(tmp_path / name, **fields)
    assert (case.answer, case.accept) == ("blue", ("navy",))


def test_a_null_answer_and_a_history_are_read(tmp_path):
    history = [["What is the total?", "1,411.82"]]
    for name, null in [("a.jsonl", None), ("a.tsv", "null")]:
        case = only_case(tmp_path / name, answer=null, history=history)
        assert (case.error, case.answer, list(case.history)) == (None, None, history)


RED = base64.b64encode(marked("red")).decode()


@pytest.mark.parametrize(
    "fields",
    [
        {"image": json.dumps([DATA, RED])},
        {"image": [DATA, RED]},
        {"image": DATA, "image_2": RED, "image_3": ""},
    ],
)
def test_every_image_of_a_row_is_kept(tmp_path, fields):
    case = only_case(tmp_path / "a.tsv", answer="blue", **fields)
    assert [Photo.open(each).key for each in case.images] == [
        Photo.open(marked(c)).key for c in ("blue", "red")
    ]


def test_a_title_may_stand_above_the_header_and_a_column_comes_once(tmp_path):
    (tmp_path / "a.csv").write_text("My cases, 2026\n\nImage Path,Question,Ground Truth\na.jpg,Why?,so\n")
    assert [(case.question, case.answer) for case in Dataset(tmp_path / "a.csv")] == [("Why?", "so")]
    (tmp_path / "a.csv").write_text("image,image,question,answer\na.jpg,b.jpg,Why?,so\n")
    with pytest.raises(SituError, match="two columns named image"):
        Dataset(tmp_path / "a.csv")


@pytest.mark.parametrize(
    ("columns", "answers", "images"),
    [
        ({"answer": None, "label": "street"}, [None], ["a.jpg"]),
        ({"answers": ["red", "blue"], "correct_answer": "blue"}, ["blue"], ["a.jpg"]),
        ({"answer": "blue", "image_w": 448, "image_h": 336}, ["blue"], ["a.jpg"]),
        ({"answer": "blue", "image_path_2": "b.jpg"}, ["blue"], ["a.jpg", "b.jpg"]),
        ({"answer": "blue", "image_paths": ["a.jpg", "b.jpg"]}, ["blue"], ["a.jpg", "b.jpg"]),
    ],
)
def test_neighbouring_columns_keep_their_meaning(tmp_path, columns, answers, images):
    (case,) = Dataset(write(tmp_path / "a.jsonl", [{"image": "a.jpg", "question": QUESTION} | columns]))
    assert ([case.answer, *case.accept], [image.name for image in case.images]) == (answers, images)


@pytest.mark.parametrize(
    "question",
    [
        "Is panel (A) or (B) brighter?",
        "There are two panels: (A) is the control, (B) is treated. Which is brighter?",
        "Which is it? (A) red or (B) blue?",
    ],
)
def test_letters_that_a_question_speaks_of_are_not_its_options(tmp_path, question):
    case = only_case(tmp_path / "a.jsonl", question=question, answer="B", num_distractors=3)
    assert (case.question, case.options, case.answer) == (question, (), "B")


def test_lettered_statements_stay_in_a_question_whose_options_are_in_a_column(tmp_path):
    question = "Statements:\nA. The car is red\nand small.\nB. It rains.\nWhich hold?"
    case = only_case(tmp_path / "a.jsonl", question=question, options=["Only A", "Both"], answer="Both")
    assert (case.question, case.options, case.answer) == (question, ("Only A", "Both"), "Both")
