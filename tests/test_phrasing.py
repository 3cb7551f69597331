"""Replies for people: a sentence is shown only if it holds the result."""

import asyncio
from types import SimpleNamespace

import pytest

from situ_agent.agents.phrasing import brief, phrase
from situ_agent.errors import Unavailable
from situ_agent.models import Completion, Reply
from situ_agent.models.families import FAMILIES
from situ_agent.results import Plan, Result

SAID = "What colour is the marker?"
EXAM = "End with 'ANSWER: $LETTER'.\n\nWhat colour is the marker?\n\nA) red\nB) blue\nC) green"


def result(answer="blue", status="answered", kind="detail", question=SAID, **fields):
    plan = Plan(kind=kind, question=question)
    return Result(
        answer=answer,
        status=status,
        plan=plan,
        uncertainty=0,
        confidence=1,
        path="",
        image_size=(9, 9),
        **fields,
    )


def phrased(found, *replies, said=SAID, system="", family="qwen2.5-vl"):
    """The reply, and the requests that it took. The model gives `replies` in turn."""
    requests = []

    async def send(name, request):
        requests.append(request)
        reply = replies[len(requests) - 1]
        if isinstance(reply, Exception):
            raise reply
        return Reply((reply if isinstance(reply, Completion) else Completion(reply),))

    model = SimpleNamespace(family=FAMILIES[family])
    text = asyncio.run(phrase(found, said=said, history=[], system=system, model=model, send=send))
    return text, requests


@pytest.mark.parametrize(
    ("answer", "sentence"),
    [("Blue.", "The marker is blue."), ("2", "犬は2匹います。"), ("1,411.82", "It comes to €1,411.82.")],
)
def test_a_sentence_that_holds_the_value_costs_one_request(answer, sentence):
    text, [request] = phrased(result(answer), sentence, system="Be formal.")
    assert (text, request.system, request.pictures) == (sentence, "Be formal.", ())


@pytest.mark.parametrize("sentence", ["It is 538.83.", "It is 1538.", "It is -538.", "About five hundred."])
def test_a_changed_number_is_dropped_without_asking(sentence):
    assert phrased(result("538"), sentence, "true")[0] == "538"


@pytest.mark.parametrize(
    ("verdict", "reply"), [("true", "Er ist blau."), ("false", "blue"), ("Well, true enough", "blue")]
)
def test_a_translation_is_checked_by_the_model(verdict, reply):
    assert phrased(result(), "Er ist blau.", verdict)[0] == reply


@pytest.mark.parametrize(
    "reply", ["", Unavailable("down"), Completion("It is blue, as", cut_off=True), "blue " * 50]
)
def test_a_failed_sentence_gives_the_bare_answer(reply):
    assert phrased(result(), reply)[0] == "blue"


def test_doubt_is_never_lost():
    unsure = result(status="unsure")
    assert phrased(unsure, "It is blue.", "false")[0] == "I'm not sure. My best guess: blue"
    assert phrased(unsure, "Vielleicht blau.", "true")[0] == "Vielleicht blau."


def test_a_thing_that_was_not_found_gets_no_guess():
    text, requests = phrased(result(status="not_found"), "It is red.", "false")
    assert text == "I could not find that in the image."
    assert not any("blue" in request.prompt for request in requests)


def test_each_part_must_be_in_the_reply():
    parts = [result("2", question="How many?"), result("brown", question="What colour?")]
    both = result("2; brown", parts=parts)
    assert phrased(both, "There are 2, both brown.")[0] == "There are 2, both brown."
    assert phrased(both, "There are 2.", "false")[0] == "2; brown"
    parts[1].status = "not_found"
    assert brief(result("2", parts=parts)) == "How many? 2\nWhat colour? I could not find that in the image."


@pytest.mark.parametrize("family", ["qwen2.5-vl", "smolvlm"])
def test_a_letter_template_is_filled_without_a_request(family):
    assert phrased(result(choice="B"), said=EXAM, family=family) == ("ANSWER: B", [])
    assert phrased(result(status="unsure", choice="B"), said=EXAM)[0].endswith("guess: blue\nANSWER: B")


def test_a_choice_keeps_its_letter():
    assert phrased(result(choice="B"), "B")[0] == "B"
    assert phrased(result(choice="B"), "A", "false")[0] == "B. blue"
    assert phrased(result(choice="B"), family="smolvlm")[0] == "B. blue"


@pytest.mark.parametrize(
    ("sentence", "is_shown"),
    [
        ("The marker is blue.", True),
        ("The marker is not blue.", False),
        ("The marker is blue and made of wood.", False),
        (f"{SAID} (blue)", False),
    ],
)
def test_a_small_model_may_add_no_words_of_its_own(sentence, is_shown):
    assert phrased(result(), sentence, family="smolvlm")[0] == (sentence if is_shown else "blue")


def test_small_talk_gets_an_acknowledgement():
    chat = result("", kind="chat")
    assert phrased(chat, "Gern geschehen!", said="Danke!")[0] == "Gern geschehen!"
    assert phrased(chat, said="thanks!", family="smolvlm") == (brief(chat), [])
    assert brief(chat)
