"""Finding the pages of a PDF that a question is about, by BM25 over their text layers."""

import re
import unicodedata
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
from cachetools import LRUCache, cached
from numpy.typing import NDArray

from situ_agent.imaging import Photo
from situ_agent.imaging.locks import fork_safe_lock
from situ_agent.imaging.photo import MAX_PICTURE_SHARE

if TYPE_CHECKING:
    from situ_agent.imaging.pdf.document import Pdf

# BM25's usual constants: how soon repeats stop counting, and how much a long page is marked down.
_K1, _B = 1.2, 0.75
_FULL_WEIGHT_LETTERS = 6
"""Shorter words count for less. In every language the commonest words are short."""
_STEM_LETTERS, _SHORTEST_STEM = 5, 3
"""A word also matches by its first letters, which stands in for a stemmer in any language."""
_LEAST_SCORE = 0.65
"""In a short file, a four-letter word on one page just reaches this, and "the" does not."""
_RIVAL_SHARE = 1 / 3
"""A page with less of the best score is not worth a search."""
_MAX_PAGES_CHECKED = 5
"""Checking a page for hidden text means drawing it, so only the leading pages are checked."""
_MAX_WORDS = 64
"""Of a longer text, the end is read: that is where the question stands."""
# Thai, Lao, Myanmar, Khmer, kana and Chinese characters are written without spaces.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(f"[{_UNSPACED}]+|[^\\W_{_UNSPACED}]+")
_UNSPACED_START = re.compile(f"[{_UNSPACED}]")


def likely_pages(photo: Photo, words: str) -> list[int]:
    """Rank a PDF's pages for a question.

    Args:
        photo: Any page of the PDF.
        words: The question, or the things to find, in the document's language.

    Returns:
        The best page and its close rivals, from 1, best first. Empty where the text cannot tell: for an
        image, a scan without a text layer, or where only words that stand on most pages are shared.

    Example:
        >>> likely_pages(Photo.open("manual.pdf"), "maximum weight")
        [37, 12]
    """
    return list(_likely_pages(photo.pdf, words)) if photo.pdf else []


@cached(LRUCache(256), lambda pdf, words: (pdf.key, words), fork_safe_lock())
def _likely_pages(pdf: "Pdf", words: str) -> list[int]:
    terms = _terms(words)
    texts = [_normalised(text) for text in pdf.texts()]
    ranked = _ranked(texts, terms)
    checked: set[int] = set()
    while (unchecked := set(ranked[:2]) - checked) and len(checked) < _MAX_PAGES_CHECKED:
        checked.add(page := min(unchecked, key=ranked.index))
        layer = pdf.text_layer(page)
        # On a scan, the invisible text is what OCR read there. Elsewhere hidden text must not count.
        if layer.picture_share <= MAX_PICTURE_SHARE:
            texts[page - 1] = _normalised("\n".join(text for text, _ in layer.lines).replace("-\n", ""))
            ranked = _ranked(texts, terms)
    return ranked


def _words(text: str) -> list[str]:
    """Without case, accents or punctuation."""
    text = unicodedata.normalize("NFKD", text).casefold()
    marks = {ord(letter): None for letter in set(text) if unicodedata.category(letter).startswith("M")}
    return _WORD.findall(text.translate(marks) if marks else text)


def _normalised(text: str) -> str:
    """The words with a space on each side, so that a substring can ask for a word's start or end."""
    return f" {' '.join(_words(text))} "


def _terms(question: str) -> dict[str, float]:
    """Substrings to count on each page, with their weights: pairs of words, words and stems."""
    words = _words(question)[-_MAX_WORDS:]
    terms = {f" {first} {second}": _weight(first) * _weight(second) for first, second in pairwise(words)}
    for word in words:
        if _UNSPACED_START.match(word):
            terms |= dict.fromkeys(map("".join, pairwise(word)) if len(word) > 1 else [word], 1.0)
            continue
        terms[f" {word} "] = _weight(word)
        if word.isalpha() and len(word) > _STEM_LETTERS:
            # Also inside a compound, as "Gewicht" is in "Gesamtgewicht".
            terms[word[:_STEM_LETTERS]] = _weight(word)
        elif word.isalpha() and len(word) >= _SHORTEST_STEM:
            stem = word[: max(len(word) - 1, _SHORTEST_STEM)]
            terms[f" {stem}"] = _weight(stem)
    return terms


def _weight(word: str) -> float:
    return min(len(word) / _FULL_WEIGHT_LETTERS, 1.0) ** 2 if word.isalpha() else 1.0


def _ranked(texts: list[str], terms: dict[str, float]) -> list[int]:
    counts = np.array([[text.count(term) for term in terms] for text in texts])
    lengths = np.array([[len(text)] for text in texts])
    rarity = _rarity(np.count_nonzero(counts, axis=0), len(texts))
    frequency = counts * (_K1 + 1) / (counts + _K1 * (1 - _B + _B * lengths / lengths.mean()))
    scores = frequency @ (rarity * list(terms.values()))
    if scores.max() < _LEAST_SCORE * min(_rarity(np.ones(1), len(texts))[0], 1):
        return []
    order = np.argsort(-scores, kind="stable")
    return [int(index) + 1 for index in order if scores[index] >= scores.max() * _RIVAL_SHARE]


def _rarity(pages_with_term: NDArray[Any], pages: int) -> NDArray[np.float64]:
    """BM25's inverse document frequency."""
    rarity: NDArray[np.float64] = np.log(1 + (pages - pages_with_term + 0.5) / (pages_with_term + 0.5))
    return rarity
