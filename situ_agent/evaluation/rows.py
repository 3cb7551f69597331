"""Streaming the rows of a JSONL, JSON, CSV, TSV or Parquet file, with lower-case column names."""

import csv
import json
import re
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain, dropwhile
from pathlib import Path
from typing import Any

from situ_agent.errors import InputError

Row = dict[str, Any]

_BEFORE_HEADER = re.compile(r'[,;"\s]*|sep=.\s*')
_LARGEST_FIELD = 2**31 - 1
"""An HR-Bench image is several megabytes of base64."""


def read_rows(file: Path) -> Iterator[Row | InputError]:
    """A row that cannot be read comes as its error. A file that cannot be read raises."""
    reader = _READERS.get(file.suffix.lower())
    if not reader:
        raise InputError(f"{file.name} is not a data set. Its name must end in one of {', '.join(_READERS)}.")
    try:
        for row in reader(file):
            if isinstance(row, dict):
                # pandas writes an empty cell as NaN, the one value that differs from itself.
                yield {str(name).strip().lower(): v if v == v else None for name, v in row.items()}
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


def _json_lines(file: Path) -> Iterator[object]:
    with file.open(encoding="utf-8-sig") as lines:
        for number, line in enumerate(lines, 1):
            try:
                if line.strip():
                    yield json.loads(line)
            except json.JSONDecodeError as error:
                yield InputError(f"Line {number} is not valid JSON: {error.msg}.")


def _json_array(file: Path) -> Iterable[object]:
    """These name their images by path, so the whole file is small."""
    rows = json.loads(file.read_text(encoding="utf-8-sig"))
    if not isinstance(rows, list):
        raise ValueError("it must hold a JSON array of questions")
    return rows


def _delimited(file: Path) -> Iterator[object]:
    csv.field_size_limit(_LARGEST_FIELD)
    with file.open(encoding="utf-8-sig", newline="") as lines:
        # Excel reads a first line such as "sep=;", and people add one for it.
        numbered = dropwhile(lambda each: _BEFORE_HEADER.fullmatch(each[1]), enumerate(lines, 1))
        if not (first := next(numbered, None)):
            return
        # Up to the first column that every layout has, so that a comma in a later name does not mislead.
        sample = re.sub(r"(?i)(?<=image[,;\t|]).*", "", first[1], flags=re.DOTALL)
        try:
            delimiter = csv.Sniffer().sniff(sample, delimiters=",;\t|").delimiter
        except csv.Error:
            raise InputError(
                f"Line {first[0]} of {file.name} must be the header, and has no columns."
            ) from None
        names = next(csv.reader([first[1]], delimiter=delimiter, skipinitialspace=True))
        for number, cells in _records(numbered, delimiter):
            if cells is None:
                yield InputError(f"Line {number} has a quote that is not closed, or text after one.")
            elif any(cell.strip() for cell in cells[len(names) :]):
                yield InputError(f"Line {number} has more cells than the header. Quote its text.")
            elif any(cell.strip() for cell in cells):
                yield dict(zip(names, chain(cells, [""] * len(names)), strict=False))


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


_READERS = {
    ".jsonl": _json_lines,
    ".ndjson": _json_lines,
    ".json": _json_array,
    ".csv": _delimited,
    ".tsv": _delimited,
    ".parquet": _parquet,
}
