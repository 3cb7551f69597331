"""Replies that say one thing over and over. Each token of a loop is near certain, so it looks sure."""

import re

_BLANK_LINES = re.compile(r"(?:\n[ \t\r]{0,80}+){32}")
_TAIL = 1200
_WINDOW, _LONGEST_PIECE = 400, 50
"""In the middle of a reply, a short piece must fill a window that is longer than any ruled line."""


def loops(text: str) -> bool:
    """Whether the reply ends in a repeated piece, or holds a long run of one. Takes linear time."""
    windows = (text[start : start + _WINDOW] for start in range(0, len(text) - _WINDOW + 1, _LONGEST_PIECE))
    return (
        bool(_BLANK_LINES.search(text))
        or any(window.find(window[:-_LONGEST_PIECE], 1) > 0 for window in windows)
        or _ends_in_repeats(text[-_TAIL:])
    )


def _ends_in_repeats(tail: str) -> bool:
    # A ruled line may end an honest transcription.
    if len(words := tail.rstrip("=-_.*~ \n")) > 8 and len(tail) - len(words) < 100:
        tail = words
    for period in range(1, len(tail) // 3 + 1):
        # Honest text repeats short pieces, as in a row of seats, so those must run on for longer.
        run = max(period * (3 if period > 15 else 8), 32)
        if run <= len(tail) and tail[-run:-period] == tail[period - run :]:
            return True
    return False
