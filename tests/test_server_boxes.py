"""Boxes stay right when a server resizes images, or serves another model after a restart."""

import itertools
import math

import pytest

from situ_agent import Box, SituError, VisionModel, cli
from situ_agent.models import FAMILIES
from situ_agent.models.served.frames import frame_of
from tests.support.pictures import QUESTION, marked
from tests.support.requests import complete, locating
from tests.support.server import Refusal, resized

MARKER = Box(1300, 900, 1360, 960)
QWEN3 = {"root": "Qwen/Qwen3-VL-8B-Instruct", "convention": "thousandths", "patch": 32}
QWEN25 = {"root": "Qwen/Qwen2.5-VL-7B-Instruct", "convention": "pixels", "patch": 28}


@pytest.fixture
def situ(make):
    return make(preset="paper", paths=["grounding_crop"])


def located(situ, size=(1600, 1200), box=MARKER):
    return situ.ask(marked("blue", size, box), QUESTION).evidence[0]


@pytest.mark.parametrize("itemises", [False, True])
def test_boxes_land_on_a_server_that_shrinks_images(situ, server, itemises):
    server.max_pixels, server.itemises_tokens = 1_000_000, itemises
    assert located(situ, (2000, 1500)).iou(MARKER) > 0.85
    first, *_, last = server.requests
    assert first.sizes != first.frames and last.sizes == last.frames


@pytest.mark.parametrize("itemises", [False, True])
def test_boxes_land_on_a_server_that_enlarges_images(situ, server, itemises):
    server.min_pixels, server.itemises_tokens = 401_408, itemises
    marker = Box(200, 200, 260, 260)
    assert located(situ, (448, 448), marker).iou(marker) > 0.9


@pytest.mark.parametrize("added_tokens", [0, 70, 400])
@pytest.mark.parametrize("prompt", ["Find the marker. List its bbox.", "找到标记。" * 30 + "bbox"])
@pytest.mark.parametrize("setting", [{}, {"max_pixels": 600_000}, {"min_pixels": 1_200_000}])
def test_the_frame_is_exact_whatever_else_is_in_the_prompt(server, setting, prompt, added_tokens):
    vars(server).update(setting, added_tokens=added_tokens)
    reply = complete(VisionModel.connect(server.url), locating((1120, 756), prompt))
    assert reply.frame == server.requests[0].frames[0]
    assert reply.requests == len(server.requests)


def test_a_server_that_leaves_images_alone_gets_no_further_request(server):
    model = VisionModel.connect(server.url)
    assert [complete(model, locating((side, side))).requests for side in (448, 672, 1792)] == [1, 1, 1]


@pytest.mark.parametrize("markers", [0, 2])
def test_a_token_count_gives_the_size_that_qwen_resizes_to(markers):
    sides = range(16 * 28, 170 * 28, 11 * 28)
    for size, pixels in itertools.product(itertools.product(sides, sides), (401_408, 1_000_000, 3_211_264)):
        seen = resized(size, pixels, pixels)
        assert frame_of(size, math.prod(seen) // 28**2 + markers, FAMILIES["qwen2.5-vl"]) == seen


@pytest.mark.parametrize("usage", [None, {"prompt_tokens": 0}, {"prompt_tokens": 258}])
def test_without_a_count_of_image_tokens_no_box_is_trusted(make, server, usage):
    server.max_pixels, server.rewrite = 1_000_000, lambda reply: reply | {"usage": usage}
    result = make(preset="paper").ask(marked("blue", (2000, 1500), MARKER), QUESTION)
    statuses = {candidate.path: candidate.status for candidate in result.candidates}
    assert (statuses["draw_boxes"], statuses["grounding_crop"]) == ("unusable", "unusable")


def test_the_check_names_a_server_that_enlarges(server, capsys):
    server.min_pixels = 401_408
    assert cli.run(["check", "--base-url", server.url]) == 0
    assert "min_pixels" in capsys.readouterr().out


def test_boxes_in_thousandths_need_no_count(situ, server):
    vars(server).update(QWEN3, max_pixels=1_000_000, reports_usage=False)
    assert located(situ).iou(MARKER) > 0.85


@pytest.mark.parametrize(("before", "after"), [(QWEN25, QWEN3), (QWEN3, QWEN25)])
def test_another_model_behind_the_alias_is_noticed(situ, server, before, after):
    for model in (before, after):
        vars(server).update(model)
        assert located(situ).iou(MARKER) > 0.85
        assert situ.model.root == model["root"]
    assert len(server.of_kind("locate")) == 2


@pytest.mark.parametrize(("before", "after"), [(QWEN25, QWEN3), (QWEN3, QWEN25)])
def test_a_restart_in_the_middle_of_a_question_is_noticed(situ, server, before, after):
    def restart(seen):
        if server.root == before["root"]:
            vars(server).update(after)
            raise Refusal(0)

    vars(server).update(before, script=restart)
    assert located(situ).iou(MARKER) > 0.85


def test_a_restart_forgets_the_old_name_and_limits(server):
    server.refuses, model = ("top_k",), VisionModel.connect(server.url)
    complete(model)
    server.refuses, server.alias = (), "renamed"
    complete(model)
    assert (model.name, server.requests[-1].body["top_k"]) == ("renamed", 0)


def test_a_named_model_that_is_gone_is_an_error(server):
    model = VisionModel.connect(server.url, "served")
    complete(model)
    server.alias = "another"
    with pytest.raises(SituError, match="`served` does not exist"):
        complete(model)
