"""Turning a question into the names of the things to look for. It needs no image."""

import re

from situ_agent.models import Request
from situ_agent.patterns import any_of, one_word_of
from situ_agent.perception.question import Question
from situ_agent.prompting import prompt

MOST_OBJECTS = 4
_LONGEST_NAME = 80
_NOT_A_THING = any_of(
    r"none|nothing|n/a|no objects?|无|没有", r"(?:the |this )?(?:whole )?(?:image|photo|picture|scene)"
)
_JSON_KEY = re.compile(r'"\w+"\s*:|```\w*')
_LEAD_IN = re.compile(r"^(?:\d+[.)]\s+|[-*•]\s+)?(?:[\w ]{1,30}:\s+)?(?:(?:and|the|an?)\s+)*", re.IGNORECASE)

_THE = r"(?:the|that|this|those|these|an?|any)"
_QUALITY = r"(?:\w+ )?" + one_word_of(
    "colou?rs? shape material size type kind brand pattern texture style breed species make model name pose "
    "posture state position location orientation direction gender age purpose"
)
_ALTERNATIVES = r"[\w-]+(?:, [\w-]+)*,? or [\w-]+"
_FORMS = [
    re.compile(form, re.IGNORECASE)
    for form in (
        rf"(?:is|are) there (?:{_THE} )?(.+)",
        rf"(?:do|can) you (?:see|spot|find) {_THE} (.+)",
        rf"does (?:the|this) (?:image|photo|picture) (?:contain|show|have|include) {_THE} (.+)",
        rf"(?:what|which)(?: is| are|'s) the {_QUALITY} of {_THE} (.+)",
        rf"(?:is|are) the (?:{_QUALITY} of {_THE} )?(.+?) {_ALTERNATIVES}",
        rf"(?:what|which|how|where|who|read)\b.*?\b{_THE} (.+)",
    )
]
_LAST_VERB = one_word_of(
    "says? reads? shows? displays? offers? indicates? allows? have has holding wearing carrying doing "
    "made.of made.from located painted looks?.like for on in here anywhere"
)
_IN_THE_PICTURE = r"(?:(?:shown|visible|seen) )?(?:in|on|of) (?:the|this) (?:image|photo|picture|scene)"
_TRAILING = any_of(rf"(?:[,:] .*| {_IN_THE_PICTURE}|'s {_QUALITY}| {_LAST_VERB})+$")
_COMPARES = any_of(r"\b(?:closer|nearer|farther|further|than|between)\b|[,:] the .* or ")
_LEFT_TO_THE_MODEL = any_of(
    r"\b(?:and|or|same|both|relative|compared)\b",
    r"\b(?:it|its|they|them|their|he|she|his|her|one$|you|question|answer|following)\b",
    r"^(?:image|photo|picture|scene|is|was)\b|[?!\n]|\. ",
)


def names_by_wording(question: Question) -> list[str]:
    """The thing that a plain English question is about, with the words that single it out.

    That saves a round of requests, and a small model often answers the question when asked to name.
    """
    leans_back = question.is_follow_up and question.text.isascii()
    earlier = [asked for asked, _ in reversed(question.history)] if leans_back else []
    for text in (question.text, *earlier):
        match = next(filter(None, (form.fullmatch(text[:300].rstrip("?. ")) for form in _FORMS)), None)
        name = _TRAILING.sub("", match[1]) if match and not _COMPARES.search(text) else ""
        if name and not _LEFT_TO_THE_MODEL.search(name) and not re.fullmatch(_QUALITY, name):
            return [name]
    return []


def naming_request(question: str) -> Request:
    """The examples are earlier turns: inside one prompt, a small model copies them instead."""
    examples = (example.split("\n") for example in prompt("name_objects_examples").split("\n\n"))
    turns = tuple((prompt("name_objects", question=asked), names) for asked, names in examples)
    return Request(prompt("name_objects", question=question), turns=turns, max_tokens=40, logprobs=False)


def read_names(reply: str) -> list[str] | None:
    """Empty where the question is about the whole scene; None where the reply cannot be read."""
    parts = re.split(r"[,;\n，、]", _JSON_KEY.sub("", reply[:400]))
    names = [_LEAD_IN.sub("", part.strip(" \t[]{}\"'.。")).strip(" *\"'") for part in parts]
    names = [name for name in dict.fromkeys(names) if name and len(name) <= _LONGEST_NAME]
    things = [name for name in names if not _NOT_A_THING.fullmatch(name.casefold())]
    return things[:MOST_OBJECTS] if names else None


def is_from(name: str, question: str) -> bool:
    """Whether the name shares a word's start with the question, and so was not made up."""
    stems = {word[:3] for word in re.findall(r"\w{2,}", name.casefold())}
    return not question.isascii() or not stems.isdisjoint(
        word[:3] for word in re.findall(r"\w+", question.casefold())
    )
