"""One PDF file: its pages' sizes, pixels and text."""

import math
from collections.abc import Callable
from contextlib import closing, suppress

import pypdfium2 as pdfium
from cachetools import LRUCache, cached
from PIL import Image
from pypdfium2 import raw

from situ_agent.errors import InputError
from situ_agent.imaging.box import Box, Size
from situ_agent.imaging.locks import fork_safe_lock
from situ_agent.imaging.pdf.pdfium import flattened, opened, render
from situ_agent.imaging.pdf.text_layer import LINE_END_HYPHENS, TextLayer, read_text_layer
from situ_agent.limits import MAX_PDF_PAGE_PIXELS, MAX_PDF_PAGES

_PIXELS_PER_POINT = 300 / 72
"""300 dpi, the usual resolution of a scan."""
_JOIN_HYPHENATED = str.maketrans("", "", LINE_END_HYPHENS)

_lock = fork_safe_lock()
_files: LRUCache[object, bytes] = LRUCache(64 << 20, getsizeof=len)
_sizes: LRUCache[object, list[Size]] = LRUCache(64 * MAX_PDF_PAGES, getsizeof=len)
_blanks: LRUCache[object, bool] = LRUCache(1024)
_texts: LRUCache[object, list[str]] = LRUCache(16 << 20, getsizeof=lambda texts: 1 + sum(map(len, texts)))
_layers: LRUCache[object, TextLayer] = LRUCache(50_000, getsizeof=lambda layer: 1 + len(layer.lines))


def _file_and_page(pdf: "Pdf", *page: int | None) -> object:
    return pdf.key, *page


class Pdf:
    """Pages count from 1. What is learnt about a file is kept under its `key`, for the next question."""

    __slots__ = ("_read", "key")

    def __init__(self, key: str, read: Callable[[], bytes]) -> None:
        self.key, self._read = key, read

    @cached(_files, _file_and_page, _lock)
    def _data(self) -> bytes:
        return self._read()

    @cached(_sizes, _file_and_page, _lock)
    def sizes(self) -> list[Size]:
        """Each page's size in pixels, after its rotation and CropBox."""
        data = self._data()
        with opened(data) as document:
            # PDFium repairs a file that is cut short, and shows what is left without a word.
            if data.rfind(b"%%EOF") <= data.rfind(b"endobj"):
                raise InputError("The PDF is truncated. Export or download it again.")
            if len(document) > MAX_PDF_PAGES:
                raise InputError(
                    f"The PDF has {len(document)} pages, over the limit of {MAX_PDF_PAGES}. Split it."
                )
            return [_in_pixels(*document.get_page_size(index)) for index in range(len(document))]

    @cached(_blanks, _file_and_page, _lock)
    def is_blank(self, page: int | None) -> bool:
        """Whether nothing is drawn on the page, or with None on any. A corrupt page looks like this too."""
        with opened(self._data()) as document:
            pages = document if page is None else [document[page - 1]]
            return not any(raw.FPDFPage_CountObjects(p) or raw.FPDFPage_GetAnnotCount(p) for p in pages)

    def draw(self, page: int, region: Box | None = None, size: Size | None = None) -> Image.Image:
        """`region` of the page (by default, all), drawn at `size` (by default, its own)."""
        width, height = self.sizes()[page - 1]
        region = region or Box(0, 0, width, height)
        size = size or (region.width, region.height)
        across, down = size[0] / region.width, size[1] / region.height
        left, top = round(region.x1 * across), round(region.y1 * down)
        window = Box(left, top, left + size[0], top + size[1])
        with opened(self._data()) as document:
            return render(document[page - 1], (round(width * across), round(height * down)), window)

    @cached(_layers, _file_and_page, _lock)
    def text_layer(self, page: int) -> TextLayer:
        size = self.sizes()[page - 1]
        with opened(self._data()) as document:
            return read_text_layer(flattened(document, page - 1), size)

    @cached(_texts, _file_and_page, _lock)
    def texts(self) -> list[str]:
        """Each page's text layer, hidden text included. It is far quicker than `text_layer`."""
        with opened(self._data()) as document:
            return [_text(document, index) for index in range(len(document))]


def _in_pixels(width: float, height: float) -> Size:
    # The second bound is for a page that is a thin strip.
    largest = min(math.sqrt(MAX_PDF_PAGE_PIXELS / (width * height)), MAX_PDF_PAGE_PIXELS / max(width, height))
    scale = min(_PIXELS_PER_POINT, largest)
    return max(1, round(width * scale)), max(1, round(height * scale))


def _text(document: pdfium.PdfDocument, index: int) -> str:
    # A damaged page is refused when it is asked about, and does not hide the others.
    with suppress(pdfium.PdfiumError), closing(flattened(document, index)) as page:
        return str(page.get_textpage().get_text_bounded()).translate(_JOIN_HYPHENATED)
    return ""
