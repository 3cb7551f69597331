"""A run on disk: its settings, one line a question, and the views of wrong answers."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from situ_agent.batch import files
from situ_agent.batch.settings import Settings, differences
from situ_agent.errors import InputError
from situ_agent.imaging import Box
from situ_agent.results import Result
from situ_agent.selection import Calibration

FORMAT = 2
SUMMARY, REPORT = "summary.json", "report.html"
_SETTINGS, _RESULTS, _VIEWS = "run.json", "results.jsonl", "views"
_FORMAT_1_SETTINGS = ("layout", "model", "preset", "selector", "budget", "seed")
"""The settings that mean the same in both formats."""
_FORMAT_1_MIN_CONFIDENCE = 0.5


class Record(BaseModel):
    """One row of a data set, with its result or its error."""

    format: int = FORMAT
    row: int
    fingerprint: str
    id: str
    kind: str
    question: str
    options: list[str]
    expected: str | None
    """None where the image does not show it."""
    accept: list[str] = []
    """Other right answers."""
    history: list[Any] = []
    boxes: list[Box]
    image: str = ""
    """A hash of the images. Questions that share one are resampled together."""
    correct: bool = False
    result: Result | None = None
    error: str | None = None
    is_bad_row: bool = False


def calibration_of(settings: Settings) -> Calibration:
    """The weights that a run used. One of format 1 has none, and gets the prior."""
    return Calibration.model_validate(settings.get("calibration") or {})


def view_file(folder: Path, row: int, candidate: int) -> Path:
    return folder / _VIEWS / f"{row}-{candidate}.jpg"


def _read_settings(folder: Path) -> tuple[int, Settings]:
    try:
        run = json.loads((folder / _SETTINGS).read_text(encoding="utf-8"))
        version, settings = run["format"], dict(run["settings"])
    except (OSError, ValueError, KeyError, TypeError):
        raise InputError(
            f"{folder} does not hold a readable {_SETTINGS} from `situ eval`. Use another folder."
        ) from None
    if version not in (1, FORMAT):
        raise InputError(
            f"{folder} holds a run of format {version}, and this release reads up to {FORMAT}. Upgrade it."
        )
    return version, settings


def _add_status(result: Result) -> None:
    """Format 1 had no statuses, so a result gets the one that its candidates and its confidence imply."""
    if any(candidate.rank == 1 and candidate.status == "not_found" for candidate in result.candidates):
        result.status = "not_found"
    elif result.confidence < _FORMAT_1_MIN_CONFIDENCE:
        result.status = "unsure"


def read_run(folder: str | os.PathLike[str]) -> tuple[Settings, list[Record]]:
    """Open a stored run, of this format or an earlier one.

    Args:
        folder: What `situ eval` was given as `--out`.

    Returns:
        The settings, and the records in row order. A later line for a row replaces an earlier one.

    Raises:
        InputError: The folder holds no run, a damaged one, or one from a newer release.

    Example:
        settings, records = read_run("runs/paper")
    """
    folder = Path(folder)
    _, settings = _read_settings(folder)
    records = {}
    for number, line in enumerate(files.whole_lines(folder / _RESULTS), 1):
        try:
            record = Record.model_validate_json(line)
        except ValidationError:
            raise InputError(
                f"Line {number} of {folder / _RESULTS} is damaged. Delete it to ask again."
            ) from None
        if record.format == 1 and record.result:
            _add_status(record.result)
        records[record.row] = record
    return settings, [records[row] for row in sorted(records)]


class Store:
    def __init__(self, folder: Path, settings: Settings) -> None:
        self.folder, self.settings = folder, settings
        self.records: dict[int, Record] = {}
        self.is_read_only = False
        """True for format 1, whose paths answered differently: new rows must not be mixed in."""
        if (folder / _SETTINGS).exists():
            self.is_read_only = _read_settings(folder)[0] == 1
            self.settings, records = read_run(folder)
            self.records = {record.row: record for record in records}
            compared = {k: v for k, v in settings.items() if not self.is_read_only or k in _FORMAT_1_SETTINGS}
            if changed := differences(self.settings, compared):
                raise InputError(
                    f"{folder} holds a run with different settings ({changed}). Use another --out."
                )
            files.drop_cut_line(folder / _RESULTS)

    def add(self, record: Record, views: dict[int, bytes]) -> None:
        # Written with the first record, so that a run that never started does not claim the folder.
        if not (self.folder / _SETTINGS).exists():
            run = {"format": FORMAT, "settings": self.settings}
            files.replace(self.folder / _SETTINGS, json.dumps(run, indent=2).encode())
        if (earlier := self.records.get(record.row)) and earlier.result:
            for candidate in range(len(earlier.result.candidates)):
                view_file(self.folder, record.row, candidate).unlink(missing_ok=True)
        for candidate, jpeg in views.items():
            (self.folder / _VIEWS).mkdir(exist_ok=True)
            view_file(self.folder, record.row, candidate).write_bytes(jpeg)
        files.append(self.folder / _RESULTS, record.model_dump_json().encode() + b"\n")
        self.records[record.row] = record


@contextmanager
def opened(folder: Path, settings: Settings) -> Iterator[Store]:
    """The folder's store, for this process alone. Refuses a folder where it would overwrite files."""
    foreign = [name for name in (_RESULTS, SUMMARY, REPORT, _VIEWS) if os.path.lexists(folder / name)]
    if foreign and not (folder / _SETTINGS).exists():
        raise InputError(
            f"{folder} holds {foreign[0]}, which no run of `situ eval` wrote. Use another --out."
        )
    folder.mkdir(parents=True, exist_ok=True)
    with files.locked(folder / ".situ-lock", folder):
        yield Store(folder, settings)
