"""A second opinion on a page where the text scout is in doubt: the model reads all of it."""

from collections.abc import Sequence

from situ_agent.errors import NotFound, Skipped, TimedOut, Unusable
from situ_agent.imaging import View
from situ_agent.perception.action import Verdict
from situ_agent.perception.answering import answer
from situ_agent.perception.scene import Scene
from situ_agent.perception.text import NO_CLEAR_MATCH, SURE_SCORE
from situ_agent.perception.tuning import TUNING
from situ_agent.replies.words import holds, words_of
from situ_agent.scouts import Proposal
from situ_agent.scouts.text.lines import Reading
from situ_agent.scouts.text.settling import settled


async def read_whole_page(page: View, proposals: Sequence[Proposal], scene: Scene) -> list[Verdict]:
    """A small model's answer, if it is sure of it and one of the proposals holds it. Otherwise nothing."""
    if proposals[0].score >= TUNING.clear_reading or not scene.effort.is_thorough:
        return []
    try:
        sample, *_ = await scene.deadline.race(answer(page, scene), search=True)
    except (NotFound, Skipped, TimedOut, Unusable):
        return []
    is_echo = set(words_of(sample.answer)) <= set(words_of(scene.question.text))
    if is_echo or sample.uncertainty > TUNING.sure_entropy:
        return []
    for each in proposals:
        text = each.value if isinstance(each, Reading) else ""
        if (value := settled(sample.answer, text)) and holds(text, value):
            support = min(TUNING.second_best_support + each.score, TUNING.sure_support)
            checked = sample.model_copy(update={"answer": value, "is_checked": True})
            doubt = None if each.score >= SURE_SCORE else NO_CLEAR_MATCH
            shown = page.replace(support=support, evidence=(each.box,))
            return [Verdict(view=shown, samples=[checked], doubt=doubt)]
    return []
