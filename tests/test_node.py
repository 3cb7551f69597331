"""`as_node` inside a parent graph: messages, checkpoints and streams."""

import base64
import json
from typing import TypedDict

import pytest
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from pydantic import BaseModel

from situ_agent import CompactMessagesState, Result, SituError
from situ_agent.results import Located, Selected
from tests.support.graphs import THREAD, around
from tests.support.pictures import QUESTION, SPOT, as_url, asking, encoded, marked, scene, textured_8k
from tests.support.processes import run_python

URL, DATA = as_url(marked()), base64.b64encode(marked()).decode()


@pytest.mark.parametrize(
    "block",
    [
        {"type": "image_url", "image_url": {"url": URL, "detail": "high"}},
        {"type": "image_url", "image_url": URL},
        {"type": "input_image", "image_url": URL},
        {"type": "image", "source": {"type": "base64", "media_type": "image/jpeg", "data": DATA}},
        {"type": "image", "source": {"type": "url", "url": URL}},
        {"type": "image", "base64": DATA, "mime_type": "image/jpeg"},
        {"type": "image", "url": URL},
        {"type": "image", "source_type": "base64", "data": DATA, "mime_type": "image/jpeg"},
        {"type": "file", "base64": DATA, "mime_type": "image/jpeg"},
        {"type": "media", "data": marked(), "mime_type": "image/jpeg"},
    ],
    ids=lambda block: "-".join(block),
)
def test_every_block_shape_adds_exactly_one_message(make, block):
    _, reply = around(make(preset="fast").as_node()).invoke({"messages": [HumanMessage([block, QUESTION])]})[
        "messages"
    ]
    assert isinstance(reply, AIMessage) and reply.content == "blue"
    assert Result.model_validate(reply.response_metadata["situ"]).evidence[0].iou(SPOT) > 0.8


async def test_nested_and_async_it_echoes_no_history(make):
    inner = around(make().as_node())
    updates = [
        each
        async for each in inner.astream({"messages": [asking(QUESTION, marked())]}, stream_mode="updates")
    ]
    assert [len(update["vqa"]["messages"]) for update in updates] == [1]
    output = await around(inner, InMemorySaver()).ainvoke({"messages": [asking(QUESTION, marked())]}, THREAD)
    assert [message.text for message in output["messages"]] == [QUESTION, "blue"]


def test_a_pydantic_state_works(make):
    class State(BaseModel):
        messages: list

    assert (
        around(make().as_node(), state=State)
        .invoke({"messages": [asking(QUESTION, marked())]})["messages"][0]
        .text
        == "blue"
    )


def test_follow_ups_use_the_latest_image_and_the_earlier_turns(make):
    chat = around(make().as_node(), InMemorySaver())

    def say(message):
        return chat.invoke({"messages": [message]}, THREAD)["messages"][-1]

    assert say(asking("Is there a marker?", marked("blue"))).text == "yes"
    assert say(("user", "What colour is it?")).text == "blue"
    reply = say(asking(QUESTION, encoded(scene())))
    assert {c["answer"] for c in reply.response_metadata["situ"]["candidates"]} <= {"grey", None}


def test_of_several_images_it_says_which_answered(make):
    message = asking(QUESTION, encoded(scene()), marked("green"), encoded(scene()))
    reply = around(make().as_node()).invoke({"messages": [message]})["messages"][-1]
    assert (reply.text, reply.response_metadata["situ_image"]) == ("green (from image 2 of 3)", 1)


@pytest.mark.parametrize(
    ("message", "said"),
    [
        (asking(QUESTION), "no image"),
        (asking("", marked()), "What would you like to know"),
        (asking(QUESTION, b"text"), "not an image"),
        (asking(QUESTION, marked(), b"text"), "Image 2: The file is not an image"),
        (asking(QUESTION, *[b"x"] * 17), "limit of 16"),
        (HumanMessage([QUESTION, {"type": "image", "file_id": "file-1"}]), "file id"),
    ],
)
def test_what_the_user_can_fix_is_said_to_them(make, server, message, said):
    reply = around(make().as_node()).invoke({"messages": [message]})["messages"][-1]
    assert said in reply.text and reply.response_metadata["situ_error"]
    assert not any(seen.jpegs for seen in server.requests)


def test_a_question_asked_before_its_image_is_answered(make):
    chat = around(make().as_node(), InMemorySaver())
    chat.invoke({"messages": [asking(QUESTION)]}, THREAD)
    assert chat.invoke({"messages": [asking("", marked())]}, THREAD)["messages"][-1].text == "blue"


def test_a_broken_server_raises(make, server):
    server.gives_logprobs = False
    with pytest.raises(SituError, match="logprobs"):
        around(make().as_node()).invoke({"messages": [asking(QUESTION, marked())]})


RESUME = """
import sys
from langgraph.checkpoint.sqlite import SqliteSaver
from situ_agent import Situ
from tests.support.graphs import THREAD, around
with SqliteSaver.from_conn_string(sys.argv[1]) as saver:
    chat = around(Situ().as_node(), saver)
    print(chat.invoke({"messages": ["What colour is it?"]}, THREAD)["messages"][-1].text)
"""


def test_a_thread_is_small_holds_no_key_and_resumes_in_a_new_process(make, server, tmp_path, monkeypatch):
    monkeypatch.setenv("SITU_API_KEY", "the-secret-key")
    sizes = {}
    for name, node in {"ours": make().as_node(), "bare": lambda state: {"messages": [AIMessage("")]}}.items():
        with SqliteSaver.from_conn_string(str(tmp_path / name)) as saver:
            around(node, saver).invoke({"messages": [asking("Is there a marker?", textured_8k())]}, THREAD)
        sizes[name] = (tmp_path / name).stat().st_size
    assert sizes["ours"] - sizes["bare"] < 200_000
    assert b"the-secret-key" not in (tmp_path / "ours").read_bytes()
    assert run_python("-c", RESUME, tmp_path / "ours", SITU_BASE_URL=server.url).strip() == "blue"


@pytest.mark.parametrize("subgraphs", [False, True])
async def test_a_streaming_parent_sees_the_answer_and_no_inner_call(make, server, subgraphs):
    chat, asked = around(make().as_node()), {"messages": [asking(QUESTION, marked())]}
    options = {"stream_mode": "messages", "subgraphs": subgraphs}
    for chunks in (
        list(chat.stream(asked, **options)),
        [chunk async for chunk in chat.astream(asked, **options)],
    ):
        assert [(chunk[1] if subgraphs else chunk)[0].text for chunk in chunks] == ["blue"]
    assert not any(seen.body["stream"] for seen in server.requests)


@pytest.mark.parametrize("subgraphs", [False, True])
def test_progress_reaches_the_parents_custom_stream_once(make, subgraphs):
    asked = {"messages": [asking(QUESTION, marked())]}
    chunks = around(make(paths=["grounding_crop"]).as_node()).stream(
        asked, stream_mode="custom", subgraphs=subgraphs
    )
    types = [(chunk[1] if subgraphs else chunk).type for chunk in chunks]
    assert types == ["path_started", "located", "answered", "selected"]


async def test_stream_and_astream_give_typed_events(make):
    situ = make(preset="paper")
    for events in (
        list(situ.stream(marked(), QUESTION)),
        [e async for e in situ.astream(marked(), QUESTION)],
    ):
        assert {e.path for e in events if isinstance(e, Located)} == {
            "draw_boxes",
            "grounding_crop",
            "grid_crop",
        }
        assert isinstance(events[-1], Selected) and events[-1].result.answer == "blue"
        assert all(json.loads(event.model_dump_json())["type"] for event in events)


class Job(TypedDict):
    photo: bytes
    query: str
    vqa: dict


def test_a_state_without_messages_names_its_keys(make):
    situ, job = make(preset="fast"), {"photo": marked(), "query": QUESTION}
    with pytest.raises(SituError, match=r"no `messages`.*image_key"):
        around(situ.as_node(), state=Job).invoke(job)
    graph = around(situ.as_node(image_key="photo", question_key="query", output_key="vqa"), state=Job)
    assert Result.model_validate(graph.invoke(job)["vqa"]).answer == "blue"
    with pytest.raises(SituError, match="no value for 'photo'"):
        graph.invoke({"query": QUESTION})


def test_a_stored_result_draws_its_report(make):
    reply = around(make().as_node()).invoke({"messages": [asking(QUESTION, marked())]})["messages"][-1]
    result = Result.model_validate(reply.response_metadata["situ"])
    assert "<img" not in result.to_html()
    assert result.about(marked(), QUESTION).to_html().count("<img") > 3


def test_ten_turns_stay_under_four_photos_with_ids_that_stay_the_same(make, tmp_path):
    photo = marked() + bytes(1_600_000)
    with SqliteSaver.from_conn_string(str(tmp_path / "thread")) as saver:
        chat = around(make(preset="fast").as_node(), saver, CompactMessagesState)
        chat.invoke({"messages": [asking(QUESTION, photo)]}, THREAD)
        for turn in [
            each for _ in range(3) for each in (QUESTION, ("user", QUESTION), HumanMessage(QUESTION))
        ]:
            ids = [message.id for message in chat.invoke({"messages": [turn]}, THREAD)["messages"]]
        assert [message.id for message in chat.get_state(THREAD).values["messages"]] == ids
        assert len(set(ids)) == 20
        chat.update_state(THREAD, {"messages": [RemoveMessage(ids[2])]})
        assert [message.id for message in chat.get_state(THREAD).values["messages"]] == ids[:2] + ids[3:]
    assert (tmp_path / "thread").stat().st_size < 4 * len(photo)


def test_a_thread_of_plain_messages_goes_on_as_a_compact_one(make):
    saver, node = InMemorySaver(), make(preset="fast").as_node()
    around(node, saver).invoke({"messages": [asking("Is there a marker?", marked())]}, THREAD)
    output = around(node, saver, CompactMessagesState).invoke({"messages": ["What colour is it?"]}, THREAD)
    assert [message.text for message in output["messages"][1::2]] == ["yes", "blue"]
