"""A message as the tagger understood it: what it wants, and the part that each word plays."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, get_args

from situ_agent.results.plan import Kind

Intent = Kind | Literal["same", "trouble"]
"""A plan's kind; or `same`, the last question again ("And the van?"); or `trouble` ("my app is broken")."""
INTENTS: tuple[Intent, ...] = (*get_args(Kind), "same", "trouble")

Role = Literal["other", "thing", "reference", "field", "document", "it", "its", "he", "his", "and", "image"]
"""
- thing: what the question is about, such as "the red van" or "order 1042", without its article.
- reference: what a relation places the thing against.
- field: the label of a value, such as "due date".
- document: the page as a whole, such as "this receipt".
- it, its, he, his: a pronoun or a possessive, for things and for people.
- and: the words that join two questions.
- image: the words that say which image is meant.
"""
ROLES: tuple[Role, ...] = get_args(Role)
_PRONOUNS: tuple[Role, ...] = ("it", "its", "he", "his")
_LEAST_PRONOUN = 0.15
"""Well under a half, since the message is already known to refer back."""

Flag = Literal[
    "english", "follows", "object", "which", "first", "second", "third", "fourth", "last", "previous", "all"
]
"""
- follows: it is about something that was named earlier.
- object: its answer is a visible thing, which a later "it" can mean.
- which: its answer is one of the images.
- first to all: the images that it points to.
"""
FLAGS: tuple[Flag, ...] = get_args(Flag)

# Thai, Chinese, Japanese and Korean attach words to each other, so each character counts as one.
_UNSPACED = "\u0e00-\u0e7f\u2e80-\ud7af"
_WORD = re.compile(rf"[^\W{_UNSPACED}]+(?:[-._@/][^\W{_UNSPACED}]+)*|\S")


class Span(NamedTuple):
    """A range of characters."""

    start: int
    end: int


def split_words(text: str) -> list[Span]:
    """Where the words and punctuation marks are. A code such as INV-20.3 is one word."""
    return [Span(*word.span()) for word in _WORD.finditer(text)]


@dataclass(frozen=True)
class Parse:
    text: str
    intent: Intent
    certainty: float
    """The probability of `intent`."""
    flags: frozenset[Flag]
    roles: Sequence[Mapping[Role, float]]
    """For each word, the probability of each role."""
    next_question: int | None
    """The character at which a further question starts."""

    def span(self, *roles: Role, required: bool = False, outside: Span | None = None) -> Span | None:
        """The run of words that most likely has any of the roles. If `required`, even an unlikely one."""
        best, best_odds = None, -math.inf if required else 0.0
        start, odds = 0, 0.0
        for word, chances in zip(split_words(self.text), self.roles, strict=True):
            if odds <= 0:
                start, odds = word.start, 0.0
            chance = sum(chances[role] for role in roles)
            is_taken = outside and outside.start <= word.start < outside.end
            odds += -math.inf if is_taken else math.log((chance + 1e-4) / (1 - chance + 1e-4))
            if odds > best_odds:
                best, best_odds = Span(start, word.end), odds
        return best

    def words(self, role: Role, *, required: bool = False) -> str:
        """The text of `span`, or an empty string."""
        return self._text_of(self.span(role, required=required))

    def subject_and_reference(self, *, required: bool) -> tuple[str, str]:
        """A relation's two things. The tagger is surer of where they end than of which is which."""
        one = self.span("thing", "reference", required=True)
        other = self.span("thing", "reference", required=required, outside=one)
        if self._lean_to_subject(one) < self._lean_to_subject(other):
            one, other = other, one
        return self._text_of(one), self._text_of(other)

    @property
    def refers_back(self) -> bool:
        return "follows" in self.flags or self.span(*_PRONOUNS) is not None

    def pronoun(self) -> tuple[Role, Span] | None:
        """The likeliest pronoun in a message that refers back. Many languages need none to do so."""
        words = zip(split_words(self.text), self.roles, strict=True)
        word, chances = max(words, key=lambda each: sum(each[1][role] for role in _PRONOUNS))
        role = max(_PRONOUNS, key=chances.__getitem__)
        if sum(chances[role] for role in _PRONOUNS) < _LEAST_PRONOUN:
            return None
        return role, self.span(*_PRONOUNS) or word

    def _lean_to_subject(self, span: Span | None) -> float:
        words = zip(split_words(self.text), self.roles, strict=True)
        inside = [chances for word, chances in words if span and span.start <= word.start < span.end]
        return sum(chances["thing"] - chances["reference"] for chances in inside) / max(len(inside), 1)

    def _text_of(self, span: Span | None) -> str:
        words = self.text[span.start : span.end] if span else ""
        return words if any(map(str.isalnum, words)) else ""
