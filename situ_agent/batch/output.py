"""A batch's output file, and the hidden journal beside it that makes it safe to resume.

The journal holds the settings, then every line that was ever written, with the size and time of its image.
It tells the batch's own lines from anyone else's, and a changed image from the one that was asked about.
"""

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

from situ_agent.batch import files
from situ_agent.batch.lines import FORMATS, Line
from situ_agent.batch.settings import Settings, differences
from situ_agent.errors import InputError

FORMAT = 1


class _Entry(NamedTuple):
    file: str
    version: str | None
    line: Line


def version_of(image: Path) -> str | None:
    """Changes when the file does. None if it is not there."""
    with suppress(OSError, ValueError):
        facts = image.stat()
        return f"{facts.st_size} bytes at {facts.st_mtime_ns}"
    return None


class Output:
    def __init__(self, file: Path, settings: Settings) -> None:
        self._file, self._settings = file, settings
        self._journal = file.with_name(f".{file.name}.situ")
        self._format = FORMATS[file.suffix.lower()]
        self._entries: dict[str, _Entry] = {}
        if file.exists() and file.stat().st_size:
            self._resume()
        else:
            self._journal.unlink(missing_ok=True)

    @property
    def is_new(self) -> bool:
        return not self._journal.exists()

    def _read_journal(self) -> list[_Entry]:
        if self.is_new:
            return []
        try:
            header, *entries = map(json.loads, files.whole_lines(self._journal))
            if header["format"] != FORMAT:
                raise InputError(f"{self._file} comes from a newer release. Upgrade, or use another --out.")
            if changed := differences(header["settings"], self._settings):
                raise InputError(
                    f"{self._file} holds a batch with other settings ({changed}). Use another --out."
                )
            return [_Entry(file, version, Line(**line)) for file, version, line in entries]
        except (ValueError, KeyError, TypeError):
            raise InputError(
                f"{self._journal} is damaged, so the batch cannot resume. Use another --out."
            ) from None

    def _resume(self) -> None:
        # A CSV row may take several lines of text.
        written = [(each, set(self._format.encode(each.line).splitlines())) for each in self._read_journal()]
        present = {part for line in files.whole_lines(self._file) for part in line.splitlines()}
        own = set(self._format.header.splitlines()).union(*(parts for _, parts in written))
        if not (present <= own if present else _is_start_of(own, self._file)):
            raise InputError(
                f"{self._file} holds something that this batch did not write. Use another --out."
            )
        self._entries = {entry.file: entry for entry, parts in written if parts <= present}
        files.drop_cut_line(self._journal)

    def line_of(self, image: Path) -> Line | None:
        entry = self._entries.get(_key(image))
        return entry.line if entry else None

    def drop_unfinished(self, images: Iterable[Path]) -> None:
        """Remove the lines of those images that failed or have changed, which are then asked again."""
        for image in images:
            entry = self._entries.get(_key(image))
            if entry and (entry.line.error or version_of(image) not in (entry.version, None)):
                del self._entries[entry.file]
        self.rewrite()

    def add(self, image: Path, version: str | None, line: Line) -> None:
        if self.is_new:
            files.replace(
                self._journal, json.dumps({"format": FORMAT, "settings": self._settings}).encode() + b"\n"
            )
        files.append(self._journal, json.dumps([_key(image), version, asdict(line)]).encode() + b"\n")
        files.append(self._file, self._format.encode(line))
        self._entries[_key(image)] = _Entry(_key(image), version, line)

    def rewrite(self, order: Iterable[Path] = ()) -> None:
        """Write the file anew, with these images first. Lines of images that are no longer listed stay."""
        keys = dict.fromkeys([*map(_key, order), *self._entries])
        lines = (self._format.encode(self._entries[key].line) for key in keys)
        files.replace(self._file, self._format.header + b"".join(lines))


def _key(image: Path) -> str:
    return os.path.normpath(image.absolute())


def _is_start_of(lines: Iterable[bytes], file: Path) -> bool:
    """Whether a file with no whole line is one of these, cut short by a kill."""
    content = file.read_bytes()
    return any(line.startswith(content) for line in lines)


@contextmanager
def opened(file: Path, settings: Settings) -> Iterator[Output]:
    """The output, for this process alone."""
    if file.suffix.lower() not in FORMATS or (file.exists() and not file.is_file()):
        raise InputError(f"Cannot write a batch to {file}: name a file that ends in .jsonl or .csv.")
    file.parent.mkdir(parents=True, exist_ok=True)
    with files.locked(file.with_name(f".{file.name}.situ-lock"), file):
        yield Output(file, settings)
