"""`situ eval`: measure accuracy and cost on a data set."""

from argparse import Namespace
from pathlib import Path

from rich.console import Console

from situ_agent.cli.building import build_situ, say_if_embedded
from situ_agent.cli.output import progress_bar, say
from situ_agent.cli.report import print_summary
from situ_agent.evaluation import Record, evaluate


def run(options: Namespace) -> int:
    errors, situ = Console(stderr=True), build_situ(options)
    say_if_embedded(situ, errors)
    outcomes: list[bool] = []
    with progress_bar(errors) as show:

        def on_record(record: Record, total: int | None) -> None:
            outcomes.append(record.correct)
            if record.error:
                say(errors, f"{record.id}: {record.error}", "yellow")
            show(len(outcomes), total, f"{sum(outcomes) / len(outcomes):.0%} right")

        summary = evaluate(
            situ,
            options.dataset,
            options.out,
            limit=options.limit,
            seed=options.seed,
            concurrency=options.concurrency,
            on_record=on_record,
        )
    print_summary(summary, as_json=options.json)
    say(errors, f"Plots and wrong answers: {Path(options.out) / 'report.html'}")
    return 0
