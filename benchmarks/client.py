"""The client's CPU time and peak memory for a `default` question, against decoding and the obvious client."""

import io
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from unittest.mock import patch

from PIL import Image

from benchmarks.harness import decode, photo, print_table, seconds, stand_in
from situ_agent import Situ, View, VisionModel
from situ_agent.imaging import Renderer
from tests.support.pictures import EIGHT_K, QUESTION, as_url, marked

SIZES = [(1920, 1080), (3840, 2160), EIGHT_K, (16320, 12240)]


def peak_megabytes() -> int:
    """Linux only. The usual getrusage figure would include the parent's peak."""
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) // 1024


def ours(url: str, jpeg: bytes) -> tuple[float, float, int]:
    """The least CPU time of three questions and of three plain decodes, and the first question's peak."""
    situ, Image.MAX_IMAGE_PIXELS = Situ(VisionModel.connect(url)), None
    situ.ask(marked(), QUESTION)
    asking, peak = [], 0
    for padding in range(3):
        # Bytes after the end make it a new image to every cache.
        asking.append(seconds(partial(situ.ask, jpeg + bytes(padding), QUESTION), time.process_time))
        peak = peak or peak_megabytes()
    return min(asking), min(seconds(partial(decode, jpeg), time.process_time) for _ in range(3)), peak


def obvious(url: str, jpeg: bytes) -> float:
    """The same views, each cut from the decoded photo and encoded as a full-size PNG for its request.

    It leaves out sending them, which flatters it.
    """
    views: list[View] = []
    real = Renderer.jpeg
    with patch.object(
        Renderer, "jpeg", lambda self, view, size: views.append(view) or real(self, view, size)
    ):
        Situ(VisionModel.connect(url)).ask(jpeg, QUESTION)

    def encode_all() -> None:
        image = decode(jpeg)
        for view in views:
            file = io.BytesIO()
            image.crop(view.bounds).save(file, "PNG")
            as_url(file.getvalue())

    return seconds(encode_all, time.process_time)


def main() -> None:
    rows = []
    with stand_in() as (url, _):
        for size in SIZES:
            jpeg, megapixels = photo(size), size[0] * size[1] / 1e6
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
                cpu, decoding, peak = fresh.submit(ours, url, jpeg).result()
            baseline = f"{obvious(url, jpeg) / cpu:.0f}" if size == EIGHT_K else ""
            rows.append(
                [f"{megapixels:.0f}", cpu, cpu / decoding, baseline, round(cpu / megapixels * 1000), peak]
            )
    print_table(
        ["megapixels", "CPU s", "× decoding", "obvious client ÷ ours", "ms a megapixel", "peak MB"], rows
    )


if __name__ == "__main__":
    main()
