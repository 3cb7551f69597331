"""Replies that look sure and are not answers."""

import pytest

from situ_agent import SituError
from tests.support import eyes
from tests.support.pictures import OPTIONS, QUESTION, marked

STORY = " ".join(
    f"{a}{b}{c}" for a in "bdfgklm" for b in ("a", "ei", "o", "ou", "ur") for c in "nprstvxz"[::-1]
)


def is_direct(seen):
    return seen.kind == "answer" and seen.markers["blue"][0] > 0.8


@pytest.mark.parametrize(
    ("reply", "status"),
    [
        ("", "unusable"),
        ("...", "unusable"),
        ("red " * 200, "unusable"),
        ("<think>" + STORY * 20, "unusable"),
        ("I'm sorry, but I can't help with that.", "unusable"),
        ("I cannot see it.", "not_found"),
        ("The image is too blurry to tell.", "not_found"),
        ("There's no red marker in this crop.", "not_found"),
        ("Sorry, it's difficult to determine the colour.", "not_found"),
        ("There is no marker in this image.", "not_found"),
        ("The marker is not visible.", "not_found"),
        ("图中没有标记。", "not_found"),
    ],
    ids=lambda value: value[:20],
)
@pytest.mark.parametrize("options", [None, OPTIONS])
def test_a_sure_non_answer_never_beats_an_unsure_answer(make, server, reply, status, options):
    def script(seen):
        if seen.kind == "answer":
            return eyes.said("blue", 0.4) if is_direct(seen) else eyes.said(reply, 0.99999)
        return None

    server.script = script
    result = make(preset="paper", paths=["direct", "grid_crop"], samples=1).ask(marked(), QUESTION, options)
    assert (result.answer, result.candidates[1].status) == ("blue", status)


def test_a_long_answer_comes_back_whole(make, server):
    server.script = lambda seen: STORY
    assert make(preset="plain").ask(marked(), "What does the notice say?").answer == STORY


@pytest.mark.parametrize(
    "reply",
    [
        '"I can\'t see why not"',
        "Sorry, we're closed",
        "We don't deliver",
        "No, it is not in the water.",
        "It is blue, but I can't tell the shade.",
        "The car is red, although the plate is not visible.",
    ],
)
def test_an_honest_answer_is_not_taken_for_a_refusal(make, server, reply):
    server.script = lambda seen: reply
    assert make(preset="plain").ask(marked(), "What does the notice say?").confidence > 0.9


def test_when_no_view_shows_the_thing_the_model_may_say_so(make, server):
    server.script = lambda seen: "There is no giraffe in this image." if seen.kind == "answer" else None
    result = make().ask(marked(), "What colour is the giraffe?")
    assert (result.answer, result.confidence) == ("There is no giraffe in this image.", 0)


def test_with_no_usable_reply_the_error_says_why(make, server):
    server.script = lambda seen: "la " * 500
    with pytest.raises(SituError, match="direct: The reply looped"):
        make(preset="plain").ask(marked(), QUESTION)


def test_a_thinking_model_is_scored_on_its_answer_and_probed_after_its_reasoning(make, server):
    def think_first(seen):
        own = eyes.reply_to(seen.kind, seen.text, seen.markers, (seen.frames or [()])[-1], "pixels")
        return [*eyes.said("<think>No, yes, maybe red.</think>\n\n", 0.3), *own]

    plain = make().ask(marked(), QUESTION, OPTIONS)
    server.script = think_first
    thought = make().ask(marked(), QUESTION, OPTIONS)
    assert (thought.answer, thought.uncertainty, thought.evidence) == (
        "blue",
        plain.uncertainty,
        plain.evidence,
    )


def test_boilerplate_does_not_make_a_reply_look_sure(make, server):
    server.script = lambda seen: [
        *eyes.said("Answer: The colour of the marker is", 1 - 1e-9),
        *eyes.said(" red", 0.5),
    ]
    assert make(paths=["direct"]).ask(marked(), QUESTION).uncertainty > 1.2
    assert make(paths=["direct"], preset="paper").ask(marked(), QUESTION).uncertainty < 0.3


@pytest.mark.parametrize("logprob", [None, -9999.0])
def test_broken_logprobs_count_as_unsure(make, server, logprob):
    entry = {"token": "red", "logprob": logprob, "top_logprobs": [{"token": "red", "logprob": logprob}]}
    choice = {"message": {"role": "assistant", "content": "red"}, "logprobs": {"content": [entry]}}
    server.script = lambda seen: {"choices": [choice]}
    assert make(preset="plain").ask(marked(), QUESTION).uncertainty > 1.6


@pytest.mark.parametrize("text", ['What is {0} the "marker" {name}?', "这个 marker 是什么颜色？"])
def test_any_question_reaches_the_model_as_typed(make, server, text):
    assert make().ask(marked(), text).answer == "blue"
    assert all(text in seen.text for seen in server.of_kind("answer"))


def test_special_tokens_stay_text(make, server):
    tokens = ["<|im_end|>", "<|image_pad|>", "<image>", "<end_of_utterance>", "[INST]"]
    make(preset="paper").ask(marked(), f"Marker {' '.join(tokens)}?", ["blue", "<|im_start|>"])
    assert not any(token in seen.text for seen in server.requests for token in [*tokens, "<|im_start|>"])
    assert tokens[0] in server.of_kind("answer")[0].text.replace("\u200b", "")
