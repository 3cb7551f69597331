"""The visual scout: its peaks on made-up vectors, its errors, and one look through the real SigLIP 2."""

import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from situ_agent import Box
from situ_agent.errors import ModelError
from situ_agent.imaging import Photo, Renderer
from situ_agent.scouts.visual import VisualScout
from situ_agent.scouts.visual.feature_map import FeatureMap

WINE = Path(__file__).parents[1] / "examples" / "wine.jpg"


def proposals_for(heat, size):
    return FeatureMap(heat[..., None].astype(np.float16), size, lambda _: np.ones(1, np.float32)).propose("x")


def test_each_warm_patch_is_one_proposal_with_its_own_extent():
    heat = np.zeros((60, 90))
    heat[10:12, 80:83], heat[30:55, 5:35] = 0.14, 0.09
    small, large, *others = proposals_for(heat, (900, 600))
    assert (small.box, large.box) == (Box(800, 100, 830, 120), Box(50, 300, 350, 550))
    assert small.score > 0.9 > large.score > 0.5 > max(other.score for other in others)


def test_a_long_phrase_finds_the_thing_that_it_names_first_beside_what_it_names_last():
    suitcase, bicycle = np.eye(2, dtype=np.float32)
    vectors = np.zeros((60, 90, 2), np.float16)
    vectors[10, 10] = vectors[40, 50] = 0.12 * suitcase
    vectors[42, 50] = 0.12 * bicycle
    meanings = {"suitcase on": suitcase, "suitcase on the bicycle": 0.6 * suitcase + 0.8 * bicycle}
    best = FeatureMap(vectors, (90, 60), meanings.get).propose("suitcase on the bicycle")[0]
    assert best.box == Box(50, 40, 51, 41)


@pytest.mark.parametrize("size", [(1, 1), (5, 4000), (4000, 3000)])
def test_proposals_lie_inside_an_image_of_any_shape(size):
    found = proposals_for(np.random.default_rng(0).normal(0, 0.02, (14, 26)), size)
    assert found and all(Box(0, 0, *size).contains(each.box) for each in found)


def test_a_missing_extra_names_the_fix(monkeypatch):
    monkeypatch.delitem(sys.modules, "situ_agent.scouts.visual.encoder", raising=False)
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(ModelError, match=r"needs torch.*\[scouts\] extra"):
        VisualScout().load()


def test_missing_weights_name_the_fix(tmp_path):
    with pytest.raises(ModelError, match="while online, or pass scouts=False"):
        VisualScout(tmp_path).load()


@pytest.mark.real_model
def test_siglip_finds_the_bottle_in_two_languages_and_no_giraffe():
    index = VisualScout().index(Renderer(Photo.open(Image.open(WINE).resize((256, 384)))))
    for words in ("Wine Bottle", "Weinflasche"):
        best = index.propose(words)[0]
        assert best.box.overlap(Box(116, 45, 138, 127)) > best.box.area / 3 and best.score > 0.5
    assert index.propose("giraffe " * 100)[0].score < 0.5
