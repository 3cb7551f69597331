"""The markers that chat templates put around a model's thoughts and its answer."""

import re

_REASONING_START = re.compile(
    r"\s*+(?:<(?:seed:)?think(?:ing)?>|<(?:thought|reasoning)>|◁think▷|\[THINK\]|<\|begin_of_thought\|>"
    r"|<\|channel>|<\|channel\|>analysis|<unused94>)"
)
_REASONING_END = re.compile(
    r"</(?:seed:)?think(?:ing)?>|</(?:thought|reasoning)>|◁/think▷|\[/THINK\]|<\|end_of_thought\|>"
    r"|<channel\|>|<\|channel\|>final<\|message\|>|<unused95>|<answer>"
)
MARKER = re.compile(
    r"<[|｜][^\s<>]{1,40}>|<[^\s<>]{1,40}[|｜]>|</?answer>|<(?:end_of_(?:turn|utterance)|eos|pad)>|</s>$"
)
"""A special token that a server left in the text."""


def reasoning_end(text: str) -> int:
    """Where the last thought ends, or 0 where none does."""
    return max((match.end() for match in _REASONING_END.finditer(text)), default=0)


def is_thinking(text: str) -> bool:
    """Whether the text stops inside a thought."""
    return bool(_REASONING_START.match(text, reasoning_end(text)))
