import io
import multiprocessing
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pypdfium2
import pytest
from PIL import Image, ImageOps
from reportlab.lib.utils import ImageReader
from reportlab.pdfbase import cidfonts, pdfmetrics

from situ_agent import Box, SituError
from situ_agent.imaging import Access, Photo, Renderer
from situ_agent.imaging.pdf import document
from situ_agent.scouts.pages import likely_pages
from tests.support.eyes import COLOURS
from tests.support.pdfs import marker_page, pdf
from tests.support.pictures import OPTIONS, QUESTION, as_url, encoded, marked

TWO_PAGES = pdf(marker_page(COLOURS["blue"]), marker_page(COLOURS["red"]))


def texts(file):
    lines = Photo.open(file).text_lines()
    return lines and [text for text, _ in lines]


def ink(image):
    return Box(*ImageOps.invert(image.convert("L")).point(lambda tone: 255 * (tone > 100)).getbbox())


def changed(file, change):
    with pypdfium2.PdfDocument(file) as opened:
        change(opened[0])
        opened.save(saved := io.BytesIO())
    return saved.getvalue()


def test_a_pdf_is_asked_about_as_an_image_is(make):
    result = make(preset="fast").ask(pdf(marker_page(COLOURS["blue"])), QUESTION, OPTIONS)
    assert (result.answer, result.image_size, result.notes) == ("blue", (2500, 3333), [])
    assert result.evidence[0].iou(Box(2000, 500, 2100, 600)) > 0.8


async def test_each_page_is_a_photo_of_its_own():
    first, second = Photo.open(TWO_PAGES), await Access().open(as_url(TWO_PAGES), page=2)
    assert (first.page, first.pages, second.page, second.view.page) == (1, 2, 2, 2)
    assert first.key != second.key == first.at_page(2).key
    assert [page.decode().getpixel((2050, 550)) for page in (first, second)] == [
        COLOURS["blue"],
        COLOURS["red"],
    ]


def test_an_image_has_no_pages_and_no_text():
    photo = Photo.open(marked())
    assert (photo.page, photo.pages, photo.text_lines(), likely_pages(photo, "total")) == (None, 1, None, [])


def test_a_page_of_a_tiff_can_be_chosen():
    pages = [Image.new("RGB", (30, 20), "blue"), Image.new("RGB", (10, 40), "red")]
    second = Photo.open(encoded(pages[0], "TIFF", save_all=True, append_images=pages[1:]), page=2)
    assert (second.size, second.frames, second.decode().getpixel((0, 0))) == ((10, 40), 1, (255, 0, 0))


@pytest.mark.parametrize(
    ("file", "page", "cause"),
    [
        (TWO_PAGES, 3, "no page 3: the file has pages 1 to 2"),
        (TWO_PAGES, 0, "no page 0"),
        (TWO_PAGES, "2", "no page '2'"),
        (marked(), 1, "has no pages"),
        (pdf("secret", encrypt="password"), None, "encrypted"),
        (b"%PDF-1.7 and nothing else", None, "damaged"),
        (TWO_PAGES[:-30], None, "truncated|damaged"),
        (pdf("text").replace(b"/FlateDecode", b"/LZWDecode  "), None, "blank or damaged"),
        (pdf("text", ""), 2, "Page 2 of the PDF is blank"),
    ],
    ids=lambda value: "file" if isinstance(value, bytes) else None,
)
def test_a_bad_file_or_page_is_refused_with_its_cause(file, page, cause):
    with pytest.raises(SituError, match=cause):
        Photo.open(file, page)


def test_too_many_pages_are_refused(monkeypatch):
    monkeypatch.setattr(document, "MAX_PDF_PAGES", 2)
    with pytest.raises(SituError, match="3 pages, over the limit of 2"):
        Photo.open(pdf("one", "too", "many"))


def test_without_the_extra_the_error_names_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "pypdfium2", None)
    monkeypatch.delitem(sys.modules, document.__name__)
    with pytest.raises(SituError, match="install the `pdf` extra"):
        Photo.open(TWO_PAGES)


def test_a_close_view_of_small_print_is_sharp_even_on_a_huge_page():
    def small_print(canvas):
        canvas.setFontSize(6)
        canvas.drawString(7000, 7000, "Weight 12.5 kg")

    photo = Photo.open(pdf(small_print, size=(14400, 14400)))
    [(text, box)] = photo.text_lines()
    close = Renderer(photo).pixels(box.padded(2), (box.padded(2).width * 30, box.padded(2).height * 30))
    tones = np.asarray(close.convert("L"))
    assert (photo.size, text) == ((8000, 8000), "Weight 12.5 kg")
    assert (tones < 30).sum() > 2 * ((tones >= 30) & (tones < 225)).sum() > 0


@pytest.mark.parametrize("rotation", [0, 90, 180, 270])
def test_text_and_close_views_lie_where_a_rotated_and_cropped_page_shows_them(rotation):
    def turn(page):
        page.set_cropbox(30, 600, 330, 790)
        page.set_rotation(rotation)

    def page(canvas):
        canvas.drawString(50, 750, "Total due: 538.83")
        canvas.drawString(400, 100, "outside the crop")

    photo = Photo.open(changed(pdf(page), turn))
    [(text, box)] = photo.text_lines()
    drawn = ink(photo.decode())
    region = drawn.padded(20)
    close = Renderer(photo).pixels(region, (region.width * 3, region.height * 3))
    assert (text, photo.size) == ("Total due: 538.83", (792, 1250) if rotation % 180 else (1250, 792))
    assert box.padded(1).contains(drawn) and box.iou(drawn) > 0.5
    assert ink(close).iou(Box(60, 60, close.width - 60, close.height - 60)) > 0.9


def test_a_row_is_split_into_its_cells():
    def table(canvas):
        canvas.drawString(50, 700, "Blue widget, large        12")
        canvas.drawRightString(500, 700, "1,411.82")
        canvas.setFont("Courier", 10)
        canvas.drawString(50, 680, "one space is no gap")

    assert texts(pdf(table)) == ["Blue widget, large", "12", "1,411.82", "one space is no gap"]


def white(canvas):
    canvas.setFillGray(1)
    canvas.drawString(50, 700, "Total 999")


def invisible(canvas):
    canvas.drawString(50, 700, "Total 999", mode=3)


def covered(canvas):
    canvas.drawString(50, 700, "Total 999")
    canvas.rect(45, 690, 100, 25, fill=1)


def corrected(canvas):
    canvas.drawString(50, 600, "Total 999")
    canvas.setFillGray(1)
    canvas.rect(45, 590, 100, 25, stroke=0, fill=1)


@pytest.mark.parametrize("hide", [white, invisible, covered, corrected])
def test_hidden_text_is_left_out_and_attracts_no_question(hide):
    def page(canvas):
        canvas.saveState()
        hide(canvas)
        canvas.restoreState()
        canvas.drawString(50, 600, "Price 123")

    assert texts(pdf(page)) == ["Price 123"]
    assert likely_pages(Photo.open(pdf(page, "The total is 5", *["Terms"] * 4)), "total") == [2]


def test_white_text_on_a_dark_ground_is_read():
    def header(canvas):
        canvas.rect(45, 690, 100, 25, fill=1)
        white(canvas)

    assert texts(pdf(header)) == ["Total 999"]


def test_a_scan_has_no_lines_but_its_ocr_layer_finds_the_page():
    def scan(canvas):
        canvas.drawImage(ImageReader(Image.new("L", (60, 80), 240)), 0, 0, 600, 800)
        canvas.drawString(50, 20, "Scanned on Monday")
        invisible(canvas)

    assert texts(pdf(scan)) is None
    assert likely_pages(Photo.open(pdf("Cover", scan)), "total") == [2]


def test_a_font_that_does_not_name_its_characters_gives_no_lines():
    file = pdf("abc abc", pageCompression=0)
    unnamed = b"/Encoding<</Differences[97/g1/g2/g3]>>"
    assert texts(file) == ["abc abc"]
    assert texts(file.replace(b"/Encoding /WinAnsiEncoding", unnamed)) is None


def test_a_filled_form_is_drawn_read_and_found():
    def form(canvas):
        canvas.drawString(50, 750, "Name")
        canvas.acroForm.textfield("Lovelace", name="name", x=200, y=600, height=24, borderWidth=0)

    photo = Photo.open(pdf("Instructions", form), page=2)
    lines = dict(photo.text_lines())
    assert list(lines) == ["Name", "Lovelace"]
    assert photo.decode().crop(lines["Lovelace"]).convert("L").getextrema()[0] < 60
    assert likely_pages(photo, "Who is Lovelace?") == [2]


def japanese(canvas):
    pdfmetrics.registerFont(cidfonts.UnicodeCIDFont("HeiseiMin-W3"))
    canvas.setFont("HeiseiMin-W3", 12)
    invisible_on_a_scan = 3  # So that the test needs no Japanese font.
    canvas.drawImage(ImageReader(Image.new("L", (6, 8), 240)), 0, 0, 600, 800)
    canvas.drawString(50, 700, "本製品の保証期間は二年です", mode=invisible_on_a_scan)


MANUAL = pdf(
    "What is in the box\nThe unit and the cable",
    "Batteries are charged in the dock",
    "Das Gesamtgewicht ist 4 kg\nDélai de livraison",
    japanese,
    "The date is on the label\nThe fee is due at once",
    "The due date is in May\nThe fee is on the label",
)


@pytest.mark.parametrize(
    ("words", "best"),
    [
        ("What is the battery charging time?", [2]),
        ("Gewicht", [3]),
        ("delais", [3]),
        ("保証期間はどのくらいですか", [4]),
        ("due date", [6]),
        ("zebra crossing", []),
        ("Is the zebra awake?", []),
        ("?", []),
    ],
)
def test_pages_are_ranked_by_shared_words(words, best):
    assert likely_pages(Photo.open(MANUAL), words)[:1] == best


def test_pages_that_share_only_common_words_are_no_rivals(make):
    filler = ["This is the small print"] * 4
    file = pdf(*filler, marker_page(COLOURS["red"], "This is the marker"), *filler)
    result = make(preset="fast").ask(file, QUESTION, OPTIONS)
    assert (result.answer, result.page, {c.page for c in result.candidates}) == ("red", 5, {5})


def read_page(number):
    photo = Photo.open(pdf(f"Page {number}", size=(150, 800)))
    [(text, box)] = photo.text_lines()
    assert text == f"Page {number}"
    return Renderer(photo).pixels(box, (box.width * 2, box.height * 2)).convert("L").getextrema()


def test_many_threads_read_pdfs_at_once():
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(read_page, range(40))) == {(0, 255)}


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_that_is_forked_during_a_read_can_read():
    is_decoding, may_finish = threading.Event(), threading.Event()
    slow = Photo.open(pdf("slow", size=(150, 800)))
    real, slow.decode = slow.decode, lambda: (is_decoding.set(), may_finish.wait(30), real())[-1]

    def in_child():
        read_page(100)
        slow.decode = real
        Renderer(slow).decode()

    with ThreadPoolExecutor(3) as pool:
        pool.submit(Renderer(slow).decode)
        busy = pool.map(read_page, range(200, 210))
        is_decoding.wait()
        child = multiprocessing.get_context("fork").Process(target=in_child, daemon=True)
        child.start()
        child.join(30)
        may_finish.set()
    assert (child.exitcode, set(busy)) == (0, {(0, 255)})
