"""Streaming the rows of a JSONL, JSON, CSV, TSV or Parquet file, with lower-case column names."""

import csv
import json
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from situ_agent.errors import InputError

Row = dict[str, Any]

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
                yield {str(name).strip().lower(): value for name, value in row.items()}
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
        header = next((line for line in lines if line.strip(',;\t" \r\n')), None)
        if header is None:
            return
        delimiter = csv.Sniffer().sniff(header, delimiters=",;\t|").delimiter
        table = csv.reader(chain([header], lines), delimiter=delimiter, skipinitialspace=True)
        names = next(table)
        for cells in table:
            if any(cell.strip() for cell in cells[len(names) :]):
                yield InputError(f"Line {table.line_num} has more cells than the header. Quote its text.")
            elif any(cell.strip() for cell in cells):
                yield dict(zip(names, chain(cells, [""] * len(names)), strict=False))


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
