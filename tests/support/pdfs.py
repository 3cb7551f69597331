"""Test PDFs, written with ReportLab. Positions are in points from the bottom left of a 600x800 page."""

import io

from reportlab.pdfgen.canvas import Canvas


def pdf(*pages, size=(600, 800), **options):
    """A page is a function that draws on a canvas, or its text."""
    file = io.BytesIO()
    canvas = Canvas(file, pagesize=size, invariant=True, **options)
    for page in pages:
        if callable(page):
            page(canvas)
        else:
            for number, line in enumerate(page.splitlines()):
                canvas.drawString(50, 750 - 14 * number, line)
        canvas.showPage()
    canvas.save()
    return file.getvalue()


def marker_page(colour, text=""):
    """A page with a marker that the stand-in server sees, at pixels 2000,500 to 2100,600."""

    def draw(canvas):
        canvas.drawString(50, 750, text)
        canvas.setFillColorRGB(*(channel / 255 for channel in colour))
        canvas.rect(480, 656, 24, 24, stroke=0, fill=1)

    return draw
