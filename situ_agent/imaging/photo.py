"""An image as the user gave it: identified and measured, but not yet decoded."""

import os
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

import numpy as np
from cachetools import LRUCache, cached
from numpy.typing import NDArray
from PIL import Image

from situ_agent.errors import InputError
from situ_agent.imaging import decoding, files, in_memory
from situ_agent.imaging.box import Box, Size
from situ_agent.imaging.locks import fork_safe_lock
from situ_agent.imaging.view import View

if TYPE_CHECKING:
    from situ_agent.imaging.pdf.document import Pdf

ImageInput: TypeAlias = "str | os.PathLike[str] | bytes | Image.Image | NDArray[Any] | Photo"

_Content = TypeVar("_Content")
_Identity = tuple[str, decoding.Header | None]
"""A file's key and its header, which is None for a PDF."""

# A PDF may have some text before its header. Every image format has a zero byte well before that.
_PDF_HEADER = re.compile(rb"[^\0]{0,1024}?%PDF-")
_MAX_GARBLED_SHARE = 0.1
"""Bullets and icons are rarer than this; more means a font whose text is lost."""
MAX_PICTURE_SHARE = 0.3
"""A page with more pictures than this is a scan or a figure, whose text the text layer lacks."""


class Photo:
    """One image, or one page of a PDF.

    It holds no copy of the image, which is read again to be decoded, so waiting questions cost little.

    Attributes:
        key: A hash of the content. Each page has its own.
        file_key: The start of `key`, which the pages of one file share.
        size: Width and height in pixels, upright. A PDF page is measured at 300 dpi.
        frames: The number of frames in an animated or stereo image. Only the first is used.
        page: The page's number, from 1. None for an image.
        pages: The number of pages in the file. 1 for an image.
        pdf: The file, if it is a PDF.
        decode: Gives the pixels, in sRGB.
    """

    # No __dict__: tracers serialise an object's attributes, and these lead to the whole image.
    __slots__ = ("_turn_to", "decode", "file_key", "frames", "key", "page", "pages", "pdf", "size")

    def __init__(
        self,
        key: str,
        size: Size,
        decode: Callable[[], Image.Image],
        *,
        frames: int = 1,
        page: int | None = None,
        pages: int = 1,
        pdf: "Pdf | None" = None,
        turn_to: Callable[[int], "Photo"] | None = None,
    ) -> None:
        self.file_key, self.key = key, key if page is None else f"{key}-{page}"
        self.size, self.decode, self.frames = size, decode, frames
        self.page, self.pages, self.pdf, self._turn_to = page, pages, pdf, turn_to

    def __repr__(self) -> str:
        return f"Photo({self.size[0]}x{self.size[1]}, {self.key})"

    @property
    def view(self) -> View:
        return View.of(self.key, self.size, self.page)

    @property
    def has_pages(self) -> bool:
        """Whether the file is a PDF or a multi-page TIFF."""
        return self._turn_to is not None

    @staticmethod
    def open(image: ImageInput, page: int | None = None) -> "Photo":
        """Identify and measure an image or a PDF. This reads any path: for others' input, use `Access.open`.

        Args:
            image: A path, a file's bytes, a data URL, a PIL image or an array.
            page: A page of a PDF or of a multi-page TIFF, from 1. None gives the first.

        Returns:
            The image or the page, not yet decoded.

        Raises:
            InputError: It cannot be read, is past a limit, or has no such page.

        Example:
            >>> Photo.open("drawing.pdf", page=2).size
            (2480, 3508)
        """
        opened = _open(image)
        photo = opened if page is None else opened.at_page(page)
        if photo.pdf and photo is not image and photo.pdf.is_blank(page):
            what = f"Page {page} of the PDF" if page else "The PDF"
            raise InputError(f"{what} is blank or damaged: nothing is drawn on it.")
        return photo

    def at_page(self, page: int) -> "Photo":
        """Another page of the same file, from 1.

        Raises:
            InputError: The file has no such page, or is an image without pages.
        """
        if not self._turn_to:
            raise InputError("This image has no pages. Give `page` only with a PDF or a multi-page TIFF.")
        count = max(self.pages, self.frames)
        if isinstance(page, bool) or not isinstance(page, int | np.integer) or not 1 <= page <= count:
            raise InputError(f"There is no page {page!r}: the file has pages 1 to {count}.")
        return self._turn_to(int(page))

    def text_lines(self) -> list[tuple[str, Box]] | None:
        """The visible text of a PDF page: its lines, split at wide gaps, with their boxes in its pixels.

        Returns:
            None for an image, and for a page whose text layer is absent, garbled or misses much of
            what it shows, as on a scan. Read those from their pixels.
        """
        if not self.pdf or not self.page:
            return None
        layer = self.pdf.text_layer(self.page)
        is_sound = layer.garbled_share <= _MAX_GARBLED_SHARE and layer.picture_share <= MAX_PICTURE_SHARE
        return list(layer.lines) if is_sound and layer.lines else None


def _open(image: ImageInput) -> Photo:
    match image:
        case Photo():
            return image
        case bytes() | bytearray() | memoryview():
            return _from_file(partial(bytes, image))
        case Image.Image():
            return _from_pil(image)
        case np.ndarray():
            return _from_array(image)
        case str() if files.is_data_url(image):
            return _from_file(partial(files.read_data_url, image), _identify_data_url(image))
        case str() if image.startswith(("http://", "https://")):
            raise InputError("This takes no web address. Download the image and pass the file.")
        case str() | os.PathLike():
            return _from_file(partial(files.read_path, Path(image).absolute()))
    raise InputError(
        f"An image is a path, bytes, a PIL image, an array or a data URL, not {type(image).__name__}."
    )


def _identify(data: bytes) -> _Identity:
    if not data:
        raise InputError("The image file is empty.")
    files.check_file_bytes(len(data))
    return files.content_key([data]), None if _PDF_HEADER.match(data) else decoding.measure(data)


@cached(LRUCache(4096), lambda url: files.content_key([url.encode(errors="replace")]), fork_safe_lock())
def _identify_data_url(url: str) -> _Identity:
    """Each turn of a chat brings the same URL again, and hashing it is quicker than decoding its base64."""
    return _identify(files.read_data_url(url))


def _from_file(read: Callable[[], bytes], identity: _Identity | None = None) -> Photo:
    key, header = identity or _identify(read())

    def read_again() -> bytes:
        return _unchanged(read(), key, lambda again: files.content_key([again]))

    if not header:
        return _pdf_page(_open_pdf(key, read_again), 1)
    turn_to = partial(_tiff_page, key, read_again) if header.has_pages else None
    return Photo(
        key, header.size, lambda: decoding.decode(read_again()), frames=header.frames, turn_to=turn_to
    )


def _open_pdf(key: str, read: Callable[[], bytes]) -> "Pdf":
    try:
        from situ_agent.imaging.pdf.document import Pdf
    except ImportError as error:
        raise InputError('To read a PDF, install the `pdf` extra: pip install "situ-agent[pdf]".') from error
    return Pdf(key, read)


def _pdf_page(pdf: "Pdf", page: int) -> Photo:
    sizes, draw, turn_to = pdf.sizes(), partial(pdf.draw, page), partial(_pdf_page, pdf)
    return Photo(pdf.key, sizes[page - 1], draw, page=page, pages=len(sizes), pdf=pdf, turn_to=turn_to)


def _tiff_page(key: str, read: Callable[[], bytes], page: int) -> Photo:
    size, pages, _ = decoding.measure(read(), page)
    turn_to = partial(_tiff_page, key, read)
    return Photo(key, size, lambda: decoding.decode(read(), page), page=page, pages=pages, turn_to=turn_to)


def _from_pil(image: Image.Image) -> Photo:
    decoding.check_size(image.size)
    frames = in_memory.check_file_of_pil(image)
    key = in_memory.key_of_pil(image)
    return Photo(
        key,
        decoding.upright_size(image),
        lambda: in_memory.decode_pil(_unchanged(image, key, in_memory.key_of_pil)),
        frames=frames,
    )


def _from_array(array: NDArray[Any]) -> Photo:
    in_memory.check_array(array)
    key, size = in_memory.key_of_array(array), (array.shape[1], array.shape[0])
    return Photo(key, size, lambda: in_memory.decode_array(_unchanged(array, key, in_memory.key_of_array)))


def _unchanged(content: _Content, key: str, key_of: Callable[[_Content], str]) -> _Content:
    if key_of(content) != key:
        raise InputError("The image changed after it was given. Leave it alone until the answer comes.")
    return content
