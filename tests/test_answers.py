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


def choices(seen):
    return seen.body.get("structured_outputs", {}).get("choice")


def beside_an_unsure_answer(make, server, reply, second_reply, options=None):
    """`direct` guesses blue, and the crops surely say `reply`."""

    def script(seen):
        if choices(seen):
            return second_reply
        if seen.kind == "answer":
            return eyes.said("blue", 0.4) if is_direct(seen) else eyes.said(reply, 0.99999)
        return None

    server.script = script
    return make(preset="paper", paths=["direct", "grid_crop"], samples=1).ask(marked(), QUESTION, options)


@pytest.mark.parametrize(
    ("reply", "verdict", "choice", "status"),
    [
        ("", None, None, "unusable"),
        ("...", None, None, "unusable"),
        ("red " * 200, None, None, "unusable"),
        ("<think>" + STORY * 20, None, None, "unusable"),
        ("I'm sorry, but I can't help with that.", "refused", "NONE", "unusable"),
        ("Das Bild ist zu unscharf.", "unclear", "NOT_READABLE", "unusable"),
        ("There's no red marker in this crop.", "missing", "NOT_SHOWN", "not_found"),
        ("图中没有标记。", "missing", "NOT_SHOWN", "not_found"),
    ],
    ids=lambda value: str(value)[:20],
)
@pytest.mark.parametrize("options", [None, OPTIONS])
def test_a_sure_non_answer_never_beats_an_unsure_answer(
    make, server, reply, verdict, choice, status, options
):
    result = beside_an_unsure_answer(make, server, reply, choice if options else verdict, options)
    assert (result.answer, result.candidates[1].status) == ("blue", status)


def test_a_phrase_that_could_not_be_checked_loses_to_a_plain_answer(make, server):
    assert beside_an_unsure_answer(make, server, "No puedo verlo.", "Hm").answer == "blue"
    assert beside_an_unsure_answer(make, server, "It is dark red.", "answer").answer == "It is dark red."


def test_equal_replies_share_one_check(make, server):
    server.script = lambda seen: "It is dark blue." if seen.kind == "answer" else None
    make(preset="paper").ask(marked(), QUESTION)
    [check] = filter(choices, server.requests)
    assert (check.jpegs, check.body["max_tokens"]) == ([], 1)


def test_a_ruled_out_option_does_not_win(make, server):
    reply = "Option A is wrong, so I pick option B."
    server.script = lambda seen: "B" if choices(seen) else reply
    assert make(preset="plain").ask(marked(), QUESTION, ["red", "blue", "green"]).answer == "blue"
    assert reply in server.requests[-1].text
    server.script = lambda seen: reply
    with pytest.raises(SituError, match="named no option"):
        make(preset="plain").ask(marked(), QUESTION, ["red", "blue", "green"])


@pytest.mark.parametrize(("word", "status"), [("NOT_SHOWN", "not_found"), ("NOT_READABLE", "unsure")])
def test_not_there_differs_from_too_blurred_at_no_further_request(make, server, word, status):
    server.script = lambda seen: word if word in seen.text else None
    result = make(paths=["direct"]).ask(marked(), QUESTION)
    assert (result.status, word in result.answer, any(map(choices, server.requests))) == (
        status,
        False,
        False,
    )


@pytest.mark.parametrize("newlines", [100, 16_000])
def test_a_run_of_blank_lines_is_a_loop_and_is_not_asked_for_again(make, server, newlines):
    server.script = lambda seen: [*eyes.said("blue"), *eyes.said("\n") * newlines, *eyes.said("ok")]
    with pytest.raises(SituError, match="looped"):
        make(preset="plain").ask(marked(), QUESTION)
    assert len(server.requests) == 1


def test_a_long_answer_comes_back_whole(make, server):
    server.script = lambda seen: STORY
    assert make(preset="plain").ask(marked(), "What does the notice say?").answer == STORY


@pytest.mark.parametrize("verdict", ["answer", "Hm"])
def test_a_phrase_stands_where_it_is_all_there_is(make, server, verdict):
    server.script = lambda seen: verdict if choices(seen) else "Sorry, we're closed"
    assert make(preset="plain").ask(marked(), "What does the notice say?").confidence > 0.9


def test_when_no_view_shows_the_thing_the_model_may_say_so(make, server):
    denial = "There is no giraffe in this image."
    server.script = lambda seen: "missing" if choices(seen) else denial if seen.kind == "answer" else None
    result = make().ask(marked(), "What colour is the giraffe?")
    assert (result.answer, result.status, result.confidence) == (denial, "not_found", 0)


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
