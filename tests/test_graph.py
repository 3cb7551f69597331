"""LangGraph's own features, on `situ.graph.builder` and on a parent graph."""

import asyncio
import json
import sqlite3
from dataclasses import replace

import pytest
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage
from langgraph.cache.memory import InMemoryCache
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph.state import CompiledStateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import CachePolicy, Command, RetryPolicy, interrupt

from situ_agent import Box, Effort, Path, Preset, SituError, Stage, action
from situ_agent.errors import Unavailable
from tests.support.graphs import THREAD, around
from tests.support.pictures import OPTIONS, QUESTION, SPOT, as_url, asking, encoded, marked, scene
from tests.support.server import Refusal

ASKED = {"image": as_url(marked()), "question": QUESTION}
MESSAGES = {"messages": [asking(QUESTION, marked())]}
PAIR = as_url(encoded(scene(red=(100, 100, 130, 130), blue=SPOT)))


def sqlite():
    return SqliteSaver(sqlite3.connect(":memory:", check_same_thread=False))


def with_policy(builder, **policy):
    builder.nodes = {name: replace(node, **policy) for name, node in builder.nodes.items()}
    return builder


def outage(seen):
    raise Refusal(503)


@action
def point(view, scene):
    return view.crop(Box(*interrupt("Where is it?")))


def test_the_graph_is_what_compile_returned(make):
    assert type(make().graph) is CompiledStateGraph


@pytest.mark.parametrize("durability", ["sync", "async", "exit"])
@pytest.mark.filterwarnings("error::UserWarning")
async def test_every_durability_mode_answers(make, durability):
    situ = make(preset="fast")
    call = {"type": "tool_call", "id": "1", "name": "ask_about_image", "args": {"question": QUESTION}}
    calling = {"messages": [*MESSAGES["messages"], AIMessage("", tool_calls=[call])]}

    def with_ask(state):
        return {"messages": [AIMessage(situ.ask(marked(), QUESTION).answer)]}

    for build, given in (
        (lambda saver: situ.graph.builder.compile(saver), ASKED),
        (lambda saver: around(situ.as_node(), saver), MESSAGES),
        (lambda saver: around(ToolNode([situ.as_tool()]), saver), calling),
        (lambda saver: around(with_ask, saver), MESSAGES),
    ):
        outputs = [build(sqlite()).invoke(given, THREAD, durability=durability)]
        async with AsyncSqliteSaver.from_conn_string(":memory:") as saver:
            outputs.append(await build(saver).ainvoke(given, THREAD, durability=durability))
        for output in outputs:
            assert "blue" in (
                output["result"]["answer"] if "result" in output else output["messages"][-1].text
            )


def test_a_node_cache_saves_requests_and_never_mixes_up_images(make, server, tmp_path):
    builder = with_policy(
        make(preset="fast", allow_folders=[tmp_path]).graph.builder, cache_policy=CachePolicy()
    )
    graph, file = builder.compile(cache=InMemoryCache()), tmp_path / "photo.jpg"
    for colour, is_cached in (("blue", False), ("red", False), ("blue", True)):
        file.write_bytes(marked(colour))
        for image in (as_url(marked(colour)), str(file)):
            server.requests.clear()
            assert graph.invoke({"image": image, "question": QUESTION})["result"]["answer"] == colour
            assert bool(server.requests) != is_cached


@pytest.mark.parametrize("is_parent", [False, True])
async def test_an_interrupt_in_an_action_pauses_and_resumes_on_a_new_situ(make, server, is_parent):
    def graph(saver):
        situ = make(paths=["direct", point])
        return around(situ.as_node(style="brief"), saver) if is_parent else situ.graph.builder.compile(saver)

    given, pointed = MESSAGES if is_parent else ASKED, Command(resume=list(SPOT.padded(20)))
    for is_async in (False, True):
        server.requests.clear()
        saver = InMemorySaver() if is_async else sqlite()

        async def run(input, saver=saver, is_async=is_async):
            return (
                await graph(saver).ainvoke(input, THREAD) if is_async else graph(saver).invoke(input, THREAD)
            )

        assert [each.value for each in (await run(given))["__interrupt__"]] == ["Where is it?"]
        output = await run(pointed)
        result = output["messages"][-1].response_metadata["situ"] if is_parent else output["result"]
        assert (result["answer"], result["path"]) == ("blue", "point")
        assert len(server.of_kind("answer")) == 2
        assert result["usage"]["requests"] == len(server.requests)
        assert result["usage"]["image_tokens"] == server.distinct_image_tokens()


def test_two_tool_calls_that_pause_each_resume_their_own_question(make):
    @action
    def confirm(view, scene):
        interrupt(scene.question.text)
        return view

    calls = [
        {"type": "tool_call", "id": colour, "name": "confirm_then_zoom", "args": {"question": question}}
        for colour in ("red", "blue")
        for question in [f"What colour is the {colour} marker?"]
    ]
    graph = around(ToolNode([make().as_tool(Path([confirm, "zoom"]))]), InMemorySaver())
    asked = {"role": "user", "content": [{"type": "image", "url": PAIR}]}
    output = graph.invoke({"messages": [asked, AIMessage("", tool_calls=calls)]}, THREAD)
    # LangGraph numbers a node's subgraphs as they start, so calls that swap places pause once more.
    for _ in range(12):
        if paused := output.get("__interrupt__"):
            output = graph.invoke(Command(resume={each.id: "yes" for each in paused}), THREAD)
    assert [(m.tool_call_id, m.artifact["answer"]) for m in output["messages"][2:]] == [
        ("red",) * 2,
        ("blue",) * 2,
    ]


def test_an_interrupt_without_a_graph_names_the_fix(make):
    with pytest.raises(SituError, match="checkpointed graph"):
        make(paths=[point]).ask(marked(), QUESTION)


def test_after_a_resume_on_a_new_situ_usage_covers_the_whole_question(make, server):
    saver = InMemorySaver()
    paused = make().graph.builder.compile(saver, interrupt_before=["entropy_reducer"])
    assert not paused.invoke(ASKED | {"options": OPTIONS}, THREAD)["result"]
    assert paused.get_state(THREAD).next == ("entropy_reducer",) and (sent := len(server.requests)) > 10
    json.dumps(paused.get_state(THREAD).values)
    result = make().graph.builder.compile(saver).invoke(None, THREAD)["result"]
    assert (result["choice"], result["usage"]["requests"], len(server.requests)) == ("C", sent, sent)
    assert (
        result["usage"]["image_tokens"] >= server.distinct_image_tokens() and result["usage"]["seconds"] > 0
    )


@pytest.mark.parametrize(
    "pause",
    [
        {"interrupt_before": ["prepare"]},
        {"interrupt_after": ["prepare"]},
        {"interrupt_after": ["plan"]},
        {"interrupt_before": ["entropy_reducer"]},
    ],
    ids=str,
)
def test_update_state_counts_and_keeps_the_options(make, pause):
    graph = make(paths=["zoom"]).graph.builder.compile(InMemorySaver(), **pause)
    graph.invoke({"image": PAIR, "question": "What colour is the blue marker?", "options": OPTIONS}, THREAD)
    graph.update_state(THREAD, {"question": "What colour is the red marker?"})
    result = graph.invoke(None, THREAD)["result"]
    assert (result["answer"], result["choice"]) == ("red", "B")


def test_a_refused_turns_options_do_not_reach_the_next(make):
    graph = make(preset="plain").graph.builder.compile(InMemorySaver())
    with pytest.raises(SituError, match="not an image"):
        graph.invoke({"image": b"text", "question": QUESTION, "options": OPTIONS}, THREAD)
    assert graph.invoke(ASKED, THREAD)["result"]["choice"] is None


@pytest.mark.parametrize("is_parent", [False, True])
def test_a_failed_request_is_sent_again_on_a_resume(make, server, is_parent):
    situ = make(preset="plain")
    graph = around(situ.as_node(), sqlite()) if is_parent else situ.graph.builder.compile(sqlite())
    server.script = outage
    with pytest.raises(Unavailable):
        graph.invoke(MESSAGES if is_parent else ASKED, THREAD)
    server.script = lambda seen: "blue"
    output = graph.invoke(None, THREAD)
    assert "blue" in (output["messages"][-1].text if is_parent else output["result"]["answer"])


@pytest.mark.parametrize("by", ["resume", "retry"])
def test_after_an_outage_the_plan_and_every_stage_are_tried_again(make, server, by):
    messages = [asking("Keep it.", marked("red")), AIMessage("Kept."), asking("And this.", marked())]
    asked = {"messages": [*messages, AIMessage("Kept."), "What colour is the marker in the first photo?"]}

    def mend(error):
        server.script = lambda seen: None
        return True

    policy = RetryPolicy(retry_on=mend, initial_interval=0.01) if by == "retry" else None
    graph, server.script = around(make(preset="fast").as_node(), sqlite(), retry_policy=policy), outage
    if by == "resume":
        with pytest.raises(Unavailable) as caught:
            graph.invoke(asked, THREAD)
        mend(caught.value)
        asked = None
    result = graph.invoke(asked, THREAD)["messages"][-1].response_metadata["situ"]
    assert (result["answer"], result["status"], result["notes"]) == ("red", "answered", [])


def test_a_node_cache_does_not_keep_a_failed_search(make, server):
    graph = with_policy(make().graph.builder, cache_policy=CachePolicy()).compile(cache=InMemoryCache())
    server.script = lambda seen: "" if seen.kind in ("locate", "probe") else None
    assert [graph.invoke(ASKED)["result"]["status"] for _ in range(2)] == ["unsure"] * 2
    server.script = lambda seen: None
    assert graph.invoke(ASKED)["result"]["answer"] == "blue"


def test_each_image_gets_the_reply_to_its_own_interrupt(make):
    slow = []

    @action
    async def label(view, scene):
        await asyncio.sleep(0.2 * (view.image in slow))
        return view.describe(interrupt(view.image))

    graph = make(preset="plain", paths=[label]).graph.builder.compile(InMemorySaver())
    output = graph.invoke({"image": [marked(), marked("red")], "question": QUESTION}, THREAD)
    while "__interrupt__" in output:
        slow[:] = [output["__interrupt__"][0].value]
        output = graph.invoke(Command(resume=slow[0]), THREAD)
    views = [candidate["view"] for candidate in output["result"]["candidates"]]
    assert len(views) == 2 and all(view["description"] == view["image"] for view in views)


def test_paths_with_the_same_actions_for_other_kinds_both_stay(make):
    paths = [Path(["zoom"], kinds=["detail"]), Path(["zoom"], kinds=["where"])]
    assert make(paths=paths).ask(marked(), QUESTION).answer == "blue"


@pytest.mark.parametrize("failures", [8, 1000])
def test_a_retry_policy_sends_again_and_gives_up(make, server, failures):
    policy = RetryPolicy(retry_on=Unavailable, initial_interval=0.01, jitter=False, max_attempts=2)
    graph = with_policy(make(preset="plain").graph.builder, retry_policy=policy).compile()
    server.script = lambda seen: outage(seen) if len(server.requests) <= failures else "blue"
    if failures == 8:
        assert graph.invoke(ASKED)["result"]["answer"] == "blue"
    else:
        with pytest.raises(Unavailable):
            graph.invoke(ASKED)
        assert len(server.requests) == 12


def test_the_drawing_shows_the_tool_nodes_that_run(make):
    class Tools(BaseCallbackHandler):
        ran = ()

        def on_tool_start(self, serialized, input_str, *, metadata, **kwargs):
            self.ran += ((metadata["langgraph_node"], serialized["name"]),)

    situ, tools, names = make(preset="paper"), Tools(), ["draw_boxes", "grid_crop", "grounding_crop"]
    edges = {(edge.source, edge.target, edge.conditional) for edge in situ.graph.get_graph().edges}
    for path in ("direct", *names):
        assert {("prepare", path, True), (path, "entropy_reducer", False)} <= edges
    for graph in (situ.graph, situ.graph.builder.compile(InMemorySaver()), around(situ.as_node())):
        drawn = graph.get_graph(xray=True).nodes.values()
        assert sorted(node.data.name for node in drawn if isinstance(node.data, ToolNode)) == names
    situ.ask(marked(), QUESTION, config={"callbacks": [tools]})
    assert sorted(tools.ran) == [(name, name) for name in names]


def described_as(text, name="labelled"):
    def function(view, scene):
        return view.describe(text)

    function.__name__ = name
    return action(function)


def test_two_actions_with_one_name_are_two_actions(make):
    first, second = described_as("first"), described_as("second")

    def ran(situ):
        return [(c.path, c.view.description) for c in situ.ask(marked(), QUESTION).candidates]

    by_name = make(preset="plain", paths=["labelled"])
    described_as("third")
    assert ran(make(preset="plain", paths=[first])) == [("labelled", "first")]
    assert ran(make(preset="plain", paths=[first, second])) == [
        ("labelled", "first"),
        ("labelled_2", "second"),
    ]
    assert ran(by_name) == [("labelled", "second")]


@pytest.mark.parametrize("name", ["plan", "prepare", "answer", "image"])
def test_an_action_may_have_the_name_of_a_node_or_a_key(make, name):
    assert make(paths=[described_as("mine", name)]).ask(marked(), QUESTION).path == name


def test_a_preset_is_built_from_exported_parts(make, server):
    stages = [
        Stage(["overview"], enough=0.99),
        Stage([Path(["contrast", "zoom"], kinds=["detail"])], Effort()),
    ]
    result = make(preset=Preset("mine", stages)).ask(marked(), QUESTION)
    assert (result.answer, result.path, result.preset) == ("blue", "contrast+zoom", "mine")


def test_a_parents_recursion_limit_is_for_its_own_steps(make):
    output = around(make(preset="fast").as_node(style="brief")).invoke(MESSAGES, {"recursion_limit": 3})
    assert output["messages"][-1].text == "blue"


def test_a_thread_of_the_graph_stores_its_image_no_more_than_twice(make):
    saver, image = sqlite(), as_url(marked() + bytes(1_000_000))
    make(preset="fast").graph.builder.compile(saver).invoke({"image": image, "question": QUESTION}, THREAD)
    assert len(saver.conn.serialize()) < 2.3 * len(image)


def test_a_failed_search_is_noted_and_not_remembered(make, server):
    situ, server.script = make(), lambda seen: "" if seen.kind in ("locate", "probe") else None
    failed = situ.ask(marked(), QUESTION)
    assert failed.status == "unsure" and "search was incomplete" in failed.notes[0]
    server.script = lambda seen: None
    mended = situ.ask(marked(), QUESTION)
    assert (mended.answer, mended.notes) == ("blue", [])
