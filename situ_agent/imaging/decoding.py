"""Opening an image file so that it looks as it does in a viewer: upright, opaque and in sRGB."""

import io
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
import pillow_heif
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageCms, ImageOps, ImageStat, UnidentifiedImageError

from situ_agent.errors import InputError
from situ_agent.imaging.box import Size
from situ_agent.limits import MAX_PIXELS

pillow_heif.register_heif_opener()

# Leaves out formats whose decoder is another program, such as EPS.
_FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "HEIF", "TIFF", "GIF", "BMP", "JPEG2000", "PPM", "ICO")
_QUARTER_TURNS = (5, 6, 7, 8)
_SRGB = ImageCms.createProfile("sRGB")
_limit_lock = threading.Lock()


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
            "The file is not an image, or is damaged or truncated. "
            "JPEG, PNG, WebP, AVIF, HEIC, TIFF, GIF and BMP can be read."
        ) from None
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError, IndexError, TypeError) as error:
        raise InputError(f"The image is damaged or truncated: {' '.join(str(error).split())}") from None


def _open(data: bytes) -> Image.Image:
    with _our_pixel_limit():
        image = Image.open(io.BytesIO(data), formats=_FORMATS)
    check_size(image.size)
    return image


def measure(data: bytes) -> tuple[Size, int]:
    """The upright size and the number of frames, from the file's headers."""
    with explaining_damage():
        image = _open(data)
        return upright_size(image), getattr(image, "n_frames", 1)


def upright_size(image: Image.Image) -> Size:
    # Pillow reports a TIFF's size already turned.
    is_turned = image.format != "TIFF" and orientation(image) in _QUARTER_TURNS
    return (image.height, image.width) if is_turned else image.size


def orientation(image: Image.Image) -> object:
    # The PNG plugin's own getexif decodes every pixel to look for a late EXIF chunk.
    return Image.Image.getexif(image).get(ExifTags.Base.Orientation)


def decode(data: bytes) -> Image.Image:
    with explaining_damage():
        image = _open(data)
        orientation(image)  # Fixes the EXIF as `measure` saw it.
        if image.format == "TIFF":
            with _our_pixel_limit():  # TIFF checks the limit again on loading.
                image.load()
        ImageOps.exif_transpose(image, in_place=True)
        return as_displayed(image)


def as_displayed(image: Image.Image) -> Image.Image:
    """Opaque 8-bit sRGB. May return, and change, the image that it is given."""
    profile = image.info.get("icc_profile")
    alpha = None
    if image.mode == "F" or image.mode.startswith("I"):
        image = Image.fromarray(to_eight_bits(np.asarray(image)))
    elif image.has_transparency_data:
        is_grey = image.mode in ("1", "L", "LA", "La")
        image = image.convert("LA" if is_grey else "RGBA")
        image, alpha = image.convert("L" if is_grey else "RGB"), image.getchannel("A")
    if image.mode not in ("RGB", "L", "CMYK"):
        image = image.convert("RGB")
    if profile:
        image = _to_srgb(image, profile)
    if image.mode != "RGB":
        image = image.convert("RGB")
    if alpha:
        image = Image.composite(image, Image.new("RGB", image.size, _ground_for(image, alpha)), alpha)
    image.load()
    return image


def _to_srgb(image: Image.Image, profile: bytes) -> Image.Image:
    # A viewer ignores a profile that is broken or does not fit the pixels.
    with suppress(ImageCms.PyCMSError, OSError):
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        if not (source.profile.profile_description or "").startswith("sRGB"):
            return ImageCms.profileToProfile(image, source, _SRGB, outputMode="RGB") or image
    return image


def _ground_for(image: Image.Image, alpha: Image.Image) -> tuple[int, int, int]:
    """White, as in a viewer, unless white content would vanish on it: mid grey keeps black and white."""
    light = ImageStat.Stat(image.convert("L"), alpha.point(lambda value: 255 * (value > 127))).extrema[0][1]
    return (128, 128, 128) if light > 200 else (255, 255, 255)


def to_eight_bits(values: NDArray[Any]) -> NDArray[np.uint8]:
    """Deep pixels have no stated range: use the smallest usual one that holds the values."""
    scaled = np.nan_to_num(values.astype(np.float32), copy=False, posinf=0, neginf=0)
    darkest, high = float(scaled.min()), float(scaled.max())
    # Filters leave floats a little outside their range.
    slack = 1.1 if values.dtype.kind == "f" else 1.0
    white = next((limit for limit in (1, 255, 1023, 4095, 65535) if high <= limit * slack), high)
    # Far below zero is a no-data value, not a tone.
    low = darkest if -white * 2 < darkest < -white * 0.1 else 0.0
    scaled.clip(low, white, out=scaled)
    scaled -= low
    scaled *= 255 / (white - low)
    return np.rint(scaled, out=scaled).astype(np.uint8)
