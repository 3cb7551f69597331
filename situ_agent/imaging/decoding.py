"""Opening an image file so that it looks as it does in a viewer: upright, opaque and in sRGB."""

import io
import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import NamedTuple

import pillow_heif
from PIL import ExifTags, Image, ImageFile, ImageOps, MpoImagePlugin, UnidentifiedImageError

from situ_agent.errors import InputError
from situ_agent.imaging import heif
from situ_agent.imaging.box import Size
from situ_agent.imaging.colours import as_displayed
from situ_agent.imaging.locks import fork_safe_lock
from situ_agent.limits import MAX_PIXELS

pillow_heif.register_heif_opener()

# Leaves out formats whose decoder is another program, such as EPS.
FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "HEIF", "TIFF", "GIF", "BMP", "JPEG2000", "PPM", "ICO")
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
_TRUNCATED = "The image file is truncated. Copy or download it again."
_END_OF_CODESTREAM = b"\xff\xd9"
_END_MARKS = {"JPEG": _END_OF_CODESTREAM, "MPO": _END_OF_CODESTREAM, "PNG": b"IEND"}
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


class _WatchedFile(io.BytesIO):
    """Notes when a reader wants more than there is.

    Pillow lets that pass in a TIFF's tags, and in any pixels once some other code in the process has set
    `ImageFile.LOAD_TRUNCATED_IMAGES`.
    """

    gave_less = gave_nothing = False

    def read(self, size: int | None = -1, /) -> bytes:
        data = super().read(size)
        self.gave_less |= len(data) < (size or 0)
        self.gave_nothing |= not data
        return data


def _open(file: _WatchedFile, page: int | None) -> Image.Image:
    with _our_pixel_limit():
        image = Image.open(file, formats=FORMATS)
        if page:
            image.seek(page - 1)
    check_size(image.size)
    return image


def measure(data: bytes, page: int | None = None) -> Header:
    with explaining_damage():
        image = _open(file := _WatchedFile(data), page)
        if image.format in _END_MARKS and data.rfind(_END_MARKS[image.format], file.tell()) < 0:
            decode(data)  # Refuses the file now, before any request, unless only its end mark is missing.
        frames = _count_frames(image)
        if (image.format == "TIFF" and file.gave_less) or (
            image.format == "HEIF" and heif.is_cut_short(data)
        ):
            raise InputError(_TRUNCATED)
        return Header(upright_size(image), frames, has_pages=image.format == "TIFF" and frames > 1)


def _count_frames(image: Image.Image) -> int:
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
        image = _open(file := _WatchedFile(data), page)
        orientation(image)  # Fixes the EXIF as `measure` saw it.
        file.gave_nothing = False
        # TIFF checks the limit again on loading.
        with _our_pixel_limit() if image.format == "TIFF" else nullcontext():
            image.load()
        # JPEG 2000's decoder reads past the end of a whole file too.
        is_cut_short = _END_OF_CODESTREAM not in data if image.format == "JPEG2000" else file.gave_nothing
        if is_cut_short and ImageFile.LOAD_TRUNCATED_IMAGES:
            raise InputError(_TRUNCATED)
        ImageOps.exif_transpose(image, in_place=True)
        return as_displayed(image)
