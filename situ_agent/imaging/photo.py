"""An image as the user gave it: identified and measured, but not yet decoded."""

import base64
import hashlib
import os
import stat
import threading
from collections.abc import Callable, Iterable
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from situ_agent.errors import InputError
from situ_agent.imaging import decoding
from situ_agent.imaging.box import Size
from situ_agent.imaging.view import View
from situ_agent.limits import MAX_FILE_BYTES

ImageInput: TypeAlias = "str | os.PathLike[str] | bytes | Image.Image | NDArray[Any] | Photo"

_loading = threading.Lock()


class Photo:
    """`key` is a hash of the content, `size` is upright, and `decode` gives the first frame in sRGB.

    It holds no copy of the image, which is read again to be decoded, so waiting questions cost little.
    """

    # No __dict__: tracers serialise an object's attributes, and these lead to the whole image.
    __slots__ = ("decode", "frames", "key", "size")

    def __init__(self, key: str, size: Size, frames: int, decode: Callable[[], Image.Image]) -> None:
        self.key, self.size, self.frames, self.decode = key, size, frames, decode

    def __repr__(self) -> str:
        return f"Photo({self.size[0]}x{self.size[1]}, {self.key})"

    @property
    def view(self) -> View:
        return View.of(self.key, self.size)

    @staticmethod
    def open(image: ImageInput) -> "Photo":
        """Reads any path. For input from other people, use `Access.open`."""
        match image:
            case Photo():
                return image
            case bytes() | bytearray() | memoryview():
                return _from_file(partial(bytes, image))
            case Image.Image():
                return _from_pil(lambda: image)
            case np.ndarray():
                return _from_pil(partial(_array_to_pil, image))
            case str() if is_data_url(image):
                return _from_file(partial(_data_url_bytes, image))
            case str() if image.startswith(("http://", "https://")):
                raise InputError("This takes no web address. Download the image and pass the file.")
            case str() | os.PathLike():
                return _from_file(partial(_read, Path(image).absolute()))
        raise InputError(
            f"An image is a path, bytes, a PIL image, an array or a data URL, not {type(image).__name__}."
        )


def is_data_url(text: str) -> bool:
    return text[:5].lower() == "data:"


def check_file_bytes(count: int) -> None:
    if count > MAX_FILE_BYTES:
        raise InputError(f"The image file is over the limit of {MAX_FILE_BYTES >> 20} MB.")


def _read(path: Path) -> bytes:
    try:
        facts = path.stat()
        if not stat.S_ISREG(facts.st_mode):
            raise InputError(f"{path} is not a file.")
        check_file_bytes(facts.st_size)
        return path.read_bytes()
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {str(path)[:200]}: {getattr(error, 'strerror', error)}.") from None


def _data_url_bytes(url: str) -> bytes:
    check_file_bytes(len(url) * 3 // 4)
    header, _, payload = url.partition(",")
    try:
        if header.lower().endswith(";base64"):
            return base64.b64decode(payload)
    except ValueError:
        pass
    raise InputError("The data URL does not hold valid base64. Its form is data:image/jpeg;base64,...")


def _from_file(read: Callable[[], bytes]) -> Photo:
    data = read()
    if not data:
        raise InputError("The image file is empty.")
    check_file_bytes(len(data))
    size, frames = decoding.measure(data)
    key = _key([data])

    def decode() -> Image.Image:
        again = read()
        _check_unchanged(key, _key([again]))
        return decoding.decode(again)

    return Photo(key, size, frames, decode)


def _from_pil(get: Callable[[], Image.Image]) -> Photo:
    image = get()
    decoding.check_size(image.size)
    key = _key_of_pixels(image)

    def decode() -> Image.Image:
        again = get()
        _check_unchanged(key, _key_of_pixels(again))
        with decoding.explaining_damage():
            return decoding.as_displayed(ImageOps.exif_transpose(again))  # On a copy.

    return Photo(key, decoding.upright_size(image), getattr(image, "n_frames", 1), decode)


def _key(parts: Iterable[bytes]) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part)
    return digest.hexdigest()[:24]


def _key_of_pixels(image: Image.Image) -> str:
    # Loading a lazy PIL image from two threads at once would break it.
    with decoding.explaining_damage():
        with _loading:
            image.load()
        shown_by = [image.info.get(name) for name in ("icc_profile", "transparency")]
        header = repr((image.mode, image.size, image.getpalette(), decoding.orientation(image), shown_by))
        width, height = image.size
        strips = (
            image.crop((0, top, width, min(top + 256, height))).tobytes() for top in range(0, height, 256)
        )
        return _key(chain([header.encode()], strips))


def _check_unchanged(key: str, now: str) -> None:
    if now != key:
        raise InputError("The image changed after it was given. Leave it alone until the answer comes.")


def _array_to_pil(array: NDArray[Any]) -> Image.Image:
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    if array.dtype.kind not in "buif" or not (
        array.ndim == 2 or (array.ndim == 3 and array.shape[2] in (3, 4))
    ):
        raise InputError(
            "An image array holds numbers as height x width, or height x width x 3 (RGB) or 4 (RGBA); "
            f"this one is {array.dtype} of shape {array.shape}."
        )
    decoding.check_size((array.shape[1], array.shape[0]))
    if array.dtype != np.uint8:
        array = decoding.to_eight_bits(array)
    return Image.fromarray(array)
