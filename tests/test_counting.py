"""Counting by boxes in overlapping tiles, on a stand-in that boxes each separate marker."""

import io
import json

import numpy as np
import pytest
from PIL import Image

from situ_agent import Box
from situ_agent.perception import geometry
from situ_agent.perception.counting import Detection, as_digits, merged
from situ_agent.perception.tuning import TUNING
from tests.support import eyes
from tests.support.pictures import SPOT, encoded, marked, scene
from tests.test_scouted_search import Pointer

QUESTION = "How many markers are there?"


def separate(mask, left=0, top=0):
    """The box of each marker, by splitting at empty rows and columns."""

    def runs(filled):
        return np.flatnonzero(np.diff(filled, prepend=False, append=False)).reshape(-1, 2).tolist()

    parts = [(x1, y1, x2, y2) for y1, y2 in runs(mask.any(1)) for x1, x2 in runs(mask[y1:y2].any(0))]
    if parts == [(0, 0, *mask.shape[::-1])]:
        return [[left, top, left + mask.shape[1], top + mask.shape[0]]]
    return [box for x1, y1, x2, y2 in parts for box in separate(mask[y1:y2, x1:x2], left + x1, top + y1)]


def boxing_each(least_side):
    def script(seen):
        if seen.kind != "locate":
            return eyes.said("1", 0.9999) if seen.kind == "answer" else None
        boxes = separate(np.asarray(Image.open(io.BytesIO(seen.jpegs[-1])))[..., 2] > 190)
        return json.dumps([{"bbox_2d": box} for box in boxes if Box(*box).long_side >= least_side])

    return script


def with_markers(size, boxes):
    image = scene(size)
    for box in boxes:
        image.paste(eyes.COLOURS["blue"], box)
    return encoded(image)


@pytest.mark.parametrize("least_side", [6, 20], ids=["seen in the overview", "seen only in tiles"])
def test_seven_small_objects_on_and_off_the_seams_count_as_seven(make, server, least_side):
    first, second, *_ = geometry.scan_tiles(Box(0, 0, 4000, 3000), TUNING.count_tiles)
    centres = [(first.x2, 300), (second.x1, 500), (first.x2, first.y2), (first.x2 - 90, 100)]
    centres += [(2000, 1500), (2040, 1500), (3985, 2985)]
    markers = [Box(x, y, x, y).padded(15) for x, y in centres]
    server.script = boxing_each(least_side)
    result = make().ask(with_markers((4000, 3000), markers), QUESTION)
    assert (result.answer, result.status, result.path) == ("7", "answered", "count")
    assert len(result.evidence) == 7 and all(max(map(each.iou, result.evidence)) > 0.7 for each in markers)
    assert next(c.image_tokens for c in result.candidates if c.path == "count") <= 37_600


def test_an_object_that_spans_many_tiles_counts_once_beside_a_small_one(make, server):
    server.script = boxing_each(6)
    image = with_markers((1600, 1200), [Box(100, 100, 1100, 800), SPOT])
    assert make().ask(image, QUESTION, ["1", "2", "3"]).choice == "B"


def test_a_tile_that_cannot_be_read_makes_the_count_unsure(make, server):
    replies = iter([None, "A grey wall."])
    server.script = lambda seen: next(replies, None) if seen.kind == "locate" else None
    result = make(paths=["count"]).ask(marked(), QUESTION)
    assert result.status == "unsure" and "could not be counted" in result.reason


def test_none_is_a_count_too(make):
    result = make().ask(marked(), "How many giraffes are there?")
    assert (result.answer, result.status, result.evidence) == ("0", "answered", [])


@pytest.mark.parametrize(("scouts", "path"), [(False, "direct"), ([Pointer([SPOT])], "count")])
def test_a_count_without_boxes_is_unsure(make, server, scouts, path):
    server.root, server.script = "SmolVLM", boxing_each(6)
    result = make(scouts=scouts).ask(marked(), QUESTION)
    assert (result.answer, result.status, result.path) == ("1", "unsure", path)


def test_without_boxes_the_places_that_the_model_confirms_are_counted(make, server):
    server.root = "SmolVLM"
    one, other, empty = Box(200, 200, 260, 260), Box(1000, 700, 1060, 760), Box(1300, 100, 1360, 160)
    scout = Pointer([*one.grid(2, 1), empty, other])
    result = make(paths=["count"], scouts=[scout]).ask(with_markers((1600, 1200), [one, other]), QUESTION)
    assert (result.answer, result.status, result.evidence) == ("2", "unsure", [one, other])


def test_two_that_overlap_stay_two_when_both_tiles_see_both():
    left, right = Box(0, 0, 100, 100), Box(60, 0, 160, 100)
    pair = [Box(65, 10, 85, 40), Box(70, 12, 90, 42)]
    assert merged([Detection(box, tile) for box in pair for tile in (left, right)]) == pair


@pytest.mark.parametrize(("reply", "answer"), [("Two.", "2"), ("12.", "12"), ("3 or 4", "3 or 4")])
def test_the_models_own_count_becomes_bare_digits(reply, answer):
    assert as_digits(reply) == answer
