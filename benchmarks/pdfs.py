"""The cost of a first `default` question on a PDF with a text layer, by its number of pages."""

import random
import string
import time

from benchmarks.harness import print_table, stand_in
from situ_agent import Situ, VisionModel
from tests.support.eyes import COLOURS
from tests.support.pdfs import marker_page, pdf
from tests.support.pictures import QUESTION, marked

PAGE_COUNTS = [1, 50, 1000]


def manual(pages: int, seed: int) -> bytes:
    """Full pages of text, with the marker on the middle one. Each seed gives a file that no cache knows."""
    chance = random.Random(seed)
    words = ["the", "is", *("".join(chance.choices(string.ascii_lowercase, k=6)) for _ in range(200))]
    filler = ["\n".join(" ".join(chance.choices(words, k=11)) for _ in range(48)) for _ in range(pages - 1)]
    wanted = marker_page(COLOURS["blue"], f"Figure {seed}: the marker")
    return pdf(*filler[: pages // 2], wanted, *filler[pages // 2 :])


def main() -> None:
    rows = []
    with stand_in() as (url, _):
        situ = Situ(VisionModel.connect(url))
        situ.ask(marked(), QUESTION)
        for pages in PAGE_COUNTS:
            times = []
            for file in (manual(pages, seed) for seed in range(3)):
                started = time.process_time()
                result = situ.ask(file, QUESTION)
                times.append(time.process_time() - started)
            assert (result.answer, result.page) == ("blue", pages // 2 + 1)
            rows.append([pages, min(times), result.usage.requests, result.usage.image_tokens])
    print_table(["pages", "CPU s", "requests", "image tokens"], rows)


if __name__ == "__main__":
    main()
