"""2,000 questions against a stand-in server that fails one request in ten. Exits non-zero on a fault."""

import asyncio
import random
import sys

import psutil

from benchmarks.harness import print_table, stand_in
from situ_agent import Box, Situ, VisionModel
from tests.support.pictures import QUESTION, encoded, scene
from tests.support.server import Refusal

QUESTIONS, BATCH, AT_ONCE = 2000, 250, 16
_dice = random.Random(0)


def one_in_ten(seen):
    if _dice.random() < 0.1:
        raise Refusal(_dice.choice([429, 500, 502, 503, 0]))


async def soak(url: str) -> list[list[int]]:
    model = VisionModel.connect(url)
    situs = [Situ(model, preset=preset) for preset in ("fast", "default", "fast", "paper", "fast")]
    turn, process, rows = asyncio.Semaphore(AT_ONCE), psutil.Process(), []

    async def is_right(number: int) -> bool:
        async with turn:
            colour, x, y = ("red", "blue", "green")[number % 3], 20 + number % 250, 20 + number // 250 * 20
            image = encoded(scene((700, 520), **{colour: Box(x, y, x + 30, y + 30)}))
            result = await situs[number % len(situs)].aask(image, QUESTION)
            return result.answer == colour

    for start in range(0, QUESTIONS, BATCH):
        async with asyncio.timeout(600):
            outcomes = await asyncio.gather(*map(is_right, range(start, start + BATCH)))
        held = process.memory_info().rss >> 20, process.num_threads(), len(process.net_connections())
        rows.append([start + BATCH, outcomes.count(False), *held])
    return rows


def main() -> None:
    with stand_in(script=one_in_ten) as (url, _):
        rows = asyncio.run(soak(url))
    print_table(["questions", "wrong", "MB", "threads", "sockets"], rows)
    middle, last = rows[len(rows) // 2], rows[-1]
    sys.exit(any(row[1] for row in rows) or last[2] > middle[2] * 1.1 or last[3] > middle[3] or last[4] > 64)


if __name__ == "__main__":
    main()
