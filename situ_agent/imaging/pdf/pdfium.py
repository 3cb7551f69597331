"""Safe use of PDFium, which crashes if two threads call it at once, even for different files."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

import pypdfium2 as pdfium
from PIL import Image
from pypdfium2 import raw

from situ_agent.errors import InputError
from situ_agent.imaging.box import Box, Size
from situ_agent.imaging.locks import fork_safe_lock

_lock = fork_safe_lock()


@contextmanager
def opened(data: bytes) -> Iterator[pdfium.PdfDocument]:
    """The only way to a document. Its pages are closed with it, so no finalizer calls PDFium later."""
    try:
        with _lock, pdfium.PdfDocument(data) as document:
            if document.get_formtype() == raw.FORMTYPE_XFA_FULL:
                raise InputError("The PDF is an XFA form, which cannot be drawn. Print it to a plain PDF.")
            document.init_forms()  # Without this, filled fields are blank.
            yield document
    except pdfium.PdfiumError as error:
        # For a file without pages, the code is left over from an earlier file.
        if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY) and b"/Encrypt" in data:
            raise InputError("The PDF is encrypted. Save a copy without its password.") from None
        raise InputError("The PDF is damaged, or has no pages. Export or download it again.") from None


def render(page: pdfium.PdfPage, page_size: Size, window: Box, *, grey: bool = False) -> Image.Image:
    """The part `window` of the page as it would be drawn at `page_size`.

    `PdfPage.render` rounds its crop outwards and has one scale, so it cannot give an exact size.
    """
    layout = raw.FPDFBitmap_Gray if grey else raw.FPDFBitmap_BGR
    with closing(pdfium.PdfBitmap.new_native(window.width, window.height, layout)) as bitmap:
        bitmap.fill_rect((255, 255, 255, 255), 0, 0, window.width, window.height)
        placing = (bitmap, page, -window.x1, -window.y1, *page_size, 0, raw.FPDF_ANNOT)
        raw.FPDF_RenderPageBitmap(*placing)
        if page.formenv:
            raw.FPDF_FFLDraw(page.formenv, *placing)
        image: Image.Image = bitmap.to_pil()
        return image


def flattened(document: pdfium.PdfDocument, index: int) -> pdfium.PdfPage:
    """The page with its form fields and annotations made content, which puts them in the text layer."""
    page = document[index]
    if not raw.FPDFPage_GetAnnotCount(page):
        return page
    # Flattening would replace an inherited box with US Letter.
    shown = page.get_bbox()
    page.set_mediabox(*shown)
    page.set_cropbox(*shown)
    raw.FPDFPage_Flatten(page, raw.FLAT_NORMALDISPLAY)  # `PdfPage.flatten` refuses a file without a form.
    page.close()
    return document[index]
