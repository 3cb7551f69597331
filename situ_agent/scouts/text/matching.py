"""Comparing a question with the lines of a page, word by word and as a whole."""

import re
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import torch

from situ_agent.scouts.text import layout
from situ_agent.scouts.text.lines import Line
from situ_agent.scouts.text.meanings import Floats, Meanings
from situ_agent.scouts.text.ranker import CONTEXT, CONTINUATION, LABEL, LINKS, Evidence, Ranker

MOST_WORDS = 32
"""Of a longer question, the last words count: that is where people put what they ask."""
_MOST_WORDS_OF_LINE = 24
_ADJACENT_LABEL = 0.05
"""The least chance that the words next to a line label it. The fitted links can be wrongly sure."""
_MOST_LINKS = 16
"""Each line keeps its strongest links, so that an index grows only as fast as the page."""


class Page:
    """Lines with what is needed to match them: their words, their vectors and their links."""

    def __init__(self, lines: Sequence[Line], meanings: Meanings, ranker: Ranker) -> None:
        self.lines, self._meanings = lines, meanings
        described = layout.describe(lines)
        self._traits = layout.traits(lines)
        chances = np.zeros((len(lines), len(lines), len(LINKS)), np.float32)
        with torch.inference_mode():
            odds = ranker.links(*map(torch.from_numpy, described[:3]))
            chances[*described.pairs] = odds.sigmoid().numpy()
        adjacent = (*described.pairs[:, described.is_adjacent], LABEL)
        chances[adjacent] = np.maximum(chances[adjacent], _ADJACENT_LABEL)
        self.linked = np.argsort(-chances.sum(2), axis=1)[:, :_MOST_LINKS].copy()
        """For each line, the numbers of the lines that may bear on it."""
        self.links: Floats = np.take_along_axis(chances, self.linked[..., None], 1)
        """For each of those, the chance of each kind of link."""
        self._is_label = chances[..., LABEL].max(0)
        self._is_continuation = chances[..., CONTINUATION].max(0)
        spelled = [meanings.words(line.text) for line in lines]
        self._vocabulary = ["", *sorted({word for words in spelled for word in words})]
        numbers = {word: number for number, word in enumerate(self._vocabulary)}
        self._words = np.zeros((len(lines), min(max(map(len, spelled)) + 1, _MOST_WORDS_OF_LINE)), np.intp)
        for row, words in zip(self._words, spelled, strict=True):
            row[: len(words)] = [numbers[word] for word in words[: len(row)]]
        self._word_vectors = _vectors(self._vocabulary, meanings)
        self._line_vectors = meanings.of([line.text for line in lines])
        shares = chances[..., LABEL] / np.maximum(chances[..., LABEL].sum(1, keepdims=True), 1)
        self._label_vectors = shares @ self._line_vectors
        self._vocabulary = [word.casefold() for word in self._vocabulary]

    @property
    def nbytes(self) -> int:
        return sum(each.nbytes for each in vars(self).values() if isinstance(each, np.ndarray))

    def share_spelled(self, question: str) -> tuple[Floats, Floats]:
        """For each line: the share of its words that the question has, and how many words it has."""
        asked = [word.casefold() for word in self._meanings.words(question)[-MOST_WORDS:]]
        found = np.array(
            [max((_alike(seen, word) for word in asked), default=0) for seen in self._vocabulary]
        )
        counts = np.maximum((self._words > 0).sum(1), 1)
        return found[self._words].sum(1) / counts, counts

    def evidence(self, question: str) -> Evidence:
        spelled = self._meanings.words(question)[-MOST_WORDS:] or ["?"]
        words, vectors = [word.casefold() for word in spelled], _vectors(spelled, self._meanings)
        last_sentence = re.split(r"[.!?。]\s+(?=\S)", question)[-1]
        whole, last = self._meanings.of([question, last_sentence])
        # Words of the page x words of the question, by spelling and by meaning.
        by_spelling = np.array([[_alike(seen, word) for word in words] for seen in self._vocabulary])
        alike = np.stack([by_spelling, (self._word_vectors @ vectors.T).clip(0)], -1).astype(np.float32)
        own = np.dstack([alike[self._words].max(1), (self._line_vectors @ vectors.T).clip(0)])
        best_anywhere = own.max(0)
        # The share of each line's words that the question has: a label that is asked for is mostly used up.
        lengths = np.maximum((self._words > 0).sum(1), 1)
        used = alike.max(1)[self._words].sum(1) / lengths[:, None]
        closeness = (self._line_vectors @ np.column_stack([whole, last])).clip(0)
        whole_line = np.column_stack([used, closeness, np.exp(8 * (closeness - closeness.max(0)))])
        labels, context, rest = (self._through(link, own) for link in LINKS)
        about_words = [
            [self._meanings.rarity(word) for word in words],
            vectors @ whole,
            [word in last_sentence for word in spelled],
            [word[0].isupper() and number > 0 for number, word in enumerate(spelled)],
            [any(map(str.isdigit, word)) for word in words],
            *best_anywhere.T,
            1 / np.sqrt(1 + (own[..., 0] > 0.8).sum(0)),
            np.full(len(words), len(words) ** -0.5),
        ]
        candidates = [
            self._traits,
            whole_line,
            self._through(LABEL, whole_line),
            self._through(CONTEXT, whole_line),
            self.links[..., LABEL].max(1),
            np.minimum(self.links[..., LABEL].sum(1), 3),
            self._is_label,
            self._is_continuation,
        ]
        matches = np.concatenate(
            [
                np.maximum(own, rest),
                labels,
                context,
                best_anywhere - np.maximum.reduce([own, labels, context]),
            ],
            -1,
        )
        parts = (
            matches,
            np.column_stack(about_words),
            vectors,
            np.column_stack(candidates),
            np.hstack([self._line_vectors, self._label_vectors]),
            last,
        )
        return Evidence(*(torch.tensor(part, dtype=torch.float32) for part in parts))

    def _through(self, link: int, values: Floats) -> Floats:
        """For each line, the most of these values among the lines with that link to it."""
        # The root keeps an unlikely link in play: real pages are laid out in more ways than generated ones.
        chances = np.cbrt(self.links[..., link]).reshape(*self.linked.shape, *[1] * (values.ndim - 1))
        return np.asarray((values[self.linked] * chances).max(1))


def _vectors(words: Sequence[str], meanings: Meanings) -> Floats:
    """A number or a code means nothing to the encoder, so it matches only by its spelling."""
    is_word = np.array([word.isalpha() for word in words], np.float32)
    return meanings.of([word if word.isalpha() else "" for word in words]) * is_word[:, None]


def _alike(first: str, second: str) -> float:
    """From 0 to 1. It forgives a plural, an abbreviation, a compound or a misread letter, but no digit."""
    if first == second:
        return 1.0
    short, long = (first, second) if len(first) < len(second) else (second, first)
    if len(short) >= 3 and short in long and (long.startswith(short) or len(short) >= 4):
        return 0.7
    ours, theirs = _letter_pairs(first), _letter_pairs(second)
    if not (shared := len(ours & theirs)):
        return 0.0
    letters = iter(long)
    is_short_form = len(short) > 1 and short[0] == long[0] and not set(short[1:]) & set("aeiou")
    if is_short_form and all(letter in letters for letter in short):  # As "qty" is of "quantity".
        return 0.6
    return (2 * shared / (len(ours) + len(theirs))) ** 2


@lru_cache(8192)
def _letter_pairs(word: str) -> frozenset[str]:
    if sum(map(str.isalpha, word)) <= 0.7 * len(word):
        return frozenset()
    return frozenset(f" {word} "[at : at + 2] for at in range(len(word) + 1))
