"""How the commands print. Results go to standard output; progress and notes go to standard error."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from pydantic import BaseModel
from rich import box, progress
from rich.console import Console
from rich.table import Table
from rich.text import Text

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_PROGRESS_LINES = 20
"""How often progress is printed where there is no terminal to draw a bar on."""


def printable(text: str) -> str:
    """Without control characters, with which a model's reply could drive the terminal."""
    return _CONTROL.sub("", text)


def plain(text: str, style: str = "") -> Text:
    """Text in which rich reads no markup."""
    return Text(printable(text), style)


def say(console: Console, text: str, style: str = "dim") -> None:
    console.print(plain(text, style), soft_wrap=True)


def print_json(value: BaseModel) -> None:
    """In ASCII, so that any terminal's encoding keeps it whole."""
    print(json.dumps(value.model_dump(mode="json")))


def table(title: str | None, header: Iterable[str], rows: Iterable[Iterable[str]]) -> Table:
    made = Table(title=title, title_justify="left", title_style="bold", box=box.SIMPLE_HEAD, pad_edge=False)
    for name in header:
        made.add_column(plain(name), overflow="fold")
    for row in rows:
        made.add_row(*map(plain, row))
    return made


@contextmanager
def progress_bar(console: Console) -> Iterator[Callable[[int, int | None, str], None]]:
    """Gives a function that shows how many are done, of how many, with a remark."""
    columns = (
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        "{task.description}",
        progress.TimeElapsedColumn(),
    )
    with progress.Progress(*columns, console=console, transient=True) as bar:
        task = bar.add_task("", total=None)

        def show(done: int, total: int | None, remark: str) -> None:
            bar.update(task, total=total, completed=done, description=remark)
            if not console.is_terminal and done % max((total or 1000) // _PROGRESS_LINES, 1) == 0:
                say(console, f"{done}/{total or '?'} {remark}")

        yield show
