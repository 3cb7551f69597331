"""Reading an answer out of a completion: its tokens, its option, and whether it is a proper answer."""

import math
import re
from collections.abc import Sequence
from itertools import accumulate
from string import ascii_uppercase as LETTERS
from typing import NamedTuple

from situ_agent.models.messages import Completion, Position

Span = tuple[int, int]

_END_TOKEN = re.compile(r"<[^<>]{1,40}>|")
_REASONING_END = re.compile(r"</think(?:ing)?>|◁/think▷")
_REASONING_START = re.compile(r"\s*(?:<think(?:ing)?>|◁think▷)")
_WRAPPERS = re.compile(r"</?answer>|<\|(?:begin|end)_of_box\|>")
_ANSWER_LABEL = re.compile(
    r"^[\s*#]*(?:final )?(?:answer|答案)[ *]*[:：][\s*]*", re.IGNORECASE | re.MULTILINE
)

_LABELLED_LETTER = re.compile(
    r"(?i:answer|option|choice|答案|选项|选)(?i:\s+is|\s+would be|是"
    r"|为)?(?i:\s+option)?[\s:：*(（\[\"'>]{0,12}"
    r"(?!I [a-z]|A (?!is\b|because\b)[a-z])([A-Z](?![A-Za-z0-9'’-])|[a-z](?=[).*\]]|\s*$))"
)
_LEADING_LETTER = re.compile(
    r"[\s*(（\[\"']*([A-Za-z])(?:[\s*)）\]\"'.。:]*$|\**(?:[)）\]:、,]|\.(?!\w)|\s*\n| - ))"
)
_BRACKETED_LETTER = re.compile(r"(?:[(（\[{]|\*\*|\bis:? )([A-Z])(?:[)）\]}.]|\*\*|$)")

_NON_ANSWER = re.compile(
    r"\b(?:i|we)(?: am|['’]m| are)? ?(?:can ?not|can['’]t|could ?n['’o]t|do ?n['’o]t|unable"
    r"|not able|not sure|won['’]t)"
    r"|^\W*(?:(?:i['’]m |i am )?sorry\b|as an ai\b|unanswerable|unknown\W*$|unclear\W*$|unable to|n/a\W*$)"
    r"|\b(?:can ?not|can['’]t) be (?:seen|determined|answered|identified|read)|^\W*(?:can ?not|can['’]t) \w"
    r"|(?:\bnot|n['’]t) (?:clearly )?(?:possible to|enough (?:information|detail))"
    r"|\bimpossible to (?:tell|say|det)"
    r"|无法|抱歉|看不清|不能确定",
    re.IGNORECASE,
)
_ABSENCE = re.compile(
    r"\bthere (?:is|are)(?: no\b|n['’]t| not)|(?:\bnot|n['’]t) (?:clearly )?(?:visible|shown"
    r"|present|in (?:the|this) )"
    r"|\b(?:image|picture|photo|crop) does ?n['’o]t|\bno [\w -]{1,60}(?:visible|present|in (?:the"
    r"|this) (?:image|pic|pho))"
    r"|看不到|没有看到|图[片像]?[中里]没有|未显示",
    re.IGNORECASE,
)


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
    labelled = list(_LABELLED_LETTER.finditer(text))
    for match in (*labelled[-1:], _LEADING_LETTER.match(text), _BRACKETED_LETTER.search(text)):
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
    return whole[0] if len(whole) == 1 and not declines(text) else None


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


def loops(text: str) -> bool:
    """Whether the reply ends in one piece said over and over."""
    tail = text.rstrip()[-1200:]
    for period in range(1, len(tail) // 3 + 1):
        # Honest text repeats short pieces, as in 1000000, so those must run on for longer.
        run = max(period * (3 if period > 15 else 6), 24)
        if run <= len(tail) and tail[-run:-period] == tail[period - run :]:
            return True
    return False


def declines(text: str) -> bool:
    """Whether the reply opens with a refusal or with "I cannot tell"."""
    return bool(_NON_ANSWER.search(_opening(text)))


def reports_absence(text: str) -> bool:
    """Whether the reply opens by saying that the thing is not in the picture."""
    return bool(_ABSENCE.search(_opening(text)))


def _opening(text: str) -> str:
    """The first sentence, without what it quotes: a sign may well say "Sorry" or "We can't"."""
    return re.split(r"(?<=[.!?。])\s", re.sub(r"[\"“][^\"“”]*[\"”]", "", text[:400]))[0]
