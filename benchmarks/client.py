"""The client's CPU time and peak memory for a `default` question, against decoding and the obvious client."""

import io
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from unittest.mock import patch

from benchmarks.harness import decode, photo, print_table, seconds, stand_in
from situ_agent import Situ, View, VisionModel
from situ_agent.imaging import Renderer
from tests.support.pictures import EIGHT_K, QUESTION, as_url, marked

SIZES = [(1920, 1080), (3840, 2160), EIGHT_K, (16320, 12240)]


def peak_megabytes() -> int:
    """Linux only. The usual getrusage figure would include the parent's peak."""
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) // 1024


def ours(url: str, jpeg: bytes) -> tuple[float, int]:
    situ = Situ(VisionModel.connect(url))
    situ.ask(marked(size=(200, 200)), QUESTION)
    return seconds(lambda: situ.ask(jpeg, QUESTION), time.process_time), peak_megabytes()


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
                cpu, peak = fresh.submit(ours, url, jpeg).result()
            with patch("PIL.Image.MAX_IMAGE_PIXELS", None):
                decoding = min(seconds(lambda jpeg=jpeg: decode(jpeg), time.process_time) for _ in range(3))
            baseline = f"{obvious(url, jpeg) / cpu:.0f}" if size == EIGHT_K else ""
            rows.append(
                [f"{megapixels:.0f}", cpu, cpu / decoding, baseline, round(cpu / megapixels * 1000), peak]
            )
    print_table(
        ["megapixels", "CPU s", "× decoding", "obvious client ÷ ours", "ms a megapixel", "peak MB"], rows
    )


if __name__ == "__main__":
    main()
