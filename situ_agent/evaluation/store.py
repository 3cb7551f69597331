"""A run on disk: its settings, one line a question, and the views of wrong answers."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from pydantic import BaseModel, ValidationError

from situ_agent.errors import InputError
from situ_agent.imaging import Box
from situ_agent.results import Result

FORMAT = 1
_SETTINGS, _RESULTS = "run.json", "results.jsonl"

Settings = dict[str, Any]


class Record(BaseModel):
    format: int = FORMAT
    row: int
    fingerprint: str
    id: str
    kind: str
    question: str
    options: list[str]
    expected: str
    boxes: list[Box]
    image: str = ""
    """A hash of the image. Questions that share one are resampled together."""
    correct: bool = False
    result: Result | None = None
    error: str | None = None
    is_bad_row: bool = False


def view_file(folder: Path, row: int, candidate: int) -> Path:
    return folder / "views" / f"{row}-{candidate}.jpg"


def read_run(folder: str | os.PathLike[str]) -> tuple[Settings, list[Record]]:
    """The settings and the records in row order. A later line for a row replaces an earlier one."""
    folder = Path(folder)
    try:
        run = json.loads((folder / _SETTINGS).read_text(encoding="utf-8"))
        version, settings = run["format"], run["settings"]
    except (OSError, ValueError, KeyError, TypeError):
        raise InputError(f"{folder} does not hold a readable {_SETTINGS}. Use another --out.") from None
    if version != FORMAT:
        raise InputError(
            f"{folder} holds a run of format {version}, and this release reads {FORMAT}. Upgrade it."
        )
    records = {}
    for number, line in enumerate(_whole_lines(folder / _RESULTS), 1):
        try:
            record = Record.model_validate_json(line)
        except ValidationError:
            raise InputError(
                f"Line {number} of {folder / _RESULTS} is damaged. Delete it to ask again."
            ) from None
        records[record.row] = record
    return settings, [records[row] for row in sorted(records)]


def _whole_lines(file: Path) -> Iterator[bytes]:
    """A kill may have cut the last line short."""
    if file.exists():
        with file.open("rb") as lines:
            yield from (line for line in lines if line.endswith(b"\n"))


class Store:
    def __init__(self, folder: Path, settings: Settings) -> None:
        self.folder, self.settings = folder, settings
        self.records: dict[int, Record] = {}
        if (folder / _SETTINGS).exists() or (folder / _RESULTS).exists():
            stored, records = read_run(folder)
            self.records = {record.row: record for record in records}
            changed = [
                f"{key} was {stored.get(key)}, now {now}"
                for key, now in settings.items()
                if stored.get(key) != now
            ]
            if changed:
                raise InputError(
                    f"{folder} holds a run with different settings ({'; '.join(changed)}). Use another --out."
                )
            self.settings = stored
            with (folder / _RESULTS).open("ab") as file:
                file.truncate(sum(map(len, _whole_lines(folder / _RESULTS))))

    def add(self, record: Record, views: dict[int, bytes]) -> None:
        # Written with the first record, so that a run that never started does not claim the folder.
        if not (self.folder / _SETTINGS).exists():
            draft = self.folder / f"{_SETTINGS}.part"
            draft.write_text(
                json.dumps({"format": FORMAT, "settings": self.settings}, indent=2), encoding="utf-8"
            )
            draft.replace(self.folder / _SETTINGS)
        for candidate, jpeg in views.items():
            view_file(self.folder, record.row, candidate).parent.mkdir(exist_ok=True)
            view_file(self.folder, record.row, candidate).write_bytes(jpeg)
        with (self.folder / _RESULTS).open("ab") as file:
            file.write(record.model_dump_json().encode() + b"\n")
            file.flush()
            os.fsync(file.fileno())
        self.records[record.row] = record


@contextmanager
def opened(folder: Path, settings: Settings) -> Iterator[Store]:
    """The folder's store, for this process alone."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / ".lock", timeout=0, thread_local=False)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(f"Another run is writing to {folder}.") from None
    try:
        yield Store(folder, settings)
    finally:
        lock.release()
