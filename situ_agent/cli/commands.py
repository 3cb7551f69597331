"""What each `situ` command does and prints. Results go to standard output, progress to standard error."""

import json
import os
import re
from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path

from rich import box, progress
from rich.console import Console
from rich.table import Table
from rich.text import Text

from situ_agent.background import run_sync
from situ_agent.cli.checkup import check_model
from situ_agent.errors import InputError
from situ_agent.evaluation import Record, evaluate
from situ_agent.evaluation.tables import tables_of
from situ_agent.imaging import Photo
from situ_agent.models import VisionModel
from situ_agent.results import Answered, Located, Result, Selected
from situ_agent.selection import selector_named
from situ_agent.situ import Situ

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """Without control characters, with which a model's reply could drive the terminal."""
    return _CONTROL.sub("", text)


def _text(text: str, style: str = "") -> Text:
    return Text(printable(text), style)


def _table(header: Iterable[str], rows: Iterable[Iterable[str]], title: str | None = None) -> Table:
    table = Table(title=title, title_justify="left", title_style="bold", box=box.SIMPLE_HEAD, pad_edge=False)
    for name in header:
        table.add_column(_text(name), overflow="fold")
    for row in rows:
        table.add_row(*map(_text, row))
    return table


def _situ(options: Namespace) -> Situ:
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    return Situ(
        VisionModel.from_environment(options.base_url, options.model, options.family),
        preset=options.preset,
        paths=options.paths,
        selector=options.selector and selector_named(options.selector, getattr(options, "seed", 0)),
        samples=options.samples,
        timeout=options.timeout,
        budget=options.budget,
    )


def _say_if_embedded(situ: Situ, console: Console) -> None:
    if situ.model.is_embedded:
        note = f"No server is set (SITU_BASE_URL), so the embedded model {situ.model.name} runs here."
        console.print(_text(note, "dim"), soft_wrap=True)


def ask(options: Namespace) -> int:
    errors, situ, photo = Console(stderr=True), _situ(options), Photo.open(options.image)
    report = Path(options.report) if options.report else None
    if report and (report.is_dir() or not report.parent.is_dir()):
        raise InputError(f"Cannot write the report to {report}: name a file in a folder that exists.")
    if report and report.exists() and report.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{report} exists and is not an HTML file, so the report will not replace it.")
    _say_if_embedded(situ, errors)
    with errors.status("Looking"):
        for event in situ.stream(photo, options.question, options.option):
            if isinstance(event, Selected):
                result = event.result
            elif isinstance(event, Located):
                errors.print(_text(f"{event.path}: located {[list(b) for b in event.boxes[:3]]}", "dim"))
            elif isinstance(event, Answered) and event.candidate.status == "answered":
                errors.print(_text(f"{event.path}: {_short(event.candidate.answer)}", "dim"))
    if report:
        report.write_text(result.to_html(), encoding="utf-8")
    if options.json:
        print(json.dumps(result.model_dump(mode="json")))
    else:
        _print_result(result, Console())
    for note in result.notes:
        errors.print(_text(note, "yellow"), soft_wrap=True)
    return 0


def _short(text: str | None) -> str:
    line = " ".join((text or "").split())
    return line if len(line) <= 60 else f"{line[:59]}…"


def _print_result(result: Result, console: Console) -> None:
    console.print(
        _text(f"{result.choice}. {result.answer}" if result.choice else result.answer, "bold"), soft_wrap=True
    )
    rows = [
        [
            f"{'*' if c.rank == 1 else ' '} {c.path}",
            _short(c.answer) if c.rank else c.status,
            "" if c.uncertainty is None else f"{c.uncertainty:.3f}",
            "" if c.support is None else f"{c.support:.2f}",
        ]
        for c in sorted(result.candidates, key=lambda c: c.rank or len(result.candidates))
    ]
    console.print(_table(["  path", "answer", "entropy", "support"], rows))
    usage = result.usage
    cost = f"{usage.requests} requests, {usage.image_tokens:,} image tokens, {usage.seconds:.1f} s"
    console.print(_text(f"Confidence {result.confidence:.2f}. {cost}.", "dim"))


def run_eval(options: Namespace) -> int:
    errors, situ = Console(stderr=True), _situ(options)
    _say_if_embedded(situ, errors)
    columns = (
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        "{task.description}",
        progress.TimeElapsedColumn(),
    )
    outcomes: list[bool] = []
    with progress.Progress(*columns, console=errors, transient=True) as bar:
        task = bar.add_task("", total=None)

        def on_record(record: Record, total: int | None) -> None:
            outcomes.append(record.correct)
            running = f"{sum(outcomes) / len(outcomes):.0%} right"
            bar.update(task, total=total, completed=len(outcomes), description=running)
            if record.error:
                errors.print(_text(f"{record.id}: {record.error}", "yellow"), soft_wrap=True)
            if not errors.is_terminal and len(outcomes) % max((total or 1000) // 20, 1) == 0:
                errors.print(_text(f"{len(outcomes)}/{total or '?'} {running}"))

        summary = evaluate(
            situ,
            options.dataset,
            options.out,
            limit=options.limit,
            seed=options.seed,
            concurrency=options.concurrency,
            on_record=on_record,
        )
    if options.json:
        print(json.dumps(summary.model_dump(mode="json")))
    else:
        Console().print(*(_table(table.header, table.rows, table.title) for table in tables_of(summary)))
    errors.print(
        _text(f"Plots and wrong answers: {Path(options.out) / 'report.html'}", "dim"), soft_wrap=True
    )
    return 0


def check(options: Namespace) -> int:
    errors, situ = Console(stderr=True), _situ(options)
    _say_if_embedded(situ, errors)
    with errors.status("Checking"):
        findings = run_sync(check_model(situ.model, situ.timeout))
    if options.json:
        print(json.dumps([finding.model_dump() for finding in findings]))
    else:
        for each in findings:
            print(
                printable(
                    f"{each.status:8}{each.check}: {each.detail}" + (f" Fix: {each.fix}" if each.fix else "")
                )
            )
    return int(any(finding.status == "failed" for finding in findings))


COMMANDS = {"ask": ask, "eval": run_eval, "check": check}
