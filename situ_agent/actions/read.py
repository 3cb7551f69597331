from collections.abc import Awaitable, Iterable, Sequence
from itertools import accumulate

from situ_agent.background import all_of
from situ_agent.errors import NotFound, SituError, Skipped, TimedOut, Unreadable, Unusable
from situ_agent.imaging import View
from situ_agent.perception.action import Verdict, action
from situ_agent.perception.scene import Scene
from situ_agent.perception.search import find_each
from situ_agent.perception.spatial import place_in_words
from situ_agent.perception.stating import stated
from situ_agent.perception.text import pixels_of, read_value, text_index, text_scout, with_hint
from situ_agent.prompting import prompt
from situ_agent.scouts import Proposal
from situ_agent.scouts.indexes import in_scout_thread
from situ_agent.scouts.text import TextScout
from situ_agent.scouts.text.glances import is_drawn, smudge_by
from situ_agent.scouts.text.lines import Reading, in_reading_order, legible_share

_MOST_VIEWS = 5
_COVERED = 0.9
"""Proposals are shown until they hold this share of the scout's belief: often one is enough."""
_LEAST_SCORE = 0.1
"""Under this, the best proposal is right less often than the page lacks the answer."""
_SURE_SCORE = 0.4
"""What it takes where the answer is seldom in the text: in a photo, or for a count or a place."""
_ASKS_FOR_TEXT = 0.5
_ASKS_FOR_LOOKS = 0.25
_LINES_OF_A_PAGE, _WELL_READ = 4, 0.85
"""With fewer lines than this, or a smaller share of them legible, missing text proves nothing."""
_SIGNS = 2
_SURROUNDINGS = 30, 14
"""In line heights: the width and height of a window around a value."""


@action
async def read(view: View, scene: Scene) -> Sequence[View | Verdict]:
    """Find the value that the question asks for in the image's text, and show it with only its labels."""
    if not scene.has_scouts(text=True):
        raise Skipped("No scout that reads text is on.")
    image, scout, question = pixels_of(scene), text_scout(scene), scene.question.text
    is_page = not scout or bool(image.photo.pdf) or await in_scout_thread(lambda: is_drawn(image))
    about_text = await in_scout_thread(lambda: scout.asks_for_text(question)) if scout else 1.0
    if not is_page and about_text < _ASKS_FOR_TEXT:
        raise Skipped("The question is not about text, and the image is a photo.")

    proposals = [each for each in await _proposals(scene) if view.shows(each.box)]
    is_page = is_page and (not scout or await _is_readable_page(scout, scene))
    is_detail = scene.plan.kind == "detail" or scene.plan.is_doubtful
    if scene.plan.kind == "count":  # A page may state it, as an invoice does a quantity.
        proposals = [each for each in proposals[:1] if _is_labelled(each) and each.text[-1].isdigit()]
    if proposals and proposals[0].score >= (_LEAST_SCORE if is_page and is_detail else _SURE_SCORE):
        scene.report([proposals[0].box])
        if scene.plan.kind == "where" and not _is_labelled(proposals[0]):
            return [_placed(view, proposals[0], scene)]
        return await _values(view, _likeliest(proposals), scene, is_copied=about_text >= _ASKS_FOR_LOOKS)
    if about_text >= _ASKS_FOR_TEXT and is_detail and not scene.question.options:
        # A large model may yet find what the scout's words missed. A small one would make something up.
        if is_page and scene.family.is_small:
            raise NotFound("No text on the page answers the question.")
        if scout and not is_page:
            return await _signs(view, scout, scene)
    raise Skipped("No text in the image matches the question.")


async def _proposals(scene: Scene) -> list[Proposal]:
    try:
        return await scene.deadline.race(scene.propose(scene.question.text, text=True), search=True)
    except TimedOut:
        raise
    except Exception as error:  # A scout may be anyone's code, and the other paths can do without it.
        scene.note_incomplete_search(cause := f"A scout failed: {type(error).__name__}: {error}")
        raise Skipped(cause) from error


async def _is_readable_page(scout: TextScout, scene: Scene) -> bool:
    """Raises `Unreadable` if the question names a label whose value is blurred."""
    image = pixels_of(scene)
    index = await text_index(scout, scene)
    label = await in_scout_thread(lambda: index.named_by(scene.question.text))
    if label and (smudge := await in_scout_thread(lambda: smudge_by(label.box, image, index.lines))):
        scene.report([smudge])
        raise Unreadable("The value was found, but it is too blurred to read.")
    return len(index.lines) >= _LINES_OF_A_PAGE and legible_share(index.lines) >= _WELL_READ


def _is_labelled(proposal: Proposal) -> bool:
    return isinstance(proposal, Reading) and bool(proposal.label)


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
    return [*await _answered(map(read_value, views, readings, [scene] * len(views))), *wider]


async def _signs(whole: View, scout: TextScout, scene: Scene) -> list[Verdict]:
    """Text in a photo is too small for the index, so it is read where the search finds the thing."""
    (sightings,) = await find_each(scene, whole, (await scene.objects())[:1])

    async def read_sign(view: View) -> Verdict:
        found = await in_scout_thread(lambda: scout.read(pixels_of(scene), view.bounds))
        text = " ".join(line.text for line in in_reading_order(found) if line.is_legible)
        reading = Reading(view.bounds, 1.0, text=text, value=text, is_legible=bool(text))
        return await read_value(view, reading, scene)

    seen = [each for each in sightings if each.is_seen][:_SIGNS]
    if not seen:
        raise Skipped("The search saw nothing to read.")
    return await _answered(read_sign(s.view.replace(support=s.chance, evidence=(s.box,))) for s in seen)


async def _answered(readings: Iterable[Awaitable[Verdict]]) -> list[Verdict]:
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
