"""A checked question, and what its wording says about how to look."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from string import ascii_uppercase as LETTERS

from situ_agent.errors import InputError
from situ_agent.limits import MAX_OPTION_CHARS, MAX_OPTIONS, MAX_QUESTION_CHARS
from situ_agent.patterns import any_of, one_word_of
from situ_agent.prompting import prompt

_TURNS_KEPT = 3
_CHARS_A_TURN = 400
_PICTURE = r"(?:image|photo(?:graph)?|picture|scene)"
_UNIT = one_word_of(
    "minutes hours days miles kilomet\\w+ met[er]+s km dollars euros degrees percent points years"
)
_SETTING = one_word_of(
    "weather season time.of.(?:the.)?(?:day|year) mood atmosphere indoors outdoors indoor.or outdoor.or"
)
_BACKDROP = r"(?:foreground|background|(?:\w+ )?half)"

_COUNTING = any_of(
    rf"\bhow many\b(?! {_UNIT}\b)|^count\b|\bcount of\b",
    r"\b(?:the|total) number of (?!the |this |that |an? )",
    r"\bthe number of the (?:\w+ ){0,2}(?:\w+[^su\W]s|people|men)\b",
    r"(?:多少|几)[个只辆人条张本位把棵]|数量|\bcombien\b|\bcu[aá]nt[oa]s\b|\bwie viele\b",
)
_EXISTENCE = any_of(
    r"(?:^|[,.] )(?:is|are) (?:there|any\w*)\b|\b(?:do|can) you (?:see|spot|find) (?:a|an|any\w*)\b",
    rf"\bdoes (?:the|this) {_PICTURE} (?:contain|show|have|include)\b",
    rf"^(?:is|are) .*\b(?:visible|present)\b|^is an? .* in (?:the|this) {_PICTURE}|有没有|是否有|有.*吗",
)
_WHOLE_SCENE = any_of(
    rf"\b(?:describe|caption|summari[sz]e) (?:what|this\W*$|(?:the|this) (?:whole |entire )?{_PICTURE})",
    # Not where the word only describes a thing, as in "weather station".
    rf"\b{_SETTING}(?=\W*$| (?:is|was|does|do|like|in|of|here|shown|depicted|or|condition|indoor|outdoor))",
    r"^(?:is|was) (?:it|this) (?:an? )?(?:day|night|sunny|cloudy|raining|snowing|indoor|outdoor)",
    rf"^what (?:\w+ ){{1,2}}the {_BACKDROP}(?: of (?:the|this) {_PICTURE})?\W*$",
    r"\b(?:overall|mostly|most of (?:the|this)|the (?:largest|biggest) (?:thing|object))\b",
    r"\b(?:main|dominant|predominant) (?:subject|theme|focus|colou?r(?! of the (?!image|photo|pic|scene)))",
    rf"\b(?:kind|type|sort) of (?:place|landscape|room|environment|setting|{_PICTURE})\b",
    rf"\b(?:was|is) (?:this|the {_PICTURE}) (?:{_PICTURE} )?(?:taken|shot|about|of)\b",
    r"^where (?:is|was) this\W*$|^what(?: is|'s) (?:happening|going on)\b",
    rf"^what(?: is|'s| do you see) (?:shown )?in (?:the|this) {_PICTURE}\W*$",
    rf"^what does (?:the|this) {_PICTURE} (?:\w+ )?(?:show|depict)",
    r"天气|季节|场景|整体|描述.{0,3}[图照]",
)
_WANTS_DETAIL = any_of(
    r"\b(?:describe|explain|transcribe|list|summari[sz]e|compare|why)\b",
    r"\b(?:tell me about|in detail|how (?:do|can|does))\b|描述|解释|为什么|列出|详细",
)
_LEANS_ON_HISTORY = any_of(
    r"\b(?:it|its|they|them|their|he|she|him|his|her|those|(?:that|this|the other|which) one)\b",
    r"\bthat\W*$|^(?:and|what about|how about)\b|^\S+(?: \S+)?$",
    r"[^\x00-\u024f\u2000-\u206f]",
)


@dataclass(frozen=True)
class Question:
    text: str
    options: tuple[str, ...] = ()
    history: tuple[tuple[str, str], ...] = ()
    """Earlier questions about the image, with their answers."""

    @staticmethod
    def checked(
        text: object, options: Iterable[object] | None = None, history: Sequence[Sequence[str]] | None = None
    ) -> "Question":
        if not isinstance(text, str) or not text.strip():
            raise InputError("The question is empty.")
        if len(text) > MAX_QUESTION_CHARS:
            raise InputError(f"The question is over the limit of {MAX_QUESTION_CHARS} characters.")
        try:
            turns = tuple(
                (_clean(asked[:_CHARS_A_TURN]), _clean(said[:_CHARS_A_TURN]))
                for asked, said in (history or ())[-_TURNS_KEPT:]
            )
        except (TypeError, ValueError, AttributeError):
            raise InputError("The history is a list of (question, answer) pairs of text.") from None
        return Question(_clean(text), _checked_options(options), turns)

    @property
    def option_lines(self) -> str:
        lines = zip(LETTERS, self.options, strict=False)
        return "\n".join(f"{letter}. {' '.join(option.split())}" for letter, option in lines)

    def letter_of(self, option: str) -> str:
        return LETTERS[self.options.index(option)]

    @property
    def earlier(self) -> str:
        return "\n".join(prompt("earlier_turn", question=asked, answer=said) for asked, said in self.history)

    @property
    def is_follow_up(self) -> bool:
        """Whether it needs the earlier turns to make sense. In another script, it is assumed to."""
        return bool(self.history and _LEANS_ON_HISTORY.search(self.text))

    @property
    def in_context(self) -> str:
        return f"{self.earlier}\n{self.text}" if self.is_follow_up else self.text

    @property
    def needs_whole_image(self) -> bool:
        """A crop would answer these surely and wrongly."""
        return self.is_about_scene or bool(_COUNTING.search(self.text))

    @property
    def is_about_scene(self) -> bool:
        return bool(_WHOLE_SCENE.search(self.text))

    @property
    def asks_if_present(self) -> bool:
        return bool(_EXISTENCE.search(self.text))

    @property
    def accepts_absence(self) -> bool:
        """Whether "there is none" answers it."""
        return self.asks_if_present or self.needs_whole_image

    @property
    def wants_detail(self) -> bool:
        return bool(_WANTS_DETAIL.search(self.text))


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
