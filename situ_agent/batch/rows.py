"""Streaming the rows of a JSONL, JSON, CSV, TSV or Parquet file, with column names in snake_case."""

import csv
import json
import re
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

from situ_agent.errors import InputError

Row = dict[str, Any]

IsHeader = Callable[[list[str]], object]
"""Whether these are the names of a table's columns."""

_LINES_BEFORE_HEADER = 20
"""A title, notes or Excel's "sep=;" may come first."""
_LARGEST_FIELD = 2**31 - 1
"""An HR-Bench image is several megabytes of base64."""


def read_rows(file: Path, is_header: IsHeader, needed: str) -> Iterator[Row | InputError]:
    """A row that cannot be read comes as its error. A file that cannot be read raises.

    `needed` names the columns that `is_header` looks for, for the error.
    """
    reader = _READERS.get(file.suffix.lower())
    if not reader:
        raise InputError(f"{file.name} is not a data set. Its name must end in one of {', '.join(_READERS)}.")
    try:
        for row in _delimited(file, is_header, needed) if reader is _delimited else reader(file):
            if isinstance(row, dict):
                # pandas writes an empty cell as NaN, the one value that differs from itself.
                yield {_column(name): value if value == value else "" for name, value in row.items()}
            else:
                yield row if isinstance(row, InputError) else InputError("The row is not a JSON object.")
    except UnicodeDecodeError:
        raise InputError(f"{file.name} is not UTF-8 text. Save it as UTF-8.") from None
    except ModuleNotFoundError as error:
        raise InputError(
            f"{file.name} needs {error.name}: install situ-agent with its [eval] extra."
        ) from None
    except (OSError, ValueError, csv.Error) as error:
        raise InputError(f"Cannot read {file}: {getattr(error, 'strerror', None) or error}.") from None


def _column(name: object) -> str:
    return re.sub(r"[\s_-]+", "_", str(name).strip().lower())


def _json_lines(file: Path) -> Iterator[object]:
    with file.open(encoding="utf-8-sig") as lines:
        for number, line in enumerate(lines, 1):
            try:
                if line.strip() and not line.lstrip().startswith(("#", "//", "```")):
                    yield json.loads(line)
            except json.JSONDecodeError as error:
                yield InputError(f"Line {number} is not valid JSON: {error.msg}.")


def _json_array(file: Path) -> Iterable[object]:
    """These name their images by path, so the whole file is small."""
    rows = json.loads(file.read_text(encoding="utf-8-sig"))
    if not isinstance(rows, list):
        raise ValueError("it must hold a JSON array of questions")
    return rows


def _header(
    lines: Iterator[tuple[int, str]], file: Path, is_header: IsHeader, needed: str
) -> tuple[list[str], str]:
    """Read up to the header, and return its names and its delimiter. Both are empty for an empty file."""
    found = ""
    for _, line in islice(lines, _LINES_BEFORE_HEADER):
        found = found or line.strip()[:120]
        for delimiter in ",;\t|":
            names = list(
                map(_column, next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), []))
            )
            if is_header(names):
                if repeated := [name for name, count in Counter(names).items() if name and count > 1]:
                    raise InputError(f"{file.name} has two columns named {repeated[0][:60]}. Rename one.")
                return names, delimiter
    if found:
        raise missing_columns(file, needed, found)
    return [], ""


def missing_columns(file: Path, needed: str, found: object) -> InputError:
    return InputError(f"{file.name} must start with {needed}. Found: {found}")


def _delimited(file: Path, is_header: IsHeader, needed: str) -> Iterator[object]:
    csv.field_size_limit(_LARGEST_FIELD)
    with file.open(encoding="utf-8-sig", newline="") as lines:
        numbered = enumerate(lines, 1)
        names, delimiter = _header(numbered, file, is_header, needed)
        if not names:
            return
        for number, cells in _records(numbered, delimiter):
            if cells is None:
                yield InputError(f"Line {number} has a quote that is not closed, or text after one.")
            elif any(cell.strip() for cell in cells[len(names) :]):
                yield InputError(f"Line {number} has more cells than the header. Quote its text.")
            elif any(cell.strip() for cell in cells) and list(map(_column, cells[:2])) != names[:2]:
                row: Row = dict(zip(names, chain(cells, [""] * len(names)), strict=False))
                yield row | {"answer": None} if row.get("answer", "").strip() == "null" else row


def _records(lines: Iterator[tuple[int, str]], delimiter: str) -> Iterator[tuple[int, list[str] | None]]:
    """Each record's line number and cells. The lines that a stray quote swallowed are read again."""
    again: deque[tuple[int, str]] = deque()
    taken: list[tuple[int, str]] = []

    def next_line() -> str:
        taken.append(again.popleft() if again else next(lines))
        return taken[-1][1]

    while True:
        taken.clear()
        cells: list[str] | None
        try:
            cells = next(
                csv.reader(iter(next_line, None), delimiter=delimiter, skipinitialspace=True, strict=True)
            )
        except StopIteration:
            return
        except csv.Error:
            cells = None
            again.extendleft(reversed(taken[1:]))
        yield taken[0][0], cells


def _parquet(file: Path) -> Iterator[object]:
    from pyarrow import parquet

    # Without a buffer size, a whole column of images is read at once.
    with parquet.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False) as table:
        for batch in table.iter_batches(batch_size=1):
            yield from batch.to_pylist()


_READERS: dict[str, Callable[..., Iterable[object]]] = {
    ".jsonl": _json_lines,
    ".ndjson": _json_lines,
    ".json": _json_array,
    ".csv": _delimited,
    ".tsv": _delimited,
    ".parquet": _parquet,
}
TABLE_SUFFIXES = tuple(_READERS)
