"""Options that are written into a message, as lettered lines."""

import re
from string import ascii_uppercase as LETTERS

_OPTION_LINE = re.compile(r"[ \t]*+\(?([A-Z])[.)][ \t]++(\S.*)")
_PLACEHOLDER = "$LETTER"


def split_options(text: str) -> tuple[str, list[str] | None]:
    """The question and its options, for a message with lines such as "A) red" and "B) blue" after it."""
    lines = text.splitlines()
    marked = [(at, found) for at, line in enumerate(lines) if (found := _OPTION_LINE.fullmatch(line))]
    options = [found[2].strip() for _, found in marked]
    is_lettered = len(options) > 1 and "".join(found[1] for _, found in marked) == LETTERS[: len(options)]
    # A lettered list of questions is not a list of answers.
    if not is_lettered or len(set(map(str.casefold, options))) < len(options) or "?" in options[0][-1:]:
        return text, None
    # A line with the placeholder says how to write the reply, and is no part of the question.
    rest = [line for line in lines if not _OPTION_LINE.fullmatch(line) and _PLACEHOLDER not in line]
    question = "\n".join(filter(str.strip, rest)).strip()
    # With neither, it may be a list of things to do.
    is_asked = _PLACEHOLDER in text or any(mark in question for mark in "?？")
    return (question, options) if question and is_asked else (text, None)
