"""Reading an answer out of a completion: its tokens, its option, and whether it is a proper answer."""

import math
import re
from collections.abc import Sequence
from itertools import accumulate
from string import ascii_uppercase as LETTERS
from typing import NamedTuple

from situ_agent.replies.markers import MARKER, is_thinking, reasoning_end
from situ_agent.replies.messages import Completion, Position

Span = tuple[int, int]

_END_TOKEN = re.compile(r"<[^<>]{1,40}>|")
_ANSWER_LABEL = re.compile(
    r"^[ \t*#]*+(?:final )?(?:answer|答案)[ *]*+[:：][\s*]*+", re.IGNORECASE | re.MULTILINE
)
_CHOICE_LABEL = re.compile(
    r"(?:^|(?<=[.!。]))[ \t*#]*+(?:the )?(?:correct |final )?(?:answer|答案)[ *]*+(?:[:：是]|is\b:?)[\s*]*+",
    re.IGNORECASE | re.MULTILINE,
)
_DECORATION = " \t\r\n*`\"'“”.。"
_LEADING_LETTER = re.compile(
    r"(?:\\boxed\{|[\s*`$(（\[\"'])*+([A-Za-z])(?:[\s*`$)）\]}\"'.。:]*+$|\**+(?:[)）\]:、,\n]|\.(?!\w)| - ))"
)
_BRACED_LETTER = re.compile(r"\{([A-Z])\}")
_BOX_ALONE = re.compile(r"[ $*\\\[(]*?\\boxed\{(?:\\text(?:bf)?\{)?[A-Z]\}[ }$*.\\\])]*+")
_ONE_WORD = re.compile(r"[!-\[\]-~，]+")
"""No space and no LaTeX command, so nothing in it can rule a letter out."""
_MARKED_UP = re.compile(r"\*\*([^*]+)\*\*\.?|\$*\\boxed\{(?:\\text\{([^{}]+)\}|([^{}]+))\}\$*\.?")


class Spoken(NamedTuple):
    """The part of a completion that is addressed to the user."""

    text: str
    positions: tuple[Position, ...]

    def spans(self) -> list[Span]:
        """Where each token lies in the tokens' joined text."""
        ends = list(accumulate(len(position.token) for position in self.positions))
        return list(zip([0, *ends], ends, strict=False))

    @property
    def joined(self) -> str:
        return "".join(position.token for position in self.positions)

    def after(self, offset: int) -> tuple[Position, ...]:
        return tuple(p for p, (_, end) in zip(self.positions, self.spans(), strict=True) if end > offset)


def spoken_part(completion: Completion) -> Spoken:
    """Without reasoning or end token. A server may take reasoning out of the text, but not the tokens."""
    positions = completion.positions
    last = positions[-1].token if positions else "."
    if _END_TOKEN.fullmatch(last) and not (last and completion.text.endswith(last)):
        positions = positions[:-1]
    everything = Spoken(completion.text, positions)
    joined = everything.joined
    if is_thinking(completion.text) or (is_thinking(joined) and not reasoning_end(completion.text)):
        return Spoken("", ())
    text = MARKER.sub("", completion.text[reasoning_end(completion.text) :]).strip()
    start = reasoning_end(joined)
    # A server that hides special tokens leaves the thought in the text, with nothing to mark its end.
    if start and text.endswith(after_thought := MARKER.sub("", joined[start:]).strip()):
        text = after_thought
    if not text:
        return Spoken("", ())
    start = max(start, joined.rfind(text))
    unmarked = MARKER.sub(lambda marker: "\0" * len(marker[0]), joined)
    kept = (
        position
        for position, (low, high) in zip(positions, everything.spans(), strict=True)
        if high > start and (low == high or unmarked[low:high].strip("\0"))
    )
    return Spoken(text, tuple(kept))


def conclusion(spoken: Spoken) -> Spoken:
    """What follows the last line that starts with "Answer:", or everything where there is none."""
    start = max((label.end() for label in _ANSWER_LABEL.finditer(spoken.joined)), default=0)
    return Spoken(_ANSWER_LABEL.split(spoken.text)[-1], spoken.after(start))


def without_label(text: str) -> str:
    """The text without an opening "Answer:"."""
    label = _ANSWER_LABEL.match(text, text.rfind("\n", 0, len(text) - len(text.lstrip())) + 1)
    return text[label.end() :] if label else text


def without_markup(text: str) -> str:
    """The text without bold marks or a LaTeX box around the whole of it."""
    marked = _MARKED_UP.fullmatch(text)
    return next(filter(None, marked.groups())).strip() if marked else text


def find_choice(text: str, options: Sequence[str]) -> tuple[int, Span] | None:
    """Which option a reply gives in a fixed format, and where in the text it does.

    The formats are "C", "(c)", "C. green", "green" and one letter in braces, as LaTeX writes it: alone or
    after a last "Answer:". Any other reply gives None, since its further words may rule out the option
    that it names.
    """
    start = max((label.end() for label in _CHOICE_LABEL.finditer(text)), default=0)
    said = text[start:].strip(_DECORATION)
    is_letter = len(said) == 1 and said in LETTERS[: len(options)]
    # Options may differ in nothing but case or a full stop, so the exact text is tried first.
    for form in (str.strip, _plain):
        forms = [form(option) for option in options]
        if not is_letter and said and forms.count(form(text[start:])) == 1:
            begin = text.find(said, start)
            return forms.index(form(text[start:])), (begin, begin + len(said))
    if letter := _LEADING_LETTER.match(text, start):
        index = LETTERS.index(letter[1].upper())
        if index < len(options) and _plain(text[letter.end() :]) in ("", _plain(options[index])):
            return index, letter.span(1)
    is_bare = _ONE_WORD.fullmatch(said) or _BOX_ALONE.fullmatch(said.rpartition("\n")[2])
    braced = list(_BRACED_LETTER.finditer(text, start)) if is_bare else []
    if len(braced) == 1 and (index := LETTERS.index(braced[0][1])) < len(options):
        return index, braced[0].span(1)
    return None


def _plain(text: str) -> str:
    return " ".join(text.strip(_DECORATION).casefold().split())


def chance_of(position: Position, word: str) -> float:
    """The probability of all spellings of `word` at this position."""
    rivals = {(position.token, position.logprob), *position.top}
    spellings = (logprob for token, logprob in rivals if token.strip(" \n▁Ġ*(").casefold() == word.casefold())
    return sum(math.exp(min(logprob, 0.0)) for logprob in spellings if math.isfinite(logprob))


def yes_probability(spoken: Spoken) -> float | None:
    """P(yes) against P(no) at the first token that offers either; None where none does."""
    for position in spoken.positions:
        yes, no = chance_of(position, "yes"), chance_of(position, "no")
        if yes + no > 0.05:
            # A word that is off the list has at most what the list leaves over.
            listed = sum(math.exp(min(value, 0.0)) for _, value in position.top if math.isfinite(value))
            unlisted = max((1 - max(listed, yes + no)) / 2, 1e-6)
            return (yes or unlisted) / ((yes or unlisted) + (no or unlisted))
    return None
