"""Reading printed numbers and dates. Text with two possible meanings gives both, and is never guessed."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from datetime import datetime
from decimal import Decimal
from typing import TypeVar

T = TypeVar("T")

_NUMBER = re.compile(r"[.,]?\d+(?:[.,' ’]\d+)*")
_MAGNITUDE = re.compile(
    r"\s*(?:[kmbt]|mn|bn|mi[ol]\w*|mrd|billion\w*|trillion\w*|thousand|lakh|crore)\b|\s*[千万億亿]", re.I
)
"""After a number, these may multiply it."""


def numbers(text: str) -> dict[str, Decimal]:
    """What the one number in a text means, for each decimal mark that it may have.

    Example:
        >>> numbers("€ 1.411,82")
        {',': Decimal('1411.82')}
        >>> numbers("1,411")
        {'.': Decimal('1411'), ',': Decimal('1.411')}
    """
    text = unicodedata.normalize("NFKC", text).strip()
    text = re.sub(r"(?<=[^\W\d])\.", " ", text)  # The stop of "Rs." or "No." is no decimal mark.
    found = list(_NUMBER.finditer(text))
    if len(found) != 1 or _MAGNITUDE.match(text, found[0].end()):
        return {}
    before, after = text[: found[0].start()], text[found[0].end() :]
    if re.search(r"\w-$", before):  # A code, such as "C-55201".
        return {}
    is_negative = (
        re.search(r"[-−–]\s*[^\w\s]?\s*$", before) or ("(" in before and ")" in after) or after[:1] == "-"
    )
    readings = {}
    for mark, others in ((".", ",' ’"), (",", ".' ’")):
        whole = rf"\d*|[1-9]\d{{0,2}}(?:[{others}]\d{{2,3}})*[{others}]\d{{3}}"
        if match := re.fullmatch(rf"({whole})(?:[{mark}](\d+))?", found[0][0]):
            digits = re.sub(r"\D", "", match[1]) or "0"
            readings[mark] = Decimal("-" * bool(is_negative) + digits + f".{match[2]}" * bool(match[2]))
    return readings


def dates(text: str) -> dict[str, datetime]:
    """What a whole date means, for each order of day and month in which it can be read.

    Example:
        >>> dates("03/04/2026")
        {'DMY': datetime(2026, 4, 3), 'MDY': datetime(2026, 3, 4)}
    """
    import dateparser  # type: ignore[import-untyped]

    text = unicodedata.normalize("NFKC", text).strip().rstrip(".")
    if re.match(r"\d{4}\D", text):
        orders = {"DMY": "YMD", "MDY": "YMD"}
    elif re.match(r"\d{1,2}\.\s?\d{1,2}\.\s?\d", text):  # Nobody who writes stops puts the month first.
        orders = {"DMY": "DMY", "MDY": "DMY"}
    else:
        orders = {"DMY": "DMY", "MDY": "MDY"}
    readings = {}
    for convention, order in orders.items():
        settings = {"DATE_ORDER": order, "STRICT_PARSING": True, "PARSERS": ["absolute-time"]}
        if parsed := dateparser.parse(text[:100], settings=settings):
            readings[convention] = parsed
    # Where the order that is asked for fails, the library tries the other.
    if (start := re.match(r"(\d{1,2})[/-]\d{1,2}[/-]", text)) and len(set(readings.values())) == 1:
        first = int(start[1])
        readings = {
            key: day for key, day in readings.items() if first == (day.day if key == "DMY" else day.month)
        }
    return readings


def one_meaning(readings: Mapping[str, T], others: Iterable[Mapping[str, T]]) -> T:
    """The only reading, or the one in the convention that the page's other values show.

    Raises:
        ValueError: There is none, or there are several.
    """
    shown = {key for other in others if len(other) == 1 for key in other}
    meanings = {readings[key] for key in shown & readings.keys()} or set(readings.values())
    if not meanings:
        raise ValueError("is not one value of that type")
    if len(meanings) > 1:
        raise ValueError(f"may mean {' or '.join(sorted(map(str, meanings)))}")
    return meanings.pop()
