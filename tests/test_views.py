import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from situ_agent import Box, NotFound, View
from situ_agent.imaging import Photo, Renderer
from situ_agent.models import FAMILIES
from situ_agent.models.families import detect_family
from situ_agent.perception import geometry
from tests.support.pictures import scene

WHOLE = Box(0, 0, 4000, 3000)
QWEN = FAMILIES["qwen2.5-vl"]
seeded = settings(derandomize=True, deadline=None, max_examples=150)


@pytest.mark.parametrize(
    ("union", "crop"),
    [
        (Box(1950, 1450, 2050, 1550), Box(1000, 750, 3000, 2250)),
        (Box(3900, 10, 3950, 60), Box(2000, 0, 4000, 1500)),
        (Box(100, 1400, 3100, 1600), Box(100, 750, 3100, 2250)),
    ],
)
def test_a_quarter_is_centred_shifted_inside_and_grown(union, crop):
    assert union.grown_to(WHOLE.area / 4, inside=WHOLE) == crop


@pytest.mark.parametrize(
    ("size", "columns", "rows"),
    [((4000, 3000), 2, 2), ((7680, 4320), 2, 2), ((5000, 2000), 3, 2), ((1000, 6000), 1, 6)],
)
def test_the_papers_grid_suits_the_aspect_ratio(size, columns, rows):
    assert geometry.paper_grid(Box(0, 0, *size)) == Box(0, 0, *size).grid(columns, rows)


def test_a_composite_closes_gaps_and_keeps_the_order():
    photo = Photo.open(scene((2000, 1000), red=(100, 800, 200, 900), blue=(1700, 100, 1800, 200)))
    view = photo.view.compose([(1700, 100, 1800, 200), (100, 800, 200, 900)])
    image = Renderer(photo).image(view, view.size)
    assert image.size == (200, 200)
    assert (image.getpixel((50, 150)), image.getpixel((150, 50))) == ((255, 0, 0), (0, 0, 255))


def test_a_crop_outside_the_view_is_not_found():
    with pytest.raises(NotFound):
        View.of("x", (100, 100)).crop((200, 200, 300, 300))


@st.composite
def inside(draw, bounds):
    x1, y1 = draw(st.integers(bounds.x1, bounds.x2 - 1)), draw(st.integers(bounds.y1, bounds.y2 - 1))
    return Box(x1, y1, draw(st.integers(x1 + 1, bounds.x2)), draw(st.integers(y1 + 1, bounds.y2)))


@seeded
@given(st.data())
def test_any_chain_of_views_maps_boxes_back_to_within_a_pixel(data):
    view = View.of("x", (7680, 4320))
    part = st.deferred(lambda: st.sampled_from(view.regions).flatmap(inside))
    for _ in range(data.draw(st.integers(0, 4))):
        view = view.compose(
            data.draw(st.lists(st.sampled_from(view.regions).flatmap(inside), min_size=1, max_size=3))
        )
        view = View.model_validate_json(view.model_dump_json())
    box = data.draw(part)
    frame = QWEN.size_for(view, QWEN.max_pixels)
    back = view.to_original(view.from_original(box, frame), frame)
    assert max(abs(ours - theirs) for ours, theirs in zip(back, box, strict=True)) <= 1


@seeded
@given(st.integers(1, 20000), st.integers(1, 12000))
def test_scan_tiles_cover_the_image(width, height):
    bounds = Box(0, 0, width, height)
    tiles = geometry.scan_tiles(bounds)
    assert Box.union(tiles) == bounds and len(tiles) <= 32
    assert View.of("x", (width, height)).compose(tiles).size == (width, height)


def test_sizes_agree_with_qwens_own_resize_and_survive_it():
    from transformers.models.qwen2_vl.image_processing_pil_qwen2_vl import smart_resize

    def reference(size, most):
        return smart_resize(size[1], size[0], 28, 3136, most)[::-1]

    sizes = [
        (7680, 4320),
        (10, 10),
        (20000, 1000),
        *((w, h) for w in range(61, 9000, 611) for h in range(59, 9000, 433)),
    ]
    for size in sizes:
        for most in (QWEN.max_pixels, 1280 * 28 * 28):
            sent = QWEN.size_for(View.of("x", size), most)
            assert sent == reference(size, most) == reference(sent, most)
    assert QWEN.image_tokens(QWEN.size_for(View.of("x", (7680, 4320)), QWEN.max_pixels)) == 16320


@pytest.mark.parametrize(
    ("name", "family"),
    [
        ("Qwen/Qwen2.5-VL-7B-Instruct-AWQ", "qwen2.5-vl"),
        ("qwen2.5vl:7b", "qwen2.5-vl"),
        ("/models/models--Qwen--Qwen2-VL-2B/snapshots/abc", "qwen2-vl"),
        ("Qwen/Qwen3-VL-8B-Thinking", "qwen3-vl"),
        ("Qwen/Qwen3.5-9B", "qwen3-vl"),
        ("OpenGVLab/InternVL3_5-8B", "internvl"),
        ("zai-org/GLM-4.5V", "glm-v"),
        ("google/gemma-3-27b-it", "gemma-3"),
        ("HuggingFaceTB/SmolVLM2-2.2B-Instruct", "smolvlm"),
        ("google/paligemma2-3b", "unknown"),
        ("Qwen/Qwen-VL-Chat", "unknown"),
        ("llava-hf/llava-onevision-qwen2-7b-ov-hf", "unknown"),
    ],
)
def test_the_family_comes_from_the_name(name, family):
    assert detect_family(name).name == family
