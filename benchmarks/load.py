"""200 questions at once, against a server that takes 1 s a request."""

import asyncio
import gc
import time
from dataclasses import dataclass

import httpx

from benchmarks.client import peak_megabytes
from benchmarks.harness import print_table, stand_in
from situ_agent import Box, Situ, VisionModel
from situ_agent.background import on_background
from tests.support.pictures import QUESTION, encoded, scene
from tests.support.server import FakeVllm

QUESTIONS = 200


@dataclass
class Counting(FakeVllm):
    """Reports how many requests it held on average, from its first to its last."""

    busy: float = 0.0
    first: float = 0.0
    last: float = 0.0

    def respond(self, handler, raw):
        if handler.path == "/v1/in-flight":
            return handler.send(200, self.busy / (self.last - self.first))
        started = time.monotonic()
        super().respond(handler, raw)
        if raw:
            self.first, self.last = self.first or started, time.monotonic()
            self.busy += self.last - started
        return None


def distinct_images(count: int, size: tuple[int, int] = (1280, 960)) -> list[bytes]:
    return [
        encoded(scene(size, blue=Box(40 + n % 600, 40 + n // 600, 70 + n % 600, 70 + n // 600)))
        for n in range(count)
    ]


async def watch(stalls: list[float]) -> None:
    while True:
        started = time.perf_counter()
        await asyncio.sleep(0.005)
        stalls.append(time.perf_counter() - started - 0.005)


async def measure(url: str, preset: str, images: list[bytes]) -> list[object]:
    situ = Situ(VisionModel.connect(url), preset=preset)
    await on_background(situ.model.ready())
    gc.collect()
    theirs, ours = [], []
    watchers = [asyncio.create_task(watch(theirs)), asyncio.create_task(on_background(watch(ours)))]
    results = await asyncio.gather(*(situ.aask(image, QUESTION) for image in images))
    for watcher in watchers:
        watcher.cancel()
    in_flight = httpx.get(f"{url}/in-flight").json() / situ.model.max_in_flight
    assert all(result.answer == "blue" and not result.notes for result in results)
    requests = sum(result.usage.requests for result in results)
    return [
        preset,
        requests,
        f"{in_flight:.0%}",
        round(max(theirs) * 1000),
        round(max(ours) * 1000),
        peak_megabytes(),
    ]


def main() -> None:
    images, rows = distinct_images(QUESTIONS), []
    for preset in ("fast", "default"):
        with stand_in(Counting, delay=1.0) as (url, _):
            rows.append(asyncio.run(measure(url, preset, images)))
    header = [
        "preset",
        "requests",
        "slots in use",
        "longest stall of the caller's loop, ms",
        "of our own, ms",
        "peak MB",
    ]
    print_table(header, rows)


if __name__ == "__main__":
    main()
