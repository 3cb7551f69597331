"""The step that ends a path: ask the question of a view, and keep the replies that are proper answers."""

import math
import re
from contextlib import suppress
from dataclasses import replace
from string import ascii_uppercase as LETTERS

from situ_agent.background import all_of
from situ_agent.errors import NotFound, Unusable
from situ_agent.imaging import View
from situ_agent.models import Completion, Position, Request
from situ_agent.perception import words
from situ_agent.perception.scene import Scene
from situ_agent.perception.sender import Shot
from situ_agent.prompting import prompt
from situ_agent.question import Question
from situ_agent.replies import answers, non_answers
from situ_agent.results import Sample, Token
from situ_agent.selection import (
    MASKED_LOGPROB,
    answer_entropy,
    distribution_sample,
    log_perplexity,
    mean_entropy,
    token_entropy,
)

# A reply that is cut off without looping is asked for again with the next allowance.
_ALLOWANCES = (128, 1024, 4096)
_FILLER_WORDS = "answer a an the is are was it its s this that there of in on says reads appears be to"
_WORD = re.compile(r"\w+")


class CannotSee(NotFound):
    """The model said that it cannot see the thing. Said of the whole image, that is the last resort."""

    def __init__(self, message: str, sample: Sample | None) -> None:
        super().__init__(message)
        self.sample = sample


async def answer(view: View, scene: Scene, *, reasoned: bool = False) -> list[Sample]:
    """The view's usable samples, the one to report first."""
    question, effort = scene.question, scene.effort
    shots: list[Shot] = [(view, view.detail or ("full" if view == scene.image else effort.detail))]
    context = [question.earlier, view.description]
    if view.evidence and not view.is_whole and scene.family.overview_helps and effort.is_thorough:
        shots.insert(0, (scene.image, "overview"))
    if reasoned or question.options:
        template = "answer_reasoned" if reasoned else "answer_choice"
    else:
        template = "answer_full" if scene.plan.kind in ("scene", "transcribe") else "answer_brief"
    request = Request(
        prompt(
            template,
            context="\n".join(filter(None, context)),
            question=question.text,
            options=question.option_lines,
        ),
        samples=effort.samples,
        temperature=effort.temperature if effort.samples > 1 else 0.0,
    )

    async def sample(request: Request) -> list[Sample]:
        completions = (await scene.send("answer", request, shots)).completions
        if template == "answer_choice":
            completions = tuple(_whole_if_it_chose(each, question) for each in completions)
        longer = [allowance for allowance in _ALLOWANCES if allowance > request.max_tokens]
        if (
            longer
            and not request.prefix
            and any(c.cut_off and not non_answers.loops(c.text) for c in completions)
        ):
            return await sample(replace(request, max_tokens=longer[0]))
        return _usable(completions, view, scene, reasoned=reasoned)

    if template == "answer_choice" and scene.family.answer_prefix:
        # A server that ignores the prefix spends the one token on something else.
        with suppress(Unusable, NotFound):
            prefixed = replace(request, prefix=scene.family.answer_prefix, max_tokens=1)
            return await _by_words(view, scene, prefixed, shots) or await sample(prefixed)
    return await sample(
        replace(request, max_tokens=_ALLOWANCES[template in ("answer_full", "answer_reasoned")])
    )


async def _by_words(view: View, scene: Scene, lettered: Request, shots: list[Shot]) -> list[Sample]:
    """For a model that is poor at letters. Empty where that does not apply."""
    question = scene.question
    # Beside a search, `direct` stays the plain model's own answer.
    applies = view.evidence or (scene.effort.weighs_evidence and scene.reason_not_to_search())
    telling = words.telling_words(question.options) if applies and scene.family.answers_in_words else None
    if not telling or lettered.samples > 1:
        return []
    context = f"{question.earlier}\n{view.description}".strip()
    openly = Request(prompt("answer_brief", context=context, question=question.text), max_tokens=1)
    replies = await all_of(scene.send("answer", request, shots) for request in (openly, lettered))
    said, letter = (reply.completions[0].positions[:1] for reply in replies)
    if not said or not letter:
        return []
    sample = distribution_sample(words.option_chances(question.options, telling, *said, *letter))
    return [sample.model_copy(update={"choice": question.letter_of(sample.answer)})]


def _whole_if_it_chose(completion: Completion, question: Question) -> Completion:
    """A reply that opens with its letter has answered, wherever it was cut."""
    opening = answers.without_label(answers.spoken_part(completion).text)
    has_chosen = re.match(rf"\(?[A-{LETTERS[len(question.options) - 1]}](?:[.):\n]|$)", opening)
    return replace(completion, cut_off=False) if has_chosen else completion


def _usable(completions: tuple[Completion, ...], view: View, scene: Scene, *, reasoned: bool) -> list[Sample]:
    samples, failures = [], []
    for completion in completions:
        try:
            samples.append(_read(completion, view, scene, reasoned=reasoned))
        except (Unusable, NotFound) as failure:
            failures.append(failure)
    if not samples:
        raise failures[0]
    # Samples share their first distribution, so an unlucky start has the entropy of a likely one.
    return sorted(
        samples, key=lambda s: (-round(_first_word(s).logprob, 2), s.uncertainty, log_perplexity(s.tokens))
    )


def _first_word(sample: Sample) -> Token:
    return next((token for token in sample.tokens if not token.filler), sample.tokens[0])


def _read(completion: Completion, view: View, scene: Scene, *, reasoned: bool) -> Sample:
    question = scene.question
    spoken = answers.spoken_part(completion)
    if reasoned:
        spoken = answers.conclusion(spoken)
    if non_answers.loops(completion.text):
        raise Unusable("The reply looped.")
    if completion.cut_off:
        raise Unusable("The reply was cut off before its end.")
    text = answers.without_label(spoken.text).strip()
    if not re.search(r"[^\s.,:;!?*`'\"\-…。]", text):
        raise Unusable("The reply was empty.")
    if not any(position.top for position in spoken.positions):
        raise Unusable("The reply had no logprobs.")
    if question.options:
        text, choice, is_filler = _read_choice(spoken, question)
    else:
        choice, is_filler = None, _filler(spoken, question)
    if (
        scene.plan.kind == "presence"
        and not view.is_whole
        and re.match(r"no\b|not\b|没有|不", text, re.IGNORECASE)
    ):
        raise NotFound("A part of the image cannot show that a thing is absent.")
    tokens = [_token(position, filler) for position, filler in zip(spoken.positions, is_filler, strict=True)]
    measure = answer_entropy if scene.effort.weighs_evidence else mean_entropy
    sample = Sample(answer=text, choice=choice, uncertainty=measure(tokens), tokens=tokens)
    if not question.options:
        _check_is_answer(text, scene.accepts_absence, sample)
    return sample


def _check_is_answer(text: str, accepts_absence: bool, sample: Sample | None = None) -> None:
    # A long reply that opens with a caveat still goes on to answer.
    if len(text) > 300:
        return
    said = " ".join(text.split())
    if non_answers.refuses(text):
        raise Unusable(f"The model refused: {said}")
    is_absent = non_answers.reports_absence(text) and not accepts_absence
    if is_absent or non_answers.cannot_tell(text):
        raise CannotSee(f"The model said: {said}", sample)


def _read_choice(spoken: answers.Spoken, question: Question) -> tuple[str, str, list[bool]]:
    found = answers.find_choice(spoken.text, question.options)
    if not found:
        _check_is_answer(spoken.text, False)
        raise Unusable(f"The reply named no option: {spoken.text[:80]!r}")
    index, (start, end) = found
    offset = spoken.joined.find(spoken.text)
    is_filler = [
        offset >= 0 and (high <= start + offset or low >= end + offset) for low, high in spoken.spans()
    ]
    return question.options[index], LETTERS[index], is_filler


def _filler(spoken: answers.Spoken, question: Question) -> list[bool]:
    """Which tokens say nothing new. In "red or blue?" the answer itself echoes the question."""
    echoes = [] if re.search(r"\bor\b|还是", question.text) else _WORD.findall(question.text.casefold())
    empty = {*_FILLER_WORDS.split(), *echoes}
    telling = bytearray(len(spoken.joined))
    for word in _WORD.finditer(spoken.joined):
        if word[0].casefold() not in empty:
            telling[word.start() : word.end()] = b"\1" * len(word[0])
    return [not any(telling[low:high]) for low, high in spoken.spans()]


def _token(position: Position, filler: bool) -> Token:
    logprob = position.logprob if math.isfinite(position.logprob) else MASKED_LOGPROB
    entropy = token_entropy(value for _, value in position.top)
    return Token(
        text=position.token, logprob=max(min(logprob, 0.0), MASKED_LOGPROB), entropy=entropy, filler=filler
    )
