import math
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from situ_agent.models import Completion, Position
from situ_agent.perception.naming import read_names
from situ_agent.replies import answers, non_answers
from situ_agent.replies.boxes import parse_boxes

ONE, TWO = (10, 20, 30, 40), (50, 60, 70, 80)


@pytest.mark.parametrize(
    ("reply", "boxes"),
    [
        ('```json\n[{"bbox_2d": [10, 20, 30, 40], "label": "cat\'s bowl"},\n]\n```<|im_end|>', [ONE]),
        ("[{'bbox': [10.0, 20, 30, 40]}, {'bbox': ['50', '60', '70', '80']}]", [ONE, TWO]),
        ('{"bboxes": [\n  [10,\n 20,\n 30,\n 40], [50, 60, 70, 80]]}', [ONE, TWO]),
        ("<ref>cup</ref><box>[[10, 20, 30, 40], [50, 60, 70, 80]]</box>", [ONE, TWO]),
        ("<|box_start|>(10,20),(30,40)<|box_end|>杯子（50，60），（70，80）", [ONE, TWO]),
        ("<box>10 20 30 40</box>", [ONE]),
        ('[{"bbox_2d": [10, 20, 30, 40}]', [ONE]),
        ("bbox: 10, 20, 30, 40", [ONE]),
        ("[[10, 20, 30, 40, 0.93]]", [ONE]),
        ('{"ymin": 20, "ymax": 40, "x_min": 10, "x_max": 30}', [ONE]),
        ('{"bbox": {"x": 10, "y": 20, "width": 20, "height": 20}}', [ONE]),
        ('{"top_left": [10, 20], "bottom_right": [30, 40]}', [ONE]),
        ('{"bbox_2d": [10, 20, 30, 40], "color": [0, 0, 255, 255]}', [ONE]),
        ('{"bbox_2d": "10,20,30,40"}', [ONE]),
        ('{"bbox": [[10, 20], [30, 40]]}', [ONE]),
        ('{"x1": 10, "y1": 20, "x2": 30, "y2": 40}', [ONE]),
        ('{"bbox": [10, 20, 30, 40], "bbox": [50, 60, 70, 8', [ONE]),
        ('{"bbox_2d": [10, 20, 30, 40]},' * 400, [ONE]),
        ("<think>Maybe [50, 60, 70, 80]? No.</think>It is at [10, 20, 30, 40].", [ONE]),
        ("<think>The first is [10, 20, 30, 40] and the", [ONE]),
        ("[[10, 20, 30, 40], [70, 80, 50, 60], [5, 5, 5, 5]]", [ONE]),
    ],
)
def test_boxes_are_read_from_replies_that_are_not_json(reply, boxes):
    assert parse_boxes(reply).boxes == boxes


@pytest.mark.parametrize(
    ("reply", "saw_nothing"),
    [
        ("[]", True),
        ("```json\n[ ]\n```", True),
        ('{"bbox_2d": []}', True),
        ("There is no bicycle in this picture.", True),
        ("I can't find a bicycle.", True),
        ("图中没有自行车。", True),
        ("", False),
        ("[0, 0, 0, 0]", False),
        ("The box is [x1, y1, x2, y2].", False),
        ('[{"point_2d": [10, 20]}, {"point_2d": [30, 40]}]', False),
        ("[1, 2, 3, 4, 5, 6, 7, 8, 9]", False),
        ("[1234]", False),
        ('<points x1="10" y1="20" x2="30" y2="40">', False),
    ],
)
def test_seeing_nothing_differs_from_being_unreadable(reply, saw_nothing):
    assert parse_boxes(reply) == ([], saw_nothing)


PIECES = st.sampled_from(
    ["[", "]", "(", ")", ",", " ", "1", "99", ".", "-", "<box>", '"', "x1:", "no ", "</think>"]
)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.one_of(st.text(), st.lists(PIECES, max_size=60).map("".join)))
def test_the_parser_never_raises_and_gives_only_proper_boxes(text):
    assert all(x1 < x2 and y1 < y2 for x1, y1, x2, y2 in parse_boxes(text).boxes)


def test_no_pattern_can_scan_an_unbounded_stretch():
    """With every match attempt bounded, a scan is linear in the text."""
    from situ_agent.models import boxes

    for pattern in (boxes._BOX, boxes._NOTHING, boxes._FLAT_OBJECT, boxes._NAMED_NUMBER):
        assert sys.modules["re._parser"].parse(pattern.pattern).getwidth()[1] < 2000
    assert parse_boxes("[1, " * 50_000 + " " * 100_000 + "9" * 100_000).boxes == []


COLOURS = ["red", "dark red", "a blue one", "green"]


@pytest.mark.parametrize(
    ("reply", "index"),
    [
        ("C", 2),
        ("Answer: C", 2),
        ("(c)", 2),
        ("**C.** a blue one", 2),
        ("The answer is (C).", 2),
        ("答案是C", 2),
        ("A blue one", 2),
        ("Answer: A blue one.", 2),
        ("It is dark red.", 1),
        ("A green sign is there.", 3),
        ("A", 0),
        ("Red or green.", None),
        ("E", None),
        ("The correct answer is B. Option A is wrong.", 1),
        ("It is green, not red.", 3),
        ("It is not green.", None),
        ("There's no green helmet in the image.", None),
        ("I cannot tell if it is (A) or (B).", None),
        ("I cannot tell if it is green.", None),
    ],
)
def test_which_option_a_reply_means(reply, index):
    assert (answers.find_choice(reply, COLOURS) or [None])[0] == index


@pytest.mark.parametrize(
    ("text", "is_loop"),
    [
        ("The sign says " + "STOP " * 30, True),
        ("!" * 60, True),
        ("A man walks past the shop. " * 4, True),
        ("1000000000", False),
        ("ha ha ha", False),
        ("The seats are red, red, red, red, red, red, red", False),
        ("TOTAL 14.20\n" + "=" * 40, False),
        (
            "Rows of plants, a path, a shed with a green door, and hills beyond. A cart stands by the gate.",
            False,
        ),
    ],
)
def test_loops_are_told_from_honest_repetition(text, is_loop):
    assert non_answers.loops(text) == is_loop


def completion(text, *tokens):
    return Completion(text, tuple(Position(token, -0.1, ((token, -0.1),)) for token in tokens))


@pytest.mark.parametrize(
    "reply",
    [
        completion(
            "<think>Hm, red?</think>\nblue", "<think>", "Hm, red?", "</", "think>", "\n", "blue", "<|im_end|>"
        ),
        completion("blue", "Hm,", " blue?", "</think>", "blue", ""),
        completion(
            "<|begin_of_box|>blue<|end_of_box|>", "<|begin_of_box|>", "blue", "<|end_of_box|>", "<|user|>"
        ),
    ],
)
def test_reasoning_and_end_tokens_are_not_part_of_the_answer(reply):
    spoken = answers.spoken_part(reply)
    assert (spoken.text, [position.token for position in spoken.positions]) == ("blue", ["blue"])


def test_p_yes_adds_up_spellings():
    top = ((" No", math.log(0.2)), (" Yes", math.log(0.5)), ("yes", math.log(0.1)), ("The", math.nan))
    assert answers.yes_probability(answers.Spoken("No", (Position(*top[0], top),))) == pytest.approx(0.75)


@pytest.mark.parametrize(
    ("reply", "names"),
    [
        (" dog, the green bench.", ["dog", "green bench"]),
        ('```json\n{"objects": ["dog", "bench"]}\n```', ["dog", "bench"]),
        ("1. dog\n2. bench", ["dog", "bench"]),
        ("None", []),
        ("", None),
    ],
)
def test_names_are_read_in_any_list_form(reply, names):
    assert read_names(reply) == names
