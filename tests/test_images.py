import io
import struct
import zlib

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageCms, ImageDraw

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
