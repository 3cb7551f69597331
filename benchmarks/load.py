"""200 `fast` questions at once, against a server that takes 1 s a request."""

import asyncio
import gc
import time
from dataclasses import dataclass

import httpx

from benchmarks.client import peak_megabytes
from benchmarks.harness import print_table, stand_in
from situ_agent import Box, Situ, VisionModel
from situ_agent.background import on_background
from tests.support.pictures import QUESTION, encoded, marked, scene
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
        if handler.path == "/v1/reset":
            self.busy = self.first = 0.0
            return handler.send(200, {})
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


async def measure(url: str, images: list[bytes], freeze: bool) -> list[object]:
    situ = Situ(VisionModel.connect(url), preset="fast")
    await situ.aask(marked(size=(200, 200)), QUESTION)  # The first question loads modules.
    httpx.get(f"{url}/reset")
    gc.collect()
    (gc.freeze if freeze else gc.unfreeze)()
    theirs, ours = [], []
    watchers = [asyncio.create_task(watch(theirs)), asyncio.create_task(on_background(watch(ours)))]
    results = await asyncio.gather(*(situ.aask(image, QUESTION) for image in images))
    for watcher in watchers:
        watcher.cancel()
    in_flight = httpx.get(f"{url}/in-flight").json() / situ.model.max_in_flight
    assert all(result.answer == "blue" and not result.notes for result in results)
    requests = sum(result.usage.requests for result in results)
    return [
        "yes" if freeze else "no",
        requests,
        f"{in_flight:.0%}",
        round(max(theirs) * 1000),
        round(max(ours) * 1000),
        peak_megabytes(),
    ]


def main() -> None:
    images, rows = distinct_images(QUESTIONS), []
    for freeze in (False, True):
        with stand_in(Counting, delay=1.0) as (url, _):
            rows.append(asyncio.run(measure(url, images, freeze)))
    header = [
        "`gc.freeze()` at start-up",
        "requests",
        "slots in use",
        "longest stall of the caller's loop, ms",
        "of our own, ms",
        "peak MB",
    ]
    print_table(header, rows)


if __name__ == "__main__":
    main()
