"""Images that arrive as pixels rather than as a file: PIL images and arrays."""

from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from situ_agent.errors import InputError
from situ_agent.imaging import decoding
from situ_agent.imaging.colours import as_displayed, strips
from situ_agent.imaging.files import content_key
from situ_agent.imaging.locks import fork_safe_lock
from situ_agent.imaging.tones import to_eight_bits

# Loading a lazy PIL image from two threads at once would break it.
_loading = fork_safe_lock()


def key_of_pil(image: Image.Image) -> str:
    """A hash of all that decides how the image looks."""
    with decoding.explaining_damage():
        _load(image)
        shown_by = [image.info.get(name) for name in ("icc_profile", "transparency")]
        header = repr((image.mode, image.size, image.getpalette(), decoding.orientation(image), shown_by))
        return content_key(chain([header.encode()], (strip.tobytes() for _, strip in strips(image))))


def _load(image: Image.Image) -> None:
    try:
        with _loading:
            image.load()
    except (AssertionError, AttributeError, ValueError) as error:
        # Pillow has no public test for a closed image, and fails on one in these ways.
        if isinstance(error, ValueError) and "closed" not in str(error):
            raise
        raise InputError("The PIL image is closed. Pass its path, or ask inside its `with` block.") from None


def check_file_of_pil(image: Image.Image) -> int:
    """Check the file that the image was opened from, if it still has it, and give the number of frames.

    The file is opened a second time, because counting the image's own frames would erase what the user
    has drawn on it. The count is 1 where the user has chosen a frame.
    """
    with _loading:
        file = getattr(image, "fp", None)
        if not file or getattr(file, "closed", False) or image.format not in (*decoding.FORMATS, "MPO"):
            return 1
        position = file.tell()
        file.seek(0)
        data = file.read()
        file.seek(position)
    frames = decoding.measure(data).frames
    return 1 if image.tell() else frames


def decode_pil(image: Image.Image) -> Image.Image:
    with decoding.explaining_damage():
        return as_displayed(ImageOps.exif_transpose(image))  # On a copy.


def check_array(array: NDArray[Any]) -> None:
    has_channels = array.ndim == 3 and array.shape[2] in (1, 3, 4)
    if array.dtype.kind not in "buif" or not (array.ndim == 2 or has_channels):
        raise InputError(
            "An image array holds numbers as height x width, or height x width x 3 (RGB) or 4 (RGBA); "
            f"this one is {array.dtype} of shape {array.shape}."
        )
    decoding.check_size((array.shape[1], array.shape[0]))


def key_of_array(array: NDArray[Any]) -> str:
    header = repr((array.dtype.str, array.shape))
    return content_key(chain([header.encode()], (row.tobytes() for row in array)))


def decode_array(array: NDArray[Any]) -> Image.Image:
    array = np.atleast_3d(np.asarray(np.ma.filled(array, 0)))
    if array.dtype != np.uint8:
        # Alpha has a range of its own, often 0 to 1 beside colours of 0 to 255.
        parts = (array[..., :3], array[..., 3:])
        array = np.concatenate([to_eight_bits(part) for part in parts if part.size], axis=2)
    return as_displayed(Image.fromarray(array[..., 0] if array.shape[2] == 1 else array))
