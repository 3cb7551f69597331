"""Whether an answer is right."""

import re
import unicodedata
from collections.abc import Sequence

from situ_agent.evaluation.store import Record
from situ_agent.replies.answers import find_choice, without_label

_NUMBER_WORDS = "zero one two three four five six seven eight nine ten eleven twelve"
_SPELLINGS = {word: str(number) for number, word in enumerate(_NUMBER_WORDS.split())}
_SPELLINGS |= {"grey": "gray", "true": "yes", "false": "no"}
_ARTICLES = {"a", "an", "the"}
_FRAMING = _ARTICLES | {"it", "its", "s", "is", "are", "there", "says", "reads", "shows", "colour", "color"}
_FRAMING |= {"in", "image", "photo", "picture"}
_CURRENCIES = set("$€£¥")
_WORD = re.compile(r"(?<!\w)-?\d+(?:\.\d+)?(?!\w)|[^\W_]+(?:[+#-]+(?!\w))?|[$€£¥]")


def normalised(text: str) -> list[str]:
    """Words without case, punctuation, thousands separators or a leading article; numbers by value."""
    plain = unicodedata.normalize("NFKC", without_label(text)).casefold()
    plain = re.sub(r"(?<=\d),(?=\d{3}\b)|(?<=\d)\.0+\b(?!\.\d)", "", plain)
    words = [_SPELLINGS.get(word, word) for word in _WORD.findall(plain)] or [plain.strip()]
    return words[1:] if len(words) > 1 and words[0] in _ARTICLES else words


def is_accepted(given: str | None, record: Record) -> bool:
    """Whether it is one of the row's right answers. A row whose image does not show it has none."""
    right = [] if record.expected is None else [record.expected, *record.accept]
    return any(is_right(given, each, record.question, record.options) for each in right)


def is_right(given: str | None, expected: str, question: str, options: Sequence[str] = ()) -> bool:
    if not given:
        return False
    if options:
        found = None if given in options else find_choice(given, options)
        return (options[found[0]] if found else given) == expected
    said, wanted = normalised(given), normalised(expected)
    if _CURRENCIES.isdisjoint(said) != _CURRENCIES.isdisjoint(wanted):
        said, wanted = ([word for word in each if word not in _CURRENCIES] or each for each in (said, wanted))
    if wanted in (["yes"], ["no"]):
        return said[:1] == wanted and said[1:2] not in (["idea"], ["clue"])
    # "The sign says OPEN" is right, and "not open" or "open or closed" is not.
    asked = normalised(question)
    subject = asked[: asked.index("or") - 1] if "or" in asked else asked
    framing = (_FRAMING | set(subject)) - {"not", "no", "and"}
    return any(
        said[start : start + len(wanted)] == wanted
        and {*said[:start], *said[start + len(wanted) :]} <= framing
        for start in range(len(said))
    )
