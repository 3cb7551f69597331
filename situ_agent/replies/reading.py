"""From one completion to a `Sample`, or to the reason why it is not an answer."""

import math
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from statistics import fmean
from string import ascii_uppercase as LETTERS

from situ_agent.errors import NotFound, SituError, Unreadable, Unusable
from situ_agent.prompting import prompt
from situ_agent.question import Question
from situ_agent.replies import answers, verdicts
from situ_agent.replies.answers import Span, Spoken
from situ_agent.replies.loops import loops
from situ_agent.replies.messages import Completion, Reply, Request
from situ_agent.replies.verdicts import Verdict
from situ_agent.replies.words import WORD, quoted, words_of
from situ_agent.results import Sample, Token
from situ_agent.selection import MASKED_LOGPROB, token_entropy

_PUNCTUATION = " \t\r\n.,:;!?*`'\"-…。"
_CONCLUSION_CHARS = 1500
_CHOICE_TOKENS = 12
"""Room for the longest choice and the end token, so that a reply which runs on is seen to."""
_NO_CHOICE = (verdicts.NOT_SHOWN, verdicts.NOT_READABLE, "NONE")


class CannotSee(NotFound):
    """The model said that the thing is not there. `sample` is that reply, for an open question."""

    def __init__(self, message: str, sample: Sample | None) -> None:
        super().__init__(message)
        self.sample = sample


@dataclass(frozen=True)
class Reader:
    """Reads the replies to one question about one view, and asks the model about those that it cannot."""

    question: Question
    ask_text: Callable[[Request], Awaitable[Reply]]
    """Sends a request without an image."""
    ask_view: Callable[[Request], Awaitable[Reply]]
    """Sends a request with the view that was answered."""
    measure: Callable[[Sequence[Token]], float]
    """Gives a sample its uncertainty."""
    is_small: bool = False
    is_reasoned: bool = False
    """Whether the reply was asked to end in a line that starts with "Answer:"."""
    accepts_absence: bool = False
    """Whether "there is none" answers the question from this view."""
    needs_yes: bool = False
    """True for "is there ...?" on a crop, which cannot show that a thing is absent."""

    async def read(self, completion: Completion) -> Sample:
        """The completion as a sample.

        Raises:
            Unusable: It is empty, looped, was cut off, refused, or chose no option.
            Unreadable: It says that the thing cannot be made out.
            NotFound: It says that the thing is not there.
        """
        whole = answers.spoken_part(completion)
        spoken = answers.conclusion(whole) if self.is_reasoned else whole
        if loops(completion.text):
            raise Unusable("The reply looped.")
        if completion.cut_off:
            raise Unusable("The reply was cut off before its end.")
        spoken = spoken._replace(text=answers.without_label(spoken.text).strip())
        if not spoken.text.strip(_PUNCTUATION):
            raise Unusable("The reply was empty.")
        if not any(position.top for position in spoken.positions):
            raise Unusable("The reply had no logprobs.")
        if not self.question.options:
            tokens = _open_tokens(spoken, self.question.text)
            return await self.checked(self._sample(answers.without_markup(spoken.text), tokens))
        if found := answers.find_choice(spoken.text, self.question.options):
            index, tokens = found[0], _choice_tokens(spoken, found[1])
        else:
            index, tokens = await self._choose_again(spoken)
        return await self.checked(self._sample(self.question.options[index], tokens, LETTERS[index]))

    def _sample(self, answer: str, tokens: list[Token], choice: str | None = None) -> Sample:
        return Sample(answer=answer, choice=choice, uncertainty=self.measure(tokens), tokens=tokens)

    async def _choose_again(self, spoken: Spoken) -> tuple[int, list[Token]]:
        """Show the model its own reply, and hold it to one letter or to none."""
        _raise_unless_answer(verdicts.fixed_verdict(spoken.text), spoken.text)
        letters = LETTERS[: len(self.question.options)]
        asked = prompt(
            "choose_again",
            question=self.question.text,
            options=self.question.option_lines,
            reply=quoted(spoken.text[-_CONCLUSION_CHARS:]),
        )
        request = Request(asked, choices=(*letters, *_NO_CHOICE), max_tokens=_CHOICE_TOKENS)
        completion = (await self.ask_view(request)).completions[0]
        again = answers.spoken_part(completion)
        if not completion.cut_off and (found := answers.find_choice(again.text, self.question.options)):
            tokens = _choice_tokens(again, found[1])
            letter = next((token for token in tokens if not token.filler), None)
            if letter and math.exp(letter.logprob) >= verdicts.SURE:
                # Repeating a choice is easy, so the first reply's doubt still counts.
                return found[0], max(tokens, _open_tokens(spoken, self.question.text), key=self.measure)
        _raise_unless_answer(verdicts.fixed_verdict(again.text), spoken.text)
        raise Unusable(f"The reply named no option: {spoken.text[:80]!r}")

    async def checked(self, sample: Sample) -> Sample:
        """The sample, unless it is a refusal or says that the thing cannot be seen."""
        text = sample.answer
        verdict = None if self.question.options else verdicts.fixed_verdict(text)
        if verdict:
            sample = sample.model_copy(update={"answer": "Not shown."})
        elif self.needs_yes and (opening := words_of(text)[:1]) in (["yes"], ["no"]):
            verdict = "answer" if opening == ["yes"] else "missing"
        elif self.needs_yes or (
            not self.question.options
            and verdicts.needs_verdict(sample, self.question.text, is_small=self.is_small)
        ):
            verdict = await self._ask_verdict(text)
            if not verdict and (self.needs_yes or verdicts.is_wordy(text, self.question.text)):
                return sample.model_copy(update={"is_checked": False})
        if verdict == "missing" and self.needs_yes:
            raise NotFound("A part of the image cannot show that a thing is absent.")
        if not (verdict == "missing" and self.accepts_absence):
            _raise_unless_answer(verdict, sample.answer, sample)
        return sample

    async def _ask_verdict(self, text: str) -> Verdict | None:
        with suppress(SituError):
            reply = await self.ask_text(
                verdicts.verdict_request(
                    self.question.text, text, is_small=self.is_small, needs_yes=self.needs_yes
                )
            )
            return verdicts.read_verdict(answers.spoken_part(reply.completions[0]), is_small=self.is_small)
        return None


def _raise_unless_answer(verdict: Verdict | None, text: str, sample: Sample | None = None) -> None:
    said = " ".join(text.split())[:200]
    if verdict == "refused":
        raise Unusable(f"The model refused: {said}")
    if verdict == "unclear":
        raise Unreadable("The model could not make it out. It may be too blurred or too small to read.")
    if verdict == "missing":
        raise CannotSee(f"The model said: {said}", sample)


def _choice_tokens(spoken: Spoken, span: Span) -> list[Token]:
    """Everything but the letter, or the option's own text, is filler."""
    offset = spoken.joined.rfind(spoken.text)
    if offset < 0:
        return _tokens(spoken, [(0, len(spoken.joined))])
    return _tokens(spoken, [(span[0] + offset, span[1] + offset)])


def _open_tokens(spoken: Spoken, question: str) -> list[Token]:
    """Filler is a label, punctuation, and the words of a sentence that come easier than its news.

    Those are the question's own words and words of one or two letters. In "red or blue?" the answer is
    one of the question's words too, and is known by its higher entropy.
    """
    joined, asked = spoken.joined, set(words_of(question))
    start = len(joined) - len(answers.without_label(joined))
    words = list(WORD.finditer(joined, start))
    news = [word.span() for word in words if word[0].casefold() not in asked and not _is_particle(word[0])]
    every_word = _tokens(spoken, [word.span() for word in words])
    tokens = _tokens(spoken, news)
    if not (entropies := [token.entropy for token in tokens if not token.filler]):
        entropies = [token.entropy for token in every_word if not token.filler] or [0.0]
    level = fmean(entropies) - 1e-9
    return [word if word.entropy >= level else token for token, word in zip(tokens, every_word, strict=True)]


def _is_particle(word: str) -> bool:
    return len(word) <= 2 and word.isascii() and word.isalpha() and not word.isupper()


def _tokens(spoken: Spoken, telling: Sequence[Span]) -> list[Token]:
    """The reply's tokens. One that touches none of the `telling` spans is filler."""
    is_telling = bytearray(len(spoken.joined))
    for low, high in telling:
        is_telling[low:high] = b"\1" * (high - low)
    return [
        Token(
            text=position.token,
            logprob=max(min(position.logprob, 0.0), MASKED_LOGPROB)
            if math.isfinite(position.logprob)
            else MASKED_LOGPROB,
            entropy=token_entropy(value for _, value in position.top),
            filler=not any(is_telling[low:high]),
        )
        for position, (low, high) in zip(spoken.positions, spoken.spans(), strict=True)
    ]
