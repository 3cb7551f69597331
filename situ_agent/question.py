"""A question, checked against the limits."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from string import ascii_uppercase as LETTERS

from situ_agent.errors import InputError
from situ_agent.limits import MAX_OPTION_CHARS, MAX_OPTIONS, MAX_QUESTION_CHARS
from situ_agent.prompting import prompt

_TURNS_KEPT = 4
_CHARS_A_TURN = 400


@dataclass(frozen=True)
class Question:
    text: str
    options: tuple[str, ...] = ()
    history: tuple[tuple[str, str], ...] = ()
    """Earlier questions about the image, with their answers. Empty once a plan has resolved them."""
    as_asked: str = ""
    """The user's own words, where a plan has reworded them as `text`."""

    @staticmethod
    def checked(
        text: object, options: Iterable[object] | None = None, history: Sequence[Sequence[str]] = ()
    ) -> "Question":
        if not isinstance(text, str) or not text.strip():
            raise InputError("The question is empty.")
        if len(text) > MAX_QUESTION_CHARS:
            raise InputError(f"The question is over the limit of {MAX_QUESTION_CHARS} characters.")
        turns = tuple(
            (_clean(asked[:_CHARS_A_TURN]), _clean(said[:_CHARS_A_TURN]))
            for asked, said in history[-_TURNS_KEPT:]
        )
        return Question(_clean(text), _checked_options(options), turns)

    @property
    def option_lines(self) -> str:
        lines = zip(LETTERS, self.options, strict=False)
        return "\n".join(f"{letter}. {' '.join(option.split())}" for letter, option in lines)

    def letter_of(self, option: str) -> str:
        return LETTERS[self.options.index(option)]

    @property
    def earlier(self) -> str:
        """What the model reads before the question."""
        if self.as_asked:
            return prompt("as_asked", question=self.as_asked)
        return "\n".join(prompt("earlier_turn", question=asked, answer=said) for asked, said in self.history)

    @property
    def in_context(self) -> str:
        """The question after its earlier turns, for a prompt."""
        return f"{self.earlier}\n{self.text}" if self.history else self.text


def _clean(text: str) -> str:
    """A lone surrogate, as from a mis-decoded argument, cannot be sent as JSON."""
    return text.strip().encode(errors="replace").decode()


def _checked_options(given: Iterable[object] | None) -> tuple[str, ...]:
    if given is None:
        return ()
    if isinstance(given, str | bytes | dict) or not isinstance(given, Iterable):
        raise InputError('Give the options as a list, such as ["red", "blue"].')
    options = tuple(_clean("" if option is None else str(option)) for option in given)
    if len(options) > MAX_OPTIONS:
        raise InputError(f"There are {len(options)} options, over the limit of {MAX_OPTIONS}.")
    if len(options) == 1:
        raise InputError("There is only one option. Give two or more, or none for an open question.")
    if not all(options):
        raise InputError("One of the options is empty.")
    if any(len(option) > MAX_OPTION_CHARS for option in options):
        raise InputError(f"An option is over the limit of {MAX_OPTION_CHARS} characters.")
    for option, count in Counter(" ".join(option.casefold().split()) for option in options).items():
        if count > 1:
            raise InputError(f"Duplicate options: {option!r} is given {count} times.")
    return options
