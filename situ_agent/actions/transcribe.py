import math
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from situ_agent.background import all_of
from situ_agent.errors import NotFound, Unreadable, Unusable
from situ_agent.imaging import Box, View
from situ_agent.models import Completion, Request
from situ_agent.perception.action import Verdict, action
from situ_agent.perception.scene import Scene
from situ_agent.perception.search import find_each
from situ_agent.perception.text import pixels_of, reader_for, text_index, text_scout
from situ_agent.prompting import prompt
from situ_agent.replies.loops import loops
from situ_agent.results import Sample, Token
from situ_agent.scouts.indexes import in_scout_thread
from situ_agent.scouts.text import TextScout
from situ_agent.scouts.text.glances import is_drawn, panel_around
from situ_agent.scouts.text.lines import Line, legible_share, paragraph_of, rows
from situ_agent.scouts.text.settling import settled
from situ_agent.selection import token_entropy

MOST_TOKENS, MOST_TOKENS_OF_SMALL_MODEL = 2048, 192
"""The longest copy that the model is asked for. A small one loses its place long before a page ends."""
_REREAD_LINES = 4
"""Of the lines that OCR could not read, a small model is given this many: the largest."""
_WELL_READ = 0.9
_SURE_PLACE = 0.5
_MOST_OF_PAGE = 0.7
_SUPPORT = 0.9


@action
async def transcribe(view: View, scene: Scene) -> Verdict:
    """Copy out the text of the image, or of the part that the question names."""
    scout = text_scout(scene)
    if not scene.family.is_small:
        return await _by_model(view.replace(detail="full" if view.is_whole else "large"), scene)
    if scene.plan.targets and not await in_scout_thread(lambda: is_drawn(pixels_of(scene))):
        (sightings,) = await find_each(scene, view, scene.plan.targets[:1])
        view = sightings[0].view if sightings[0].is_seen else view
    if scout and (lines := await _lines(view, scout, scene)):
        return await _from_lines(view, lines, scene)
    verdict = await _by_model(view.replace(detail=view.detail or "large"), scene)
    return verdict.model_copy(
        update={"doubt": verdict.doubt or "A small model copied it, with no OCR to check by."}
    )


async def _by_model(view: View, scene: Scene) -> Verdict:
    """One request. A copy that runs on is cut, and not asked for again."""
    is_small = scene.family.is_small
    text = prompt("transcribe_small") if is_small else prompt("transcribe", question=scene.question.text)
    request = Request(text, max_tokens=MOST_TOKENS_OF_SMALL_MODEL if is_small else MOST_TOKENS)
    completion = (await scene.send("transcribe", request, [(view, view.detail or "large")])).completions[0]
    doubt = "The copy is incomplete: ask for a smaller part of the text." if completion.cut_off else None
    if loops(completion.text):
        completion, doubt = (
            _before_loop(completion),
            "The copy is incomplete: the model began to repeat itself.",
        )
    sample = await reader_for(scene).read(replace(completion, cut_off=False))
    return Verdict(view=view.replace(support=view.support or _SUPPORT), samples=[sample], doubt=doubt)


def _before_loop(completion: Completion) -> Completion:
    """The reply up to the first line that it says three times running."""
    lines = completion.text.splitlines()
    end = next((n + 1 for n in range(len(lines)) if lines[n : n + 3] == [lines[n]] * 3), len(lines) - 1)
    return replace(completion, text="\n".join(lines[:end]))


async def _lines(view: View, scout: TextScout, scene: Scene) -> list[Line]:
    """All the lines in view or, where the question clearly names some text, its panel or paragraph."""
    if not view.is_whole:
        return await in_scout_thread(lambda: scout.read(pixels_of(scene), view.bounds))
    index = await text_index(scout, scene)
    if not (target := " ".join(scene.plan.targets)):
        return index.lines
    named = await in_scout_thread(lambda: index.named_by(target))
    if not named and (found := await scene.propose(target, text=True)) and found[0].score >= _SURE_PLACE:
        named = Line(found[0].text, found[0].box)
    if not named:
        return index.lines
    panel = await in_scout_thread(lambda: panel_around(named.box, pixels_of(scene)))
    in_panel = [line for line in index.lines if panel.overlap(line.box) > line.box.area / 2]
    # Too much is better than too little, so a part counts only if it holds more than its heading.
    parts = (part for part in (in_panel, paragraph_of(named, index.lines)) if len(part) > 1)
    return next((part for part in parts if len(part) < _MOST_OF_PAGE * len(index.lines)), index.lines)


async def _from_lines(view: View, lines: Sequence[Line], scene: Scene) -> Verdict:
    """OCR's lines in reading order. The model reads those that OCR could not."""
    worded = [line for line in lines if line.is_legible or line.box.width > 1.5 * line.box.height]
    doubted = sorted((line for line in worded if not line.is_legible), key=lambda line: -line.box.area)
    copies = await all_of(_copy(view, line, scene) for line in doubted[:_REREAD_LINES])
    reread = {line: copy for line, copy in zip(doubted, copies, strict=False) if copy}
    texts = {line: line.text for line in worded}
    texts |= {line: settled(copy.answer, line.text) or copy.answer for line, copy in reread.items()}
    if not (text := "\n".join("\t".join(texts[line] for line in row) for row in rows(worded)).strip()):
        raise Unreadable("The image shows no text that can be read.")
    # All that is known of this answer's certainty is how sure OCR was.
    logprob = math.log(max(fmean(line.legibility for line in worded), 1e-6))
    token = Token(text=text, logprob=logprob, entropy=token_entropy([logprob]))
    sample = Sample(answer=text, uncertainty=token.entropy, tokens=[token])
    scene.report([bounds := Box.union(line.box for line in worded)])
    scene.notes.append(f"The text is from OCR or the PDF, and {len(reread)} of its lines from the model.")
    share = legible_share(worded)
    return Verdict(
        view=view.crop(bounds).replace(support=_SUPPORT * share, evidence=(bounds,)),
        samples=[sample],
        doubt=None if share >= _WELL_READ else "Part of the text is blurred, or in a script that OCR lacks.",
    )


async def _copy(whole: View, line: Line, scene: Scene) -> Sample | None:
    view = whole.crop(line.box.padded(line.box.height // 4))
    most = min(2 * line.box.width // line.box.height + 8, MOST_TOKENS_OF_SMALL_MODEL // 2)
    reply = await scene.send(
        "transcribe", Request(prompt("transcribe_small"), max_tokens=most), [(view, "close")]
    )
    try:
        return await reader_for(scene).read(reply.completions[0])
    except (NotFound, Unusable):
        return None
