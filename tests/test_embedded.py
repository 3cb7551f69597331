"""SmolVLM-256M, for real."""

import pytest
from PIL import Image, ImageDraw

from situ_agent import Situ, SituError, VisionModel
from situ_agent.background import run_sync
from situ_agent.models import Picture, Request
from tests.support.pictures import encoded

pytestmark = [pytest.mark.real_model, pytest.mark.xdist_group("real_model")]
SMALL_MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"


@pytest.fixture(scope="module")
def model():
    return VisionModel.embedded(SMALL_MODEL)


def circle(colour):
    image = Image.new("RGB", (512, 384), "white")
    ImageDraw.Draw(image).circle((400, 290), 70, colour)
    return image


def test_all_four_paths_run(model):
    result = Situ(model, preset="paper").ask(circle("blue"), "What colour is the circle?")
    assert "blue" in result.answer.lower()
    assert [(c.status, len(c.samples)) for c in result.candidates] == [("answered", 5)] * 4
    assert 0 < result.uncertainty < 1 and result.evidence == [(256, 192, 512, 384)]


def test_a_choice_is_read_from_the_first_token(model):
    picture = Picture(encoded(circle("green")), (512, 384))
    for prompt, choices, right in [
        ("What colour is the circle?", ("Red", "Green", "Blue"), "Green"),
        ("How many circles are there?", ("3", "1", "7"), "1"),
    ]:
        (said,) = run_sync(model.complete(Request(prompt, (picture,), choices=choices))).completions
        assert said.text == right and not said.cut_off
        assert {token for token, _ in said.positions[0].top} == set(choices)


def test_a_model_that_cannot_be_loaded_is_one_clear_error(tmp_path):
    with pytest.raises(SituError, match="Cannot load the model"):
        Situ(VisionModel.embedded(tmp_path)).ask(circle("red"), "What is it?")
