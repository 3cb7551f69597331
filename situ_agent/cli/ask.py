"""`situ ask`: answer one question."""

import os
from argparse import Namespace
from pathlib import Path

from rich.console import Console

from situ_agent.cli.building import build_situ, say_if_embedded
from situ_agent.cli.output import print_json, say, table
from situ_agent.errors import InputError
from situ_agent.imaging import Photo
from situ_agent.results import Answered, Located, Result, Selected

_LONGEST_CELL = 60


def run(options: Namespace) -> int:
    if os.path.isfile(options.question):  # noqa: PTH113, since Path.is_file raises on a long question.
        raise InputError(f"{options.question} is a file. Give the question last, after the images.")
    errors, situ, photos = Console(stderr=True), build_situ(options), list(map(Photo.open, options.images))
    report = _checked_report(Path(options.report)) if options.report else None
    say_if_embedded(situ, errors)
    with errors.status("Looking"):
        for event in situ.stream(photos, options.question, options.option, page=options.page):
            if isinstance(event, Selected):
                result = event.result
            elif isinstance(event, Located):
                say(errors, f"{event.path}: located {[list(box) for box in event.boxes[:3]]}")
            elif isinstance(event, Answered) and event.candidate.status == "answered":
                say(errors, f"{event.path}: {_short(event.candidate.answer)}")
    if report:
        report.write_text(result.to_html(), encoding="utf-8")
    if options.json:
        print_json(result)
    else:
        _print_result(result, options.images, Console())
    for note in result.notes:
        say(errors, note, "yellow")
    return 0


def _checked_report(report: Path) -> Path:
    if report.is_dir() or not report.parent.is_dir():
        raise InputError(f"Cannot write the report to {report}: name a file in a folder that exists.")
    if report.exists() and report.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{report} exists and is not an HTML file, so the report will not replace it.")
    return report


def _short(text: str | None) -> str:
    line = " ".join((text or "").split())
    return line if len(line) <= _LONGEST_CELL else f"{line[: _LONGEST_CELL - 1]}…"


def _print_result(result: Result, images: list[str], console: Console) -> None:
    say(console, f"{result.choice}. {result.answer}" if result.choice else result.answer, "bold")
    status = f"Status: {result.status}, confidence {result.confidence:.2f}. {result.reason or ''}"
    say(console, status.strip(), "green" if result.status == "answered" else "yellow")
    if result.status != "not_found" and result.candidates and (len(images) > 1 or result.page):
        say(console, f"From {images[result.image]}{f', page {result.page}' if result.page else ''}.", "")
    rows = [
        [
            f"{'*' if c.rank == 1 else ' '} {c.path}",
            _short(c.answer) if c.rank else c.status,
            "" if c.uncertainty is None else f"{c.uncertainty:.3f}",
            "" if c.support is None else f"{c.support:.2f}",
        ]
        for c in sorted(result.candidates, key=lambda c: c.rank or len(result.candidates))
    ]
    if rows:
        console.print(table(None, ["  path", "answer", "entropy", "support"], rows))
    usage = result.usage
    say(console, f"{usage.requests} requests, {usage.image_tokens:,} image tokens, {usage.seconds:.1f} s.")
