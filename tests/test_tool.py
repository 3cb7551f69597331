"""`as_tool` and the middleware, and what they may open."""

import json
import re
import sqlite3

import pytest
from langchain.agents import create_agent
from langchain_core.messages import AIMessage, ToolMessage
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite import SqliteSaver

from situ_agent import Result, SituError
from situ_agent.agents.middleware import CompactAgentState
from situ_agent.imaging import access
from tests.support.graphs import THREAD
from tests.support.pictures import QUESTION, as_url, asking, marked
from tests.support.planner import FakePlanner
from tests.support.server import Loopback


def agent_on(planner, situ, **settings):
    model = ChatOpenAI(base_url=planner.origin, api_key="key", model="planner")
    return create_agent(model, tools=[situ.as_tool()], middleware=[situ.middleware()], **settings)


async def test_a_text_only_planner_gets_references_and_the_result_as_artifact(make):
    with FakePlanner() as planner:
        agent, asked = agent_on(planner, make()), {"messages": [asking(QUESTION, marked())]}
        for output in (agent.invoke(asked), await agent.ainvoke(asked)):
            human, _, tool, _ = output["messages"]
            assert re.match(
                r"Answer: blue\nConfidence .* uncertainty .*\nLooked at boxes \[\[1300, 900,", tool.text
            )
            assert Result.model_validate(tool.artifact).answer == "blue"
            assert "base64" in str(human.content)
    assert all(len(raw) < 3000 and b"base64" not in raw for raw in planner.requests)
    parameters = json.loads(planner.requests[0])["tools"][0]["function"]["parameters"]
    assert list(parameters["properties"]) == ["question", "image", "options"]


def test_the_planner_can_name_an_earlier_image(make):
    messages = [asking("Keep this.", marked("red")), ("ai", "Kept."), asking(QUESTION, marked("green"))]
    with FakePlanner() as planner:
        agent = agent_on(planner, make(preset="fast"))

        def said():
            return agent.invoke({"messages": messages})["messages"][-1].text

        assert said().startswith("Answer: green")
        planner.arguments = {"image": re.search(r"image-\w{6}", planner.requests[0].decode())[0]}
        assert said().startswith("Answer: red")
        planner.arguments = {"image": "image-7"}
        assert said().startswith("There is no image 'image-7'. The conversation has: image-")


def test_an_action_is_a_tool_on_its_own(make):
    tool = make().as_tool("grounding_crop")
    call = {
        "type": "tool_call",
        "id": "1",
        "name": tool.name,
        "args": {"question": QUESTION, "image": as_url(marked())},
    }
    assert tool.name == "grounding_crop" and "quarter" in tool.description
    assert [c["path"] for c in tool.invoke(call).artifact["candidates"]] == ["grounding_crop"]


class Files(Loopback):
    def __init__(self):
        self.paths = []

    def respond(self, handler, raw):
        self.paths.append(handler.path)
        if handler.path.startswith("/to/"):
            handler.send(302, b"", Location=handler.path.removeprefix("/to/"))
        elif handler.path == "/loop":
            handler.send(302, b"", Location="/loop")
        elif handler.path == "/stall":
            handler.rfile.read(1)
        else:
            handler.send(200, marked())

    @property
    def host(self):
        return f"127.0.0.1:{self.port}"


def graph_answer(situ, image):
    return situ.graph.invoke({"image": image, "question": QUESTION})["result"]["answer"]


def test_paths_and_urls_are_refused_unless_allowed(make, tmp_path):
    (tmp_path / "a.jpg").write_bytes(marked())
    situ = make(preset="fast")
    with Files() as files:
        for image in (str(tmp_path / "a.jpg"), (tmp_path / "a.jpg").as_uri(), f"{files.origin}/a.jpg"):
            message = {
                "role": "user",
                "content": [QUESTION, {"type": "image_url", "image_url": {"url": image}}],
            }
            assert "allow" in situ.as_node().invoke({"messages": [message]})["messages"][0].text
            assert "allow" in situ.as_tool().invoke({"question": QUESTION, "image": image})
            with pytest.raises(SituError, match="allow"):
                graph_answer(situ, image)
            assert not files.paths
        assert graph_answer(make(allow_hosts=[files.host]), f"{files.origin}/a.jpg") == "blue"
        assert files.paths == ["/a.jpg"]
    assert situ.ask(tmp_path / "a.jpg", QUESTION).answer == "blue"


def test_an_allowed_folder_does_not_open_its_neighbours(make, tmp_path):
    allowed, other = tmp_path / "photos", tmp_path / "photos-private"
    for folder in (allowed, other):
        folder.mkdir()
        (folder / "a.jpg").write_bytes(marked())
    (allowed / "link.jpg").symlink_to(other / "a.jpg")
    situ = make(preset="fast", allow_folders=str(allowed))
    assert graph_answer(situ, str(allowed / "a.jpg")) == "blue"
    for path in (other / "a.jpg", allowed / "link.jpg", allowed / ".." / other.name / "a.jpg"):
        with pytest.raises(SituError, match="outside the allowed folders"):
            graph_answer(situ, str(path))


def test_a_fetch_is_bounded_and_checked_at_each_redirect(make, monkeypatch):
    with Files() as files, Files() as other:
        situ = make(preset="fast", allow_hosts=[files.host])
        assert graph_answer(situ, f"{files.origin}/to//a.jpg") == "blue"
        monkeypatch.setattr(access, "MAX_FETCH_BYTES", 1000)
        for path, cause in {
            f"to/{other.origin}/a": "not an allowed host",
            "loop": "redirects",
            "a": "limit",
        }.items():
            with pytest.raises(SituError, match=cause):
                graph_answer(situ, f"{files.origin}/{path}")
        monkeypatch.setattr(access, "MAX_FETCH_SECONDS", 0.3)
        with pytest.raises(SituError, match="took over"):
            graph_answer(situ, f"{files.origin}/stall")
        assert not other.paths


def test_options_may_come_as_json_text(make):
    arguments = {"question": QUESTION, "image": as_url(marked()), "options": '["red", "blue"]'}
    assert make(preset="fast").as_tool().invoke(arguments).startswith("Answer: blue")


def test_no_base64_reaches_the_planner_and_a_compact_thread_stays_small(make):
    photo = marked("red") + bytes(1_000_000)
    call = AIMessage("", tool_calls=[{"id": name, "name": "shoot", "args": {}} for name in "ab"])
    results = [
        ToolMessage(json.dumps({"shot": as_url(photo)}), tool_call_id="a"),
        ToolMessage("Done.", tool_call_id="b", artifact=[marked("red")]),
    ]
    situ, saver = make(preset="fast"), SqliteSaver(sqlite3.connect(":memory:", check_same_thread=False))
    with FakePlanner() as planner:
        agent = agent_on(planner, situ, state_schema=CompactAgentState, checkpointer=saver)
        agent.invoke({"messages": [("user", "Shoot."), call, *results, ("user", QUESTION)]}, THREAD)
        assert agent.invoke({"messages": [QUESTION]}, THREAD)["messages"][-1].text.startswith("Answer: red")
    assert all(len(raw) < 5000 and raw.count(b"Attached image") == 2 for raw in planner.requests)
    assert len(saver.conn.serialize()) < 4 * len(photo)
