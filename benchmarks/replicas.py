"""Two stand-in workers behind the real vllm-router: affinity, throughput, and one worker killed."""

import asyncio
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import httpx

from benchmarks.harness import print_table, stand_in
from benchmarks.load import distinct_images
from situ_agent import Situ, VisionModel
from tests.support.pictures import QUESTION
from tests.support.processes import free_port, is_listening, wait_until
from tests.support.server import FakeVllm

QUESTIONS = 60


@dataclass
class Worker(FakeVllm):
    """Works on two requests at a time, and lists the sessions that it has served."""

    capacity: threading.Semaphore = field(default_factory=lambda: threading.Semaphore(2))
    sessions: set = field(default_factory=set)

    def respond(self, handler, raw):
        if handler.path == "/v1/sessions":
            return handler.send(200, sorted(self.sessions - {None}))
        if not raw:
            return super().respond(handler, raw)
        self.sessions.add(handler.headers.get("X-Session-ID"))
        with self.capacity:
            return super().respond(handler, raw)


@contextmanager
def router(workers: list[str]) -> Iterator[str]:
    port = free_port()
    command = ["vllm-router", "--policy", "consistent_hash", "--host", "127.0.0.1", "--port", str(port)]
    command += ["--prometheus-host", "127.0.0.1", "--prometheus-port", str(free_port()), "--worker-urls"]
    command += [url.removesuffix("/v1") for url in workers]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            assert wait_until(lambda: is_listening(port))
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            process.kill()


async def ask_all(url: str, images: list[bytes]) -> tuple[float, int]:
    situ, started = Situ(VisionModel.connect(url), preset="fast"), time.perf_counter()
    results = await asyncio.gather(*(situ.aask(image, QUESTION) for image in images), return_exceptions=True)
    whole = sum(getattr(result, "answer", None) == "blue" and not result.notes for result in results)
    return len(images) / (time.perf_counter() - started), whole


def main() -> None:
    images, rows = distinct_images(QUESTIONS, (800, 600)), []
    with stand_in(Worker, delay=0.15) as (first, _), stand_in(Worker, delay=0.15) as (second, victim):
        with router([first, second]) as url:
            double = asyncio.run(ask_all(url, images))
            sessions = [set(httpx.get(f"{worker}/sessions").json()) for worker in (first, second)]
            threading.Timer(3, victim.kill).start()
            killed = asyncio.run(ask_all(url, images))
        with router([first]) as url:
            single = asyncio.run(ask_all(url, images))
    for name, (rate, whole) in {"one": single, "two": double, "two, one killed after 3 s": killed}.items():
        rows.append([name, rate / single[0], f"{whole} of {QUESTIONS}"])
    print_table(["workers", "throughput × one", "answered with no path lost"], rows)
    print(
        f"Images by worker: {[len(each) for each in sessions]}; on both: {len(set.intersection(*sessions))}."
    )


if __name__ == "__main__":
    main()
