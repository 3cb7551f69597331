import base64
import io
import struct
import subprocess
import sys
import zlib
from urllib.parse import quote

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageCms, ImageDraw, ImageFile

from situ_agent import Box, SituError
from situ_agent.imaging import Photo, Renderer
from situ_agent.limits import MAX_FILE_BYTES
from tests.support.pictures import OPTIONS, QUESTION, as_url, encoded, marked, scene

BOX = Box(600, 100, 700, 200)
UPRIGHT = scene((900, 600), blue=BOX)
STORED_AS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_90,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_270,
}


def turned(orientation, format="JPEG"):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    return encoded(UPRIGHT.transpose(STORED_AS[orientation]), format, exif=exif.tobytes())


def on_clear_ground():
    image = Image.new("RGBA", UPRIGHT.size, (255, 0, 0, 0))
    image.paste((0, 0, 255, 255), BOX)
    return image


WAYS_TO_SAVE = {
    **{f"exif {number}": lambda number=number: turned(number) for number in STORED_AS},
    **{f"turned {f}": lambda f=f: turned(6, f) for f in ("PNG", "WEBP", "TIFF", "AVIF", "HEIF")},
    **{f: lambda f=f: encoded(UPRIGHT, f) for f in ("GIF", "BMP")},
    "cmyk": lambda: encoded(UPRIGHT.convert("CMYK")),
    "palette": lambda: encoded(UPRIGHT.quantize(), "PNG"),
    "transparent": lambda: encoded(on_clear_ground(), "PNG"),
    "transparent palette": lambda: encoded(on_clear_ground().quantize(), "PNG"),
    "pil": lambda: UPRIGHT,
    "pil with exif": lambda: Image.open(io.BytesIO(turned(8))),
    "array": lambda: np.asarray(UPRIGHT),
    "float array": lambda: np.asarray(UPRIGHT) / 255,
    "16-bit array": lambda: np.asarray(UPRIGHT).astype(np.uint16) * 257,
    "data url": lambda: as_url(encoded(UPRIGHT)),
}


@pytest.mark.parametrize("way", WAYS_TO_SAVE)
def test_one_scene_gives_one_answer_and_box_however_it_is_saved(make, way):
    result = make(preset="fast").ask(WAYS_TO_SAVE[way](), QUESTION, OPTIONS)
    assert (result.answer, result.image_size) == ("blue", (900, 600))
    assert result.evidence[0].iou(BOX) > 0.9


def test_a_wrong_extension_does_not_matter(tmp_path):
    (tmp_path / "photo.png").write_bytes(turned(6))
    assert Photo.open(tmp_path / "photo.png").size == (900, 600)


@pytest.mark.parametrize(
    ("values", "format"),
    [
        (np.array([[0, 32896, 65535]], np.uint16), "PNG"),
        (np.array([[0, 2056, 4095]], np.uint16), "TIFF"),
        (np.array([[0, 0.502, 1]], np.float32), "TIFF"),
        (np.array([[np.nan, 128, 255]], np.float32), "TIFF"),
        (np.array([[-9999, 128, 255.4]], np.float32), "TIFF"),
    ],
)
def test_deep_grey_keeps_its_tones(values, format):
    shown = Photo.open(encoded(Image.fromarray(values), format)).decode()
    assert np.asarray(shown)[0, :, 0].tolist() == [0, 128, 255]


def ramp(low, high, dtype, *odd_pixels):
    values = np.tile(np.linspace(low, high, 201), (50, 1)).astype(dtype)
    values[0, : len(odd_pixels)] = odd_pixels
    return values


@pytest.mark.parametrize(
    "values",
    [
        ramp(0, 1, np.float32, 1.2),
        ramp(0, 1, np.float64, 40, 900, np.inf, np.nan, -0.6),
        ramp(0, 255, np.float32, 290),
        ramp(0, 255, np.int32, 100_000, -9999),
        ramp(0, 4095, np.uint16, 65535),
        ramp(0, 16383, np.uint16),
        ramp(0, 6, np.float32),
        ramp(-1, 1, np.float32, 3),
        ramp(-80, 0, np.float32),
    ],
    ids=lambda values: f"{values.dtype} {values[1, 0]} to {values[1, -1]}",
)
def test_a_ramp_runs_from_black_to_white_whatever_its_outliers(values):
    forms = [values, np.dstack([values] * 3), encoded(Image.fromarray(values), "TIFF")]
    for form in forms:
        assert np.asarray(Photo.open(form).decode(), int)[-1, ::100, 0] == pytest.approx([0, 127, 255], abs=2)


@pytest.mark.parametrize("ground", [0, 1, 20])
def test_a_small_bright_object_on_a_dark_ground_is_no_outlier(ground):
    values = np.full((700, 700, 3), ground, np.float32)
    values[5:7, 5:7] = (255, 128, 0)
    shown = Photo.open(values).decode()
    assert (shown.getpixel((5, 5)), shown.getpixel((0, 0))) == ((255, 128, 0), (ground,) * 3)


def test_an_arrays_alpha_has_its_own_range():
    assert Photo.open(np.full((4, 4, 4), (200.0, 40, 0, 1))).decode().getpixel((0, 0)) == (200, 40, 0)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF", "GIF"])
def test_a_closed_pil_image_is_refused_unless_it_has_its_pixels(tmp_path, format):
    (file := tmp_path / "image").write_bytes(encoded(UPRIGHT, format))
    with Image.open(file) as never_loaded, Image.open(file) as loaded:
        loaded.load()
    waiting = Photo.open(loaded)
    assert waiting.decode().size == UPRIGHT.size
    loaded.close()
    for use in (lambda: Photo.open(never_loaded), lambda: Photo.open(loaded), waiting.decode):
        with pytest.raises(SituError, match="image is closed"):
            use()


@pytest.mark.parametrize(
    "spell",
    [
        lambda digits: digits.rstrip("="),
        lambda digits: digits.replace("+", "-").replace("/", "_"),
        lambda digits: f"{digits[:76]}\r\n{digits[76:]}\n",
        lambda digits: quote(digits, safe=""),
    ],
    ids=["no padding", "URL alphabet", "line breaks", "percent-encoded"],
)
def test_every_spelling_of_a_data_url_is_the_same_image(spell):
    file = marked() + bytes((1 - len(marked())) % 3)  # So that it needs padding.
    url = "data:image/jpeg;base64," + spell(base64.b64encode(file).decode())
    assert Photo.open(url).key == Photo.open(file).key


@pytest.mark.parametrize(("kind", "frames"), [(0x010001, 1), (0, 1), (0x020002, 2)])
def test_a_cameras_preview_or_gain_map_is_not_a_frame_but_a_stereo_view_is(kind, frames):
    file = bytearray(encoded(UPRIGHT, "MPO", save_all=True, append_images=[scene((90, 60))]))
    second_entry = file.index(struct.pack("<II", 0x030000, file.index(b"\xff\xd9") + 2)) + 16
    struct.pack_into("<I", file, second_entry, kind)
    assert Photo.open(file).frames == Photo.open(Image.open(io.BytesIO(file))).frames == frames


@pytest.mark.parametrize("is_pillow_lenient", [False, True])
@pytest.mark.parametrize(
    "format", ["JPEG", "PNG", "WEBP", "AVIF", "HEIF", "TIFF", "GIF", "BMP", "JPEG2000", "PPM", "ICO"]
)
def test_a_file_that_is_cut_short_is_refused(monkeypatch, format, is_pillow_lenient):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", is_pillow_lenient)
    file = encoded(Image.effect_noise((64, 64), 60).convert("RGB"), format)
    assert Photo.open(file).decode().size == (64, 64)
    for share in (0.5, 0.9):
        with pytest.raises(SituError, match="truncated"):
            Photo.open(file[: int(len(file) * share)]).decode()


def test_a_tiled_heic_that_is_cut_short_is_refused_as_a_file_and_as_a_pil_image():
    file = encoded(Image.effect_noise((256, 256), 60).convert("RGB"), "HEIF", tile_size=64)
    cut = file[: len(file) * 9 // 10]
    for image in (cut, Image.open(io.BytesIO(cut))):
        with pytest.raises(SituError, match="truncated"):
            Photo.open(image)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_flattening_transparency_needs_only_the_source_and_the_result(tmp_path):
    Image.new("RGBA", (5000, 5000), (0, 0, 255, 128)).save(tmp_path / "large.png", compress_level=1)
    script = """
import sys
from situ_agent.imaging import Photo
peak = lambda: int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) * 1024
before = peak()
assert Photo.open(sys.argv[1]).decode().getpixel((4999, 4999)) == (127, 127, 255)
print(peak() - before)
"""
    growth = subprocess.check_output([sys.executable, "-c", script, tmp_path / "large.png"])
    assert int(growth) < 2.5 * 5000 * 5000 * 4


@pytest.mark.parametrize("size", [(1900, 1300), (1001, 777), (333, 250)])
def test_a_shrunk_view_has_no_seams_and_keeps_things_in_place(size):
    image = Image.effect_noise((75, 50), 80).resize((3000, 2000), Image.Resampling.BICUBIC).convert("RGB")
    region = Box(101, 53, 2950, 1999)
    expected = image.resize(size, Image.Resampling.HAMMING, box=region)
    shrunk = Renderer(Photo.open(image)).pixels(region, size)
    largest_step = np.abs(np.diff(np.asarray(expected, int), axis=0)).max()
    assert np.abs(np.asarray(shrunk, int) - np.asarray(expected)).max() <= largest_step


@pytest.mark.parametrize("ink", [0, 255])
def test_black_and_white_both_show_on_a_clear_ground(ink):
    image = Image.new("RGBA", (20, 20), (ink, ink, ink, 0))
    ImageDraw.Draw(image).rectangle((5, 5, 15, 15), (ink, ink, ink, 255))
    shown = Photo.open(encoded(image, "PNG")).decode()
    assert shown.getpixel((10, 10))[0] == ink
    assert abs(shown.getpixel((0, 0))[0] - ink) > 100


def test_a_colour_profile_is_applied():
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    # A profile whose red and blue primaries are exchanged, under another name.
    swapped = profile.replace(b"rXYZ", b"----").replace(b"bXYZ", b"rXYZ").replace(b"----", b"bXYZ")
    swapped = swapped.replace("sRGB".encode("utf-16-be"), "Wide".encode("utf-16-be"))
    red, _, blue = (
        Photo.open(encoded(Image.new("RGB", (8, 8), "red"), "PNG", icc_profile=swapped))
        .decode()
        .getpixel((0, 0))
    )
    assert red < 10 < 245 < blue


def test_only_the_first_frame_is_used_and_the_result_says_so(make):
    file = encoded(UPRIGHT, "GIF", save_all=True, append_images=[scene(UPRIGHT.size, red=BOX)])
    result = make(preset="plain").ask(file, QUESTION, OPTIONS)
    assert result.answer == "blue"
    assert result.notes == ["The file has 2 frames; only the first was used."]
    assert Photo.open(Image.open(io.BytesIO(file))).frames == 2


def test_no_metadata_reaches_the_server(make, server):
    exif = Image.Exif()
    exif[ExifTags.Base.Artist] = "private"
    exif.get_ifd(ExifTags.IFD.GPSInfo)[ExifTags.GPS.GPSMapDatum] = "private"
    make().ask(encoded(scene((896, 616), blue=BOX), exif=exif, comment="private", xmp=b"private"), QUESTION)
    sent = [jpeg for seen in server.requests for jpeg in seen.jpegs]
    assert sent and not any(b"private" in jpeg or b"Exif" in jpeg for jpeg in sent)


@pytest.mark.parametrize("preset", ["paper", "default"])
@pytest.mark.parametrize("size", [(10, 10), (1, 1), (8000, 400), (9000, 10), (3, 3000)])
def test_odd_shapes_are_sent_in_sizes_that_the_model_takes(make, server, preset, size):
    result = make(preset=preset).ask(scene(size, blue=(0, 0, *size)), QUESTION, OPTIONS)
    assert not [c.error for c in result.candidates if c.status == "failed"]
    assert all(seen.sizes == seen.frames for seen in server.requests)


def test_a_marker_is_found_in_a_panorama(make):
    box = Box(11000, 300, 11040, 340)
    result = make().ask(marked("green", (12000, 600), box), QUESTION, OPTIONS)
    assert result.answer == "green"
    assert result.evidence[0].iou(box) > 0.8


def png_header(width, height):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    return (
        b"\x89PNG\r\n\x1a\n"
        + chunk(b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0))
        + chunk(b"IDAT")
    )


def test_a_200_megapixel_photo_is_accepted_and_pillows_own_limit_is_left_alone():
    before = Image.MAX_IMAGE_PIXELS
    opened = Photo.open(encoded(Image.new("L", (16320, 12240), 90)))
    assert Renderer(opened).image(opened.view, (40, 30)).getpixel((5, 5)) == (90, 90, 90)
    assert before == Image.MAX_IMAGE_PIXELS


@pytest.mark.parametrize(
    ("image", "cause"),
    [
        (lambda: b"", "empty"),
        (lambda: b"<html>not a picture", "not an image"),
        (lambda: marked()[:9000], "truncated"),
        (lambda: encoded(UPRIGHT, "PNG")[:-600], "truncated"),
        (lambda: encoded(UPRIGHT, "WEBP")[:-100], "truncated"),
        (lambda: encoded(UPRIGHT, "HEIF")[:-200], "truncated"),
        (lambda: png_header(17000, 15000), "250 megapixels"),
        (lambda: png_header(90000, 90000), "250 megapixels"),
        (lambda: "missing.jpg", "No such file"),
        (lambda: ".", "not a file"),
        (lambda: "data:image/png,plain", "base64"),
        (lambda: f"data:image/png;base64,{base64.b64encode(marked())}", "base64"),
        (lambda: np.zeros((3, 40, 50)), "shape"),
        (lambda: 7, "not int"),
    ],
)
def test_a_bad_image_is_refused_with_its_cause_before_any_request(make, server, image, cause):
    with pytest.raises(SituError, match=cause):
        make().ask(image(), QUESTION)
    assert not server.requests


def test_a_file_over_the_limit_is_not_read(tmp_path):
    with (tmp_path / "huge.jpg").open("wb") as file:
        file.truncate(MAX_FILE_BYTES + 1)
    with pytest.raises(SituError, match="over the limit of 1024 MB"):
        Photo.open(tmp_path / "huge.jpg")


def test_frames_cover_no_target_even_a_neighbour_of_one():
    near = {"blue": Box(500, 500, 508, 508), "red": Box(512, 500, 520, 508)}
    opened = Photo.open(scene((1000, 1000), **near))
    plain, drawn = (
        Renderer(opened).image(v, opened.size) for v in (opened.view, opened.view.draw(near.values()))
    )
    changed = np.asarray(drawn)[(np.asarray(drawn) != np.asarray(plain)).any(2)]
    assert all(drawn.crop(box).tobytes() == plain.crop(box).tobytes() for box in near.values())
    assert {tuple(pixel) for pixel in changed.tolist()} == {(0, 0, 0), (255, 255, 255)}


def test_a_waiting_photo_holds_no_copy_and_notices_a_change(tmp_path):
    (tmp_path / "a.jpg").write_bytes(marked())
    array = np.array(UPRIGHT)
    waiting = [Photo.open(tmp_path / "a.jpg"), Photo.open(array)]
    (tmp_path / "a.jpg").write_bytes(marked("red"))
    array[0, 0] = 0
    for each in waiting:
        with pytest.raises(SituError, match="changed"):
            each.decode()


@pytest.mark.parametrize("format", ["GIF", "TIFF", "PNG", "WEBP"])
@pytest.mark.parametrize("frame", [0, 1])
def test_a_pil_image_is_read_at_its_frame_with_what_the_user_drew_on_it(format, frame):
    frames = [Image.new("RGB", (20, 20), tone) for tone in ("black", "white")]
    image = Image.open(io.BytesIO(encoded(frames[0], format, save_all=True, append_images=frames[1:])))
    image.seek(frame)
    ImageDraw.Draw(image).rectangle((0, 0, 9, 9), "red")
    seen = image.convert("RGB").tobytes()
    opened = Photo.open(image)
    assert opened.decode().tobytes() == image.convert("RGB").tobytes() == seen
