"""What the benchmarks share: a stand-in server in a process of its own, test photos, and tables."""

import io
import multiprocessing
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from PIL import Image

from situ_agent import Box
from tests.support.pictures import encoded
from tests.support.processes import free_port, is_listening, wait_until
from tests.support.server import FakeVllm

EXAMPLE = Path(__file__).parents[1] / "examples" / "wine.jpg"


def _serve(kind: type[FakeVllm], settings: dict[str, object]) -> None:
    with kind(**settings):
        time.sleep(3600)


@contextmanager
def stand_in(
    kind: type[FakeVllm] = FakeVllm, **settings: object
) -> Iterator[tuple[str, multiprocessing.Process]]:
    """Apart from the client, so that its work is not counted."""
    port = free_port()
    settings = {"port": port, "keeps_requests": False, **settings}
    process = multiprocessing.get_context("spawn").Process(target=_serve, args=(kind, settings), daemon=True)
    process.start()
    try:
        assert wait_until(lambda: is_listening(port))
        yield f"http://127.0.0.1:{port}/v1", process
    finally:
        process.kill()


def photo(size: tuple[int, int], variant: int = 0) -> bytes:
    """The example photo, tiled at its own sharpness and nearly grey, with one blue marker."""
    with Image.open(EXAMPLE) as source:
        tile = Image.blend(source, source.convert("L").convert("RGB"), 0.7)
    image = Image.new("RGB", size)
    for x in range(0, size[0], tile.width):
        for y in range(0, size[1], tile.height):
            image.paste(tile, (x, y))
    x, y, side = size[0] * 9 // 10 - 7 * variant, size[1] * 9 // 10, max(size[0] // 128, 24)
    image.paste((0, 0, 255), Box(x, y, x + side, y + side))
    return encoded(image, quality=90, subsampling=2)


def decode(jpeg: bytes) -> Image.Image:
    image = Image.open(io.BytesIO(jpeg))
    image.load()
    return image


def seconds(work: Callable[[], object], clock: Callable[[], float] = time.perf_counter) -> float:
    started = clock()
    work()
    return clock() - started


def print_table(header: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
    names = list(header)
    print(f"| {' | '.join(names)} |\n|{' --- |' * len(names)}")
    for row in rows:
        print(
            f"| {' | '.join(f'{cell:.2f}' if isinstance(cell, float) else str(cell) for cell in row)} |",
            flush=True,
        )
    print()
