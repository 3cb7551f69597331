"""Reading an answer out of a completion: its tokens, its option, and whether it is a proper answer."""

import math
import re
from collections.abc import Sequence
from itertools import accumulate
from string import ascii_uppercase as LETTERS
from typing import NamedTuple

from situ_agent.replies import non_answers
from situ_agent.replies.messages import Completion, Position

Span = tuple[int, int]

_END_TOKEN = re.compile(r"<[^<>]{1,40}>|")
_REASONING_END = re.compile(r"</think(?:ing)?>|◁/think▷")
_REASONING_START = re.compile(r"\s*(?:<think(?:ing)?>|◁think▷)")
_WRAPPERS = re.compile(r"</?answer>|<\|(?:begin|end)_of_box\|>")
_ANSWER_LABEL = re.compile(
    r"^[\s*#]*(?:final )?(?:answer|答案)[ *]*[:：][\s*]*", re.IGNORECASE | re.MULTILINE
)

_LETTER = (
    r"[\s:：*(（\[\"'>]{0,12}(?!I [a-z]|A (?!is\b|because\b)[a-z])"
    r"([A-Z](?![A-Za-z0-9'’-])|[a-z](?=[).*\]]|\s*$))"
)
_STATED_LETTER = re.compile(rf"(?i:(?:answer|答案)(?:\s+is|\s+would be|是|为)?(?:\s+option)?){_LETTER}")
_OPTION_LETTER = re.compile(rf"(?i:(?:option|choice|选项|选)(?:\s+is|是|为)?){_LETTER}")
_LEADING_LETTER = re.compile(
    r"[\s*(（\[\"']*([A-Za-z])(?:[\s*)）\]\"'.。:]*$|\**(?:[)）\]:、,]|\.(?!\w)|\s*\n| - ))"
)
_BRACKETED_LETTER = re.compile(r"(?:[(（\[{]|\*\*|\bis:? )([A-Z])(?:[)）\]}.]|\*\*|$)")
_NEGATED = re.compile(r"(?:\bnot|n['’]t|\bno|不是) ?(?:an? |the )?$", re.IGNORECASE)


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
    everything = Spoken(_REASONING_END.split(completion.text)[-1], positions)
    if _REASONING_START.match(everything.text):
        return Spoken("", ())
    text = _WRAPPERS.sub("", everything.text).strip()
    joined = everything.joined
    start = max((match.end() for match in _REASONING_END.finditer(joined)), default=0)
    kept = everything.after(max(start, joined.rfind(text))) if text else ()
    return Spoken(text, tuple(position for position in kept if not _WRAPPERS.fullmatch(position.token)))


def conclusion(spoken: Spoken) -> Spoken:
    """What follows the last line that starts with "Answer:", or everything where there is none."""
    start = max((label.end() for label in _ANSWER_LABEL.finditer(spoken.joined)), default=0)
    return Spoken(_ANSWER_LABEL.split(spoken.text)[-1], spoken.after(start))


def without_label(text: str) -> str:
    label = _ANSWER_LABEL.match(text)
    return text[label.end() :] if label else text


def find_choice(text: str, options: Sequence[str]) -> tuple[int, Span] | None:
    """Which option a reply means, and where it says so: "Answer: C", "(c)" or the option's own text."""
    bare = without_label(text).strip().rstrip(".。")
    is_letter = len(bare) == 1 and bare in LETTERS[: len(options)]
    for index, option in enumerate(options):
        if bare.casefold() == option.rstrip(".。").casefold() and not is_letter:
            return index, (text.rfind(bare), text.rfind(bare) + len(bare))
    stated = [*list(_STATED_LETTER.finditer(text))[-1:], _LEADING_LETTER.match(text)]
    declines = non_answers.refuses(text) or non_answers.cannot_tell(text)
    mentioned = [] if declines else [_OPTION_LETTER.search(text), _BRACKETED_LETTER.search(text)]
    for match in (*stated, *mentioned):
        if match and (index := LETTERS.index(match[1].upper())) < len(options):
            return index, match.span(1)
    named = [
        (index, found.span())
        for index, option in enumerate(options)
        if (
            found := re.search(
                rf"(?<![a-z\d]){re.escape(option.rstrip('.。'))}(?![a-z\d])", text, re.IGNORECASE
            )
        )
    ]
    # "dark red" names "red" too, but means the longer option.
    whole = [
        (index, span)
        for index, span in named
        if not any(other != span and other[0] <= span[0] and span[1] <= other[1] for _, other in named)
    ]
    meant = [(index, span) for index, span in whole if not _NEGATED.search(text[: span[0]][-12:])]
    if len(meant) != 1 or declines:
        return None
    is_denial = options[meant[0][0]].casefold() in ("no", "none", "nothing") and not meant[0][1][0]
    return meant[0] if is_denial or not non_answers.reports_absence(text) else None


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
