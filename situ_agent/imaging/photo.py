"""An image as the user gave it: identified and measured, but not yet decoded."""

import hashlib
import io
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

from numpy.typing import NDArray
from PIL import Image

from situ_agent.imaging.box import Size
from situ_agent.imaging.view import View

ImageInput: TypeAlias = "str | os.PathLike[str] | bytes | Image.Image | NDArray[Any] | Photo"


@dataclass(frozen=True)
class Photo:
    key: str
    """A hash of the content."""
    size: Size
    """Width and height when upright."""
    frames: int
    decode: Callable[[], Image.Image] = field(repr=False, compare=False)
    """The first frame, upright, in sRGB."""

    @staticmethod
    def open(image: ImageInput) -> "Photo":
        if isinstance(image, Photo):
            return image
        data = image if isinstance(image, bytes) else Path(image).read_bytes()
        size = Image.open(io.BytesIO(data)).size
        key = hashlib.sha256(data).hexdigest()[:24]
        return Photo(key, size, 1, lambda: Image.open(io.BytesIO(data)).convert("RGB"))

    @property
    def view(self) -> View:
        return View.of(self.key, self.size)
