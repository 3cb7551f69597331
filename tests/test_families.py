"""What each family is asked, and what its images cost."""

import math

import pytest

from situ_agent import Box
from situ_agent.imaging import Photo
from situ_agent.models.families import FAMILIES, detect_family
from tests.support.pictures import OPTIONS, QUESTION, marked

INTERNVL = FAMILIES["internvl"]


@pytest.mark.parametrize(
    "name", ["google/gemma-3-27b-it", "gemma3:4b", "gemma-3n-E4B-it", "google/medgemma-4b-it", "my-gemma"]
)
def test_a_gemma_before_the_fourth_is_asked_for_no_boxes(name):
    assert detect_family(name).boxes is None


@pytest.mark.parametrize("name", ["google/gemma-4-31B-it", "gemma4:e4b", "gemini-2.5-flash"])
def test_gemma_4_and_gemini_write_y_first(name):
    assert detect_family(name).boxes == "thousandths_y_first"


def test_gemma_3_locates_by_probes(make, server):
    invented = '[{"box_2d": [100, 100, 300, 300]}]'
    server.root, server.script = (
        "google/gemma-3-27b-it",
        lambda seen: invented if seen.kind == "locate" else None,
    )
    assert make().ask(marked(), QUESTION, OPTIONS).answer == "blue"
    assert not server.of_kind("locate")


@pytest.mark.parametrize(
    ("size", "tokens"),
    [((532, 364), 1792), ((812, 532), 1792), ((448, 448), 256), ((700, 700), 1280), ((320, 240), 3328)],
)
def test_internvl_pays_for_its_tiles_and_a_thumbnail(size, tokens):
    assert INTERNVL.image_tokens(size) == tokens


@pytest.mark.parametrize("tiles", [1, 2, 5, 12])
@pytest.mark.parametrize("box", [Box(0, 0, 1600, 1200), Box(0, 0, 320, 240), Box(0, 0, 1500, 100)])
def test_internvls_views_keep_to_their_limit(box, tiles):
    size = INTERNVL.size_for(Photo.open(marked()).view.crop(box), tiles * 448**2)
    assert math.prod(size) <= tiles * 448**2 and INTERNVL.image_tokens(size) <= (tiles + 1) * 256


def test_internvl_is_given_the_name_in_ref_tags(make, server):
    server.root, server.convention = "OpenGVLab/InternVL3_5-8B", "thousandths"
    assert make().ask(marked(), QUESTION, OPTIONS).answer == "blue"
    phrases = {seen.text.partition("<ref>")[2] for seen in server.of_kind("locate")}
    assert "marker</ref>" in phrases and phrases <= {"marker</ref>", f"{QUESTION}</ref>"}
