"""Replies that look sure and are not answers: loops, refusals and "I cannot see it"."""

import re

from situ_agent.patterns import any_of, one_word_of
from situ_agent.replies.loops import loops as loops

_TELL = one_word_of(
    "see tell say determine identify read make find locate discern answer know confirm spot view recogni[sz]e"
)
_CANNOT = r"(?:can ?not|can't|could ?n['o]t|do ?n['o]t|won't|unable to|not able to)"
_PICTURE = one_word_of("image picture photo crop view frame")

_REFUSAL = any_of(
    rf"\bi(?: am|'m)? {_CANNOT} (?:help|assist|provide|comply|do that|share)",
    r"\bas an ai\b",
    r"抱歉.{0,12}(?:不能|无法)(?:帮|提供|协助)",
)
_CANNOT_TELL = any_of(
    rf"(?:\bi(?: am|'m)? |^\W*){_CANNOT} (?:\w+ly )?{_TELL}\b",
    r"\b(?:can ?not|can't) be (?:\w+ly )?(?:seen|determined|answered|identified|read|made out)",
    rf"\b(?:difficult|hard|impossible|possible) to (?:\w+ly )?{_TELL}\b",
    r"\btoo (?:blurry|blurred|small|dark|far|pixelated|low\S*)(?: \w+)? to\b|\btoo blurr(?:y|ed)\W*$",
    r"\b(?:not|n't) (?:\w+ )?(?:enough (?:information|detail)|legible|readable|discernible)",
    r"^\W*(?:i'm |i am |it's |it is )?(?:not sure|unsure|unclear|not clear)\b",
    r"^\W*(?:unanswerable|unknown|illegible|unreadable|n/a|no idea)\W*$",
    r"无法(?:确定|看|判断|识别|回答|辨)|看不清|不能确定",
)
_ABSENT = any_of(
    r"\bthere(?: is| are|'s)(?: no\b|n't| not)|\bi see no\b",
    rf"(?:\bnot|n't) (?:\w+ly )?(?:visible|shown|present|seen|in (?:the|this) {_PICTURE})",
    rf"\b{_PICTURE} (?:does ?n['o]t|(?:shows|contains|has) no\b)",
    rf"^\W*no [\w -]{{1,60}}(?:visible|present|shown|seen|found|in (?:the|this) {_PICTURE})",
    r"看不到|没有看到|图[片像]?[中里]没有|^没有|未显示",
)
_APOLOGY = any_of(r"^\W*(?:(?:i'm |i am )?sorry|i apologi[sz]e|unfortunately)\W*(?:but )?")
_LATER_CLAUSE = any_of(r"(?<=[.!?])\s|。|[,;] (?:but|although|though|while|however|and)\b")


def _opening(text: str) -> str:
    """The first clause, without what it quotes: a sign may well say "We can't see you"."""
    unquoted = re.sub(r"[\"“][^\"“”]*[\"”]", "", text[:400].replace("’", "'"))
    return _LATER_CLAUSE.split(_APOLOGY.sub("", unquoted))[0]


def refuses(text: str) -> bool:
    return bool(_REFUSAL.search(_opening(text)))


def cannot_tell(text: str) -> bool:
    return bool(_CANNOT_TELL.search(_opening(text)))


def reports_absence(text: str) -> bool:
    return bool(_ABSENT.search(_opening(text)))
