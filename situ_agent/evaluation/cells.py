"""Reading one cell of a data set as text, a list or images."""

import ast
import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from situ_agent.batch.rows import Row
from situ_agent.errors import InputError

Image = Path | bytes | str
"""A file, its content, or a data URL."""

IMAGE_COLUMNS = (
    *("bytes", "image", "images", "image_1", "image1", "image_a", "image_path", "image_paths"),
    *("image_file", "img", "img_path", "file_name", "filename"),
)
"""The first of these that has a value is used: some data sets give both the content and a name."""
_FURTHER_IMAGE = re.compile(r"(?:image|img)(?:_path|_file)?_?(?:\d+|[a-fs]|left|right)")
_QUOTED = re.compile(r"""'(?:[^'\\]++|\\.)*+'|"(?:[^"\\]++|\\.)*+\"""")
_LONGEST_PATH = 4096


def as_text(value: object) -> str:
    if isinstance(value, list | dict):
        raise InputError(f"Expected one value, and found {str(value)[:60]}.")
    return "" if value is None else str(value).strip().encode(errors="replace").decode()


def first(row: Row, *names: str) -> Any:
    """The first of these columns that has a value, or None."""
    return next((row[name] for name in names if not _is_empty(row.get(name))), None)


def _is_empty(value: object) -> bool:
    return value is None or value == [] or (isinstance(value, str) and (not value or value.isspace()))


def text(row: Row, *names: str) -> str:
    return as_text(first(row, *names))


def label(row: Row, *names: str) -> str:
    """Like `text`, for a row that is already known to be bad."""
    with suppress(InputError):
        return text(row, *names)
    return ""


def unpacked(value: Any) -> Any:
    """The list or mapping that a cell spells in JSON or in Python's notation. Any other value as it is."""
    written = value.strip() if isinstance(value, str) else ""
    if written[:1] + written[-1:] not in ("[]", "{}"):
        return value
    with suppress(ValueError, RecursionError):
        return json.loads(written)
    with suppress(ValueError, SyntaxError, TypeError, RecursionError):
        # NumPy writes ['a' 'b'], which Python would read as ['ab'].
        if not _QUOTED.sub("", written[1:-1]).strip():
            return [ast.literal_eval(item) for item in _QUOTED.findall(written)]
        if isinstance(parsed := ast.literal_eval(written), list | dict):
            return parsed
    return value


def listed(value: Any) -> list[Any]:
    """A cell's items. A single value is a list of one."""
    value = unpacked(value)
    if isinstance(value, list):
        return value
    return [] if _is_empty(value) else [value]


def images(row: Row, folder: Path) -> tuple[Image, ...]:
    """All of a row's images: a cell may list several, and `image_2` and so on may follow."""
    main = next((name for name in IMAGE_COLUMNS if first(row, name) is not None), "")
    further = [name for name in row if name != main and _FURTHER_IMAGE.fullmatch(name)]
    columns = [main, *sorted(further, key=lambda name: (len(name), name))]
    found = tuple(_image(each, folder) for name in columns for each in listed(row.get(name)))
    if not found:
        raise InputError("The row has no image.")
    return tuple(dict.fromkeys(found)) if further else found  # `image` may repeat `image_1`.


def _image(value: Any, folder: Path) -> Image:
    if isinstance(value, dict):
        value = value.get("bytes") or value.get("path")
    if isinstance(value, bytes):
        return value
    name = as_text(value)
    if not name:
        raise InputError("One of the row's images is empty.")
    if name.startswith(("data:", "http://", "https://")):
        return name
    # Base64 has no full stop, and a file's name nearly always has.
    if len(name) > _LONGEST_PATH or (len(name) > 80 and "." not in name):
        # Decoders skip the separator between two images, and would give the first alone.
        if re.search(r"[,;|\[]|=\s*[^=\s]", name):
            raise InputError("The image cell is not one base64 image. Write several as a JSON list.")
        return f"data:;base64,{name}"
    return folder / name.replace("\\", "/")
