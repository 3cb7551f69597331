"""Asking the model about text that a scout has read, and checking its answer against that text."""

from collections.abc import Awaitable, Iterable
from dataclasses import replace
from itertools import takewhile
from typing import TYPE_CHECKING, cast

from situ_agent.background import all_of
from situ_agent.errors import NotFound, SituError, Skipped, Unreadable, Unusable
from situ_agent.imaging import Renderer, View
from situ_agent.models import Request
from situ_agent.perception.action import Verdict
from situ_agent.perception.answering import answer
from situ_agent.perception.scene import Scene
from situ_agent.prompting import prompt
from situ_agent.replies.messages import as_plain_text
from situ_agent.replies.reading import Reader
from situ_agent.replies.words import holds, quoted, words_of
from situ_agent.results import Sample
from situ_agent.scouts.indexes import index_of
from situ_agent.scouts.text import TextScout
from situ_agent.scouts.text.lines import Reading
from situ_agent.scouts.text.settling import settled
from situ_agent.selection import answer_entropy

if TYPE_CHECKING:
    from situ_agent.scouts.text.index import TextIndex

SURE_SCORE = 0.35
"""A proposal under this is a guess. Where the answer is seldom in the text, it is not even shown."""
NO_CLEAR_MATCH = "No text on the page clearly matches the question."
_HINT_CHARS = 400
_UNBACKED = 0.5
"""The share of its support that an answer keeps if it is not in the text that was read."""


def text_scout(scene: Scene) -> TextScout | None:
    """The built-in text scout, if it is on."""
    return next((scout for scout in scene.scouts if isinstance(scout, TextScout)), None)


def pixels_of(scene: Scene) -> Renderer:
    return scene.sender.renderers[scene.image.image]


async def text_index(scout: TextScout, scene: Scene) -> "TextIndex":
    return cast("TextIndex", await index_of(scout, pixels_of(scene)))


def with_hint(view: View, text: str, scene: Scene) -> View:
    """The text goes in quotes and on one line, so that it cannot pass for the prompt's own words."""
    template = "read_hint" if scene.family.is_small else "read_hint_large"
    return view.describe(prompt(template, text=quoted(text[:_HINT_CHARS]))) if text else view


async def read_value(view: View, reading: Reading, scene: Scene) -> Verdict:
    """The model's answer from a view of this reading, with any cut-off number made whole.

    Raises:
        SituError: The model gave no answer, or said that the view does not show one.
    """
    if reading.is_legible:
        view = with_hint(view, reading.text, scene)
    if scene.family.is_small and reading.is_legible:
        first, *others = [await _small_models_answer(view, reading, scene)]
    else:
        first, *others = await answer(view, scene)
    if not reading.is_legible:
        doubt = "The text is hard to read: it is blurred, small, or in a script that OCR lacks."
        return Verdict(view=view, samples=[first, *others], doubt=doubt if scene.family.is_small else None)
    if whole := settled(first.answer, reading.value):
        return Verdict(view=view, samples=[first.model_copy(update={"answer": whole}), *others])
    if not scene.family.is_small:  # It reads better than OCR, and may have worked the answer out.
        return Verdict(view=view, samples=[first, *others])
    doubt = f"The model's answer is not in the text that OCR read there: {quoted(reading.value[:80])}."
    return unbacked(view, [first, *others], doubt)


def unbacked(view: View, samples: list[Sample], doubt: str) -> Verdict:
    """A small model's answer that OCR did not see."""
    return Verdict(view=view.replace(support=(view.support or 0.0) * _UNBACKED), samples=samples, doubt=doubt)


async def _small_models_answer(view: View, reading: Reading, scene: Scene) -> Sample:
    """A small model often repeats the label, or stops short. It does neither if its reply opens with it."""
    if reading.label:
        return await _reply_after(f"{reading.label[:_HINT_CHARS]}:", view, reading, scene)
    sample = await _reply_after(scene.family.answer_prefix, view, reading, scene)
    # In a line such as "IBAN DE89 ...", the label is the opening words that the question has too.
    words, asked = reading.value.split(), set(words_of(scene.question.text))
    label = " ".join(takewhile(lambda word: asked.issuperset(words_of(word)), words))
    if label and label != reading.value and holds(sample.answer, label):
        return await _reply_after(f"{label}:", view, reading, scene)
    return sample


async def _reply_after(opening: str, view: View, reading: Reading, scene: Scene) -> Sample:
    request = Request(
        prompt("answer_brief", context=view.description, question=scene.question.text),
        prefix=as_plain_text(opening),
        max_tokens=min(len(reading.value), _HINT_CHARS) + 8,
    )
    reply = await scene.send("answer", request, [(view, view.detail or scene.effort.detail)])
    return await reader_for(scene).read(reply.completions[0])


def reader_for(scene: Scene) -> Reader:
    """Reads replies that copy text, which never choose among options."""
    return Reader(
        replace(scene.question, options=()),
        ask_text=lambda request: scene.send("check_answer", request),
        ask_view=lambda request: scene.send("choose_again", request),
        measure=answer_entropy,
        is_small=scene.family.is_small,
    )


async def answered(readings: Iterable[Awaitable[Verdict]]) -> list[Verdict]:
    """The answers that came. If the model finds none in these views, the other paths search."""

    async def attempt(reading: Awaitable[Verdict]) -> Verdict | SituError:
        try:
            return await reading
        except (NotFound, Unusable) as error:
            return error

    outcomes = await all_of(map(attempt, readings))
    if verdicts := [each for each in outcomes if isinstance(each, Verdict)]:
        return verdicts
    if isinstance(outcomes[0], Unreadable):
        raise outcomes[0]
    raise Skipped(f"The text that was proposed gave no answer. {outcomes[0]}")
