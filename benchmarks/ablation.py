"""What each part of `default` earns, on the embedded model: `python -m benchmarks.ablation CASES OUT`."""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.harness import print_table
from situ_agent import Effort, Preset, Situ, VisionModel
from situ_agent.evaluation import Record, evaluate, read_run
from situ_agent.evaluation.statistics import figure
from situ_agent.evaluation.summary import scores_with
from situ_agent.models import FAMILIES
from situ_agent.selection import SELECTORS
from situ_agent.workflow import Stage


def main(dataset: str, out: str) -> None:
    model = VisionModel.embedded()
    by_letters = VisionModel.embedded(family=replace(FAMILIES["smolvlm"], answers_in_words=False))
    scan_only = Preset("scan", (Stage(("direct", "zoom", "relation"), Effort(beam=())),), "evidence")

    def run(name: str, situ: Situ) -> list[Record]:
        evaluate(situ, dataset, Path(out) / name)
        return read_run(Path(out) / name)[1]

    whole = run("default", Situ(model))
    evidence, entropy = SELECTORS["evidence"], SELECTORS["mean_entropy"]
    variants = {
        "`default`": (whole, evidence, None),
        "without `relation`": (whole, evidence, ["direct", "zoom"]),
        "without `direct`": (whole, evidence, ["zoom", "relation"]),
        "by entropy alone": (whole, entropy, None),
        "by letters alone": (run("letters", Situ(by_letters)), evidence, None),
        "without the beam: the scan alone": (run("scan", Situ(model, preset=scan_only)), evidence, None),
        "`direct` alone": (whole, evidence, ["direct"]),
    }

    def shown(scores: list[float]) -> str:
        measured = figure(whole, scores)
        return "{:.0f} ({:.0f} to {:.0f})".format(*(100 * x for x in (measured.value, *measured.interval)))

    full, rows = scores_with(whole, evidence), []
    for name, (records, selector, paths) in variants.items():
        scores = scores_with(records, selector, paths)
        rows.append([name, shown(scores), shown(np.subtract(scores, full).tolist())])
    print_table(["variant", "% right", "points from `default`"], rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
