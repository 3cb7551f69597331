"""The images of a batch: those under a folder, or those that a file lists."""

import os
from collections.abc import Iterator
from pathlib import Path

from situ_agent.batch.rows import TABLE_SUFFIXES, read_rows
from situ_agent.errors import InputError

IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jfif", ".png", ".webp", ".heic", ".heif", ".avif"),
    *(".tif", ".tiff", ".bmp", ".gif", ".jp2", ".ppm", ".pgm", ".pdf"),
)


def images_in(source: Path) -> list[Path]:
    """Each once, in order. A listed file that does not exist is kept, and gets a line with its error."""
    if not source.exists():
        raise InputError(f"There is no folder or list {source}.")
    if source.is_dir():
        found = sorted(_under(source))
    elif source.suffix.lower() in IMAGE_SUFFIXES:
        found = [source]
    else:
        names = _in_table(source) if source.suffix.lower() in TABLE_SUFFIXES else _in_lines(source)
        found = [source.parent / name for name in names]
    if not found:
        raise InputError(f"{source} holds no images ({', '.join(IMAGE_SUFFIXES)}).")
    return list({image.absolute(): image for image in found}.values())


def _under(folder: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise InputError(f"Cannot list {error.filename}: {error.strerror}.")

    visited: set[Path] = set()
    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        if (real := Path(parent).resolve()) in visited:  # A link may lead back to a folder above it.
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield from (
            Path(parent, name)
            for name in names
            if not name.startswith(".") and name.lower().endswith(IMAGE_SUFFIXES)
        )


def _in_lines(file: Path) -> list[str]:
    try:
        with file.open(encoding="utf-8-sig") as lines:
            # Windows's "Copy as path" adds quotes.
            return [name for line in lines if (name := line.strip().strip('"'))]
    except UnicodeDecodeError:
        raise InputError(f"{file.name} is not UTF-8 text. A list has one image's path a line.") from None


def _in_table(file: Path) -> Iterator[str]:
    for number, row in enumerate(read_rows(file, lambda names: "image" in names, "the column image"), 1):
        if isinstance(row, InputError):
            raise InputError(f"Cannot read {file.name}. {row}")
        name = row.get("image")
        if not isinstance(name, str) or not name.strip():
            raise InputError(f"Row {number} of {file.name} has no path in the column image.")
        yield name.strip()
