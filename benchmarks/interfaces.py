"""Wall time through each interface, against `ask`, with a stand-in server that replies at once."""

import itertools
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from langgraph.graph import START, MessagesState, StateGraph

from benchmarks.harness import photo, print_table, seconds, stand_in
from situ_agent import Situ, VisionModel
from situ_agent.evaluation import evaluate
from tests.support.pictures import EIGHT_K, QUESTION, as_url, asking
from tests.support.processes import SITU

REPEATS = 3


def timings(url: str, size: tuple[int, int], folder: Path) -> dict[str, float]:
    situ, variants = Situ(VisionModel.connect(url)), itertools.count()
    chat = StateGraph(MessagesState).add_node("vqa", situ.as_node()).add_edge(START, "vqa").compile()
    tool, file, cases = situ.as_tool(), folder / "photo.jpg", folder / "cases.jsonl"
    cases.write_text(json.dumps({"image": file.name, "question": QUESTION, "answer": "blue"}))
    ways = {
        "ask": lambda: situ.ask(file, QUESTION),
        "graph": lambda: situ.graph.invoke({"image": as_url(file.read_bytes()), "question": QUESTION}),
        "node": lambda: chat.invoke({"messages": [asking(QUESTION, file.read_bytes())]}),
        "tool": lambda: tool.invoke({"question": QUESTION, "image": as_url(file.read_bytes())}),
        "ask and report": lambda: situ.ask(file, QUESTION).to_html(),
        "eval of one row": lambda: evaluate(situ, cases, tempfile.mkdtemp(dir=folder)),
        "CLI": lambda: subprocess.run(
            [*SITU, "ask", file, QUESTION, "--base-url", url], capture_output=True, check=True
        ),
    }

    def on_a_new_photo(way) -> float:
        file.write_bytes(photo(size, next(variants)))
        return seconds(way)

    return {name: min(on_a_new_photo(way) for _ in range(REPEATS)) for name, way in ways.items()}


def main() -> None:
    with stand_in() as (url, _), tempfile.TemporaryDirectory() as folder:
        small, large = (timings(url, size, Path(folder)) for size in ((1024, 768), EIGHT_K))
    rows = (
        [name, small[name], small[name] / small["ask"], large[name], large[name] / large["ask"]]
        for name in small
    )
    print_table(["interface", "1024x768, s", "× ask", "7680x4320, s", "× ask"], rows)
    for name, command in {
        "situ --help": [*SITU, "--help"],
        "a bare Python": [sys.executable, "-c", ""],
    }.items():
        best = min(
            seconds(lambda command=command: subprocess.run(command, capture_output=True)) for _ in range(5)
        )
        print(f"{name}: {best:.3f} s")


if __name__ == "__main__":
    main()
