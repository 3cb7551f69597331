"""Wall time through each interface, against `ask`, with a stand-in server that replies at once."""

import itertools
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from statistics import median

import httpx
from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters
from pydantic import BaseModel

from benchmarks.harness import photo, print_table, seconds, stand_in
from situ_agent import Situ, VisionModel
from situ_agent.batch import ask_each
from situ_agent.evaluation import evaluate
from tests.support.graphs import around
from tests.support.pictures import EIGHT_K, QUESTION, as_url, asking
from tests.support.processes import SITU, free_port, is_listening, wait_until

REPEATS = 7
SIZES = ((1024, 768), EIGHT_K)


class Marker(BaseModel):
    marker_colour: str | None


@contextmanager
def endpoint(url: str) -> Iterator[Callable[[bytes], object]]:
    port = free_port()
    with subprocess.Popen([*SITU, "serve", "--port", str(port), "--base-url", url]) as process:
        try:
            assert wait_until(lambda: is_listening(port))
            with httpx.Client(base_url=f"http://127.0.0.1:{port}/v1", timeout=60) as client:
                yield lambda jpeg: client.post(
                    "chat/completions", json={"messages": [asking(QUESTION, jpeg)]}
                ).raise_for_status()
        finally:
            process.kill()


@contextmanager
def mcp_tool(url: str, folder: Path) -> Iterator[Callable[[dict[str, str]], object]]:
    arguments = [*SITU[1:], "mcp", "--base-url", url, "--allow-folder", str(folder)]
    connecting = Client(StdioServerParameters(command=SITU[0], args=arguments))
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(connecting) as client:
        yield partial(portal.call, client.call_tool, "ask_about_image")


def ways_to_ask(url: str, file: Path, post: Callable, call: Callable) -> dict[str, Callable[[], object]]:
    situ, cases = Situ(VisionModel.connect(url)), file.parent.with_name("cases.jsonl")
    cases.write_text(json.dumps({"image": str(file), "question": QUESTION, "answer": "blue"}))
    chat, tool, scratch = around(situ.as_node()), situ.as_tool(), partial(tempfile.mkdtemp, dir=cases.parent)
    return {
        "ask": lambda: situ.ask(file, QUESTION),
        "graph": lambda: situ.graph.invoke({"image": as_url(file.read_bytes()), "question": QUESTION}),
        "node": lambda: chat.invoke({"messages": [asking(QUESTION, file.read_bytes())]}),
        "tool": lambda: tool.invoke({"question": QUESTION, "image": as_url(file.read_bytes())}),
        "serve": lambda: post(file.read_bytes()),
        "mcp": lambda: call({"image": str(file), "question": QUESTION}),
        "extract, one field": lambda: situ.extract(file, Marker),
        "ask and report": lambda: situ.ask(file, QUESTION).to_html(),
        "batch of one": lambda: ask_each(situ, file.parent, QUESTION, Path(scratch()) / "out.jsonl"),
        "eval of one row": lambda: evaluate(situ, cases, scratch()),
        "CLI": lambda: subprocess.run(
            [*SITU, "ask", file, QUESTION, "--base-url", url], capture_output=True, check=True
        ),
    }


def timings(ways: dict[str, Callable[[], object]], file: Path, size: tuple[int, int]) -> dict[str, float]:
    """The interfaces take turns, so that a slow moment of the machine falls on all alike."""
    times, jpeg, padding = {name: [] for name in ways}, photo(size), itertools.count()
    for _ in range(REPEATS):
        for name, way in ways.items():
            # Bytes after the end make it a new image to every cache.
            file.write_bytes(jpeg + bytes(next(padding)))
            times[name].append(seconds(way))
    return {name: median(each) for name, each in times.items()}


def main() -> None:
    with stand_in() as (url, _), tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "photos" / "photo.jpg"
        file.parent.mkdir()
        with endpoint(url) as post, mcp_tool(url, file.parent) as call:
            small, large = (timings(ways_to_ask(url, file, post, call), file, size) for size in SIZES)
    rows = (
        [name, small[name], small[name] / small["ask"], large[name], large[name] / large["ask"]]
        for name in small
    )
    print_table(["interface", "1024x768, s", "× ask", "7680x4320, s", "× ask"], rows)
    for name, command in {
        "situ --help": [*SITU, "--help"],
        "a bare Python": [sys.executable, "-c", ""],
    }.items():
        best = min(seconds(partial(subprocess.run, command, capture_output=True)) for _ in range(5))
        print(f"{name}: {best:.3f} s")


if __name__ == "__main__":
    main()
