"""The text that a PDF page shows.

A page's text layer also holds text that no reader sees: invisible, white, clipped or covered. Rather than
guess from its properties, the page is drawn with and without the text, and a character counts if it made
a difference.
"""

import ctypes
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pypdfium2 as pdfium
from PIL import ImageChops
from pypdfium2 import raw

from situ_agent.imaging.box import Box, Size
from situ_agent.imaging.pdf.pdfium import render

_FAINTEST_INK = 16
"""In grey levels of 255. Less than this does not survive in a view."""
_SPECK_PIXELS = 3
"""A full stop this small is faint even in black, so any trace of it counts."""
_CELL_GAP = 0.8
"""In line heights. The widest single space, a typewriter font's, is about 0.55."""
_MAX_OVERPRINTS = 6
"""Text that lies over other text needs a drawing of its own. Deeper piles are unreadable anyway."""
LINE_END_HYPHENS = "\ufffe\x02"
"""What PDFium reports for a hyphen at the end of a line."""

_Edges = tuple[float, float, float, float]


@dataclass(frozen=True)
class TextLayer:
    lines: list[tuple[str, Box]]
    """The visible lines, split at wide gaps, in the page's pixels."""
    garbled_share: float
    """The share of visible characters whose font does not say which they are."""
    picture_share: float
    """The share of the page that pictures cover. Any text in them is missing from `lines`."""


@dataclass
class _Character:
    text: str
    ink: Box
    cell: Box
    """As tall as its line and as wide as its advance."""
    owner: int
    """The address of the text object that draws it."""
    before: str
    """The white space in front of it."""
    is_garbled: bool
    is_visible: bool = False


def read_text_layer(page: pdfium.PdfPage, size: Size) -> TextLayer:
    """Read a page that is `size` pixels large. This switches its text off, so do not draw it afterwards."""
    placer = _Placer(page, size)
    objects = list(page.get_objects([raw.FPDF_PAGEOBJ_TEXT, raw.FPDF_PAGEOBJ_IMAGE]))
    characters = list(_characters(page.get_textpage(), placer))
    if characters:
        texts = {_address(each.raw): each for each in objects if each.type == raw.FPDF_PAGEOBJ_TEXT}
        _mark_visible(page, size, characters, texts)
    visible = [character for character in characters if character.is_visible]
    whole = Box(0, 0, *size)
    pictures = [placer.object_box(each) for each in objects if each.type == raw.FPDF_PAGEOBJ_IMAGE]
    return TextLayer(
        lines=[line for run in _runs(characters) if (line := _line(run, whole))],
        garbled_share=sum(character.is_garbled for character in visible) / max(len(visible), 1),
        picture_share=min(sum(whole.overlap(picture) for picture in pictures) / whole.area, 1.0),
    )


class _Placer:
    """Maps PDF coordinates, which ignore the page's rotation and CropBox, to its pixels."""

    def __init__(self, page: pdfium.PdfPage, size: Size) -> None:
        left, bottom, right, top = page.get_bbox()
        unit_square = pdfium.PdfMatrix().translate(-left, -top).scale(1 / (right - left), 1 / (bottom - top))
        turned = unit_square.translate(-0.5, -0.5).rotate(page.get_rotation(), ccw=True).translate(0.5, 0.5)
        self._matrix = turned.scale(*size)

    def box(self, edges: _Edges) -> Box:
        return Box(*map(round, self._matrix.on_rect(*edges)))

    def object_box(self, drawn: pdfium.PdfObject) -> Box:
        edges = drawn.get_bounds()
        while drawn := drawn.container:
            edges = drawn.get_matrix().on_rect(*edges)
        return self.box(edges)


def _address(handle: ctypes.c_void_p) -> int:
    return ctypes.cast(handle, ctypes.c_void_p).value or 0


def _characters(layer: pdfium.PdfTextPage, placer: _Placer) -> Iterator[_Character]:
    before = ""
    for index in range(layer.count_chars()):
        text = chr(min(raw.FPDFText_GetUnicode(layer, index), 0x10FFFF))
        is_unmapped = raw.FPDFText_HasUnicodeMapError(layer, index) == 1
        if text.isspace() and not is_unmapped:
            before += text
            continue
        ends_line = text in LINE_END_HYPHENS and not is_unmapped
        text = "-" if ends_line else text
        yield _Character(
            text,
            ink=placer.box(layer.get_charbox(index)),
            cell=placer.box(layer.get_charbox(index, loose=True)),
            owner=_address(raw.FPDFText_GetTextObject(layer, index)),
            before=before,
            is_garbled=is_unmapped or text == "\ufffd" or unicodedata.category(text) in ("Cc", "Co", "Cn"),
        )
        before = "\n" * ends_line


def _mark_visible(
    page: pdfium.PdfPage, size: Size, characters: list[_Character], texts: dict[int, pdfium.PdfObject]
) -> None:
    whole = Box(0, 0, *size)
    for text in texts.values():
        raw.FPDFPageObj_SetIsActive(text, False)
    without_text = render(page, size, whole, grey=True)
    for group in _groups_apart([character for character in characters if character.owner in texts]):
        owners = [texts[owner] for owner in {character.owner for character in group}]
        for text in owners:
            raw.FPDFPageObj_SetIsActive(text, True)
        ink = np.asarray(ImageChops.difference(render(page, size, whole, grey=True), without_text))
        for text in owners:
            raw.FPDFPageObj_SetIsActive(text, False)
        for character in group:
            # Rounding may leave a thin stroke just outside its box.
            is_thin = min(character.ink.width, character.ink.height) < _SPECK_PIXELS
            box = whole.intersection(character.ink.padded(1) if is_thin else character.ink)
            darkest = ink[box.y1 : box.y2, box.x1 : box.x2].max() if box else 0
            is_speck = character.ink.long_side <= _SPECK_PIXELS
            character.is_visible = bool(darkest >= (1 if is_speck else _FAINTEST_INK))


def _groups_apart(characters: list[_Character]) -> list[list[_Character]]:
    """Groups in which no two text objects overlap, so that covered text gets no credit for ink above it."""
    by_owner: dict[int, list[_Character]] = defaultdict(list)
    for character in characters:
        by_owner[character.owner].append(character)
    boxes = np.array([Box.union(character.ink for character in text) for text in by_owner.values()])
    group_of = np.zeros(len(boxes), int)
    groups: list[list[_Character]] = [[] for _ in range(_MAX_OVERPRINTS)]
    for number, (text, (x1, y1, x2, y2)) in enumerate(zip(by_owner.values(), boxes, strict=True)):
        lefts, tops, rights, bottoms = boxes[:number].T
        taken = set(group_of[:number][(lefts < x2) & (x1 < rights) & (tops < y2) & (y1 < bottoms)])
        group_of[number] = min(set(range(len(taken) + 1)) - taken)
        if group_of[number] < _MAX_OVERPRINTS:
            groups[group_of[number]] += text
    return [group for group in groups if group]


def _runs(characters: list[_Character]) -> Iterator[list[_Character]]:
    """Visible characters that follow each other closely, in whichever direction the text runs."""
    run: list[_Character] = []
    for character in characters:
        if run and (not character.is_visible or "\n" in character.before or _is_far(run[-1], character)):
            yield run
            run = []
        if character.is_visible:
            run.append(character)
    if run:
        yield run


def _is_far(first: _Character, second: _Character) -> bool:
    one, other = first.cell, second.cell
    gap = max(other.x1 - one.x2, one.x1 - other.x2, other.y1 - one.y2, one.y1 - other.y2)
    return gap > _CELL_GAP * max(one.long_side, other.long_side)


def _line(run: list[_Character], whole: Box) -> tuple[str, Box] | None:
    # A lone unknown character is a bullet or an icon. Several are words that cannot be trusted.
    if sum(character.is_garbled for character in run) > 1:
        return None
    units = "".join(" " * bool(each.before) + ("\ufffd" if each.is_garbled else each.text) for each in run)
    text = units.encode("utf-16", "surrogatepass").decode("utf-16", "replace").strip(" \ufffd")
    box = whole.intersection(Box.union(character.cell for character in run))
    return (text, box) if text and box else None
