"""What each data set calls its columns, and the `Case` that a row becomes."""

import ast
import hashlib
import json
import random
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path
from string import ascii_uppercase as LETTERS
from typing import Any, NamedTuple

from situ_agent.errors import InputError
from situ_agent.evaluation.rows import Row
from situ_agent.imaging import Box
from situ_agent.replies.answers import find_choice

_LETTERED = re.compile(r"^\s*\(([A-Z])\)\s*(.*?)\s*$", re.MULTILINE)
_LONGEST_PATH = 4096


@dataclass(frozen=True)
class Case:
    """Only `image`, `question` and `options` are ever given to the pipeline."""

    id: str
    question: str = ""
    options: tuple[str, ...] = ()
    answer: str = ""
    kind: str = ""
    image: Path | bytes | str = ""
    boxes: tuple[Box, ...] = ()
    error: str | None = None

    @property
    def fingerprint(self) -> str:
        image = self.image.name if isinstance(self.image, Path) else self.image
        digest = hashlib.sha256(
            json.dumps([self.id, self.question, self.options, self.answer, self.kind, self.boxes]).encode()
        )
        digest.update(image if isinstance(image, bytes) else image.encode(errors="replace"))
        return digest.hexdigest()[:16]


class Layout(NamedTuple):
    name: str
    columns: frozenset[str]
    read: Callable[[Row, Path, int], Case]
    """From a row, the data set's folder and the seed."""


def text(row: Row, *names: str) -> str:
    """The first of these columns that has a value."""
    return next((cell for name in names if (cell := _cell(row.get(name)))), "")


def label(row: Row, *names: str) -> str:
    """Like `text`, for a row that is already known to be bad."""
    with suppress(InputError):
        return text(row, *names)
    return ""


def _cell(value: object) -> str:
    if isinstance(value, list | dict):
        raise InputError(f"Expected one value, and found {str(value)[:60]}.")
    return "" if value is None else str(value).strip().encode(errors="replace").decode()


def _listed(value: Any) -> list[Any]:
    """A list, or a cell that holds one: in JSON, in Python's notation, or with | between its items."""
    if isinstance(value, dict):
        return list(value.values())
    if not isinstance(value, str):
        return list(value or ())
    if value.strip().startswith("["):
        for parse in (json.loads, ast.literal_eval):
            with suppress(ValueError, SyntaxError):
                return list(parse(value.strip()))
        raise InputError(f"Cannot read the list {value[:60]!r}.")
    items = [item for item in re.split(r"[|\n]", value) if item.strip()]
    if len(items) == 1:
        raise InputError(f"Cannot split {value[:60]!r}. Write a list as red|blue or as JSON.")
    return items


def _image(row: Row, folder: Path) -> Path | bytes | str:
    value = row.get("bytes") or row.get("image")
    if isinstance(value, dict):
        value = value.get("bytes") or value.get("path")
    if isinstance(value, bytes):
        return value
    name = _cell(value)
    if not name:
        raise InputError("The row has no image.")
    if name.startswith("data:"):
        return name
    # Base64 has no full stop, and a file's name nearly always has.
    if len(name) > _LONGEST_PATH or (len(name) > 80 and "." not in name):
        return f"data:;base64,{name}"
    return folder / name.replace("\\", "/")


def _by_letter(letter: str, options: tuple[str, ...]) -> str:
    found = find_choice(letter, options)
    # A reply may mention its option in passing; a label has to be the option or its letter.
    said = letter[slice(*found[1])] if found else ""
    if not found or not (said.upper() == LETTERS[found[0]] or said == letter.rstrip(".。")):
        raise InputError(f"The answer {letter[:60]!r} is not one of the options.")
    return options[found[0]]


def _lettered_columns(row: Row) -> tuple[str, ...]:
    return tuple(takewhile(bool, (text(row, letter) for letter in LETTERS.lower())))


def _shuffled(case: Case, seed: int) -> Case:
    """V* lists the right option first, and models favour A."""
    dice = random.Random(f"{seed}/{case.question}/{sorted(case.options)}/{case.id}")
    return replace(case, options=tuple(dice.sample(case.options, len(case.options))))


def _own(row: Row, folder: Path, seed: int) -> Case:
    options = tuple(map(_cell, _listed(row.get("options") or row.get("choices")))) or _lettered_columns(row)
    answer = text(row, "answer")
    if not answer:
        raise InputError("The row has no answer.")
    if options and answer not in options:
        answer = _by_letter(answer, options)
    listed = _listed(row.get("boxes"))
    is_one_box = listed and isinstance(listed[0], int | float)
    boxes = tuple(Box(*map(round, box)) for box in ([listed] if is_one_box else listed))
    return Case(
        text(row, "id"), text(row, "question"), options, answer, text(row, "kind"), _image(row, folder), boxes
    )


def _vstar_folders(row: Row, folder: Path, seed: int) -> Case:
    options = tuple(map(_cell, row["options"]))
    boxes = tuple(
        Box(*map(round, (x, y, x + width, y + height))) for x, y, width, height in row.get("bbox") or ()
    )
    case = Case(
        row["id"], text(row, "question"), options, options[0], row["kind"], _image(row, folder), boxes
    )
    return _shuffled(case, seed)


def _vstar_questions(row: Row, folder: Path, seed: int) -> Case:
    lines = text(row, "text")
    options = tuple(option for _, option in _LETTERED.findall(lines))
    answer = _by_letter(text(row, "label"), options)
    question = _LETTERED.split(lines)[0].strip()
    case = Case(
        text(row, "question_id"), question, options, answer, text(row, "category"), _image(row, folder)
    )
    return _shuffled(case, seed)


def _hr_bench(row: Row, folder: Path, seed: int) -> Case:
    options = _lettered_columns(row)
    letter = text(row, "answer")
    answer = (len(letter) == 1 and text(row, letter.lower())) or _by_letter(letter, options)
    return Case(
        text(row, "index"), text(row, "question"), options, answer, text(row, "category"), _image(row, folder)
    )


def _mme_realworld(row: Row, folder: Path, seed: int) -> Case:
    choices = row.get("answer choices") or row.get("multi-choice options")
    options = tuple(_LETTERED.sub(r"\2", _cell(choice)) for choice in _listed(choices))
    answer = _by_letter(text(row, "ground truth", "answer"), options)
    kind = "/".join(
        filter(None, (text(row, name) for name in ("task", "subtask", "category", "l2-category")))
    )
    question = text(row, "text", "question")
    return Case(text(row, "question_id", "index"), question, options, answer, kind, _image(row, folder))


HR_BENCH = "HR-Bench"
LAYOUTS = (
    Layout("MME-RealWorld", frozenset({"text", "answer choices", "ground truth"}), _mme_realworld),
    Layout("MME-RealWorld", frozenset({"question", "multi-choice options", "answer"}), _mme_realworld),
    Layout(HR_BENCH, frozenset({"index", "question", "a", "b", "answer", "category"}), _hr_bench),
    Layout("V*", frozenset({"text", "label", "image"}), _vstar_questions),
    Layout("own", frozenset({"image", "question", "answer"}), _own),
    Layout("V*", frozenset({"target_object", "question", "options", "kind"}), _vstar_folders),
)
