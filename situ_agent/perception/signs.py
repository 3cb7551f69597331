"""Text on a thing in a photo. A small model makes up what it cannot read, so OCR checks its answers."""

from difflib import get_close_matches

from situ_agent.errors import Skipped
from situ_agent.imaging import Box, View
from situ_agent.perception import geometry
from situ_agent.perception.action import Verdict
from situ_agent.perception.answering import answer
from situ_agent.perception.scene import Scene
from situ_agent.perception.text import answered, pixels_of, unbacked
from situ_agent.perception.tuning import TUNING
from situ_agent.replies.words import words_of
from situ_agent.scouts.indexes import in_scout_thread
from situ_agent.scouts.text import TextScout
from situ_agent.scouts.text.lines import in_reading_order

_SAME_WORD = 0.8
"""Of a word's letters. OCR often misses one on a sign that is slanted or partly hidden."""


async def read_signs(close_ups: list[View], scout: TextScout, scene: Scene) -> list[Verdict]:
    """The model's answer from each close-up that may show the thing. One that OCR did not see is in doubt.

    OCR's text is no hint here: the model would repeat it, with the words of the signs nearby.

    Raises:
        Skipped: No close-up gave an answer.
    """
    likely = [view for view in close_ups if (view.support or 0.0) >= TUNING.unseen]
    if not likely:
        raise Skipped("The search saw nothing to read.")

    def text_around(place: Box) -> str:
        lines = scout.read(pixels_of(scene), geometry.framed(place, scene.image.bounds, TUNING.sign))
        return " ".join(line.text for line in in_reading_order(lines))

    places = {view.evidence[0] for view in likely}
    texts = await in_scout_thread(lambda: {place: text_around(place) for place in places})
    return await answered(_checked(view, texts[view.evidence[0]], scene) for view in likely)


async def _checked(view: View, text: str, scene: Scene) -> Verdict:
    first, *others = samples = await answer(view, scene)
    if _is_in(first.answer, text):
        return Verdict(view=view, samples=[first.model_copy(update={"is_checked": True}), *others])
    return unbacked(view, samples, "The text is hard to read: OCR did not see the model's answer there.")


def _is_in(said: str, text: str) -> bool:
    """A number must be there exactly."""
    seen, words = words_of(text), words_of(said)
    return bool(words) and all(
        word in seen or (word.isalpha() and get_close_matches(word, seen, 1, _SAME_WORD)) for word in words
    )
