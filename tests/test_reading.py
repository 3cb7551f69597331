"""Replies that no format settles: the model is asked about them, and doubt goes the safe way."""

import asyncio
import math

import pytest

from situ_agent.errors import NotFound, Unavailable, Unreadable, Unusable
from situ_agent.models import Completion, Position, Reply
from situ_agent.question import Question
from situ_agent.replies.reading import CannotSee, Reader
from situ_agent.selection import answer_entropy
from tests.support import eyes

QUESTION = "What colour is the marker?"
OPTIONS = ["red", "blue", "green"]


def completion(reply, cut_off=False):
    tokens = eyes.said(reply) if isinstance(reply, str) else reply
    positions = tuple(
        Position(word, math.log(chances[word]), tuple((t, math.log(p)) for t, p in chances.items()))
        for word, chances in tokens
    )
    return Completion("".join(word for word, _ in tokens), positions, cut_off)


def read(reply, then=None, question=QUESTION, options=(), **settings):
    """The sample, where a further request is answered with `then`. Without that, none may be sent."""

    async def ask(request):
        assert then is not None, "This reply must cost no further request."
        if isinstance(then, Exception):
            raise then
        return Reply((then if isinstance(then, Completion) else completion(then),))

    return asyncio.run(
        Reader(Question(question, tuple(options)), ask, ask, answer_entropy, **settings).read(
            completion(reply)
        )
    )


@pytest.mark.parametrize("reply", ["Blue.", "蓝色", "1,411.82", "14 Dec 2026", "ORD-10423"])
def test_a_plain_answer_costs_no_further_request(reply):
    assert read(reply).answer == reply


@pytest.mark.parametrize("reply", ["**42**", "**42**.", "\\boxed{42}", "$\\boxed{\\text{42}}$"])
def test_markup_around_an_answer_is_no_part_of_it(reply):
    assert read(reply).answer == "42"


@pytest.mark.parametrize("reply", ["B", "(B) blue", "Blue.", "<|channel>thought\nMaybe red.<channel|>B"])
def test_a_lettered_choice_costs_no_further_request(reply):
    assert read(reply, options=OPTIONS).choice == "B"


WORDY = [
    "Option A is wrong, so I pick option B.",
    "It is not (A). The marker is blue, so (B).",
    "A. red\nNo, it is the second.",
    "I lean towards B here.",
    "Going with B.",
    "My pick would be B",
]


@pytest.mark.parametrize("reply", WORDY)
def test_a_wordy_choice_is_asked_for_again(reply):
    assert read(reply, "B", options=OPTIONS).answer == "blue"


@pytest.mark.parametrize("then", [*WORDY[:3], "NONE", eyes.said("A", 0.5), completion("A", cut_off=True)])
def test_without_a_clear_second_reply_no_option_wins(then):
    with pytest.raises(Unusable):
        read(WORDY[0], then, options=OPTIONS)


def test_asking_again_does_not_make_a_choice_look_surer():
    assert read(eyes.said("Perhaps option B", 0.5), "B", options=OPTIONS).uncertainty > 1


@pytest.mark.parametrize(
    ("reply", "then", "options", "error"),
    [
        ("NOT_SHOWN", None, (), CannotSee),
        ("Sorry. NOT_READABLE", None, (), Unreadable),
        ("Unanswerable.", None, (), Unreadable),
        ("Ich sehe keinen.", "missing", (), CannotSee),
        ("看不清", "unclear", (), Unreadable),
        ("No puedo ayudar con eso.", "ref", (), Unusable),
        ("I cannot see it.", "NOT_SHOWN", OPTIONS, CannotSee),
    ],
)
def test_the_model_says_which_replies_are_no_answers(reply, then, options, error):
    with pytest.raises(error) as raised:
        read(reply, then, options=options)
    assert raised.type is error
    assert "NOT_" not in str(getattr(raised.value, "sample", None) and raised.value.sample.answer)


@pytest.mark.parametrize("then", ["Hm", Unavailable("down"), [eyes.one_of("missing", 0.55, ["answer"])]])
def test_where_the_check_fails_a_wordy_reply_is_marked(then):
    assert not read("I cannot see it.", then).is_checked
    assert read("dark blue", then).is_checked
    assert read("The marker is blue.", then).is_checked


def test_a_small_models_word_never_drops_a_reply():
    assert not read("Not yet shipped.", "Refusal", is_small=True).is_checked
    assert read("Not yet shipped.", "Answer", is_small=True).is_checked


def test_only_the_whole_image_can_show_that_a_thing_is_absent():
    asked = {"question": "Is there a dog?"}
    assert read("There is none.", "missing", accepts_absence=True, **asked).answer == "There is none."
    assert read("Yes, on the left.", needs_yes=True, **asked).answer == "Yes, on the left."
    for reply, then, options in [("No.", None, ()), ("Nein", "missing", ()), ("B", "missing", ["是", "否"])]:
        with pytest.raises(NotFound):
            read(reply, then, options=options, needs_yes=True, **asked)


@pytest.mark.parametrize("question", [QUESTION, "Is the marker red or blue?"])
@pytest.mark.parametrize("opening", ["Answer: The marker is", "It is"])
def test_the_easy_words_of_a_sentence_do_not_make_it_look_sure(question, opening):
    bare = read(eyes.said("red", 0.5), question=question)
    sentence = read([*eyes.said(opening), *eyes.said(" red", 0.5), *eyes.said(".")], "answer", question)
    assert sentence.uncertainty == bare.uncertainty
