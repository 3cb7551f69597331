"""Threads that release 0.1.0 stored, with the `fast` preset and a stand-in server."""

import shutil
from pathlib import Path

import pytest
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import MessagesState

from situ_agent import CompactMessagesState, Result
from tests.support.graphs import around


@pytest.fixture
def saver(tmp_path):
    copy = shutil.copy(Path(__file__).with_name("stored") / "threads-0.1.sqlite", tmp_path)
    with SqliteSaver.from_conn_string(copy) as opened:
        yield opened


def thread(name):
    return {"configurable": {"thread_id": name}}


@pytest.mark.parametrize("state", [MessagesState, CompactMessagesState])
def test_a_chat_opens_whole_and_goes_on(make, saver, state):
    chat = around(make().as_node(style="brief"), saver, state)
    _, old, _, new = chat.invoke({"messages": ["What colour is it?"]}, thread("chat"))["messages"]
    stored = old.response_metadata["situ"]
    result = Result.model_validate(stored)
    assert (result.answer, result.status, new.text) == ("yes", "answered", "blue")
    assert result.model_dump(mode="json").keys() >= stored.keys() and "yes" in result.to_html()


def test_a_finished_question_opens_and_its_image_can_be_asked_again(make, saver):
    graph = make(preset="fast").graph.builder.compile(saver)
    assert graph.get_state(thread("finished")).values["result"]["choice"] == "C"
    result = graph.invoke({"question": "What colour is the marker?"}, thread("finished"))["result"]
    assert (result["answer"], result["choice"]) == ("blue", None)


@pytest.mark.parametrize("name", ["before the paths", "before the reducer"])
def test_a_paused_question_resumes(make, saver, name):
    graph = make(preset="fast").graph.builder.compile(saver)
    assert graph.invoke(None, thread(name))["result"]["choice"] == "C"
