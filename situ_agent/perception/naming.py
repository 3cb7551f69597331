"""The paper's way to name the things that a question mentions, for presets that make no plan."""

import re

from situ_agent.models import Request
from situ_agent.prompting import prompt

MOST_OBJECTS = 4
_LONGEST_NAME = 80
_NO_OBJECTS = "none"
"""What the examples in the prompt say of a question that mentions no object."""
_JSON_KEY = re.compile(r'"\w+"\s*:|```\w*')
_LEAD_IN = re.compile(r"^(?:\d+[.)]\s+|[-*•]\s+)?(?:[\w ]{1,30}:\s+)?(?:(?:and|the|an?)\s+)*", re.IGNORECASE)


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
    things = [name for name in names if name.casefold() != _NO_OBJECTS]
    return things[:MOST_OBJECTS] if names else None


def is_from(name: str, question: str) -> bool:
    """Whether the name shares a word's start with the question, and so was not made up."""
    stems = {word[:3] for word in re.findall(r"\w{2,}", name.casefold())}
    return not question.isascii() or not stems.isdisjoint(
        word[:3] for word in re.findall(r"\w+", question.casefold())
    )
