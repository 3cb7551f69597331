"""Comparing texts word by word, whatever their case, spacing and punctuation."""

import json
import math
import re
import unicodedata

# Thai, kana and Chinese characters are written without spaces, so each counts as a word.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
WORD = re.compile(rf"(?:(?<!\w)-)?\d+(?:[.,:/]\d+)*|[{_UNSPACED}$€£¥%]|[^\W\d_{_UNSPACED}]+")
"""A whole number such as -1,411.82, a currency or percent sign, or a word."""
_WORDS_OF_A_NAME = 3


def words_of(text: str) -> list[str]:
    """The text's words and numbers, in lower case."""
    return WORD.findall(unicodedata.normalize("NFKC", text).casefold())


def holds(text: str, value: str) -> bool:
    """Whether `value` stands in `text` as whole words and numbers: "538" is not in "538.83"."""
    wanted = " ".join(words_of(value))
    return f" {wanted} " in f" {' '.join(words_of(text))} " if wanted else value.strip() in text


def quoted(text: str) -> str:
    """The text on one line and in quotes, so that in a prompt it cannot pass for the prompt's own words."""
    return json.dumps(text, ensure_ascii=False)


def opening_name(phrase: str) -> str:
    """The first half of a long phrase, which names the thing before its surroundings. A short one whole."""
    words = phrase.split()
    return phrase if len(words) <= _WORDS_OF_A_NAME else " ".join(words[: math.ceil(len(words) / 2)])
