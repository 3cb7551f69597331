"""Writing files that stay readable if the process is killed at any moment."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from situ_agent.errors import InputError


@contextmanager
def locked(lock_file: Path, guarded: Path) -> Iterator[None]:
    """Keep other runs from writing to `guarded`."""
    lock = FileLock(lock_file, timeout=0, thread_local=False)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(f"Another run is writing to {guarded}.") from None
    try:
        yield
    finally:
        lock.release()


def whole_lines(file: Path) -> Iterator[bytes]:
    """The file's lines, without a last one that a kill cut short."""
    if file.exists():
        with file.open("rb") as lines:
            yield from (line for line in lines if line.endswith(b"\n"))


def drop_cut_line(file: Path) -> None:
    """Make the file ready to be appended to."""
    if file.exists() and (size := sum(map(len, whole_lines(file)))) < file.stat().st_size:
        os.truncate(file, size)


def _write(file: Path, mode: str, data: bytes) -> None:
    with file.open(mode) as opened:
        opened.write(data)
        opened.flush()
        os.fsync(opened.fileno())


def append(file: Path, data: bytes) -> None:
    """Returns once the data is on disk."""
    _write(file, "ab", data)


def replace(file: Path, data: bytes) -> None:
    """A reader sees the old content or the new, and never a part."""
    draft = file.with_name(f".{file.name}.situ-part")
    _write(draft, "wb", data)
    draft.replace(file)
