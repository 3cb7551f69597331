"""SmolVLM-256M, for real."""

import io
from dataclasses import replace

import pytest
from PIL import Image, ImageDraw

from situ_agent import Situ, SituError, VisionModel
from situ_agent.models import Picture, Request
from tests.support.pictures import encoded

pytestmark = [pytest.mark.real_model, pytest.mark.xdist_group("real_model")]
SMALL_MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"


def circle(colour):
    image = Image.new("RGB", (512, 384), "white")
    ImageDraw.Draw(image).circle((400, 290), 70, colour)
    return image


def test_all_four_paths_run_and_each_view_is_encoded_once(monkeypatch):
    from situ_agent.models.embedded import engine

    situ = Situ(VisionModel.embedded(SMALL_MODEL), preset="paper")
    result = situ.ask(circle("blue"), "What colour is the circle?")
    assert "blue" in result.answer.lower()
    assert [(c.status, len(c.samples)) for c in result.candidates] == [("answered", 5)] * 4
    assert 0 < result.uncertainty < 1 and result.evidence == [(256, 192, 512, 384)]
    monkeypatch.setattr(engine, "encode_tile", None)
    again = situ.ask(circle("blue"), "What is the colour of the circle?")
    assert "blue" in again.answer.lower() and not again.notes


def test_cached_and_batched_replies_equal_plain_generation():
    import torch

    from situ_agent.models.embedded.engine import Engine

    engine = Engine(SMALL_MODEL, "cpu", exact=True)
    engine.model.float()
    asked = Request("What colour is the circle?", max_tokens=3)
    batch = [replace(asked, pictures=(Picture(encoded(circle(c)), (512, 384)),)) for c in ("red", "green")]
    text_only = [replace(asked, turns=(("Hello.", "Hi."),), prefix="It is")]
    for requests in (batch, text_only):
        request, reply = requests[-1], engine.complete(requests)[-1]
        images = [Image.open(io.BytesIO(picture.jpeg)) for picture in request.pictures] or None
        inputs = engine.processor(
            text=engine.template(request),
            images=images,
            return_tensors="pt",
            do_image_splitting=False,
            size={"longest_edge": 512},
        )
        plain = engine.model.generate(
            **inputs, max_new_tokens=3, output_logits=True, return_dict_in_generate=True
        )
        assert reply.prompt_tokens == inputs["input_ids"].shape[1]
        for position, logits in zip(reply.completions[0].positions, plain.logits, strict=True):
            expected = torch.log_softmax(logits[0], -1).topk(6).values.tolist()
            assert [value for _, value in position.top] == pytest.approx(expected, abs=0.01)


def test_a_model_that_cannot_be_loaded_is_one_clear_error(tmp_path):
    with pytest.raises(SituError, match="Cannot load the model"):
        Situ(VisionModel.embedded(tmp_path)).ask(circle("red"), "What is it?")
