"""Opening an image file so that it looks as it does in a viewer: upright, opaque and in sRGB."""

import io
import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import NamedTuple

import pillow_heif
from PIL import ExifTags, Image, ImageOps, MpoImagePlugin, UnidentifiedImageError

from situ_agent.errors import InputError
from situ_agent.imaging import heif
from situ_agent.imaging.box import Size
from situ_agent.imaging.colours import as_displayed
from situ_agent.imaging.locks import fork_safe_lock
from situ_agent.limits import MAX_PIXELS

pillow_heif.register_heif_opener()

# Leaves out formats whose decoder is another program, such as EPS.
_FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "HEIF", "TIFF", "GIF", "BMP", "JPEG2000", "PPM", "ICO")
_DECODER_ERRORS = (
    OSError,
    ValueError,
    SyntaxError,
    EOFError,
    RuntimeError,
    LookupError,
    TypeError,
    struct.error,
)
# The other formats' libraries take the whole file, and check its length themselves.
_STREAMED_FORMATS = ("JPEG", "MPO", "PNG", "TIFF", "GIF", "BMP", "PPM")
_TRUNCATED = "The image file is truncated. Copy or download it again."
_MPO_ENTRIES = 0xB002
_QUARTER_TURNS = (5, 6, 7, 8)
_limit_lock = fork_safe_lock()


def check_size(size: Size) -> None:
    width, height = size
    if not width or not height:
        raise InputError("The image has no pixels.")
    if width * height > MAX_PIXELS:
        raise InputError(
            f"The image is {width}x{height}, over the limit of {MAX_PIXELS // 10**6} megapixels. "
            f"Scale it down."
        )


@contextmanager
def _our_pixel_limit() -> Iterator[None]:
    """Pillow's own limit refuses phone photos, and it is global: raise it only for the moment."""
    with _limit_lock, warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
        theirs, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, MAX_PIXELS
        try:
            yield
        finally:
            Image.MAX_IMAGE_PIXELS = theirs


@contextmanager
def explaining_damage() -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Image.DecompressionBombError:
        raise InputError(f"The image is over the limit of {MAX_PIXELS // 10**6} megapixels.") from None
    except UnidentifiedImageError:
        raise InputError(
            "The file is not an image or a PDF, or is damaged or truncated. "
            "JPEG, PNG, WebP, AVIF, HEIC, TIFF, GIF and BMP can be read."
        ) from None
    except _DECODER_ERRORS as error:
        raise InputError(f"The image is damaged or truncated: {' '.join(str(error).split())}") from None


class Header(NamedTuple):
    """What a file says about itself, before its pixels are decoded."""

    size: Size
    """Upright."""
    frames: int
    has_pages: bool
    """True for a TIFF of several frames, such as a fax."""


class _WholeFile(io.BytesIO):
    """Once `is_decoding`, it raises when a decoder wants more than there is.

    Pillow does so too, unless any code in the process has set `ImageFile.LOAD_TRUNCATED_IMAGES`.
    """

    is_decoding = False

    def read(self, size: int | None = -1, /) -> bytes:
        data = super().read(size)
        if self.is_decoding and size and not data:
            raise InputError(_TRUNCATED)
        return data


def check_heif(data: bytes) -> None:
    if heif.is_cut_short(data):
        raise InputError(_TRUNCATED)


def _open(file: _WholeFile, page: int | None) -> Image.Image:
    with _our_pixel_limit():
        image = Image.open(file, formats=_FORMATS)
        if page:
            image.seek(page - 1)
    check_size(image.size)
    return image


def measure(data: bytes, page: int | None = None) -> Header:
    with explaining_damage():
        image = _open(_WholeFile(data), page)
        if image.format == "HEIF":
            check_heif(data)
        frames = count_frames(image)
        return Header(upright_size(image), frames, has_pages=image.format == "TIFF" and frames > 1)


def count_frames(image: Image.Image) -> int:
    """A camera's JPEG also holds previews and depth or gain maps, which are not frames."""
    if isinstance(image, MpoImagePlugin.MpoImageFile) and image.mpinfo:
        kinds = [entry["Attribute"]["MPType"] for entry in image.mpinfo[_MPO_ENTRIES][1:]]
        return 1 + sum(kind.startswith("Multi-Frame") for kind in kinds)
    return getattr(image, "n_frames", 1)


def upright_size(image: Image.Image) -> Size:
    # Pillow reports a TIFF's size already turned.
    is_turned = image.format != "TIFF" and orientation(image) in _QUARTER_TURNS
    return (image.height, image.width) if is_turned else image.size


def orientation(image: Image.Image) -> object:
    # The PNG plugin's own getexif decodes every pixel to look for a late EXIF chunk.
    return Image.Image.getexif(image).get(ExifTags.Base.Orientation)


def decode(data: bytes, page: int | None = None) -> Image.Image:
    with explaining_damage():
        image = _open(file := _WholeFile(data), page)
        orientation(image)  # Fixes the EXIF as `measure` saw it.
        file.is_decoding = image.format in _STREAMED_FORMATS
        # TIFF checks the limit again on loading.
        with _our_pixel_limit() if image.format == "TIFF" else nullcontext():
            image.load()
        file.is_decoding = False
        ImageOps.exif_transpose(image, in_place=True)
        return as_displayed(image)
