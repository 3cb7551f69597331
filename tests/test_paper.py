"""The paper's recipe and the graph that runs it, through the real ChatOpenAI."""

import json
import math
import random

import pytest
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.prebuilt import ToolNode
from PIL import ImageOps

from situ_agent import Box, Result, Situ, SituError, VisionModel, action
from tests.support import eyes
from tests.support.pictures import CORNER, EIGHT_K, OPTIONS, QUESTION, SPOT, as_url, encoded, marked, scene
from tests.support.server import FakeVllm, Refusal


def by_path(result):
    return {candidate.path: candidate for candidate in result.candidates}


def test_a_small_marker_in_8k_is_boxed_and_read_from_a_2x_crop(make, server):
    result = make(preset="paper").ask(marked("blue", EIGHT_K, CORNER), QUESTION, OPTIONS)
    paths = by_path(result)
    assert list(paths) == ["direct", "draw_boxes", "grounding_crop", "grid_crop"]
    assert (result.answer, result.choice, result.path, paths["direct"].answer) == (
        "blue",
        "C",
        "grounding_crop",
        "grey",
    )
    assert result.evidence[0].iou(CORNER) > 0.6
    assert paths["grounding_crop"].view.regions == (Box(3840, 2160, 7680, 4320),)
    assert sorted(seen.sizes[0] for seen in server.of_kind("answer")) == [(3836, 2156)] + [(4760, 2688)] * 3
    assert {
        (seen.body["n"], seen.body["seed"], seen.body["top_logprobs"]) for seen in server.of_kind("answer")
    } == {(5, 0, 6)}
    assert (len(server.of_kind("locate")), len(server.of_kind("probe"))) == (1, 4)
    assert result.usage.requests == len(server.requests)


def test_the_grounding_crop_doubles_the_targets_size(make, server):
    make(preset="paper", paths=["grounding_crop"]).ask(marked(), QUESTION)
    (seen,) = server.of_kind("answer")
    x1, _, x2, _ = seen.markers["blue"]
    assert seen.sizes == [(1596, 1204)]
    assert (x2 - x1) * 1596 == pytest.approx(2 * SPOT.width, abs=2)


def test_the_grid_composes_each_objects_cell_in_order(make, server):
    image = scene(red=(100, 1000, 150, 1050), blue=(1400, 100, 1450, 150))
    result = make(preset="paper", paths=["grid_crop"]).ask(
        image, "Which is larger, the blue marker or the red marker?"
    )
    markers = server.of_kind("answer")[0].markers
    assert set(result.evidence) == {Box(0, 600, 800, 1200), Box(800, 0, 1600, 600)}
    assert markers["red"][0] < markers["blue"][0] and markers["red"][1] > markers["blue"][1]


def test_uncertainty_is_the_mean_entropy_without_the_end_token(make, server):
    halves = ("dark", {"dark": 1 / 2, "pale": 1 / 4, "a": 1 / 8, "b": 1 / 16, "c": 1 / 16, "d": 1e-9})
    server.script = lambda seen: [halves, (" red", {" red": 0.5, " blue": 0.5})]
    result = make(preset="paper", paths=["direct"]).ask(marked(), QUESTION)
    assert result.uncertainty == pytest.approx((1.875 + 1) / 2 * math.log(2))


def test_an_unlucky_sample_does_not_speak_for_its_view(make, server):
    first = {"A": 0.7, "B": 0.3}
    body = {"max_tokens": 9, "logprobs": True}
    # The unlucky letter is followed by a sure full stop, which lowers its mean entropy.
    samples = [[("B", first), (".", {".": 1.0})], *[[("A", first)]] * 4]
    server.script = lambda seen: {"choices": [server._choice(i, s, body) for i, s in enumerate(samples)]}
    assert make(preset="paper", paths=["direct"]).ask(marked(), QUESTION, OPTIONS).choice == "A"


def test_no_path_waits_for_another(make, server):
    server.delay = lambda seen: 1.5 if seen.kind == "locate" else 0.2
    make(preset="paper").ask(marked(), QUESTION)
    (locate,) = server.of_kind("locate")
    assert sum(seen.ended < locate.ended for seen in server.of_kind("answer")) == 2
    assert server.most_in_flight() >= 3


def test_the_result_does_not_depend_on_which_path_finishes_first(make, server):
    server.script = lambda seen: eyes.said(f"view{len(seen.jpegs[0])}") if seen.kind == "answer" else None
    outcomes = set()
    for seed in range(4):
        dice = random.Random(seed)
        server.delay = lambda seen, dice=dice: dice.random() / 8
        outcomes.add(make(preset="paper").ask(marked(), QUESTION).model_dump_json(exclude={"usage"}))
    assert len(outcomes) == 1


def refuse(seen):
    raise Refusal(400, "bad image")


@pytest.mark.parametrize(
    ("reply", "status"),
    [(lambda seen: "[]", "not_found"), (lambda seen: "Hmm [x1]", "unusable"), (refuse, "failed")],
)
def test_a_path_that_ends_early_is_recorded_and_the_others_decide(make, server, reply, status):
    server.script = lambda seen: reply(seen) if seen.kind == "locate" else None
    result = make(preset="paper").ask(marked(), QUESTION)
    assert [c.status for c in result.candidates] == ["answered", status, status, "answered"]
    assert by_path(result)["draw_boxes"].error
    assert bool(result.notes) == (status != "not_found")


def test_the_drawing_shows_the_fan_out_the_tool_nodes_and_the_reducer(make):
    graph = make(preset="paper").graph
    edges = {(edge.source, edge.target, edge.conditional) for edge in graph.get_graph().edges}
    for path in ("direct", "draw_boxes", "grounding_crop", "grid_crop"):
        assert {("prepare", path, True), (path, "entropy_reducer", False)} <= edges
    tools = [
        name for name, node in graph.get_graph(xray=True).nodes.items() if isinstance(node.data, ToolNode)
    ]
    assert tools == ["draw_boxes:draw_boxes", "grounding_crop:grounding_crop", "grid_crop:grid_crop"]


async def test_the_graph_runs_sync_and_async_with_plain_json_out(make):
    graph, asked = make().graph, {"image": as_url(marked()), "question": QUESTION, "options": OPTIONS}
    for output in (graph.invoke(asked), await graph.ainvoke(asked)):
        assert Result.model_validate(json.loads(json.dumps(output))["result"]).answer == "blue"


def test_on_a_thread_a_turn_sees_nothing_of_the_last(make):
    graph = make().graph.builder.compile(checkpointer=InMemorySaver())
    thread = {"configurable": {"thread_id": "1"}}
    first = graph.invoke({"image": as_url(marked("blue")), "question": QUESTION, "options": OPTIONS}, thread)[
        "result"
    ]
    second = graph.invoke({"image": as_url(encoded(scene())), "question": QUESTION}, thread)["result"]
    assert (first["answer"], second["answer"], second["choice"]) == ("blue", "grey", None)
    assert "blue" not in json.dumps([c["answer"] for c in second["candidates"]])


def test_an_interrupted_question_resumes_on_a_new_situ(make):
    saver, thread = InMemorySaver(), {"configurable": {"thread_id": "1"}}
    asked = {"image": as_url(marked()), "question": QUESTION, "options": OPTIONS}
    make().graph.builder.compile(checkpointer=saver, interrupt_after=["prepare"]).invoke(asked, thread)
    assert make().graph.builder.compile(checkpointer=saver).invoke(None, thread)["result"]["choice"] == "C"


@pytest.mark.parametrize(
    ("root", "convention", "patch"),
    [
        ("Qwen/Qwen2.5-VL-3B", "pixels", 28),
        ("Qwen/Qwen2-VL-7B", "thousandths", 28),
        ("Qwen/Qwen3-VL-8B", "thousandths", 32),
        ("OpenGVLab/InternVL3_5-8B", "thousandths", 28),
        ("zai-org/GLM-4.5V", "thousandths", 28),
        ("google/gemma-4-31B-it", "y_first", 28),
    ],
)
def test_each_familys_boxes_land_on_the_marker(root, convention, patch):
    with FakeVllm(root=root, convention=convention, patch=patch) as server:
        result = Situ(VisionModel.connect(server.url), preset="paper", paths=["grounding_crop"]).ask(
            marked(), QUESTION
        )
    assert result.evidence[0].iou(SPOT) > 0.8


@pytest.mark.parametrize("root", ["acme/seer-9b", "HuggingFaceTB/SmolVLM-500M-Instruct"])
def test_a_model_without_a_known_box_convention_locates_by_probes(make, server, root):
    server.root = root
    result = make(preset="paper").ask(marked(), QUESTION, OPTIONS)
    assert [c.status for c in result.candidates] == ["answered"] * 4
    assert by_path(result)["grounding_crop"].boxes[0].contains(SPOT)
    assert not server.of_kind("locate")


def test_the_family_can_be_named(server):
    server.root = "acme/seer-9b"
    situ = Situ(VisionModel.connect(server.url, family="qwen2.5-vl"), paths=["object_shrink"])
    assert situ.ask(marked(), QUESTION).evidence[0].iou(SPOT) > 0.8


def test_a_users_chat_model_lends_its_address_key_and_headers(server):
    server.api_key = "their-key"
    chat = ChatOpenAI(
        base_url=server.url,
        api_key="their-key",
        default_headers={"X-Team": "a"},
        streaming=True,
        max_tokens=5,
    )
    assert Situ(VisionModel.from_chat_model(chat)).ask(marked(), QUESTION).answer == "blue"
    assert {(seen.headers["x-team"], seen.body["stream"]) for seen in server.requests} == {("a", False)}
    assert (chat.streaming, chat.max_tokens) == (True, 5)


def test_the_extended_actions(make):
    paths = by_path(
        make(preset="paper", paths=["quadrant", "object_shrink", "contrast"]).ask(marked(), QUESTION)
    )
    assert paths["quadrant"].view.regions == (Box(800, 600, 1600, 1200),)
    assert paths["object_shrink"].view.bounds.iou(SPOT.padded(3)) > 0.8
    assert (paths["quadrant"].answer, paths["object_shrink"].answer, paths["contrast"].view.contrast) == (
        "blue",
        "blue",
        1.5,
    )


def test_boxes_of_a_chained_path_are_in_original_pixels(make):
    result = make(preset="paper", paths=["contrast+grid_crop+quadrant+grounding_crop+draw_boxes"]).ask(
        marked(), QUESTION
    )
    assert result.evidence[0].iou(SPOT) > 0.9


@action
def negative(view, scene):
    return view.filtered(ImageOps.invert).describe("Colours are {inverted}.")


@action
async def broken(view, scene):
    raise KeyError("oops")


def test_a_users_action_changes_pixels_and_adds_text(make, server):
    result = make(paths=[broken, "zoom+negative"]).ask(marked("blue"), QUESTION)
    assert result.answer == "yellow"
    assert all("Colours are {inverted}." in seen.text for seen in server.of_kind("answer"))
    assert (result.candidates[0].status, result.candidates[0].error) == ("failed", "KeyError: 'oops'")


def test_a_users_selector_decides(make):
    situ = make(preset="paper", selector=lambda candidates: max(candidates, key=lambda c: c.uncertainty))
    assert situ.ask(marked(), QUESTION).path == "direct"


@pytest.mark.parametrize(
    ("preset", "samples", "reasons"),
    [
        ("plain", 1, False),
        ("chain_of_thought", 1, True),
        ("best_of_n", 8, False),
        ("self_consistency", 8, True),
    ],
)
def test_the_baselines_make_one_request(make, server, preset, samples, reasons):
    result = make(preset=preset, samples=samples).ask(marked(box=Box(0, 0, 99, 99)), QUESTION, OPTIONS)
    (seen,) = server.requests
    assert (result.answer, seen.body.get("n", 1), "step by step" in seen.text) == ("blue", samples, reasons)
    assert "".join(token.text for token in result.candidates[0].samples[0].tokens).strip() == "C"


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"preset": "best"}, "Unknown preset"),
        ({"paths": ["zoom+nope"]}, "Unknown action 'nope'"),
        ({"paths": ["direct"] * 33}, "limit"),
        ({"selector": "mine"}, "Unknown selector"),
        ({"timeout": 0}, "timeout"),
    ],
)
def test_bad_settings_are_refused_when_situ_is_built(make, settings, cause):
    with pytest.raises(SituError, match=cause):
        make(**settings)


@pytest.mark.parametrize(
    ("question", "options", "cause"),
    [
        ("  ", None, "question is empty"),
        ("x" * 8001, None, "8000 characters"),
        (QUESTION, ["Red", "red "], "Duplicate options"),
        (QUESTION, ["red", ""], "empty"),
        (QUESTION, "red", "list"),
        (QUESTION, list(map(str, range(27))), "limit of 26"),
    ],
)
def test_a_bad_question_is_refused_with_its_cause(make, server, question, options, cause):
    with pytest.raises(SituError, match=cause):
        make().ask(marked(), question, options)
    assert not server.requests
