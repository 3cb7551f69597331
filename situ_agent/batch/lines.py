"""One image's outcome, and how it is written as JSON Lines or CSV."""

import csv
import io
import json
import re
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, fields
from typing import NamedTuple

from situ_agent.results import Result

_FORMULA = re.compile(r"(?!-\d[\d.,]*\Z)(?:[\t\r\n]|\s*[=+\-@＝＋－＠])")
"""What a spreadsheet would run. A negative number is no formula."""


@dataclass(frozen=True)
class Line:
    """What a batch says about one image. The fields are those of `Result`."""

    image: str
    answer: str | None = None
    status: str = "error"
    """The result's status, or "error" where there is no result."""
    confidence: float | None = None
    evidence: Sequence[Sequence[int]] = field(default_factory=list)
    error: str | None = None
    reason: str | None = None
    choice: str | None = None
    page: int | None = None
    notes: Sequence[str] = field(default_factory=list)

    @staticmethod
    def of(image: str, result: Result) -> "Line":
        shared = {each.name for each in fields(Line)} - {"image"}
        return Line(image, **result.model_dump(mode="json", include=shared))


class Format(NamedTuple):
    header: bytes
    encode: Callable[[Line], bytes]


def _as_json(line: Line) -> bytes:
    return json.dumps(asdict(line)).encode() + b"\n"


def _cell(value: object) -> object:
    if isinstance(value, list):
        return json.dumps(value, ensure_ascii=False)
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def _as_csv(line: Line) -> bytes:
    row = io.StringIO()
    csv.writer(row, quoting=csv.QUOTE_NONNUMERIC).writerow(map(_cell, asdict(line).values()))
    return row.getvalue().encode(errors="backslashreplace")


# Without a byte-order mark, Excel does not read the file as UTF-8.
_CSV_HEADER = (",".join(each.name for each in fields(Line)) + "\r\n").encode("utf-8-sig")
FORMATS = {
    ".jsonl": Format(b"", _as_json),
    ".ndjson": Format(b"", _as_json),
    ".csv": Format(_CSV_HEADER, _as_csv),
}
