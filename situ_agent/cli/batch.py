"""`situ batch`: ask one question of many images."""

from argparse import Namespace
from collections import Counter

from rich.console import Console

from situ_agent.batch import Line, ask_each
from situ_agent.cli.building import build_situ, say_if_embedded
from situ_agent.cli.output import progress_bar, say


def run(options: Namespace) -> int:
    errors, situ = Console(stderr=True), build_situ(options)
    say_if_embedded(situ, errors)
    statuses: Counter[str] = Counter()

    def tally() -> str:
        return ", ".join(f"{count} {status}" for status, count in sorted(statuses.items()))

    with progress_bar(errors) as show:

        def on_line(line: Line, total: int) -> None:
            statuses[line.status] += 1
            if line.error:
                say(errors, f"{line.image}: {line.error}", "yellow")
            show(statuses.total(), total, tally())

        lines = ask_each(
            situ,
            options.source,
            options.question,
            options.out,
            options=options.option,
            page=options.page,
            concurrency=options.concurrency,
            on_line=on_line,
        )
    say(errors, f"Wrote {options.out}: {tally()}.")
    return int(all(line.error for line in lines))
