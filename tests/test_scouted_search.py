"""The search with a scout of the test's own: it proposes, and the model has the last word."""

import io
from dataclasses import dataclass

import pytest
from PIL import Image

from situ_agent import Box
from situ_agent.results import Plan
from situ_agent.scouts import Proposal
from tests.support.pictures import CORNER, EIGHT_K, OPTIONS, QUESTION, SPOT, marked

QWEN, SMALL = "Qwen/Qwen2.5-VL-7B", "SmolVLM"
ELSEWHERE = [Box(100, 100, 140, 140), Box(700, 100, 740, 140), Box(100, 700, 140, 740)]


@dataclass
class Pointer:
    """Proposes the same boxes for any image and any words, and is sure of them all."""

    boxes: list
    nbytes = 1

    def index(self, image):
        return self

    def propose(self, words):
        return [Proposal(box, 0.99 - rank / 100) for rank, box in enumerate(self.boxes)]


@pytest.mark.parametrize("boxes", [[CORNER.padded(20), *ELSEWHERE], ELSEWHERE], ids=["right", "wrong"])
def test_qwen_stays_within_its_budget(make, server, boxes):
    result = make(scouts=[Pointer(boxes)]).ask(marked("blue", EIGHT_K, CORNER), QUESTION, OPTIONS)
    assert (result.answer, result.path) == ("blue", "zoom") and result.evidence[0].iou(CORNER) > 0.9
    assert server.distinct_image_tokens() <= result.usage.image_tokens <= 27_000
    assert sum(seen.kind == "probe" for seen in server.requests) <= 4


def test_the_model_picks_among_the_proposals_and_a_small_one_sees_five_tiles(make, server):
    server.root = SMALL
    result = make(scouts=[Pointer([ELSEWHERE[0], SPOT, ELSEWHERE[1]])]).ask(marked(), QUESTION)
    assert (result.answer, result.status, result.evidence) == ("blue", "answered", [SPOT])
    assert next(c for c in result.candidates if c.rank == 1).view.scout_score == 0.98
    assert result.usage.image_tokens == 5 * 64


def test_fast_looks_at_one_proposal_if_that_shows_it(make, server):
    server.root = SMALL
    result = make(preset="fast", scouts=[Pointer([SPOT, *ELSEWHERE])]).ask(marked(), QUESTION)
    assert (result.answer, result.usage.image_tokens) == ("blue", 2 * 64)


def test_a_wider_look_at_the_best_proposal_spares_the_scan(make, server):
    server.root, beside = SMALL, Box(1200, 900, 1230, 930)
    result = make(paths=["presence"], scouts=[Pointer([beside])]).ask(marked(), "Is there a marker?")
    assert (result.answer, result.usage.image_tokens) == ("yes", 2 * 64)


@pytest.mark.parametrize("preset", ["default", "fast"])
def test_probes_find_what_the_scout_missed(make, server, preset):
    server.root = SMALL
    result = make(preset=preset, scouts=[Pointer(ELSEWHERE)]).ask(marked(), "Is there a marker?")
    assert result.answer == "yes" and result.evidence[0].overlap(SPOT)


@pytest.mark.parametrize("root", [QWEN, SMALL])
def test_a_sure_scout_does_not_make_a_thing_be_there(make, server, root):
    server.root = root
    result = make(scouts=[Pointer(ELSEWHERE)]).ask(marked(), "What colour is the giraffe?")
    assert (result.status, result.evidence) == ("not_found", [])
    assert len({jpeg for seen in server.requests for jpeg in seen.jpegs}) <= 11


def test_a_scout_that_fails_or_points_outside_the_image_costs_no_answer(make):
    result = make(scouts=[Pointer(None)]).ask(marked(), QUESTION)
    assert result.answer == "blue" and "A scout failed: TypeError" in result.notes[0]
    assert make(scouts=[Pointer([Box(5000, 0, 5100, 90)])]).ask(marked(), QUESTION).answer == "blue"


@pytest.mark.parametrize("thing", ["marker", "giraffe"])
def test_a_question_that_a_small_model_cannot_read_is_unsure(make, server, thing):
    server.root = SMALL
    plan = Plan(question=f"Welche Farbe hat {thing}?", targets=[thing], is_untranslated=True)
    result = make(scouts=[Pointer([SPOT])]).ask(marked(), plan.question, plan=plan)
    assert result.status == "unsure" and "English" in result.reason


def test_an_unchecked_reply_from_the_only_close_up_beats_a_guess_but_is_unsure(make, server):
    def is_blue(jpeg):
        return Image.open(io.BytesIO(jpeg)).resize((1, 1)).getpixel((0, 0))[2] > 190

    def script(seen):
        if not seen.jpegs:
            return "Refusal"
        return "Not yet dry paint." if seen.kind == "answer" and is_blue(seen.jpegs[-1]) else None

    server.root, server.script = SMALL, script
    plan = Plan(question=QUESTION, targets=["marker"])
    result = make(scouts=[Pointer([SPOT])]).ask(marked(box=SPOT.padded(30)), QUESTION, plan=plan)
    assert (result.answer, result.status) == ("Not yet dry paint.", "unsure")
