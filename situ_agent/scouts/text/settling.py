"""Checking a model's reading against the text that a scout read."""

import re

_TOKEN = re.compile(r"(?:(?<!\w)[-+−])?[A-Za-z0-9]+(?:[-.,:/'][A-Za-z0-9]+)*|[^\W_]")
"""A number or a code with its marks, a word, or one character of a script other than Latin."""
_MARK = re.compile(r"(?:(?<=\d)[.,]|(?<!\w)-)(?=\d)")
_FURTHER_GROUPS = re.compile(r"(?:,? \d[\dA-Z]*)+$")
_REST_OF_NAME = re.compile(r"(?<=[a-z])(?: [A-Z][a-z.]+){1,3}$")
_COUNTRY_CODE = re.compile(r"\+\d{1,3} $")


def settled(answer: str, text: str) -> str | None:
    """The answer with its numbers as the text has them, or None if the text does not hold it.

    Only a number, a code or a name is changed, and only by putting back what was left out. So a word that
    OCR misread, as it does in a script that it lacks, never replaces the model's own.

    Example:
        >>> settled("538.", "Tax withheld 538.83")
        '538.83'
    """
    answer = answer.strip()
    if not (wanted := _bare(answer)):
        return None
    tokens = list(_TOKEN.finditer(text))
    cut_short = None
    for first, start in enumerate(tokens):
        seen = ""
        for token in tokens[first:]:
            seen += _bare(token[0])
            if len(seen) >= len(wanted):
                break
        span = text[start.start() : token.end()]
        if not _marks_agree(answer, span):
            continue
        if seen == wanted:
            # A date, an account number or a name may be cut at a space.
            rest = _FURTHER_GROUPS.match(text, token.end()) if token is not start else None
            rest = rest or (_REST_OF_NAME.match(text, token.end()) if first == 0 else None)
            code = _COUNTRY_CODE.search(text, 0, start.start()) if span[0].isdigit() else None
            return _with_signs((code[0] if code else "") + span + (rest[0] if rest else ""), answer, text)
        if seen.startswith(wanted) and (token[0].isupper() or any(map(str.isdigit, token[0]))):
            cut_short = cut_short or _with_signs(span, answer, text)
    return cut_short or (answer.rstrip(".") if wanted in _bare(text) and _marks_agree(answer, text) else None)


def _bare(text: str) -> str:
    return "".join(filter(str.isalnum, text)).casefold()


def _marks_agree(answer: str, text: str) -> bool:
    """False if the model read a decimal mark or a minus that OCR did not: 1.5 must not become 15."""
    marks = iter(_MARK.findall(text.replace("−", "-")))
    return all(mark in marks for mark in _MARK.findall(answer))


def _with_signs(span: str, answer: str, text: str) -> str:
    """A value that is all of the text keeps its currency, its brackets and its closing stop."""
    if _bare(span) == _bare(text):
        return text
    before, after = re.match(r"[$€£¥]*", answer), re.search(r"\s?[%$€£¥]*(?=\.?$)", answer)
    return f"{before[0] if before else ''}{span}{after[0] if after else ''}"
