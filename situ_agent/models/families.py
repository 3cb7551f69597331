"""What each family of models can do, as data. A new family is one row of `FAMILIES`."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from situ_agent.errors import InputError
from situ_agent.imaging import Detail, Size, View
from situ_agent.prompting import prompt

_QWEN_TOKEN = 28 * 28
_MAX_ASPECT = 190
"""Qwen's preprocessing refuses an aspect ratio over 200."""

_VIEW_PIXELS: Mapping[Detail, int] = {
    "overview": 4000 * _QWEN_TOKEN,
    "medium": 1400 * _QWEN_TOKEN,
    "close": 784 * _QWEN_TOKEN,
    "probe": 576 * _QWEN_TOKEN,
    "refine": 256 * _QWEN_TOKEN,
}


@dataclass(frozen=True)
class Grid:
    """For a model that stretches each image over the grid of square tiles that is nearest to its shape."""

    side: int
    most_tiles: int

    def shape(self, size: Size, most_tiles: int | None = None) -> tuple[int, int]:
        """Columns and rows, as vLLM chooses them for InternVL."""
        most = most_tiles or self.most_tiles
        shapes = [(columns, rows) for columns in range(1, most + 1) for rows in range(1, most // columns + 1)]

        def misfit(shape: tuple[int, int]) -> tuple[float, int]:
            # Of equal shapes, the largest wins that the image would more than half fill; else the smallest.
            tiles = math.prod(shape)
            is_filled = math.prod(size) > tiles * self.side**2 / 2
            return abs(size[0] / size[1] - shape[0] / shape[1]), -tiles if is_filled else tiles

        return min(shapes, key=misfit)

    def within(self, size: Size, limit: int) -> Size:
        """The size, stretched to a smaller grid if its own has more than `limit` pixels.

        The cost follows the shape more than the size: even a tiny 4:3 image takes twelve tiles.
        """
        most_tiles = max(limit // self.side**2, 1)
        if math.prod(self.shape(size)) <= most_tiles:
            return size
        side = min(self.side, math.isqrt(limit))
        columns, rows = self.shape(size, most_tiles)
        return columns * side, rows * side


@dataclass(frozen=True)
class Family:
    """What a family of models can do, and the image sizes that it takes.

    Example:
        >>> mine = Family("my-model", boxes="thousandths", patch=32)
        >>> model = VisionModel.connect("http://localhost:8000/v1", family=mine)
    """

    name: str
    pattern: str = ""
    """Matched against the model's lower-cased name."""
    boxes: Literal["pixels", "thousandths", "thousandths_y_first"] | None = None
    """How it writes boxes. None: it is never asked for any, and locates by probes."""
    patch: int = 28
    """Pixels along the side of one image token."""
    tile: int | None = None
    """Set where the model cuts images into square tiles of this side."""
    grid: Grid | None = None
    """Set where the model stretches images over a grid of tiles."""
    max_pixels: int = 4096 * _QWEN_TOKEN
    least_pixels: int = 448 * 448
    """A smaller crop is scaled up to this."""
    view_pixels: Mapping[Detail, int] = field(default_factory=lambda: _VIEW_PIXELS, hash=False)
    overview_helps: bool = False
    """Whether a close view is answered better with the whole image beside it."""
    answer_prefix: str = ""
    """What the model says before an option's letter; supplying it saves those tokens."""
    answers_in_words: bool = False
    """Whether it names a thing more reliably than it picks the thing's letter."""
    thinks: bool = False
    """Whether its chat template takes `enable_thinking`."""
    is_small: bool = False
    """Whether it is too small to follow a JSON schema or long instructions."""
    locate_templates: tuple[str, str] = ("locate_object", "locate")
    """The files in prompts/ that ask for boxes as it was trained to: of a named thing, and for a question."""

    def locate_prompt(self, name: str | None, question: str) -> str:
        """The prompt that asks for boxes around `name`, or with None around what `question` is about."""
        for_name, for_question = self.locate_templates
        return prompt(for_name if name else for_question, name=name or question, question=question)

    def pixel_limit(self, detail: Detail) -> int:
        return min(self.view_pixels.get(detail, self.max_pixels), self.max_pixels)

    def size_for(self, view: View, limit: int) -> Size:
        """The size to send: at most `limit` pixels, and one that the server will leave alone."""
        width, height = view.size
        if self.tile:
            # Tiles are square, so the long side alone sets the cost.
            side = min(max(max(width, height) * view.zoom, self.tile), math.isqrt(limit))
            scale = side / max(width, height)
            return max(1, round(width * scale)), max(1, round(height * scale))
        wanted = min(view.area * view.zoom**2, math.prod(view.image_size))
        if not view.is_whole:
            wanted = max(wanted, self.least_pixels)
        scale = math.sqrt(wanted / view.area)
        size = self.snap((width * scale, height * scale), limit)
        return self.grid.within(size, limit) if self.grid else size

    def snap(self, size: tuple[float, float], limit: int) -> Size:
        """Whole patches within `limit` pixels, by the rule of Qwen's own preprocessing."""
        patches = [side / self.patch for side in size]
        most = max(limit // self.patch**2, 4)
        counts = [round(side) for side in patches]
        if math.prod(counts) > most:
            counts = [math.floor(side / math.sqrt(math.prod(size) / limit) / self.patch) for side in size]
        elif math.prod(counts) < 4:
            counts = [math.ceil(side * math.sqrt(4 / math.prod(patches))) for side in patches]
        short = max(min(counts), 1)
        longest = min(short * _MAX_ASPECT, most // short)
        columns, rows = (min(max(count, 1), longest) for count in counts)
        return columns * self.patch, rows * self.patch

    def image_tokens(self, size: Size) -> int:
        """Exact for Qwen, InternVL, Gemma 3 and SmolVLM; an estimate for the others."""
        if self.grid:
            tiles = math.prod(self.grid.shape(size))
            thumbnails = 1 if tiles > 1 else 0
            return (tiles + thumbnails) * (self.grid.side // self.patch) ** 2
        if not self.tile:
            return math.prod(math.ceil(side / self.patch) for side in size)
        if max(size) <= self.tile:
            return (self.tile // self.patch) ** 2
        across = math.ceil(max(size) / self.tile)
        tiles = across * math.ceil(across * min(size) / max(size)) + 1
        return tiles * (self.tile // self.patch) ** 2

    def to_pixels(self, numbers: Sequence[float], frame: Size) -> tuple[float, float, float, float]:
        """A box as the model wrote it, in pixels of the `frame` that it saw."""
        x1, y1, x2, y2 = numbers
        if self.boxes == "thousandths_y_first":
            x1, y1, x2, y2 = y1, x1, y2, x2
        # Any family may slip into shares of the image. As pixels, such a box would be under one wide.
        whole = 1 if max(numbers) <= 1 else None if self.boxes == "pixels" else 1000
        across, down = (side / whole if whole else 1.0 for side in frame)
        return x1 * across, y1 * down, x2 * across, y2 * down


_ONE_TILE: Mapping[Detail, int] = dict.fromkeys(
    ("large", "overview", "medium", "close", "probe", "refine"), 512**2
)
_WHOLE_TILES: Mapping[Detail, int] = {**_VIEW_PIXELS, "medium": 6 * 448**2, "close": 4 * 448**2}
"""Rounded up for InternVL: just short of four tiles, a square view would drop to one."""
_QWEN_MAX = 16384 * _QWEN_TOKEN

# fmt: off
FAMILIES = {family.name: family for family in (
    Family("qwen2.5-vl", r"qwen2[._-]?5[._-]?vl", "pixels", max_pixels=_QWEN_MAX, overview_helps=True),
    Family("qwen2-vl", r"qwen2[._-]?vl", "thousandths", max_pixels=_QWEN_MAX, overview_helps=True),
    Family("qwen3-vl", r"qwen[3-9]([._]\d+)?[._-]?vl|qwen3[._][5-9]|qwen[4-9](?!\d*b)", "thousandths",
           patch=32, max_pixels=16384 * 32 * 32, overview_helps=True, thinks=True),
    Family("internvl", r"internvl", "thousandths", grid=Grid(448, most_tiles=13), max_pixels=12 * 448 * 448,
           view_pixels=_WHOLE_TILES, locate_templates=("locate_ref", "locate_ref")),
    Family("glm-v", r"glm[._-]?(4[._]\d+|[5-9]([._]\d+)?)v", "thousandths",
           max_pixels=6144 * _QWEN_TOKEN, thinks=True),
    Family("gemma", r"gemma[._-]?[4-9](?!\d*b)|gemini", "thousandths_y_first", max_pixels=1536 * 1536,
           thinks=True),
    # Gemma 3 and its offshoots, such as MedGemma, were not trained to detect: their boxes are invented.
    Family("gemma-3", r"(?<!pali)gemma", patch=56, grid=Grid(896, most_tiles=1), max_pixels=896 * 896,
           view_pixels={}),
    Family("smolvlm", r"smolvlm", patch=64, tile=512, max_pixels=2048 * 2048, view_pixels=_ONE_TILE,
           answer_prefix="Answer:", answers_in_words=True, is_small=True),
    Family("unknown"),
)}
# fmt: on


def family_named(family: str | Family) -> Family:
    if isinstance(family, Family):
        return family
    if family.lower() not in FAMILIES:
        raise InputError(f"Unknown model family {family!r}. Choose from: {', '.join(FAMILIES)}.")
    return FAMILIES[family.lower()]


def detect_family(model_name: str) -> Family:
    """The last part of a name or path that names a family decides; an unknown model is never guessed."""
    for part in reversed(re.split(r"[/\\]", model_name.lower())):
        for family in FAMILIES.values():
            if family.pattern and re.search(family.pattern, part):
                return family
    return FAMILIES["unknown"]
