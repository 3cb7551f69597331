"""The geometry and cost of `default` and `fast`. A stand-in model says nothing about accuracy."""

import asyncio

import pytest

from situ_agent import Box
from situ_agent.perception.spatial import relation_in
from situ_agent.question import Question
from tests.support import eyes
from tests.support.pictures import CORNER, EIGHT_K, OPTIONS, QUESTION, encoded, marked, scene

PAIR = {"red": Box(200, 1500, 230, 1530), "blue": Box(2500, 300, 2530, 330)}


def eight_k():
    return marked("blue", EIGHT_K, CORNER)


def test_default_keeps_the_papers_views_within_its_budget(make, server):
    result = make().ask(eight_k(), QUESTION, OPTIONS)
    assert (result.answer, result.path) == ("blue", "zoom")
    assert result.evidence[0].iou(CORNER) > 0.9
    assert {c.path for c in result.candidates if c.rank} == {
        "direct",
        "draw_boxes",
        "grounding_crop",
        "grid_crop",
        "zoom",
    }
    assert [(4760, 2688)] in [seen.sizes for seen in server.of_kind("answer")]
    assert server.distinct_image_tokens() <= result.usage.image_tokens <= 40_800
    assert len({seen.headers["x-session-id"] for seen in server.requests if seen.jpegs}) == 1


WRONG_BOXES = "[[100, 100, 130, 130], [900, 500, 930, 530]]"


@pytest.mark.parametrize("reply", ["[]", "no idea", WRONG_BOXES])
def test_the_scan_finds_what_the_overview_missed(make, server, reply):
    server.script = lambda seen: reply if seen.kind == "locate" and seen.sizes[0][0] > 2000 else None
    result = make().ask(eight_k(), QUESTION, OPTIONS)
    assert result.answer == "blue" and result.evidence[0].iou(CORNER) > 0.9
    assert result.usage.image_tokens <= 40_800


def test_the_longest_search_by_boxes_is_five_rounds(make, server):
    server.script = lambda seen: WRONG_BOXES if seen.kind == "locate" and seen.sizes[0][0] > 1000 else None
    server.delay = 1.5
    assert make().ask(marked(), "The marker: its colour?").answer == "blue"
    assert server.of_kind("names") and server.rounds() <= 5


@pytest.mark.parametrize("root", ["Qwen/Qwen2.5-VL-7B", "acme/seer", "SmolVLM"])
def test_probes_alone_get_close_enough(make, server, root):
    server.root, server.script = root, lambda seen: "[]" if seen.kind == "locate" else None
    result = make().ask(eight_k(), QUESTION, OPTIONS)
    assert result.answer == "blue"
    assert result.evidence[0].overlap(CORNER) and result.evidence[0].long_side <= 400


def test_a_small_image_costs_one_request(make, server):
    assert make().ask(marked("red", (640, 480), Box(9, 9, 99, 99)), QUESTION).confidence > 0.8
    assert len(server.requests) == 1


def test_fast_stops_once_it_has_seen_the_object(make, server):
    result = make(preset="fast").ask(eight_k(), QUESTION, OPTIONS)
    assert result.answer == "blue" and result.usage.image_tokens <= 8160


def test_fast_does_not_stop_on_a_sure_overview_that_saw_nothing(make, server):
    def blind_overview(seen):
        if seen.sizes and seen.sizes[-1][0] > 2000:
            return "[]" if seen.kind == "locate" else eyes.said("A", 0.99999)
        return None

    server.script = blind_overview
    assert make(preset="fast").ask(eight_k(), QUESTION, OPTIONS).answer == "blue"


@pytest.mark.parametrize("budget", [2000, 8000, 20000])
@pytest.mark.parametrize("preset", ["default", "paper"])
def test_a_budget_is_honoured(make, server, preset, budget):
    result = make(preset=preset, budget=budget).ask(eight_k(), QUESTION, OPTIONS)
    assert server.distinct_image_tokens() <= result.usage.image_tokens <= budget
    assert result.answer == "blue" or preset == "paper" or budget < 8000


async def test_option_orders_share_one_search_and_send_the_same_bytes(make, server):
    await make().aask(marked(), QUESTION, OPTIONS)
    searches = len(server.of_kind("probe") + server.of_kind("locate"))
    pictures = {jpeg for seen in server.requests for jpeg in seen.jpegs}
    server.requests.clear()
    situ = make()
    results = await asyncio.gather(
        *(situ.aask(marked(), QUESTION, OPTIONS[n:] + OPTIONS[:n]) for n in range(4))
    )
    assert [result.choice for result in results] == ["C", "B", "A", "D"]
    assert len(server.of_kind("probe") + server.of_kind("locate")) == searches
    assert {jpeg for seen in server.requests for jpeg in seen.jpegs} == pictures


@pytest.mark.parametrize("preset", ["default", "fast"])
@pytest.mark.parametrize(
    ("question", "whole", "crop"),
    [
        ("How many markers are there?", "3", "1"),
        ("What season is it?", "winter", "summer"),
        ("Is there a giraffe?", "no", "yes"),
    ],
)
def test_a_sure_crop_does_not_answer_for_the_whole_image(make, server, preset, question, whole, crop):
    def script(seen):
        is_whole = abs(seen.markers.get("blue", [0])[0] - 1300 / 1600) < 0.005
        return (
            None if seen.kind != "answer" else eyes.said(whole, 0.7) if is_whole else eyes.said(crop, 0.9999)
        )

    server.script = script
    assert make(preset=preset).ask(marked(), question).answer == whole


def test_a_close_view_can_show_that_a_small_thing_is_there(make):
    assert make().ask(marked(), "Is there a marker?").answer == "yes"


@pytest.mark.parametrize("root", ["Qwen/Qwen2.5-VL-7B", "SmolVLM"])
@pytest.mark.parametrize(
    ("question", "options", "answer"),
    [
        ("Is the red marker on the left or right side of the blue marker?", ["right", "left"], "left"),
        ("Is the blue marker above or below the red marker?", None, "above"),
        ("Is the red marker to the right of the blue marker?", None, "no"),
    ],
)
def test_a_relation_comes_from_the_located_boxes(make, server, root, question, options, answer):
    server.root = root
    result = make().ask(encoded(scene((3000, 2000), **PAIR)), question, options)
    assert (result.answer, result.path) == (answer, "relation")
    assert all(any(box.overlap(marker) for box in result.evidence) for marker in PAIR.values())


def test_a_relation_is_less_sure_when_the_things_nearly_line_up(make):
    def uncertainty(gap):
        image = scene(red=(700, 200, 760, 260), blue=(700 + gap, 900, 760 + gap, 960))
        return (
            make(paths=["relation"])
            .ask(image, "Is the red marker left or right of the blue marker?")
            .uncertainty
        )

    assert uncertainty(2) > 0.5 > 0.01 > uncertainty(200)


def test_several_objects_are_shown_together_with_their_positions(make, server):
    make(paths=["zoom"]).ask(
        encoded(scene((3000, 2000), **PAIR)), "Is the red marker larger than the blue marker?"
    )
    (seen,) = server.of_kind("answer")
    assert (
        seen.markers["red"][0] < seen.markers["blue"][0] and seen.markers["red"][1] > seen.markers["blue"][1]
    )
    assert "red marker is centred 7% from the left edge and 76% from the top" in seen.text


@pytest.mark.parametrize(
    ("question", "options", "answer"),
    [
        (
            "Where is the cat relative to the dog?",
            ["above", "to the left", "to the right", "below"],
            "to the left",
        ),
        (
            "What is the position of the cat compared to the dog?",
            ["upper left", "lower left", "upper right"],
            "lower left",
        ),
        ("On which side of the dog is the cat?", None, "left"),
        (
            "Is the cat left or right of the dog?",
            ["The cat is right of the dog.", "The cat is left of the dog."],
            "The cat is left of the dog.",
        ),
        (
            "Is the cat left or right of the dog?",
            ["The dog is right of the cat.", "The dog is left of the cat."],
            None,
        ),
        ("Where is the cat relative to the dog?", ["left", "right", "behind"], None),
        ("Is the cat facing left or right of the dog?", None, None),
        ("Is the cat on the left or right of the dog, from the dog's perspective?", None, None),
        ("What colour is the cat to the left of the dog?", None, None),
        ("Is the cat to the left of the dog black?", None, None),
        ("Is the cat to the left of the dog black or white?", None, None),
        ("Is the cat under the table?", None, None),
        ("Is the animal on the left a dog?", None, None),
        ("Is the price of diesel higher than the price of petrol?", None, None),
    ],
)
def test_a_relation_abstains_on_what_it_does_not_fit(question, options, answer):
    relation = relation_in(Question.checked(question, options))
    chances = relation and relation.chances(Box(0, 100, 20, 120), Box(500, 0, 520, 20), blur=5)
    assert (chances and max(chances, key=chances.get)) == answer


def test_without_boxes_a_probes_yes_does_not_prove_that_a_thing_is_there(make, server):
    server.root = "acme/seer"
    assert make().ask(marked(), "Is there a marker?").path == "direct"
    assert len(server.requests) == 1


@pytest.mark.parametrize("fault", ["slow", "unreadable"])
def test_one_bad_tile_does_not_cost_the_search(make, server, fault):
    def is_bad(seen):
        return seen.kind == "probe" and not seen.markers

    if fault == "slow":
        server.delay = lambda seen: 60 if is_bad(seen) else 0
    else:
        server.script = lambda seen: "Plain grey." if is_bad(seen) else None
    result = make(paths=["zoom"]).ask(marked(), QUESTION, timeout=6)
    assert (result.answer, bool(result.notes)) == ("blue", fault == "slow")
