"""Finding and reading the lines of text in an image, with RapidOCR.

RapidOCR's own pipeline shrinks an image to 2000 px, which loses the small text of a large screen. Here
its detector runs on strips at a scale that suits the text, and its recogniser on the original pixels.
"""

import math
import os
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from rapidocr import RapidOCR

from situ_agent.imaging import Box, Renderer
from situ_agent.scouts.text.lines import Line

MAX_LINES = 1500
"""Of an image with more lines, the largest are read. This bounds the time and the index's size."""

_PASS_PIXELS = 1_200_000
"""The most that the detector sees at once. It needs about 250 MB for each megapixel."""
_MOST_PIXELS = 9_000_000
"""The most that it sees of one image at one scale: an 8K screen at half its size."""
_FIRST_SCALE = 0.5
"""The detector finds type of 7 px, so this finds type of 14 px."""
_MOST_SCALE = 2.0
_SMALL_LINE = 13
"""Lines lower than this, in the detector's pixels, run together: look again at twice the scale."""
_STRIP_OVERLAP = 64
"""In the detector's pixels. Taller lines may be cut by a strip's edge, so they come from one overview."""
_CELL_GAP = 0.6
"""A blank of this many line heights parts two cells, unless it is one space of fixed-width type."""
_INK_CONTRAST = 24
_READING_HEIGHT = 48
"""The recogniser's input height."""
_LONGEST_LINE = 80
"""In line heights. A longer one is squeezed, since the recogniser's memory grows with the width."""


class _Quad(NamedTuple):
    """A detected line: its corners in original pixels, clockwise from the top left."""

    corners: NDArray[np.float64]

    @property
    def box(self) -> Box:
        return Box(*(round(edge) for edge in (*self.corners.min(0), *self.corners.max(0))))

    @property
    def size(self) -> tuple[float, float]:
        top_left, top_right, _, bottom_left = self.corners
        return math.dist(top_left, top_right), math.dist(top_left, bottom_left)

    def part(self, start: float, end: float) -> "_Quad":
        """The stretch between two shares of its length."""
        left, right = self.corners[[0, 3]], self.corners[[1, 2]]
        first, last = (left + share * (right - left) for share in (start, end))
        return _Quad(np.array([first[0], last[0], last[1], first[1]]))


class Ocr:
    """Reads Latin, Chinese and Japanese script. Several threads may share one."""

    def __init__(self) -> None:
        # ONNX Runtime, which RapidOCR imports later, reports its use to Microsoft unless told not to.
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        self._engine: Any = RapidOCR(
            params={
                "Global.log_level": "error",
                "Global.use_cls": False,
                "Global.use_rec": False,
                "Global.use_preprocess_img": False,
                "Global.use_vertical_padding": False,
                "Det.limit_type": "max",
                "Det.limit_side_len": 1 << 16,
                # By default each line is padded to 320 px, which makes a table's short cells slow.
                "Rec.rec_img_shape": [3, _READING_HEIGHT, _READING_HEIGHT],
                # More threads spin while they wait, and take the processor from the vision-language model.
                "EngineConfig.onnxruntime.intra_op_num_threads": 1,
            }
        )

    def read(self, image: Renderer, region: Box) -> list[Line]:
        """Every line detected in the region. One that could not be read has a low legibility, or no text."""
        overview = min(math.sqrt(_PASS_PIXELS / region.area), _MOST_SCALE)
        finest = min(math.sqrt(_MOST_PIXELS / region.area), _MOST_SCALE)
        scale = min(max(overview, _FIRST_SCALE), finest)
        quads = self._detect(image, region, scale)
        heights = [min(quad.size) * scale for quad in quads]
        if heights and np.quantile(heights, 0.25) < _SMALL_LINE and scale < finest:
            scale = min(2 * scale, finest)
            quads = self._detect(image, region, scale)
        lines = self._recognise(image, quads)
        if scale > overview:
            tall = [
                q for q in self._detect(image, region, overview / 2) if q.box.height * scale > _STRIP_OVERLAP
            ]
            for line in self._recognise(image, tall):
                pieces = [piece for piece in lines if line.box.overlap(piece.box) > piece.box.area / 2]
                if _legible_characters(line) >= sum(map(_legible_characters, pieces)):
                    lines = [line, *(other for other in lines if other not in pieces)]
        return sorted(lines, key=lambda line: (line.box.y1, line.box.x1))

    def _recognise(self, image: Renderer, quads: list[_Quad]) -> list[Line]:
        quads = sorted(quads, key=lambda quad: -min(quad.size))[:MAX_LINES]
        cells = [cell for quad in quads for cell in _cells(quad, _straightened(image, quad))][:MAX_LINES]
        turns = [(quad, turn) for quad, picture in cells for turn in _orientations(picture)]
        if not turns:
            return []
        read = self._engine.recognize_txt([_as_bgr(picture) for _, picture in turns])
        best: dict[Box, Line] = {}
        for (quad, _), text, score in zip(turns, read.txts, read.scores, strict=True):
            line = Line(text.strip(), quad.box, float(score))
            if line.box.area and line.legibility >= best.get(line.box, line).legibility:
                best[line.box] = line
        return list(best.values())

    def _detect(self, image: Renderer, region: Box, scale: float) -> list[_Quad]:
        quads = []
        for strip, own_top, own_bottom in _strips(region, scale):
            # The detector takes multiples of 32.
            width, height = (max(round(side * scale / 32), 1) * 32 for side in (strip.width, strip.height))
            pixels = _as_bgr(image.pixels(strip, (width, height)))
            if not (ink := _inked_part(pixels)):
                continue
            found = self._engine(np.ascontiguousarray(pixels[ink.y1 : ink.y2, ink.x1 : ink.x2])).boxes
            for corners in () if found is None else found + ink[:2]:
                quad = _Quad(corners * (strip.width / width, strip.height / height) + (strip.x1, strip.y1))
                if own_top <= quad.box.centre[1] < own_bottom:
                    quads.append(quad)
        return quads


def _legible_characters(line: Line) -> float:
    return len(line.text) * line.legibility


def _strips(page: Box, scale: float) -> Iterator[tuple[Box, int, int]]:
    """Overlapping strips as wide as the page, so that no line is cut short, and the rows that each owns."""
    margin = round(_STRIP_OVERLAP / 2 / scale)
    for own in page.grid(1, math.ceil(page.area * scale**2 / _PASS_PIXELS - 0.01)):
        yield own.padded(margin).intersection(page) or own, own.y1, own.y2


def _inked_part(pixels: NDArray[np.uint8]) -> Box | None:
    """Without its blank margins, in which the detector overlooks a lone line."""
    rows, columns = (np.flatnonzero(np.ptp(pixels, axis=axis).max(1) > _INK_CONTRAST) for axis in (1, 0))
    if not len(rows) or not len(columns):
        return None
    ink = Box(*(int(edge) // 32 * 32 for edge in (columns[0], rows[0], columns[-1] + 31, rows[-1] + 31)))
    return ink.padded(32).intersection(Box(0, 0, pixels.shape[1], pixels.shape[0]))


def _as_bgr(picture: Image.Image) -> NDArray[np.uint8]:
    return np.ascontiguousarray(np.asarray(picture)[..., ::-1])


def _straightened(image: Renderer, quad: _Quad) -> Image.Image:
    around = quad.box.padded(1).intersection(image.photo.view.bounds) or image.photo.view.bounds
    scale = min(_READING_HEIGHT / max(min(quad.size), 1), 1.0)
    pixels = image.pixels(around, (math.ceil(around.width * scale), math.ceil(around.height * scale)))
    width, height = (max(round(side * scale), 1) for side in quad.size)
    corners = (quad.corners[[0, 3, 2, 1]] - (around.x1, around.y1)) * scale
    size = min(width, _LONGEST_LINE * height), min(height, _LONGEST_LINE * width)
    return pixels.transform(size, Image.Transform.QUAD, corners.ravel().tolist(), Image.Resampling.BICUBIC)


def _cells(quad: _Quad, picture: Image.Image) -> Iterator[tuple[_Quad, Image.Image]]:
    """Split a line at its wide blanks: the detector joins the cells of a tight table."""
    width, height = picture.size
    middle = np.asarray(picture.convert("L"), dtype=int)[height // 5 : height - height // 5]
    inked = np.flatnonzero(np.abs(middle - np.median(middle)).max(0) > _INK_CONTRAST).tolist()
    blanks = [(left, right) for left, right in pairwise(inked) if right - left > 1]
    pitch = np.quantile(np.diff([0, *(right for _, right in blanks), width]), 0.3)  # Some letters touch.
    gaps = [(left, right) for left, right in blanks if right - left > max(_CELL_GAP * height, 1.5 * pitch)]
    margin = height // 4
    starts, ends = [0, *(right - margin for _, right in gaps)], [*(left + margin for left, _ in gaps), width]
    for start, end in zip(starts, ends, strict=True):
        if end > start:
            yield quad.part(start / width, end / width), picture.crop((start, 0, end, height))


def _orientations(picture: Image.Image) -> list[Image.Image]:
    """A tall box holds one narrow character, or text that runs up or down."""
    if picture.height < 1.5 * picture.width:
        return [picture]
    turned = [picture.rotate(angle, expand=True) for angle in (90, -90)]
    return turned if picture.height > 2.5 * picture.width else [*turned, picture]
