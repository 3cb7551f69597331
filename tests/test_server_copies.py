"""A served model in a forked child, a pickle or a deep copy has connections of its own."""

import copy
import pickle

import pytest
from langchain_openai import ChatOpenAI

from situ_agent import SituError, VisionModel
from tests.support.processes import run_python
from tests.support.requests import complete, text_of

FORKING = """
import os, sys
from httpx import AsyncClient
from langchain_openai import ChatOpenAI
from situ_agent import SituError, VisionModel
from situ_agent.models import Request
from tests.support.requests import text_of

url = sys.argv[1]
for model in (
    VisionModel.connect(url),
    VisionModel.from_chat_model(ChatOpenAI(base_url=url, api_key="key")),
    VisionModel.from_chat_model(ChatOpenAI(base_url=url, api_key="key", http_async_client=AsyncClient())),
):
    print(text_of(model, Request("before")), flush=True)
    if not (child := os.fork()):
        try:
            print(text_of(model, Request("child")), flush=True)
        except SituError as error:
            print(error, flush=True)
        os._exit(0)
    os.waitpid(child, 0)
    print(text_of(model, Request("after")), flush=True)
"""


def test_a_forked_child_leaves_its_parents_connections_alone(server):
    server.script = lambda seen: f"{seen.text} {seen.client_port}"
    lines = run_python("-c", FORKING, server.url).splitlines()
    for before, child, after in (map(str.split, lines[:3]), map(str.split, lines[3:6])):
        assert [before[0], child[0], after[0]] == ["before", "child", "after"]
        assert before[1] == after[1] != child[1]
    assert "Build the chat model after the fork" in lines[7] and lines[8].startswith("after")


def wrapped(url):
    return VisionModel.from_chat_model(ChatOpenAI(base_url=url, api_key="key"))


@pytest.mark.parametrize(
    ("build", "duplicate"),
    [
        (VisionModel.connect, lambda model: pickle.loads(pickle.dumps(model))),
        (VisionModel.connect, copy.deepcopy),
        (wrapped, copy.deepcopy),
    ],
)
def test_a_copy_has_its_own_connections(server, build, duplicate):
    model = build(server.url)
    complete(model)
    assert text_of(duplicate(model)) == text_of(model) == "blue"
    first, twin, again = (seen.client_port for seen in server.requests)
    assert first == again != twin


def test_pickling_a_wrapped_chat_model_names_the_fix(server):
    with pytest.raises(SituError, match="Build it in each process"):
        pickle.dumps(wrapped(server.url))
