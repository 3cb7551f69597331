"""What each data set calls its columns, and the `Case` that a row becomes."""

import hashlib
import json
import random
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from situ_agent.batch.rows import Row
from situ_agent.errors import InputError
from situ_agent.evaluation import cells
from situ_agent.evaluation.cells import as_text, first, listed, text
from situ_agent.evaluation.options import Options, question_and_options
from situ_agent.imaging import Box

_QUESTION = ("question", "query", "prompt")
_ANSWER = ("answer", "correct_answer", "ground_truth", "gt_answer", "answers", "label")
_POINTERS = ("label", "correct", "correct_index", "correct_idx", "answer_index", "answer_idx", "answer_key")
"""Columns that say which of several options is right."""


@dataclass(frozen=True)
class Case:
    """Only `images`, `page`, `question`, `options` and `history` are ever given to the pipeline."""

    id: str
    question: str = ""
    options: tuple[str, ...] = ()
    answer: str | None = ""
    """None where the image does not show it."""
    kind: str = ""
    images: tuple[cells.Image, ...] = ()
    boxes: tuple[Box, ...] = ()
    accept: tuple[str, ...] = ()
    """Other right answers."""
    history: tuple[Any, ...] = ()
    page: int | None = None
    error: str | None = None

    @property
    def fingerprint(self) -> str:
        fields: list[object] = [self.id, self.question, self.options, self.answer, self.kind, self.boxes]
        if self.accept or self.history or self.page:  # A row without these keeps its fingerprint of format 1.
            fields += [self.accept, self.history, self.page]
        digest = hashlib.sha256(json.dumps(fields, default=repr).encode())
        for image in self.images:
            given = image.name if isinstance(image, Path) else image
            digest.update(given if isinstance(given, bytes) else given.encode(errors="replace"))
        return digest.hexdigest()[:16]


class Layout(NamedTuple):
    name: str
    columns: tuple[str | tuple[str, ...], ...]
    """Those that it needs. A tuple lists the names that one column may have."""
    read: Callable[[Row, Path, int], Case]
    """From a row, the data set's folder and the seed."""


def _shuffled(case: Case, seed: int) -> Case:
    """V* lists the right option first, and models favour A."""
    dice = random.Random(f"{seed}/{case.question}/{sorted(case.options)}/{case.id}")
    return replace(case, options=tuple(dice.sample(case.options, len(case.options))))


def _boxes(value: object) -> tuple[Box, ...]:
    given = listed(value)
    boxes = [given] if given and isinstance(given[0], int | float) else given
    if not all(isinstance(box, list | tuple) and len(box) == 4 for box in boxes):
        raise InputError("Write the boxes as [[x1, y1, x2, y2]].")
    read = tuple(Box(*map(round, box)) for box in boxes)
    if any(min(box.width, box.height) < 1 or max(box) <= 1 for box in read):
        raise InputError("A box must be x1, y1, x2, y2 in pixels, with x1 < x2 and y1 < y2.")
    return read


def _right_answers(row: Row, options: Options, *, is_label: bool) -> list[str]:
    """The answer, then the other right ones. Empty where the answer is null."""
    # Beside `answer`, a column such as `label` is something else, and must not fill its gaps.
    given = first(row, "answer") if "answer" in row else first(row, *_ANSWER)
    if given is None and row.get("answer", "") is None and not is_label:
        return []
    pointer = next((name for name in _POINTERS if isinstance(first(row, name), int | str)), None)
    if pointer and not options.texts and given is row.get("answers") and len(listed(given)) > 1:
        raise InputError(
            f"Beside `{pointer}`, `answers` may be the options or all be right. "
            "Name it `options` or `answer`."
        )
    others = listed(row.get("accept"))
    if len(others) == 1 and others[0] == row["accept"]:
        others = as_text(others[0]).split("|")
    # An option's own text may look like a list.
    answers = [given] if given in options.texts else listed(given)
    texts = [
        as_text(each.get("answer", each) if isinstance(each, dict) else each) for each in answers + others
    ]
    if not any(texts[: len(answers)]):
        raise InputError("The row has no answer. Where the image does not show it, write null.")
    meant = (options.meant_by(each, is_label=is_label) if options.texts else each for each in texts if each)
    return list(dict.fromkeys(meant))


def _case(row: Row, folder: Path, name: str, question: str, kind: str, *, is_label: bool = True) -> Case:
    """`is_label` says that this data set's answers are the letters of options."""
    question, options = question_and_options(row, question)
    if not question:
        raise InputError("The row has no question.")
    answers = _right_answers(row, options, is_label=is_label)
    history, page = listed(row.get("history")), text(row, "page").removesuffix(".0")
    if page and not page.isdecimal():
        raise InputError(f"The page {page[:60]!r} is not a whole number.")
    return Case(
        id=name,
        question=question,
        options=options.texts,
        answer=answers[0] if answers else None,
        accept=tuple(answers[1:]),
        kind=kind,
        images=cells.images(row, folder),
        boxes=_boxes(row.get("boxes")),
        history=tuple(history),
        page=int(page) if page else None,
    )


def _own(row: Row, folder: Path, seed: int) -> Case:
    return _case(row, folder, text(row, "id"), text(row, *_QUESTION), text(row, "kind"), is_label=False)


def _vstar_folders(row: Row, folder: Path, seed: int) -> Case:
    options = tuple(map(as_text, row["options"]))
    boxes = tuple(
        Box(*map(round, (x, y, x + width, y + height))) for x, y, width, height in row.get("bbox") or ()
    )
    images = cells.images(row, folder)
    return _shuffled(
        Case(row["id"], text(row, "question"), options, options[0], row["kind"], images, boxes), seed
    )


def _vstar_questions(row: Row, folder: Path, seed: int) -> Case:
    case = _case(row, folder, text(row, "question_id"), text(row, "text"), text(row, "category"))
    return _shuffled(case, seed)


def _hr_bench(row: Row, folder: Path, seed: int) -> Case:
    return _case(row, folder, text(row, "index"), text(row, "question"), text(row, "category"))


def _mme_realworld(row: Row, folder: Path, seed: int) -> Case:
    kind = "/".join(
        filter(None, (text(row, name) for name in ("task", "subtask", "category", "l2_category")))
    )
    return _case(row, folder, text(row, "question_id", "index"), text(row, "text", "question"), kind)


HR_BENCH = "HR-Bench"
_LAYOUTS = (
    Layout("MME-RealWorld", ("text", "answer_choices", "ground_truth"), _mme_realworld),
    Layout("MME-RealWorld", ("question", "multi_choice_options", "answer"), _mme_realworld),
    Layout(HR_BENCH, ("index", "question", "a", "b", "answer", "category"), _hr_bench),
    Layout("V*", ("text", "label", "image"), _vstar_questions),
    Layout("own", (cells.IMAGE_COLUMNS, _QUESTION, _ANSWER), _own),
    Layout("V*", ("target_object", "question", "options", "kind"), _vstar_folders),
)


def layout_with(columns: Iterable[str]) -> Layout | None:
    """The first layout that finds all it needs among these columns."""
    names = set(columns)

    def has(needed: str | tuple[str, ...]) -> bool:
        return needed in names if isinstance(needed, str) else not names.isdisjoint(needed)

    return next((layout for layout in _LAYOUTS if all(map(has, layout.columns))), None)
