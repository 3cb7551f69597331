"""Time `default` beside `plain` on the embedded model, on images that neither has seen.

    python -m benchmarks.embedded CASES.jsonl [--images 6] [--presets plain default fast] [--model NAME]

The cases are in any layout that `situ eval` reads. For each image with two questions, the first is timed
with the image's decoding and index, and the second is the follow-up. Each preset runs in a new process, so
it has its own caches and its own peak memory.
"""

import argparse
import multiprocessing
import resource
import sys
import time
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from statistics import mean
from typing import NamedTuple

from benchmarks.harness import EXAMPLE, print_table, seconds
from situ_agent import Situ, SituError, VisionModel
from situ_agent.background import run_sync
from situ_agent.evaluation.datasets import Dataset
from situ_agent.evaluation.layouts import Case
from situ_agent.models.base import DEFAULT_EMBEDDED_MODEL

WARM_UPS = ("What is stuck in the top of the wine bottle?", "What is written on the bottle's label?")
"""One about a thing and one about text, so that both scouts are loaded before the timing."""


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    has_failed: bool


class Run(NamedTuple):
    loading_seconds: float
    firsts: list[Cost]
    follow_ups: list[Cost]
    peak_bytes: int


def question_pairs(source: str) -> list[tuple[Case, Case]]:
    """The first two questions about each image that has as many."""
    by_image = defaultdict(list)
    for case in Dataset(source):
        if len(case.images) == 1 and not (case.error or case.history):
            by_image[case.images].append(case)
    return [(cases[0], cases[1]) for cases in by_image.values() if len(cases) > 1]


def cost_of(situ: Situ, case: Case) -> Cost:
    started, cpu_started, has_failed = time.perf_counter(), time.process_time(), False
    try:
        situ.ask(case.images[0], case.question, case.options, page=case.page)
    except SituError as error:
        print(f"{case.id}: {error}", file=sys.stderr)
        has_failed = True
    return Cost(time.perf_counter() - started, time.process_time() - cpu_started, has_failed)


def run(model: str, preset: str, pairs: list[tuple[Case, Case]]) -> Run:
    situ = Situ(VisionModel.embedded(model), preset=preset)
    loading = seconds(lambda: run_sync(situ.model.ready()))
    for question in WARM_UPS:
        cost_of(situ, Case("warm-up", question, images=(EXAMPLE,)))
    costs = [cost_of(situ, case) for pair in pairs for case in pair]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Run(loading, costs[::2], costs[1::2], peak)


def report(runs: dict[str, Run]) -> None:
    """Means over the images. Ratios are to the first preset's first question."""
    baseline = next(iter(runs))
    unit = mean(cost.seconds for cost in runs[baseline].firsts)
    print_table(
        ["preset", "question", "seconds", "CPU seconds", f"× a first `{baseline}` question", "failed"],
        (
            [
                f"`{preset}`",
                question,
                mean(cost.seconds for cost in costs),
                mean(cost.cpu_seconds for cost in costs),
                mean(cost.seconds for cost in costs) / unit,
                f"{sum(cost.has_failed for cost in costs)} of {len(costs)}",
            ]
            for preset, each in runs.items()
            for question, costs in (("first", each.firsts), ("follow-up", each.follow_ups))
        ),
    )
    print_table(
        ["preset", "seconds to load the model", "peak memory, GB"],
        ([f"`{preset}`", each.loading_seconds, each.peak_bytes / 1e9] for preset, each in runs.items()),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases")
    parser.add_argument("--images", type=int, help="time only the first so many")
    parser.add_argument("--presets", nargs="+", default=["plain", "default"])
    parser.add_argument("--model", default=DEFAULT_EMBEDDED_MODEL)
    arguments = parser.parse_args()
    pairs = question_pairs(arguments.cases)[: arguments.images]
    if not pairs:
        parser.error(f"{arguments.cases} has no image with two questions.")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        runs = {name: pool.submit(run, arguments.model, name, pairs).result() for name in arguments.presets}
    report(runs)


if __name__ == "__main__":
    main()
