"""The geometry and cost of `default` and `fast`. A stand-in model says nothing about accuracy."""

import asyncio

import pytest

from situ_agent import Box
from tests.support import eyes
from tests.support.pictures import CORNER, EIGHT_K, OPTIONS, PAIR, QUESTION, SPOT, encoded, marked, scene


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
    assert server.of_kind("plan") and server.rounds() <= 5


@pytest.mark.parametrize("root", ["Qwen/Qwen2.5-VL-7B", "acme/seer", "SmolVLM"])
def test_probes_alone_get_close_enough(make, server, root):
    server.root, server.script = root, lambda seen: "[]" if seen.kind == "locate" else None
    result = make().ask(eight_k(), QUESTION, OPTIONS)
    assert result.answer == "blue"
    assert result.evidence[0].overlap(CORNER) and result.evidence[0].long_side <= 400


def test_a_small_image_costs_one_look(make, server):
    assert make().ask(marked("red", (640, 480), Box(9, 9, 99, 99)), QUESTION).confidence > 0.8
    assert [seen.kind for seen in server.requests] == ["plan", "answer"]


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
def test_a_question_about_the_scene_is_not_searched(make, server, preset):
    make(preset=preset).ask(marked(), "What season is it?")
    assert [seen.kind for seen in server.requests if seen.jpegs] == ["answer"]


@pytest.mark.parametrize("preset", ["default", "fast"])
@pytest.mark.parametrize("root", ["Qwen/Qwen2.5-VL-7B", "SmolVLM"])
class TestThingsThatMayNotBeThere:
    def test_a_close_up_says_yes(self, make, server, root, preset):
        server.root = root
        result = make(preset=preset).ask(marked(), "Is there a marker?")
        assert (result.answer, result.status, result.path) == ("yes", "answered", "presence")
        assert result.evidence[0].overlap(SPOT)

    def test_a_sure_yes_from_afar_does_not(self, make, server, root, preset):
        server.root = root
        server.script = lambda seen: eyes.said("yes", 0.9999) if seen.kind == "answer" else None
        result = make(preset=preset).ask(marked(), "Is there a giraffe?")
        assert (result.answer, result.status, result.evidence) == ("no", "answered", [])

    def test_a_detail_of_what_is_not_there_is_not_found(self, make, server, root, preset):
        server.root = root
        result = make(preset=preset).ask(marked(), "What colour is the giraffe?")
        assert (result.status, result.evidence) == ("not_found", [])

    def test_where_is_a_place_in_words_with_its_box(self, make, server, root, preset):
        server.root = root
        result = make(preset=preset).ask(marked(), "Where is the marker?")
        assert (result.answer, result.status) == ("bottom right", "answered")
        assert result.evidence[0].overlap(SPOT)


def test_one_wide_tiles_yes_does_not_prove_that_a_thing_is_there(make, server):
    lies = iter([[eyes.one_of("Yes", 0.99, ["No"])]])
    server.root, server.script = "acme/seer", lambda seen: next(lies, None) if seen.kind == "probe" else None
    assert make().ask(marked(), "Is there a giraffe?", ["Yes", "No"]).choice == "B"


@pytest.mark.parametrize("question", ["Is there a marker?", "What colour is the marker?"])
def test_what_a_search_with_gaps_missed_is_unsure(make, server, question):
    server.root = "acme/seer"
    server.script = lambda seen: "Blue." if seen.kind == "probe" and seen.markers else None
    result = make().ask(marked(), question)
    assert result.status == "unsure" and "incomplete" in result.notes[0]


def test_several_objects_are_shown_together_with_their_positions(make, server):
    make(paths=["zoom"]).ask(
        encoded(scene((3000, 2000), **PAIR)), "Is the red marker larger than the blue marker?"
    )
    (seen,) = server.of_kind("answer")
    assert (
        seen.markers["red"][0] < seen.markers["blue"][0] and seen.markers["red"][1] > seen.markers["blue"][1]
    )
    assert "red marker is centred 7% from the left edge and 76% from the top" in seen.text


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
