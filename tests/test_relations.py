"""Left, right, above and below, from located boxes. Only the model reads the question."""

import re

import pytest

from situ_agent import Box
from situ_agent.perception import spatial
from tests.support import eyes
from tests.support.pictures import PAIR, encoded, scene

IMAGE = encoded(scene((3000, 2000), **PAIR))
"""The red marker is to the left of the blue one, and below it."""


def leaning(guesses, favoured=()):
    """A biased model. Blind, it guesses; told a direction, it only leans to the answer that fits it."""

    def script(seen):
        if seen.kind != "text":
            return None
        first, second = guesses
        if told := re.match(r"The \w+ marker is (?:to the )?(\w+)", seen.text):
            return [eyes.one_of(first, 0.85 if told[1] in favoured else 0.6, [second])]
        return [eyes.one_of(first, 0.6, [second])]

    return script


@pytest.mark.parametrize("root", ["Qwen/Qwen2.5-VL-7B", "SmolVLM"])
def test_options_that_are_directions_need_only_the_boxes(make, server, root):
    server.root = root
    result = make().ask(IMAGE, "Is the red marker left or right of the blue marker?", ["Right", "Left."])
    assert (result.choice, result.path, result.status) == ("B", "relation", "answered")
    assert all(any(box.overlap(marker) for box in result.evidence) for marker in PAIR.values())


@pytest.mark.parametrize(
    ("question", "options", "script", "answer"),
    [
        ("Is the red marker left or right of the blue marker?", None, leaning(["Right", "Left"]), "left"),
        ("Is the blue marker above or below the red marker?", None, leaning(["Below", "Above"]), "above"),
        ("Is the red marker right of the blue marker?", None, leaning(["Yes", "No"], ["right"]), "no"),
        ("Is the red marker below the blue marker?", None, leaning(["Yes", "No"], ["below"]), "yes"),
        ("Is the red marker left of the blue marker?", ["nein", "ja"], leaning("AB", ["right"]), "ja"),
        (
            "Is the red marker left or right of the blue marker?",
            None,
            lambda _: None,
            "below and to the left",
        ),
    ],
)
def test_the_models_leanings_say_what_is_asked(make, server, question, options, script, answer):
    server.script = script
    result = make().ask(IMAGE, question, options)
    assert (result.answer, result.path) == (answer, "relation")


@pytest.mark.parametrize("guesses", [["Behind", "In"], ["Yes", "No"]])
def test_what_does_not_turn_on_a_direction_is_left_to_the_model(make, server, guesses):
    server.script = leaning(guesses)
    result = make().ask(IMAGE, "Is the red marker right behind the blue marker?")
    assert [c.status for c in result.candidates if c.path == "relation"] == ["skipped"]


def test_things_that_nearly_line_up_are_a_toss_up():
    def chance_of_left(gap):
        claims = {"left": ["left"], "right": ["right"]}
        return spatial.chances(claims, Box(0, 0, 60, 60), Box(gap, 700, 60 + gap, 760), blur=12)["left"]

    assert 0.5 < chance_of_left(2) < 0.6 < 0.99 < chance_of_left(200)


def test_among_both_axes_the_larger_gap_decides():
    claims = {way: [way] for way in spatial.DIRECTIONS}
    chances = spatial.chances(claims, Box(0, 100, 20, 120), Box(500, 0, 520, 20), blur=5)
    assert chances["left"] > 0.99 and chances["below"] < 0.01
