"""Making pixels of any mode look as they do in a viewer: opaque, 8-bit and in sRGB."""

import io
from collections.abc import Iterator
from contextlib import suppress

import numpy as np
from PIL import Image, ImageCms

from situ_agent.imaging.box import Box
from situ_agent.imaging.tones import to_eight_bits

_SRGB = ImageCms.createProfile("sRGB")
_STRIP_PIXELS = 1 << 20
_LIGHT = 200
"""Content that is lighter than this grey would vanish on white."""


def strips(image: Image.Image) -> Iterator[tuple[Box, Image.Image]]:
    """The image in small pieces from top to bottom, so that work on it needs no whole copy."""
    rows = max(1, _STRIP_PIXELS // image.width)
    for top in range(0, image.height, rows):
        place = Box(0, top, image.width, min(top + rows, image.height))
        yield place, image.crop(place)


def as_displayed(image: Image.Image) -> Image.Image:
    """An RGB image: the one given, where it needs no change."""
    if image.mode == "F" or image.mode.startswith("I"):
        return Image.fromarray(to_eight_bits(np.asarray(image))).convert("RGB")
    mode = "L" if image.mode in ("1", "L", "LA", "La") else "CMYK" if image.mode == "CMYK" else "RGB"
    to_srgb = _transform(image.info.get("icc_profile"), mode)
    ground = _ground_for(image) if image.has_transparency_data else None
    if not to_srgb and not ground:
        return image if image.mode == "RGB" else image.convert("RGB")
    shown = Image.new("RGB", image.size, ground or "white")
    for place, strip in strips(image):
        strip = _with_alpha(strip) if ground else strip
        colours = to_srgb.apply(strip.convert(mode)) if to_srgb else strip.convert("RGB")
        shown.paste(colours, place, strip if ground else None)
    return shown


def _with_alpha(strip: Image.Image) -> Image.Image:
    return (strip.convert("LA") if strip.mode == "La" else strip).convert("RGBA")


def _transform(profile: bytes | None, mode: str) -> ImageCms.ImageCmsTransform | None:
    # A viewer ignores a profile that is broken or does not fit the pixels.
    with suppress(ImageCms.PyCMSError, OSError):
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile)) if profile else None
        if source and not (source.profile.profile_description or "").startswith("sRGB"):
            return ImageCms.buildTransform(source, _SRGB, mode, "RGB")
    return None


def _ground_for(image: Image.Image) -> str:
    """White, as in a viewer, unless light content would vanish on it: mid grey keeps black and white."""
    for _, strip in strips(image):
        strip = _with_alpha(strip)
        is_solid = strip.getchannel("A").point(lambda alpha: 255 * (alpha > 127))
        if any(strip.convert("L").histogram(is_solid)[_LIGHT + 1 :]):
            return "grey"
    return "white"
