import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from situ_agent.models import Completion, Position
from situ_agent.models.families import FAMILIES
from situ_agent.replies import answers
from situ_agent.replies.boxes import parse_boxes
from situ_agent.replies.loops import loops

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
        ("<|channel>thought\nMaybe [50, 60, 70, 80].<channel|>[10, 20, 30, 40]", [ONE]),
        ("(10,20),(30,40)\n(50,60),(70,80)", [ONE, TWO]),
        ("[[[10, 20], [30, 40]], [[50, 60], [70, 80]]]", [ONE, TWO]),
    ],
)
def test_boxes_are_read_from_replies_that_are_not_json(reply, boxes):
    assert parse_boxes(reply).boxes == boxes


@pytest.mark.parametrize(
    "reply",
    [
        '[{"xmin": 800, "ymin": 200, "xmax": 850, "ymax": 300}]',
        '{"top": 200, "left": 800, "w": 50, "h": 100}',
        '{"center_x": 825, "center_y": 250, "width": 50, "height": 100}',
        '{"bbox_xywh": [800, 200, 50, 100]}',
        '{"box_yxyx": [200, 800, 300, 850]}',
        "As [ymin, xmin, ymax, xmax]: [200, 800, 300, 850]",
    ],
)
@pytest.mark.parametrize("family", ["qwen3-vl", "gemma"])
def test_named_numbers_are_read_by_their_names_in_any_family(reply, family):
    family = FAMILIES[family]
    [box] = parse_boxes(reply, y_first=family.boxes == "thousandths_y_first").boxes
    assert family.to_pixels(box, (2000, 1000)) == (1600, 200, 1700, 300)


@pytest.mark.parametrize(
    ("reply", "saw_nothing"),
    [
        ("[]", True),
        ("```json\n[ ]\n```", True),
        ('{"bbox_2d": []}', True),
        ("<ref>bicycle</ref><box>[[]]</box>", True),
        ("There is a bicycle on the left.", False),
        ("[[100, 100], [300, 120], [200, 400]]", False),
        ("[[100, 100], [300, 120], [320, 400], [90, 380]]", False),
        ("(100, 100) (300, 120) (320, 400) (90, 380)", False),
        ('{"x1": 1, "y1": 1, "x2": 9, "y2": 2, "x3": 5, "y3": 9}', False),
        ('{"x0": 1, "y0": 1, "x1": 4, "y1": 4, "x2": 5, "y2": 9}', False),
        ('{"xywh": [10, 20, 30, 40], "xyxy": [10, 20, 40, 60]}', False),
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


@pytest.mark.parametrize(
    "piece", ["\n", " ", "*", ". ", "[1, ", "9", "(1,2),", "Answer:\n", "<|", "{", "<think>"]
)
def test_a_huge_reply_is_read_in_one_pass(piece):
    """At this size, a parser that is quadratic runs into the suite's timeout."""
    text = f"blue{piece * (200_000 // len(piece))}ok"
    spoken = answers.conclusion(answers.spoken_part(completion(text, text)))
    assert answers.without_label(spoken.text).endswith("ok")
    assert (parse_boxes(text).boxes, answers.find_choice(text, COLOURS), loops(text)) == ([], None, True)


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
        ("Dark red.", 1),
        ("A", 0),
        ("\\boxed{C}", 2),
        ("The answer is $\\boxed{\\text{C}}$.", 2),
        ("It is not \\boxed{A}", None),
        ("It looks blue.\n\n\\[ \\boxed{C} \\]", 2),
        ("\\frac{A}{2}", None),
        ("不是\\boxed{A}", None),
        ("At first I had \\boxed{A}, but it is B.", None),
        ("Option \\textbf{A} is wrong.", None),
        ("It is not \\text{A}.", None),
        ("Answer: A\nNo, look again.\nAnswer: D", 3),
        ("It is not red. Answer: D", 3),
        ("E", None),
        ("A. green", None),
        ("Red or green.", None),
        ("It is not green.", None),
        ("Option A is wrong, so I pick option B.", None),
        ("(A) is wrong.", None),
        ("A. red\nNo, I take that back.", None),
        ("The answer is A. No, wait: D.", None),
        ("Wrong answer: A", None),
        ("I cannot tell if it is (A) or (B).", None),
    ],
)
def test_an_option_is_read_only_from_a_fixed_format(reply, index):
    assert (answers.find_choice(reply, COLOURS) or [None])[0] == index


@pytest.mark.parametrize(
    ("text", "is_loop"),
    [
        ("The sign says " + "STOP " * 30, True),
        ("!" * 60, True),
        ("A man walks past the shop. " * 4, True),
        ("blue" + "\n" * 127, True),
        ("blue" + " " * 127, True),
        ("blue " + "la " * 200 + "and that is all.", True),
        ("Name\n" + "-" * 120 + "\nAda Byron, London", False),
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
    assert loops(text) == is_loop


def completion(text, *tokens):
    return Completion(text, tuple(Position(token, -0.1, ((token, -0.1),)) for token in tokens))


@pytest.mark.parametrize(
    "reply",
    [
        completion(
            "<think>Hm, red?</think>\nblue", "<think>", "Hm, red?", "</", "think>", "\n", "blue", "<|im_end|>"
        ),
        completion(
            "<|channel>thought\nRed?<channel|>blue", "<|channel>", "thought\nRed?", "<channel|>", "blue"
        ),
        completion(
            "<|channel>thought\n<channel|>blue<turn|>", "<|channel>thought\n<channel|>", "blue", "<turn|>"
        ),
        completion("thought\nRed?blue", "<|channel>", "thought\nRed?", "<channel|>", "blue", "<turn|>"),
        completion("[THINK]Red?[/THINK]blue", "[THINK]", "Red?", "[/THINK]", "blue", "</s>"),
        completion("<answer>blue</answer>", "<", "answer", ">", "blue", "</", "answer", ">"),
        completion("Maybe red.<answer>blue</answer>", "Maybe", " red", ".", "<answer>", "blue", "</answer>"),
        completion("blue<|im_end|>", "blue", "<|im_end|>"),
        completion("blue", "Hm,", " blue?", "</think>", "blue", ""),
        completion(
            "<|begin_of_box|>blue<|end_of_box|>", "<|begin_of_box|>", "blue", "<|end_of_box|>", "<|user|>"
        ),
    ],
)
def test_reasoning_and_end_tokens_are_not_part_of_the_answer(reply):
    spoken = answers.spoken_part(reply)
    assert (spoken.text, [position.token for position in spoken.positions]) == ("blue", ["blue"])


@pytest.mark.parametrize("text", ["<|channel>thought\nRed?", "thought\nRed?"])
def test_an_unfinished_thought_says_nothing(text):
    assert answers.spoken_part(completion(text, "<|channel>", "thought\nRed?")).text == ""


def test_p_yes_adds_up_spellings():
    top = ((" No", math.log(0.2)), (" Yes", math.log(0.5)), ("yes", math.log(0.1)), ("The", math.nan))
    assert answers.yes_probability(answers.Spoken("No", (Position(*top[0], top),))) == pytest.approx(0.75)
