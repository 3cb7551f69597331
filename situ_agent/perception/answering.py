"""The step that ends a path: ask the question of a view, and keep the replies that are proper answers."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from situ_agent.background import all_of
from situ_agent.errors import NotFound, SituError, Unusable
from situ_agent.imaging import View
from situ_agent.models import Completion, Request
from situ_agent.perception import words
from situ_agent.perception.scene import Scene
from situ_agent.perception.sender import Shot
from situ_agent.prompting import prompt
from situ_agent.replies.answers import find_choice, spoken_part
from situ_agent.replies.loops import loops
from situ_agent.replies.reading import Reader
from situ_agent.results import Sample
from situ_agent.selection import answer_entropy, distribution_sample, log_perplexity, mean_entropy

# A reply that is cut off without looping is asked for again with the next allowance.
_ALLOWANCES = (128, 1024, 4096)


async def answer(view: View, scene: Scene, *, reasoned: bool = False) -> list[Sample]:
    """The view's usable samples, the one to report first. With none, raises the reason why."""
    question, effort = scene.question, scene.effort
    shots: list[Shot] = [(view, view.detail or ("full" if view == scene.image else effort.detail))]
    if view.evidence and not view.is_whole and scene.family.overview_helps and effort.is_thorough:
        shots.insert(0, (scene.image, "overview"))
    needs_yes = scene.plan.kind == "presence" and not view.is_whole
    reader = Reader(
        question,
        ask_text=lambda request: scene.send("check_answer", request),
        ask_view=lambda request: scene.send("choose_again", request, shots),
        measure=answer_entropy if effort.weighs_evidence else mean_entropy,
        is_small=scene.family.is_small,
        is_reasoned=reasoned,
        accepts_absence=scene.accepts_absence,
        needs_yes=needs_yes,
    )
    request = _request(view, scene, reasoned=reasoned)

    if question.options and not reasoned and scene.family.answer_prefix:
        prefixed = replace(request, prefix=scene.family.answer_prefix, max_tokens=1)
        if weighed := await _by_words(view, scene, prefixed, shots):
            return [await reader.checked(weighed)]
        # A server that ignores the prefix spends the one token on something else.
        completions = (await scene.send("answer", prefixed, shots)).completions
        if letters := [c for c in completions if find_choice(spoken_part(c).text, question.options)]:
            with suppress(Unusable):
                return await _usable([replace(c, cut_off=False) for c in letters], reader)

    for allowance in (each for each in _ALLOWANCES if each >= request.max_tokens):
        completions = (await scene.send("answer", replace(request, max_tokens=allowance), shots)).completions
        if not any(c.cut_off and not loops(c.text) for c in completions):
            break
    return await _usable(completions, reader)


def _request(view: View, scene: Scene, *, reasoned: bool) -> Request:
    question, effort = scene.question, scene.effort
    if reasoned or question.options:
        template = "answer_reasoned" if reasoned else "answer_choice"
    else:
        template = "answer_full" if scene.plan.kind in ("scene", "transcribe") else "answer_brief"
    context = "\n".join(filter(None, (question.earlier, view.description)))
    lines = [prompt(template, context=context, question=question.text, options=question.option_lines)]
    # A fixed word needs no second request to be understood. The paper's prompts stay as they are.
    if (
        template == "answer_brief"
        and effort.weighs_evidence
        and not (scene.family.is_small or scene.accepts_absence)
    ):
        lines.append(prompt("offer_fixed_words"))
    return Request(
        "\n".join(lines),
        max_tokens=_ALLOWANCES[template in ("answer_full", "answer_reasoned")],
        samples=effort.samples,
        temperature=effort.temperature if effort.samples > 1 else 0.0,
    )


async def _by_words(view: View, scene: Scene, lettered: Request, shots: list[Shot]) -> Sample | None:
    """For a model that is poor at letters. None where that does not apply."""
    question = scene.question
    # Beside a search, `direct` stays the plain model's own answer.
    applies = view.evidence or (scene.effort.weighs_evidence and scene.reason_not_to_search())
    telling = words.telling_words(question.options) if applies and scene.family.answers_in_words else None
    if not telling or lettered.samples > 1:
        return None
    context = f"{question.earlier}\n{view.description}".strip()
    openly = Request(prompt("answer_brief", context=context, question=question.text), max_tokens=1)
    replies = await all_of(scene.send("answer", request, shots) for request in (openly, lettered))
    said, letter = (reply.completions[0].positions[:1] for reply in replies)
    if not said or not letter:
        return None
    sample = distribution_sample(words.option_chances(question.options, telling, *said, *letter))
    return sample.model_copy(update={"choice": question.letter_of(sample.answer)})


async def _usable(completions: Sequence[Completion], reader: Reader) -> list[Sample]:
    async def read(completion: Completion) -> Sample | SituError:
        try:
            return await reader.read(completion)
        except (Unusable, NotFound) as failure:
            return failure

    outcomes = await all_of(map(read, completions))
    if samples := [outcome for outcome in outcomes if isinstance(outcome, Sample)]:
        return sorted([sample for sample in samples if sample.is_checked] or samples, key=_likeliest_first)
    raise next(outcome for outcome in outcomes if isinstance(outcome, SituError))


def _likeliest_first(sample: Sample) -> tuple[float, float, float]:
    """Samples share their first distribution, so an unlucky start has the entropy of a likely one."""
    first_word = next((token for token in sample.tokens if not token.filler), sample.tokens[0])
    return -round(first_word.logprob, 2), sample.uncertainty, log_perplexity(sample.tokens)
