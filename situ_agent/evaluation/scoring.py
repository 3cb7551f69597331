"""Whether an answer is right."""

import re
import unicodedata
from collections.abc import Sequence

from situ_agent.models.answers import find_choice, without_label

_NUMBER_WORDS = "zero one two three four five six seven eight nine ten eleven twelve"
_SPELLINGS = {word: str(number) for number, word in enumerate(_NUMBER_WORDS.split())} | {"grey": "gray"}
_ARTICLES = {"a", "an", "the"}
_FRAMING = {"it", "its", "s", "is", "are", "there", "says", "reads", "shows", "answer", "colour", "color"}
_WORD = re.compile(r"(?<!\w)-?\d+(?:\.\d+)?(?!\w)|[^\W_]+")


def normalised(text: str) -> list[str]:
    """Words without case, punctuation, articles or thousands separators; small numbers as digits."""
    plain = re.sub(r"(?<=\d),(?=\d{3}\b)", "", unicodedata.normalize("NFKC", without_label(text)).casefold())
    words = [_SPELLINGS.get(word, word) for word in _WORD.findall(plain)]
    return [word for word in words if word not in _ARTICLES] or words or [plain.strip()]


def is_right(given: str | None, expected: str, question: str, options: Sequence[str] = ()) -> bool:
    if not given:
        return False
    if options:
        found = None if given in options else find_choice(given, options)
        return (options[found[0]] if found else given) == expected
    said, wanted = normalised(given), normalised(expected)
    if wanted in (["yes"], ["no"]):
        return said[:1] == wanted
    # "The sign says OPEN" is right, and "not open" or "open or closed" is not.
    framing = (_FRAMING | set(normalised(question))) - {"not", "no", "or", "and"}
    return any(
        said[start : start + len(wanted)] == wanted
        and {*said[:start], *said[start + len(wanted) :]} <= framing
        for start in range(len(said))
    )
