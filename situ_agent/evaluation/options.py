"""A row's options under the labels that the data set gave them, and the option that an answer means."""

import re
from collections.abc import Iterable
from string import ascii_uppercase as LETTERS
from typing import Any, NamedTuple

from situ_agent.batch.rows import Row
from situ_agent.errors import InputError
from situ_agent.evaluation.cells import as_text, first, label, unpacked

_LIST_COLUMNS = ("options", "choices", "answer_choices", "multi_choice_options", "candidates")
_LABEL = re.compile(r"(?:(?:options?|choices?|opt?|answer(?=[_ ][a-z]))[_ ]?)?\(?([a-z]|\d\d?)[).:]?", re.I)
_LETTERED = re.compile(r"\s*(?:\(([A-Za-z])\)|([A-Za-z])[).:](?=\s))(.*)", re.DOTALL)
_HOLDS_OPTIONS = re.compile(r"(?:^|_)(?:option|choice)s?(?:$|_)|^(?:alternative|distractor)(?:s|_?\w)$")
_FIRST_OPTION_IN_LINE = re.compile(r"(?<=[?？:：]) (?=\(A\)|A[).] )")
_GOES_ON = re.compile(r"[?？]|\. \w")
_BEFORE_LETTER = re.compile(r"[,;]? (?=\([A-Z]\)|[A-Z][).] )")


class Options(NamedTuple):
    by_label: dict[str, str]
    """In the order in which they are asked. Labels are upper case."""
    has_own_labels: bool = True
    """False for a plain list, whose letters only count its items."""

    @property
    def texts(self) -> tuple[str, ...]:
        return tuple(self.by_label.values())

    def meant_by(self, answer: str, *, is_label: bool = False) -> str:
        """The option that `answer` gives by its text, its label or both.

        `is_label` says that the data set always gives labels, even where an option is a letter.
        """
        by_label = self.by_label.get(_label(answer))
        by_text = answer if answer in self.texts else _alike(answer, self.texts)
        if by_label and by_text and by_label != by_text and self.has_own_labels and not is_label:
            raise InputError(f"The answer {answer[:60]!r} is one option's label and another's text.")
        both = _LETTERED.fullmatch(answer)
        by_both = both and _alike(both[3].strip(), [self.by_label.get(_letter(both), "")])
        if meant := (by_label if is_label else None) or by_text or by_label or by_both:
            return meant
        raise InputError(
            f"The answer {answer[:60]!r} is not one of the options. Give its text or its letter."
        )


def _alike(answer: str, texts: Iterable[str]) -> str | None:
    wanted = answer.casefold().rstrip(".。")
    return next((text for text in texts if text.casefold().rstrip(".。") == wanted), None)


def _label(name: str) -> str:
    """ "B" for "b", "(B)" or "option_b"."""
    found = _LABEL.fullmatch(name)
    return (found[1] if found else name).upper()


def _letter(lettered: re.Match[str]) -> str:
    return (lettered[1] or lettered[2]).upper()


def _labelled(pairs: Iterable[tuple[object, object]]) -> Options:
    given = [(_label(as_text(name)), as_text(value)) for name, value in pairs]
    if len(dict(given)) < len(given):
        raise InputError("Two options have the same label.")
    return Options({name: text for name, text in sorted(given, key=lambda p: (len(p[0]), p[0])) if text})


def _lettered(lines: list[str]) -> dict[int, re.Match[str]]:
    """The lines that open with A, B and so on, by position. Empty unless there are two or more."""
    found = {at: match for at, line in enumerate(lines) if (match := _LETTERED.fullmatch(line))}
    return found if {"A", "B"} <= set(map(_letter, found.values())) else {}


def _from_items(items: list[Any]) -> Options:
    if items and all(isinstance(item, dict) and {"label", "text"} <= item.keys() for item in items):
        return _labelled((item["label"], item["text"]) for item in items)
    texts = list(map(as_text, items))
    if lettered := _lettered(texts):
        # A heading, such as "The choices are listed below:", is no option.
        for at, text in enumerate(texts):
            if text and at not in lettered and not (at < min(lettered) and text.endswith((":", "："))):
                raise InputError(f"The other options have letters, and {text[:60]!r} has none.")
        return _labelled((_letter(match), match[3]) for match in lettered.values())
    if len(texts) > len(LETTERS):
        raise InputError(f"There are {len(texts)} options, over the limit of {len(LETTERS)}.")
    if texts and texts[0].endswith((":", "：")) and not all(text.endswith((":", "：")) for text in texts):
        raise InputError(f"{texts[0][:60]!r} may be a heading or an option. Give each option its letter.")
    return _labelled(zip(LETTERS, texts, strict=False))._replace(has_own_labels=False)


def _from_cell(value: Any) -> Options:
    value = unpacked(value)
    if isinstance(value, dict):
        is_two_lists = isinstance(value.get("label"), list) and isinstance(value.get("text"), list)
        return _labelled(zip(value["label"], value["text"], strict=True) if is_two_lists else value.items())
    if isinstance(value, list):
        return _from_items(value)
    written = as_text(value)
    if written.startswith(("[", "{")):
        raise InputError(f"Cannot read the list {written[:60]!r}.")
    items = [line for line in written.splitlines() if line.strip()]
    if len(items) == 1:
        items = written.split("|")
    if len(items) == 1 and not _lettered(items := _BEFORE_LETTER.split(written)):
        raise InputError(f"Cannot split {written[:60]!r}. Write a list as red|blue or as JSON.")
    return _from_items(items)


def _from_columns(row: Row) -> Options:
    """From columns such as A and B, option_a and option_b, or choice1 and choice2."""
    by_prefix: dict[str, dict[str, object]] = {}
    for name, value in row.items():
        if found := _LABEL.fullmatch(name):
            by_prefix.setdefault(name[: found.start(1)], {})[found[1].upper()] = value
    for _, columns in sorted(by_prefix.items(), reverse=True):
        if {"A", "B"} <= columns.keys():
            # Columns such as x and y are not options.
            last = next(
                (at for at in range(len(LETTERS)) if not columns.keys() & set(LETTERS[at : at + 2])), None
            )
            return _labelled((name, columns[name]) for name in LETTERS[:last] if name in columns)
        if {"1", "2"} <= columns.keys() or {"0", "1"} <= columns.keys():
            return _labelled((name, value) for name, value in columns.items() if name.isdigit())
    return Options({})


def _in_columns(row: Row) -> Options:
    """The options in a row's columns. It has none if the question is open."""
    cell = first(row, *_LIST_COLUMNS)
    options = _from_columns(row) if cell is None else _from_cell(cell)
    unread = [name for name in row if _HOLDS_OPTIONS.search(name) and first(row, name)]
    if cell is None and unread and not options.texts and _LABEL.fullmatch(label(row, "answer")):
        raise InputError(f"Cannot read options from the column {unread[0][:60]}. Name it `options`.")
    return options


def _listed_in(question: str) -> tuple[str, Options]:
    """The options that a question lists, one a line or all on one. What follows them is an instruction."""
    lines = question.splitlines()
    if not _lettered(lines):
        lines = [part for line in lines for part in _split_line(line)]
    if not (lettered := _lettered(lines)) or not min(lettered):
        return question, Options({})
    return "\n".join(lines[: min(lettered)]).strip(), _from_items(lines[min(lettered) : max(lettered) + 1])


def _split_line(line: str) -> list[str]:
    """Only a list that follows the question and ends the line: not "Is (A) or (B) larger?"."""
    *before, listing = _FIRST_OPTION_IN_LINE.split(line, maxsplit=1)
    items = _BEFORE_LETTER.split(listing)
    last = _LETTERED.fullmatch(items[-1])
    is_list = last and _LETTERED.fullmatch(listing) and not _GOES_ON.search(last[3])
    return [*before, *items] if is_list else [line]


def question_and_options(row: Row, question: str) -> tuple[str, Options]:
    """The question without any list of its options, and the options from the columns or that list."""
    options = _in_columns(row)
    if not options.texts:
        return _listed_in(question)
    try:
        bare, listed = _listed_in(question)
    except InputError:
        return question, options
    same = {name: found for name, text in listed.by_label.items() if (found := _alike(text, options.texts))}
    if not same.items() <= options.by_label.items():
        raise InputError("The question lists the options in another order than the columns do.")
    # Other lettered lines, such as statements to judge, are part of the question.
    return bare if same == options.by_label else question, options
