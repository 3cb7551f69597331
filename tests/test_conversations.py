"""Turns of a conversation, through the reader that the node, the tool and `ask` share."""

import base64
import json

import pytest
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from langgraph.checkpoint.memory import InMemorySaver

from situ_agent import Plan, SituError
from situ_agent.conversation import Conversation, attachments_in, replacing_attachments, turns_of
from situ_agent.conversation.options import split_options
from situ_agent.imaging import Photo
from tests.support.graphs import THREAD, around
from tests.support.pictures import QUESTION, SPOT, as_url, asking, encoded, marked, scene
from tests.support.server import Refusal

BLANK = encoded(scene())
DATA = base64.b64encode(marked("red")).decode()
CALL = AIMessage("", tool_calls=[{"id": "1", "name": "screenshot", "args": {}}])


def reply(situ, *messages, **settings):
    return around(situ.as_node(style="brief", **settings)).invoke({"messages": list(messages)})["messages"][
        -1
    ]


def planning(server, **plan):
    server.script = lambda seen: json.dumps(plan) if seen.kind == "plan" else None


def test_a_follow_up_is_asked_as_the_plans_question_without_the_earlier_answer(make, server):
    result = make(preset="fast").ask(marked(), "What colour is it?", history=[("Any marker?", "EARLIER")])
    assert (result.answer, result.plan.question, result.model, result.preset) == (
        "blue",
        QUESTION,
        "served",
        "fast",
    )
    assert "EARLIER" in server.of_kind("plan")[0].text and not server.of_kind("plan")[0].jpegs
    assert all(QUESTION in seen.text and "EARLIER" not in seen.text for seen in server.of_kind("answer"))


@pytest.mark.parametrize(
    "history",
    [
        [("Q", "A")],
        [["Q", "A"]],
        [
            {"role": "system", "content": "S"},
            {"role": "user", "content": "Q"},
            {"role": "assistant", "content": "A"},
        ],
        [HumanMessage([{"type": "text", "text": "Q"}]), AIMessage("A")],
        [("user", "Q"), ("ai", "A")],
        [asking("Q", BLANK), ("assistant", "A")],
    ],
)
def test_history_comes_in_any_form(history):
    assert turns_of(history) == [("Q", "A")]


@pytest.mark.parametrize(
    "history", ["QA", ["Q", "A"], [("Q", "A", "B")], [("Q", 1)], [{"text": "Q"}], {"Q": "A"}]
)
def test_a_history_of_another_form_is_refused(history):
    with pytest.raises(SituError, match=r"pairs|role"):
        turns_of(history)


def refuse(seen):
    raise Refusal(400)


@pytest.mark.parametrize("fault", [refuse, lambda seen: "No idea."])
def test_a_failed_or_unreadable_plan_still_searches(make, server, fault):
    server.script = lambda seen: fault(seen) if seen.kind == "plan" else None
    result = make(preset="fast").ask(marked(), QUESTION)
    assert (result.answer, result.plan.is_doubtful, bool(result.notes)) == ("blue", True, fault is refuse)


def test_paper_makes_no_plan_and_a_given_plan_needs_no_request(make, server):
    assert make(preset="plain").ask(marked(), QUESTION).plan is None
    plan = Plan(question=QUESTION, targets=["marker"])
    assert make(preset="fast").ask(marked(), "colour", plan=plan).plan == plan
    assert not server.of_kind("plan")


def test_small_talk_sends_no_image_and_can_be_passed_on(make, server):
    messages = [asking(QUESTION, marked()), AIMessage("blue"), HumanMessage("thanks!")]
    said = reply(make(), *messages)
    result = said.response_metadata["situ"]
    assert (
        said.text
        and "blue" not in said.text
        and (result["plan"]["kind"], result["candidates"]) == ("chat", [])
    )
    assert reply(make(), *messages, other_turns="pass").text == "thanks!"
    assert reply(make(), HumanMessage("What is 2 + 2?"), other_turns="pass").type == "human"
    assert not any(seen.jpegs for seen in server.requests)


def test_an_earlier_image_can_be_meant(make):
    messages = [
        asking("Keep it.", marked("red")),
        AIMessage("Kept."),
        asking("And this.", marked()),
        AIMessage("Ok."),
    ]
    said = reply(make(preset="fast"), *messages, "What colour is the marker in the first photo?")
    assert (said.text, said.response_metadata["situ"]["image"]) == ("red", 0)
    assert reply(make(preset="fast"), *messages, QUESTION).text == "blue"


@pytest.mark.parametrize(("asks_which_image", "answer"), [(False, "yes"), (True, "image 2")])
def test_the_image_that_has_the_thing_beats_a_sure_no(make, server, asks_which_image, answer):
    plan = {"kind": "presence", "question": "Is there a marker?", "targets": ["marker"]}
    planning(server, **plan, asks_which_image=asks_which_image)
    result = make().ask([BLANK, marked(), BLANK], "Which one has a marker?")
    assert (result.image, result.answer) == (1, answer) and result.evidence[0].iou(SPOT) > 0.5
    assert [c.image for c in result.candidates if c.rank == 1] == [1]


def test_two_questions_in_one_get_a_result_each(make, server):
    first, second = (
        {"kind": "detail", "question": f"What colour is the {name}?", "targets": [name]}
        for name in ("red marker", "blue marker")
    )
    planning(server, **first, also=[second])
    result = make(preset="fast").ask(scene(red=(100, 100, 130, 130), blue=SPOT), "Both colours?")
    assert (result.answer, [part.answer for part in result.parts]) == ("red; blue", ["red", "blue"])
    assert len(result.evidence) == 2 and result.status == "answered"


def test_an_image_with_no_question_answers_what_was_said_before_it(make, server):
    chat = around(make(preset="fast").as_node(), InMemorySaver())
    planning(server, kind="chat", question="")
    chat.invoke({"messages": ["my marker is broken"]}, THREAD)
    planning(server, kind="detail", question=QUESTION, targets=["marker"])
    assert "blue" in chat.invoke({"messages": [asking("", marked())]}, THREAD)["messages"][-1].text
    assert server.of_kind("plan")[-1].text.endswith("my marker is broken")


def test_the_reply_is_a_sentence_as_the_system_message_asks(make, server):
    server.script = lambda seen: "Arr, 'tis blue." if seen.kind == "text" else None
    messages = [SystemMessage("Talk like a pirate."), asking(QUESTION, marked())]
    said = around(make(preset="fast").as_node()).invoke({"messages": messages})["messages"][-1]
    result = said.response_metadata["situ"]
    assert (said.text, result["answer"]) == ("Arr, 'tis blue.", "blue")
    assert "Talk like a pirate." in json.dumps(server.of_kind("text")[0].body["messages"][0])
    assert result["usage"]["requests"] == len(server.requests)
    assert said.usage_metadata["input_tokens"] == result["usage"]["prompt_tokens"] > 0


def test_a_thing_that_is_not_there_is_not_found_and_a_guess_is_unsure(make):
    missing = make().ask(marked(), "What colour is the giraffe?")
    assert (missing.status, missing.evidence) == ("not_found", []) and "giraffe" in missing.reason
    doubted = make(preset="fast", min_confidence=0.999).ask(marked(), QUESTION)
    assert (doubted.status, doubted.answer) == ("unsure", "blue") and "0.999" in doubted.reason


@pytest.mark.parametrize(
    "result",
    [
        ToolMessage(
            "Done.", tool_call_id="1", artifact=[{"type": "image", "data": DATA, "mimeType": "image/jpeg"}]
        ),
        ToolMessage("Done.", tool_call_id="1", artifact={"shots": [marked("red")]}),
        ToolMessage(base64.urlsafe_b64encode(marked("red")).decode(), tool_call_id="1"),
        ToolMessage(as_url(marked("red")), tool_call_id="1"),
        ToolMessage(f"Here: ![shot]({as_url(marked('red'))}).", tool_call_id="1"),
        ToolMessage(
            json.dumps({"type": "image", "base64": DATA, "mime_type": "image/jpeg"}), tool_call_id="1"
        ),
        ToolMessage(json.dumps({"ok": True, "screenshot": DATA}), tool_call_id="1"),
        ToolMessage(str({"png": DATA}), tool_call_id="1"),
        ToolMessage(base64.encodebytes(marked("red")).decode(), tool_call_id="1"),
        ToolMessage([{"type": "image", "base64": DATA, "mime_type": "image/jpeg"}], tool_call_id="1"),
    ],
    ids=range(10),
)
def test_an_image_from_a_tool_counts_however_it_is_packed(result):
    conversation = Conversation([asking(QUESTION, marked()), CALL, result])
    (attachment,) = conversation.latest_attachments
    assert Photo.open(attachment.image()).key == Photo.open(marked("red")).key
    assert conversation.question == QUESTION
    assert len(str(replacing_attachments(result, lambda _: "reference"))) < 100


def test_a_tools_other_data_is_no_image():
    record = {"source": "handbook.pdf", "mime_type": "application/pdf", "text": "Refunds take 14 days."}
    text = json.dumps(
        [{"type": "image", "name": "logo"}, {"type": "file", "path": "a.txt"}, "x" * 500, record]
    )
    assert not attachments_in(ToolMessage(text, tool_call_id="1", artifact={"image": 0, "raw": b"a,b"}))


@pytest.mark.parametrize("caption", ["", "Here is the screenshot."])
def test_an_image_that_follows_a_tool_call_is_asked_the_open_question(make, caption):
    messages = [QUESTION, CALL, ToolMessage("Sent.", tool_call_id="1"), asking(caption, marked("green"))]
    assert reply(make(preset="fast"), *messages).text == "green"


@pytest.mark.parametrize(
    "block",
    [
        {"type": "file", "mime_type": "application/pdf", "base64": "JVBERi0xLjQK"},
        {"type": "file", "mime_type": "text/csv", "base64": "YSxi"},
        {"type": "file", "file": {"file_id": "file-1"}},
        {"type": "document", "source": {"type": "file", "file_id": "file-1"}},
        {"type": "image_file", "image_file": {"file_id": "file-1"}},
        {"file_data": {"file_uri": "gs://bucket/a.png"}},
        {"image": {"source": {"s3Location": {"uri": "s3://bucket/a.png"}}}},
        {"type": "input_audio", "input_audio": {"data": "UklG", "format": "wav"}},
    ],
    ids=range(8),
)
def test_an_attachment_that_cannot_be_read_never_falls_back_to_an_earlier_photo(make, server, block):
    messages = [asking("Keep it.", marked()), AIMessage("Kept."), HumanMessage([QUESTION, block])]
    assert reply(make(), *messages).response_metadata["situ_error"] and not server.requests


def test_small_talk_after_a_bad_attachment_is_no_error(make):
    chat = around(make().as_node(), InMemorySaver())
    assert (
        "situ_error"
        in chat.invoke({"messages": [asking(QUESTION, b"text")]}, THREAD)["messages"][-1].response_metadata
    )
    assert "situ" in chat.invoke({"messages": ["thanks anyway"]}, THREAD)["messages"][-1].response_metadata


RED = {"type": "image", "source": {"type": "base64", "media_type": "image/jpeg", "data": DATA}}
USE = {"role": "assistant", "content": [{"type": "tool_use", "id": "1", "name": "shoot", "input": {}}]}


@pytest.mark.parametrize(
    "messages",
    [
        [{"role": "user", "content": QUESTION, "images": [DATA]}],
        [{"role": "developer", "content": [RED]}, QUESTION],
        [QUESTION, USE, HumanMessage([{"type": "tool_result", "content": [RED]}, "Here it is."])],
        [HumanMessage([QUESTION, RED]), USE, HumanMessage([{"type": "tool_result", "content": "Done."}])],
        [
            HumanMessage([QUESTION, RED]),
            {"role": "assistant", "tool_calls": [{"function": {"arguments": ""}}]},
        ],
        ["Take one.", CALL, ToolMessage("Taken.", tool_call_id="1"), HumanMessage([QUESTION, RED])],
    ],
    ids=range(6),
)
def test_other_clients_messages_give_the_question_and_its_image(messages):
    conversation = Conversation(messages)
    (attachment,) = conversation.latest_attachments
    assert (conversation.question, Photo.open(attachment.image()).size) == (QUESTION, (1600, 1200))


@pytest.mark.parametrize(
    ("text", "question"),
    [
        ("Which colour?\nA) red\nB) blue\nOnly the left one.", "Which colour?\nOnly the left one."),
        ("(A) red\n(B) blue\n\nWhich colour?", "Which colour?"),
        ("Reply 'ANSWER: $LETTER'.\nThe colour is\nA. red\nB. blue", "The colour is"),
        ("Read these fields:\nA) total\nB) due date", None),
        ("Can you help?\nA. What is it?\nB. Who made it?", None),
    ],
)
def test_lettered_lines_are_options_only_beside_a_question(text, question):
    assert split_options(text) == ((question, ["red", "blue"]) if question else (text, None))


def test_images_are_numbered_within_their_message(make, server):
    planning(
        server, kind="presence", question="Is there a marker?", targets=["marker"], asks_which_image=True
    )
    messages = [asking("Keep it.", BLANK), AIMessage("Kept."), asking("Which has a marker?", BLANK, marked())]
    assert reply(make(), *messages).text == "image 2"
