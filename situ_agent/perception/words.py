"""Options weighed by what the model says when it is asked without them.

A small model often sees "green" and still picks the wrong letter. And where it says none of the
options, the view probably does not show the answer, which the flat result then reflects.
"""

import math
import re
from collections.abc import Sequence
from itertools import takewhile
from string import ascii_uppercase as LETTERS

from situ_agent.models import Position
from situ_agent.replies.answers import chance_of

_UNSAID = 0.05
"""Added to each option's chance, so that words which the model barely considered decide nothing."""
_LETTER_WEIGHT = 0.25


def telling_words(options: Sequence[str]) -> list[str] | None:
    """The first word by which each option differs from the rest; None if that does not tell them apart."""
    words = [re.sub(r"\b(?:an?|the) ", "", option.casefold()).split() for option in options]
    shared = len(list(takewhile(lambda column: len(set(column)) == 1, zip(*words, strict=False))))
    firsts = [each[shared].strip(".,\"'") if len(each) > shared else "" for each in words]
    is_telling = len(set(firsts)) == len(options) and all(w[:2].isalpha() and w.isascii() for w in firsts)
    return firsts if is_telling else None


def option_chances(
    options: Sequence[str], words: list[str], said: Position, lettered: Position
) -> dict[str, float]:
    """From the first token of the open reply and of the lettered one."""
    starts = [(token.strip().casefold(), math.exp(value)) for token, value in said.top if value <= 0]
    return {
        option: (_UNSAID + sum(chance for start, chance in starts if start and word.startswith(start)))
        * (chance_of(lettered, letter) + 1e-7) ** _LETTER_WEIGHT
        for option, word, letter in zip(options, words, LETTERS, strict=False)
    }
