"""What each part of `default` earns, from stored runs and with no model call.

situ eval cases.jsonl --out runs/default
situ eval cases.jsonl --preset plain --out runs/plain
python -m benchmarks.ablation runs/default --against "the plain model" runs/plain
"""

import argparse
from collections.abc import Sequence
from functools import partial

import numpy as np

from benchmarks.harness import print_table
from situ_agent.evaluation import Record, read_run
from situ_agent.evaluation.statistics import figure
from situ_agent.evaluation.store import calibration_of
from situ_agent.evaluation.summary import answered_candidates, scores_with
from situ_agent.selection import SELECTORS, Calibration, by_evidence


def records_of(runs: Sequence[str]) -> list[Record]:
    return [record for run in runs for record in read_run(run)[1]]


def variants_of(records: list[Record], paths: list[str], calibration: Calibration) -> dict[str, list[float]]:
    """Which questions are right when the stored candidates are chosen from again, with one part left out."""
    evidence = partial(by_evidence, calibration=calibration)
    variants = {"`default`": scores_with(records, evidence)}
    answering = [path for path in paths if any(answered_candidates(record, [path]) for record in records)]
    for path in answering:
        variants[f"without `{path}`"] = scores_with(
            records, evidence, [each for each in answering if each != path]
        )
    for signal, _ in calibration.selector:
        without = calibration.model_copy(
            update={"selector": calibration.selector.model_copy(update={signal: 0})}
        )
        variants[f"selector without {signal}"] = scores_with(
            records, partial(by_evidence, calibration=without)
        )
    variants["selector of the paper: entropy alone"] = scores_with(records, SELECTORS["mean_entropy"])
    return variants


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("runs", nargs="+", metavar="RUN", help="runs of `default`, one for each data set")
    parser.add_argument(
        "--against",
        nargs="+",
        action="append",
        default=[],
        metavar=("NAME", "RUN"),
        help="other runs of them",
    )
    options = parser.parse_args()
    settings, records = read_run(options.runs[0])[0], records_of(options.runs)
    variants = variants_of(records, settings["paths"], calibration_of(settings))
    for name, *runs in options.against:
        correct = {record.fingerprint: record.correct for record in records_of(runs)}
        if missing := [record.id for record in records if record.fingerprint not in correct]:
            parser.error(f"the runs of {name!r} lack the question {missing[0]}")
        variants[name] = [float(correct[record.fingerprint]) for record in records]

    def shown(scores: Sequence[float]) -> str:
        measured = figure(records, scores)
        return "{:.0f} ({:.0f} to {:.0f})".format(*(100 * x for x in (measured.value, *measured.interval)))

    full = variants["`default`"]
    rows = [
        [name, shown(scores), shown(np.subtract(scores, full).tolist())] for name, scores in variants.items()
    ]
    print_table(["variant", "% right", "points from `default`"], rows)


if __name__ == "__main__":
    main()
