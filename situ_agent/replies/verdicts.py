"""Whether a reply is an answer at all. A refusal is as sure as any answer, so entropy cannot tell.

The model says so itself: with a fixed word that the prompt offered, or when it is shown its reply.
"""

import math
import re
from typing import Literal

from situ_agent.prompting import prompt
from situ_agent.replies.answers import Spoken
from situ_agent.replies.messages import Request
from situ_agent.replies.words import quoted, words_of
from situ_agent.results import Sample

Verdict = Literal["answer", "missing", "unclear", "refused"]

SURE = 2 / 3
"""A reading is taken when it is twice as likely as all others together."""
NOT_SHOWN, NOT_READABLE = "NOT_SHOWN", "NOT_READABLE"

# Models that were trained on VizWiz, as SmolVLM was, say "Unanswerable" without being offered it.
_FIXED_WORDS: dict[str, Verdict] = {NOT_SHOWN: "missing", NOT_READABLE: "unclear", "Unanswerable": "unclear"}
_CLASSES: dict[str, Verdict] = {
    "answer": "answer",
    "missing": "missing",
    "unclear": "unclear",
    "refused": "refused",
}
_SMALL_CLASSES: dict[str, Verdict] = {"answer": "answer", "refusal": "refused"}
_SMALL_EXAMPLES = tuple(
    (prompt("verdict_small", question=question, reply=reply), verdict)
    for question, reply, verdict in (
        row.split(" | ") for row in prompt("verdict_small_examples").splitlines()
    )
)
_CHARS_SHOWN = 600
_WORDS_IN_A_VALUE = 4
"""As in "14 Dec 2026 18:30"."""


def fixed_verdict(text: str) -> Verdict | None:
    """What the reply says with one of the fixed words, if it uses any."""
    words = words_of(text)
    for fixed, verdict in _FIXED_WORDS.items():
        if words == words_of(fixed) or ("_" in fixed and re.search(rf"\b{fixed}\b", text)):
            return verdict
    return None


def is_wordy(text: str, question: str) -> bool:
    """Whether it is a phrase that adds more than one word to those of the question."""
    words = words_of(text)
    return len(words) > 2 and len(set(words) - set(words_of(question))) > 1


def needs_verdict(sample: Sample, question: str, *, is_small: bool) -> bool:
    """False for a plain short answer: one token, or a short value with a number in it."""
    words = words_of(sample.answer)
    has_number = any(word[-1].isdigit() for word in set(words) - set(words_of(question)))
    if is_small:
        # It seldom refuses and is a poor judge, so it is asked about the likeliest cases alone.
        return is_wordy(sample.answer, question) and not has_number
    tokens = sum(any(map(str.isalpha, token.text)) for token in sample.tokens)
    return not ((tokens <= 1 and len(words) <= 2) or (has_number and len(words) <= _WORDS_IN_A_VALUE))


def verdict_request(question: str, text: str, *, is_small: bool, needs_yes: bool) -> Request:
    """A one-token question about a reply. It has no image, so equal replies from any views share it."""
    question, text = " ".join(question.split()), " ".join(text.split())[:_CHARS_SHOWN]
    if is_small:
        return Request(
            prompt("verdict_small", question=question, reply=text), turns=_SMALL_EXAMPLES, max_tokens=1
        )
    # Without a plan, only the model knows which questions "there is none" answers.
    absence = "" if needs_yes else prompt("verdict_absence")
    asked = prompt("verdict", question=quoted(question), reply=quoted(text), absence=absence)
    return Request(asked, choices=tuple(_CLASSES), max_tokens=1)


def read_verdict(spoken: Spoken, *, is_small: bool) -> Verdict | None:
    """The reply to `verdict_request`. None where it is unreadable or doubtful."""
    rivals = {rival for first in spoken.positions[:1] for rival in (*first.top, first[:2])}
    starts = [(token.strip().casefold(), math.exp(value)) for token, value in rivals if value <= 0]
    chances = {
        verdict: sum(chance for start, chance in starts if len(start) > 1 and word.startswith(start))
        for word, verdict in (_SMALL_CLASSES if is_small else _CLASSES).items()
    }
    answer, others = chances.pop("answer"), sum(chances.values())
    if answer + others < 0.5:
        return None
    if is_small:
        # It takes some honest answers for refusals, so its word is not enough to drop one.
        return "answer" if answer > others else None
    if max(answer, others) < SURE * (answer + others):
        return None
    return "answer" if answer > others else max(chances, key=chances.__getitem__)
