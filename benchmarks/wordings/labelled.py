"""The model-labelled wordings in wordings.tsv, and variations of them to fit on.

A row's label is an intent and any flags (see `situ_agent.planning.parse`), or two intents joined by "+".
In its text, [words] mark the thing asked about, [role:words] any other role, and | a further question.
Rows labelled opener, closer, joiner or image are pieces that variations are built from.
"""

import random
import re
import zlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from situ_agent.planning.parse import FLAGS, Span

_MARK = re.compile(r"\[(?:(\w+):)?([^\]]+)\]|\|")
_PIECES = ("opener", "closer", "joiner", "image")
_PRONOUNS = {"it", "its", "he", "his"}
_SWAPPED = ("thing", "reference", "field")


@dataclass(frozen=True)
class Wording:
    label: str
    language: str
    marked: str

    @property
    def intents(self) -> list[str]:
        return self.label.split()[0].split("+")

    @property
    def text(self) -> str:
        return _MARK.sub(lambda mark: mark[2] or "", self.marked)

    @property
    def is_held_out(self) -> bool:
        return not self.is_piece and zlib.crc32(self.text.encode()) % 3 == 0

    @property
    def is_piece(self) -> bool:
        return self.label in _PIECES

    @property
    def flags(self) -> set[str]:
        marks = {name for name, _ in self.marks()}
        flags = {*self.label.split()[1:], *marks.intersection(FLAGS)}
        if marks & _PRONOUNS:
            flags.add("follows")
        return flags | {"english"} if self.language == "en" else flags

    def marks(self) -> Iterator[tuple[str, Span]]:
        """Each mark's name, and its place in `text`."""
        removed = 0
        for mark in _MARK.finditer(self.marked):
            start, words = mark.start() - removed, mark[2] or ""
            yield (mark[1] or "thing") if words else "|", Span(start, start + len(words))
            removed += len(mark[0]) - len(words)

    def words(self, *names: str) -> list[str]:
        return [self.text[slice(*span)] for name in names for marked, span in self.marks() if marked == name]


def load_wordings() -> list[Wording]:
    rows = Path(__file__).with_name("wordings.tsv").read_text(encoding="utf-8").splitlines()[1:]
    return [Wording(*row.split("\t")) for row in rows]


class Variations:
    """Rewords a message as people do, so that the tagger learns the form of a question and not its nouns."""

    def __init__(self, wordings: list[Wording]) -> None:
        self._random = random.Random(0)
        self._pool: defaultdict[tuple[str, ...], list[str]] = defaultdict(list)
        self._questions: defaultdict[str, list[Wording]] = defaultdict(list)
        for wording in wordings:
            if wording.is_piece:
                self._pool[wording.language, wording.label].append(wording.marked)
            elif self._can_be_joined(wording):
                self._questions[wording.language].append(wording)
            for role in _SWAPPED:
                self._pool[self._pool_of(wording, role)] += wording.words(role)

    def of(self, wording: Wording) -> Wording:
        if self._chance(0.6):
            wording = self._with_other_nouns(wording)
        if self._can_be_joined(wording) and self._chance(0.15):
            wording = self._with_second_question(wording)
        elif self._can_be_joined(wording) and self._chance(0.2):
            wording = self._with_image(wording)
        marked, gap = wording.marked, _gap(wording)
        # Words around small talk, or around "And the van?", could change what it asks for.
        if wording.intents[0] not in ("chat", "same"):
            if self._chance(0.2) and (opener := self._piece(wording, "opener")):
                marked = opener + gap + (marked if opener[-1] in ".!" else _uncapitalised(marked))
            if self._chance(0.1) and (closer := self._piece(wording, "closer")):
                marked += gap + closer
        elif wording.label == "chat" and self._chance(0.3):
            marked += gap + self._piece(wording, "closer")
        if self._chance(0.25):
            marked = marked.lower()
        if self._chance(0.25):
            marked = _unpunctuated(marked) or marked
        elif marked[-1].isalnum() or marked[-1] == "]":
            marked += self._random.choice(["", "", ".", "!" if wording.label == "chat" else "?"])
        return replace(wording, marked=marked.strip())

    def _with_other_nouns(self, wording: Wording) -> Wording:
        def swap(mark: re.Match[str]) -> str:
            role = mark[1] or "thing"
            if not mark[2] or role not in _SWAPPED:
                return mark[0]
            return f"[{role}:{self._random.choice(self._pool[self._pool_of(wording, role)])}]"

        # In "How many calories ...?" the noun is what tells a printed value from a count.
        keeps_nouns = wording.words("field") and self._chance(0.5)
        return wording if keeps_nouns else replace(wording, marked=_MARK.sub(swap, wording.marked))

    def _with_second_question(self, wording: Wording) -> Wording:
        second, gap = self._random.choice(self._questions[wording.language]), _gap(wording)
        first, rest, joiner = wording.marked, second.marked, self._piece(wording, "joiner")
        if joiner and self._chance(0.75):
            first = first if joiner[0].isupper() or not gap else _unpunctuated(first)
            first += f"{'' if joiner[0] == ',' else gap}[and:{joiner}]"
            rest = _uncapitalised(rest.lstrip("¿"))
        return Wording(f"{wording.intents[0]}+{second.intents[0]}", wording.language, f"{first}{gap}|{rest}")

    def _with_image(self, wording: Wording) -> Wording:
        image, marked = self._piece(wording, "image"), wording.marked
        if not image:
            return wording
        if wording.language in ("zh", "ja", "ko") or self._chance(0.4):
            return replace(
                wording,
                marked=f"{image}{',' if _gap(wording) else ''}{_gap(wording)}{_uncapitalised(marked)}",
            )
        body = _unpunctuated(marked)
        return replace(wording, marked=f"{body} {image}{marked[len(body) :]}")

    @staticmethod
    def _can_be_joined(wording: Wording) -> bool:
        stands_apart = wording.is_piece or wording.intents[0] in ("chat", "same", "trouble")
        return (
            not stands_apart
            and len(wording.intents) == 1
            and wording.flags <= {"english", "follows", "object"}
        )

    @staticmethod
    def _pool_of(wording: Wording, role: str) -> tuple[str, ...]:
        is_text = wording.words("field") or wording.label == "transcribe"
        return wording.language, "field" if role == "field" else "thing", wording.label if is_text else ""

    def _piece(self, wording: Wording, label: str) -> str:
        return self._random.choice(self._pool[wording.language, label] or [""])

    def _chance(self, probability: float) -> bool:
        return self._random.random() < probability


def _gap(wording: Wording) -> str:
    return "" if wording.language in ("zh", "ja") else " "


def _unpunctuated(text: str) -> str:
    return text.rstrip(" ?.!？。！؟")


def _uncapitalised(text: str) -> str:
    return text[:1].lower() + text[1:]
