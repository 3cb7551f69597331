"""English for a question that a small model could not translate, looked up by meaning in two short lists."""

import re
from collections.abc import Sequence

import numpy as np

from situ_agent.prompting import prompt
from situ_agent.replies.words import opening_name

_SAME_THING = 0.6
"""The least cosine between a name and its English word. Most matches below it are of another thing."""
_CLEAR_LEAD = 0.13
"""How far the nearest question must lead the next. Those that ask something unlisted lead by under 0.1."""
_CHARACTERS_OF_A_NAME = 6
_NOUN_COMES_LAST = re.compile(r"[\u0900-\u097f\u3040-\ud7af]")
"""Hindi, Japanese, Chinese and Korean put a thing's surroundings before it."""


def glossed(thing: str) -> str:
    """Such as "van (camionnette blanche)", since the scouts understand the original. Empty if not listed."""
    if not thing:
        return ""
    names = [name.strip() for name in re.split("[,\n]", prompt("glossary_things"))]
    for words in dict.fromkeys((_name_in(thing), thing)):
        name, cosine, _ = _nearest(words, names)
        if cosine >= _SAME_THING:
            return f"{name} ({thing})"
    return ""


def question_like(question: str, thing: str) -> str:
    """The listed question about `{thing}` that means the same. Empty if none clearly does."""
    templates = prompt("glossary_questions", thing="{thing}").splitlines()
    filled = {template.replace("{thing}", thing): template for template in templates}
    nearest, _, lead = _nearest(question, list(filled))
    return filled[nearest] if lead >= _CLEAR_LEAD else ""


def _name_in(phrase: str) -> str:
    """The half of a long phrase that names the thing, and not what it stands beside."""
    if _NOUN_COMES_LAST.search(phrase):
        return phrase[-max(len(phrase) // 2, _CHARACTERS_OF_A_NAME) :]
    return opening_name(phrase)


def _nearest(text: str, others: Sequence[str]) -> tuple[str, float, float]:
    """The nearest of the others, its cosine, and its lead over the next."""
    from situ_agent.scouts.text.meanings import meanings

    vectors = meanings().of([text, *others])
    cosines = vectors[1:] @ vectors[0]
    second, first = np.argsort(cosines)[-2:]
    return others[first], float(cosines[first]), float(cosines[first] - cosines[second])
