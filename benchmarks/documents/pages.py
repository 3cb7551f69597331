"""Write generated pages and their questions as a data set for `situ eval`.

    python -m benchmarks.documents.pages FOLDER --seeds 9000 9012

The text scout's weights are fitted on seeds under 5000. The DejaVu fonts must be installed.
"""

import argparse
import json
from collections.abc import Callable
from pathlib import Path
from random import Random

from PIL import Image, ImageDraw

from benchmarks.documents.blocks import Block, Question, Text, font
from benchmarks.documents.vocabulary import WORDS, Writer
from situ_agent.imaging import Box

KINDS = ("invoice", "table", "form", "dashboard")
_FONTS = [
    ("DejaVuSans.ttf", "DejaVuSans-Bold.ttf"),
    ("DejaVuSansCondensed.ttf", "DejaVuSansCondensed-Bold.ttf"),
    ("DejaVuSerifCondensed.ttf", "DejaVuSerifCondensed-Bold.ttf"),
    ("DejaVuSansMono.ttf", "DejaVuSansMono-Bold.ttf"),
]
_MARGIN = 3


class Page:
    """The seed decides everything. Seeds take the four kinds in turn."""

    def __init__(self, seed: int) -> None:
        self.dice = dice = Random(seed)
        self.kind = KINDS[seed % len(KINDS)]
        self.writer, self.fonts = Writer(dice), dice.choice(_FONTS)
        self.em = dice.randint(13, 24) if self.kind in ("table", "dashboard") else dice.randint(20, 38)
        self.used: set[object] = set()
        rows = getattr(self, f"_{self.kind}")()
        menu = [self._block(Block.controls, False)] if self.kind == "table" and dice.random() < 0.6 else []
        self.width, self.height = self._arrange(rows, menu)
        self.blocks = [block for row in [*rows, menu] for block in row]
        self.texts = [text for block in self.blocks for text in block.texts]
        self.shown = [q for block in self.blocks for q in block.questions if q.answer]
        self.not_shown = [q for block in self.blocks for q in block.questions if not q.answer] + [
            Question(self.writer.question(field, row=row), names=() if row else field.names)
            for block in self.blocks
            for field, row in block.absent
            if row or not self.used & set(field.names)
        ]

    def _block(self, fill: Callable[..., None], *arguments: object) -> Block:
        block = Block(self.writer, self.fonts, self.used)
        fill(block, *arguments)
        return block

    def _some(self, *blocks: tuple) -> list[Block]:
        """Each is a chance, a method of Block and its arguments."""
        return [self._block(*rest) for chance, *rest in blocks if self.dice.random() < chance]

    def _invoice(self) -> list[list[Block]]:
        dice, some = self.dice, self._some
        name = dice.choice(["INVOICE", "Invoice", "Tax invoice", "RECEIPT"])
        return [
            some((1, Block.address, "seller"), (0.8, Block.title, name, False))[:: dice.choice([1, 1, -1])],
            some((1, Block.address, "buyer"), (1, Block.pairs, "invoice", dice.randint(3, 7)))[
                :: dice.choice([1, 1, -1])
            ],
            some((1, Block.table, "lines", dice.randint(2, 10))),
            some((0.3, Block.prose)) or [self._block(lambda _: None)],
            [self._block(lambda _: None), self._block(Block.pairs, "sums", dice.randint(2, 5), "beside")],
            some((0.5, Block.prose)),
            some((0.9, Block.pairs, "footer", dice.randint(2, 5), dice.choice(["inline", "inline", ""]))),
        ]

    def _table(self) -> list[list[Block]]:
        dice, some = self.dice, self._some
        return [
            some((0.7, Block.controls, True), (0.3, Block.controls, True)),
            some((0.4, Block.title, self.writer.pick("section"))),
            some((1, Block.table, "rows", dice.choice([5, 8, 14, 24, 36])), (0.3, Block.pairs, "system", 6)),
            some((0.3, Block.prose), (0.4, Block.alert)),
        ]

    def _form(self) -> list[list[Block]]:
        dice, some = self.dice, self._some
        topics = dice.sample(["person", "pay", "product", "travel", "system"], 3)
        style = dice.choice(["", "", "boxes"])
        return [
            some((0.7, Block.title, self.writer.pick("section"))),
            some((1, Block.pairs, topics[0], dice.randint(4, 12), style), (0.5, Block.address, "party")),
            some((0.9, Block.pairs, topics[1], dice.randint(3, 10), style), (0.3, Block.address, "party")),
            some((0.5, Block.pairs, topics[2], dice.randint(3, 8)), (0.3, Block.table, "rows", 4)),
            some((0.5, Block.prose)),
        ]

    def _dashboard(self) -> list[list[Block]]:
        dice, some = self.dice, self._some
        series, beside = dice.sample(WORDS["service"], dice.choice([1, 2, 3, 5])), dice.random() < 0.3
        self.used.update(series)
        graphs = [(0.9, Block.panel, series, beside)] * (1 if beside else dice.randint(1, 3))
        return [
            some((0.6, Block.controls, True)),
            some((0.4, Block.title, self.writer.pick("title"))),
            some(
                (
                    0.9,
                    Block.pairs,
                    "figures",
                    dice.randint(3, 9),
                    dice.choice(["under", "over", "beside", ""]),
                )
            ),
            *(some(*graphs) for _ in range(dice.randint(0, 3))),
            some((0.8, Block.bars), (0.4, Block.bars), (0.3, Block.grouped_bars)),
            some((0.15, Block.alert), (0.2, Block.prose)),
        ]

    def _arrange(self, rows: list[list[Block]], menu: list[Block]) -> tuple[int, int]:
        """Spread each row's blocks across the page, with the menu down its left side."""
        gap = self.dice.uniform(1.2, 5)
        left = _MARGIN + sum(block.size[0] + gap for block in menu)
        width = max(sum(block.size[0] + gap for block in row) - gap for row in rows)
        y, bottom = float(_MARGIN), 0.0
        for block in menu:
            _move(block, _MARGIN, y + self.dice.uniform(1, 4))
            bottom = block.size[1]
        for row in filter(None, rows):
            sizes = [block.size for block in row]
            space, x = (width - sum(w for w, _ in sizes)) / max(len(row) - 1, 1), left
            for block, (block_width, _) in zip(row, sizes, strict=True):
                _move(block, x, y)
                x += block_width + space
            y += max(h for _, h in sizes) + self.dice.uniform(0.6, 4)
        return round((left + width + _MARGIN) * self.em), round((max(y, bottom) + _MARGIN) * self.em)

    def box(self, text: Text) -> Box:
        edges = text.x, text.y, text.x + text.width, text.y + 1.15 * text.size
        return Box(*(round(edge * self.em) for edge in edges))

    def draw(self) -> Image.Image:
        is_dark = self.kind in ("table", "dashboard") and self.em % 3 == 0
        paper, ink, rule = ("#1d2026", "#dcdfe4", "#4a5160") if is_dark else ("white", "#16181d", "#a9b4c6")
        image = Image.new("RGB", (self.width, self.height), paper)
        pen = ImageDraw.Draw(image)
        for *edges, filled in (shape for block in self.blocks for shape in block.shapes):
            pen.rectangle([edge * self.em for edge in edges], rule if filled else None, rule)
        for text in self.texts:
            face = font(self.fonts[text.bold], round(text.size * self.em))
            pen.text((text.x * self.em, text.y * self.em), text.text, ink, face)
        return image


def _move(block: Block, x: float, y: float) -> None:
    for text in block.texts:
        text.x, text.y = text.x + x, text.y + y
    block.shapes = [(x1 + x, y1 + y, x2 + x, y2 + y, filled) for x1, y1, x2, y2, filled in block.shapes]


def write(folder: Path, seeds: range, per_page: int) -> None:
    """Each page gets `per_page` questions that it answers, and one that it does not."""
    folder.mkdir(parents=True, exist_ok=True)
    rows = []
    for seed in seeds:
        page = Page(seed)
        name = f"{page.kind}-{seed}"
        page.draw().save(folder / f"{name}.png")
        short = [question for question in page.shown if question.kind not in ("where", "message", "series")]
        asked = page.dice.sample(short, min(per_page, len(short)))
        for number, question in enumerate(
            asked + page.dice.sample(page.not_shown, min(1, len(page.not_shown)))
        ):
            bare = (question.answer or "").strip("$€%").removesuffix(" EUR")
            rows.append(
                {
                    "id": f"{name}-{number}",
                    "image": f"{name}.png",
                    "question": question.text,
                    "answer": question.answer,
                    "accept": [bare] if question.answer and bare != question.answer else [],
                    "kind": page.kind if question.answer else "not_shown",
                    "boxes": [page.box(holder) for holder in question.holders],
                    "labelled_by": "model-labelled",
                }
            )
    lines = (json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
    (folder / "questions.jsonl").write_text("".join(lines), encoding="utf-8")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, nargs=2, default=[9000, 9012], metavar=("FIRST", "END"))
    parser.add_argument("--per-page", type=int, default=3)
    arguments = parser.parse_args()
    write(arguments.folder, range(*arguments.seeds), arguments.per_page)
