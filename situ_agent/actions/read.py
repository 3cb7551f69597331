from collections.abc import Coroutine, Iterable, Sequence
from itertools import accumulate
from typing import Any, NamedTuple, TypeVar

from situ_agent.actions.zoom import zoom
from situ_agent.errors import NotFound, Skipped, TimedOut, Unreadable
from situ_agent.imaging import Box, View
from situ_agent.perception.action import Verdict, action
from situ_agent.perception.scene import Scene
from situ_agent.perception.signs import read_signs
from situ_agent.perception.spatial import place_in_words
from situ_agent.perception.stating import stated
from situ_agent.perception.text import (
    NO_CLEAR_MATCH,
    SURE_SCORE,
    answered,
    pixels_of,
    read_value,
    text_index,
    text_scout,
    with_hint,
)
from situ_agent.perception.tuning import TUNING
from situ_agent.perception.whole_page import read_whole_page
from situ_agent.prompting import prompt
from situ_agent.replies.words import words_of
from situ_agent.scouts import Proposal
from situ_agent.scouts.indexes import in_scout_thread
from situ_agent.scouts.text import TextScout
from situ_agent.scouts.text.glances import is_blurred, is_drawn, smudge_by
from situ_agent.scouts.text.lines import Line, Reading, in_reading_order, legible_share

T = TypeVar("T")

_MOST_VIEWS = 5
_COVERED = 0.9
"""Proposals are shown until they hold this share of the scout's belief: often one is enough."""
_LEAST_SCORE = 0.1
"""Under this, a page lacks the answer more often than the best proposal has it."""
_ABOUT_LOOKS, _ABOUT_TEXT = 0.25, 0.6
"""Of the chance that a question asks for text. Few that do are under the first, and few others over both."""
_TEXT_SHARE, _WELL_READ = 0.01, 0.85
"""Text covers more of a page than this. With a smaller share of it legible, missing text proves nothing."""
_FEW_LINES = 8
"""A card or a ticket has no labels to match, and so little text that the model can be shown it all."""
_SURROUNDINGS = 30, 14
"""In line heights: the width and height of a window around a value."""


class _Text(NamedTuple):
    """What is known of the image's text and the question. The defaults are for a user's own scout."""

    is_asked_for: float = 1.0
    is_in_photo: bool = False
    is_sparse: bool = False
    is_well_read: bool = False
    lines: Sequence[Line] = ()

    @property
    def is_page(self) -> bool:
        return self.is_well_read and not self.is_in_photo and not self.is_sparse


@action
async def read(view: View, scene: Scene) -> Sequence[View | Verdict]:
    """Find the value that the question asks for in the image's text, and show it with only its labels."""
    if not scene.has_scouts(text=True):
        raise Skipped("No scout that reads text is on.")
    scout, plan = text_scout(scene), scene.plan
    text = await _survey(scout, scene) if scout else _Text()
    is_detail = plan.kind == "detail" or plan.is_doubtful
    # A large model may yet find what the scout's words missed. A small one would make something up.
    is_last_resort = scene.family.is_small and is_detail and not scene.question.options
    proposals = await _proposals(view, text, scene)
    if plan.kind == "count":  # A page may state it, as an invoice does a quantity.
        proposals = [each for each in proposals[:1] if _is_labelled(each) and each.text[-1].isdigit()]
    is_copied = text.is_asked_for >= _ABOUT_LOOKS
    is_final = is_last_resort and text.is_page and is_copied
    if not proposals or proposals[0].score < (_LEAST_SCORE if text.is_page and is_detail else SURE_SCORE):
        if scout and text.is_in_photo and is_last_resort:
            return await read_signs(await _close_ups(view, scene), scout, scene)
        if not (is_final and len(text.lines) <= _FEW_LINES):
            raise (NotFound if is_final else Skipped)("No text in the image answers the question.")
        proposals = [_all_of_it(text.lines)]
    scene.report([proposals[0].box])
    if plan.kind == "where" and _is_the_thing_named(proposals[0], scene):
        return [_placed(view, proposals[0], scene)]
    found = await _values(view, _likeliest(proposals), scene, is_copied=is_copied)
    is_document = scout is not None and text.is_well_read and not text.is_sparse
    from_page = await read_whole_page(view, proposals, scene) if is_last_resort and is_document else []
    return [_as_best_guess(found[0]) if is_final else found[0], *found[1:], *from_page]


async def _proposals(view: View, text: _Text, scene: Scene) -> list[Proposal]:
    """In a street or on a shelf, a line's words say little about where it is, unless it has a label."""
    if text.is_in_photo and text.is_sparse:
        return []
    proposed = await _scouted(scene.propose(scene.question.text, text=True), scene)
    is_among_things = text.is_in_photo and not text.is_well_read
    return [each for each in proposed if view.shows(each.box) and (_is_labelled(each) or not is_among_things)]


async def _close_ups(view: View, scene: Scene) -> list[View]:
    if scene.reason_not_to_search():
        return [view.replace(support=TUNING.sure_support, evidence=(view.bounds,))]
    try:
        return [each for each in await zoom(view, scene) if isinstance(each, View)]
    except NotFound:
        return []


async def _survey(scout: TextScout, scene: Scene) -> _Text:
    """Runs OCR if that may pay.

    Raises:
        Skipped: It would not.
        Unreadable: The image is blurred, or the value by a label that the question names.
    """
    image, question = pixels_of(scene), scene.question.text
    is_in_photo = not image.photo.pdf and not await in_scout_thread(lambda: is_drawn(image))
    is_asked_for = await in_scout_thread(lambda: scout.asks_for_text(question))
    if is_in_photo and is_asked_for < _ABOUT_TEXT:
        raise Skipped("The question is not about text, and the image is a photo.")
    index = await _scouted(text_index(scout, scene), scene)
    is_blank = is_asked_for >= _ABOUT_TEXT and not any(line.is_legible for line in index.lines)
    if is_blank and scene.family.is_small and await in_scout_thread(lambda: is_blurred(image)):
        raise Unreadable("The image is too blurred to read.")
    is_sparse = sum(line.box.area for line in index.lines) < _TEXT_SHARE * scene.image.area
    label = None if is_in_photo and is_sparse else await in_scout_thread(lambda: index.named_by(question))
    if label and (smudge := await in_scout_thread(lambda: smudge_by(label.box, image, index.lines))):
        scene.report([smudge])
        raise Unreadable("The value was found, but it is too blurred to read.")
    return _Text(is_asked_for, is_in_photo, is_sparse, legible_share(index.lines) >= _WELL_READ, index.lines)


async def _scouted(work: Coroutine[Any, Any, T], scene: Scene) -> T:
    try:
        return await scene.deadline.race(work, search=True)
    except TimedOut:
        raise
    except Exception as error:  # A scout may be anyone's code, and the other paths can do without it.
        scene.note_incomplete_search(cause := f"A scout failed: {type(error).__name__}: {error}")
        raise Skipped(cause) from error


def _as_best_guess(found: View | Verdict) -> View | Verdict:
    """A weak match on a page still beats a small model's search, so it ends the question, as `unsure`."""
    if isinstance(found, View) or (found.view.support or 0.0) >= SURE_SCORE:
        return found
    doubt = found.doubt or NO_CLEAR_MATCH
    return Verdict(view=found.view.replace(support=SURE_SCORE), samples=found.samples, doubt=doubt)


def _all_of_it(lines: Iterable[Line]) -> Reading:
    ordered = in_reading_order(lines)
    text, boxes = " ".join(line.text for line in ordered), tuple(line.box for line in ordered)
    return Reading(Box.union(boxes), _LEAST_SCORE, boxes, text, value=text)


def _is_labelled(proposal: Proposal) -> bool:
    return isinstance(proposal, Reading) and bool(proposal.label)


def _is_the_thing_named(proposal: Proposal, scene: Scene) -> bool:
    """True for the button in "Where is Save?", and false for the city in "Where was she born?"."""
    if not isinstance(proposal, Reading) or not proposal.label:
        return True
    asked = set(words_of(scene.question.text))
    return len(asked & set(words_of(proposal.value))) > len(asked & set(words_of(proposal.label)))


def _likeliest(proposals: list[Proposal]) -> list[Proposal]:
    *before, total = accumulate((each.score for each in proposals), initial=0.0)
    return [p for p, held in zip(proposals, before, strict=True) if held < _COVERED * total][:_MOST_VIEWS]


def _view_of(whole: View, proposal: Proposal) -> View:
    regions = proposal.regions or [proposal.box.padded(proposal.box.height)]
    return whole.compose(regions, zoom=2).replace(
        detail="close", support=proposal.score, scout_score=proposal.score, evidence=(proposal.box,)
    )


def _placed(whole: View, proposal: Proposal, scene: Scene) -> View | Verdict:
    place = place_in_words(proposal.box, scene.image.bounds)
    shown = whole.draw([proposal.box]).replace(
        support=proposal.score, scout_score=proposal.score, evidence=(proposal.box,)
    )
    return stated(shown, place, prompt("placed", name="text", place=place), scene)


async def _values(
    whole: View, proposals: list[Proposal], scene: Scene, *, is_copied: bool
) -> list[View | Verdict]:
    """`is_copied` is false where the question is about how the text looks, and not what it says."""
    views = [_view_of(whole, each) for each in proposals]
    wider = []
    if not scene.family.is_small:
        # A second value in view misleads a small model, but lets a large one mend the scout's mistake.
        best = proposals[0].box
        window = best.resized(*(side * best.height for side in _SURROUNDINGS), inside=whole.bounds)
        wider = [whole.compose([window, *views[0].regions]).replace(detail="close", evidence=(best,))]
    if scene.question.options or not is_copied:
        return [*(with_hint(v, p.text, scene) for v, p in zip(views, proposals, strict=True)), *wider]
    readings = [p if isinstance(p, Reading) else Reading(**vars(p), value=p.text) for p in proposals]
    return [*await answered(map(read_value, views, readings, [scene] * len(views))), *wider]
