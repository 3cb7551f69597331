"""Patterns for wording, written as one alternative a line."""

import re


def any_of(*alternatives: str) -> re.Pattern[str]:
    return re.compile("|".join(alternatives), re.IGNORECASE)


def one_word_of(words: str) -> str:
    """A group that matches any of these space-separated words."""
    return f"(?:{'|'.join(words.split())})"
