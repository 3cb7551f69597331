"""What an action is given: the question, its plan, and the ways to ask the model about a view."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from situ_agent.background import all_of
from situ_agent.errors import Unusable
from situ_agent.imaging import Box, Detail, View
from situ_agent.models import Family, Reply, Request
from situ_agent.perception import geometry, naming
from situ_agent.perception.deadline import Deadline
from situ_agent.perception.effort import Effort
from situ_agent.perception.sender import Sender, Shot
from situ_agent.perception.tuning import TUNING
from situ_agent.prompting import prompt
from situ_agent.question import Question
from situ_agent.replies.answers import spoken_part, yes_probability
from situ_agent.replies.boxes import WrittenBoxes, parse_boxes
from situ_agent.results import Plan
from situ_agent.scouts import Proposal, Scout, reads_text
from situ_agent.scouts.indexes import proposals

INCOMPLETE_SEARCH = "The search was incomplete."
_ROOM_TO_THINK = 2048
_ROOM_FOR_EVERY_BOX = 2048
"""Tokens for about 60 boxes."""

Target = str | None
"""The name of a thing to look for; None looks for whatever the question asks about."""


@dataclass
class Scene:
    """One path's view of one question about one image. Equal requests from several paths are sent once."""

    question: Question
    """What to answer: `text` stands alone where there is a plan, and `options` may be empty."""
    plan: Plan
    """The question's kind and targets. A preset that makes no plan has a doubtful one with no targets."""
    image: View
    """The whole image."""
    sender: Sender
    effort: Effort = field(default_factory=Effort)
    scouts: Sequence[Scout] = ()
    on_located: Callable[[list[Box]], None] = lambda boxes: None
    located: list[Box] = field(default_factory=list)
    """What the path last reported."""
    notes: list[str] = field(default_factory=list)
    """For `Result.notes`."""
    images_used: dict[str, int] = field(default_factory=dict)
    """The tokens of each distinct picture that the path has sent."""

    @property
    def family(self) -> Family:
        """What the model can do."""
        return self.sender.model.family

    @property
    def deadline(self) -> Deadline:
        return self.sender.deadline

    async def ask(self, view: View, text: str) -> str:
        """The model's reply to your own prompt about a view."""
        request = Request(text, max_tokens=_ROOM_TO_THINK if self.family.thinks else 256, logprobs=False)
        reply = await self.send("ask", request, [(view, view.detail or self.effort.locate_detail)])
        return spoken_part(reply.completions[0]).text

    async def objects(self) -> list[Target]:
        """What the question is about: the plan's targets or, under `paper`, what the model names."""
        if self.plan.targets or self.effort.weighs_evidence:
            return [*self.plan.targets] or [None]
        asked = " ".join(self.question.in_context.split())

        def names(reply: Reply) -> list[str] | None:
            return naming.read_names(spoken_part(reply.completions[0]).text)

        said = names(await self.send("name_objects", naming.naming_request(asked), share_if=names))
        return [name for name in said or () if naming.is_from(name, asked)] or [None]

    def has_scouts(self, *, text: bool = False) -> bool:
        """Whether any scout is on: one that reads `text`, or another."""
        return any(reads_text(scout) == text for scout in self.scouts)

    async def propose(self, words: str, *, text: bool = False) -> list[Proposal]:
        """The scouts' places for some words, best first: from those that read `text`, or from the others."""
        renderer = self.sender.renderers[self.image.image]
        asked = (proposals(scout, renderer, words) for scout in self.scouts if reads_text(scout) == text)
        return sorted((each for found in await all_of(asked) for each in found), key=lambda each: -each.score)

    async def probe(self, view: View, target: Target, detail: Detail | None = None) -> float:
        """P(yes) that the view shows the target, from one token's logprobs."""
        text = (
            prompt("probe", name=target)
            if target
            else prompt("probe_question", question=self.question.in_context)
        )
        shots = [(view, detail or view.detail or self.effort.probe_detail)]

        def chance_in(reply: Reply) -> float | None:
            return yes_probability(spoken_part(reply.completions[0]))

        # A model that reasons first gets to its yes or no later.
        for allowance in (1, _ROOM_TO_THINK if self.family.tile is None else 8):
            request = Request(text, max_tokens=allowance)
            reply = await self.send("probe", request, shots, share_if=lambda r: chance_in(r) is not None)
            if (chance := chance_in(reply)) is not None:
                return chance
        raise Unusable("The model answered a probe with neither yes nor no.")

    async def locate(self, view: View) -> list[Box]:
        """Boxes, in original pixels, around what the question mentions. Raises `NotFound` for none."""
        if self.family.boxes:
            boxes = await self.boxes(view, None, self.effort.locate_detail)
        else:
            boxes = await self.best_cells(view)
        self.report(boxes)
        return boxes

    async def boxes(self, view: View, target: Target, detail: Detail, *, every: bool = False) -> list[Box]:
        """The model's own boxes, around `every` such thing if asked. Only for a family that gives them."""
        text = self.family.locate_prompt(target, self.question.in_context)
        allowance = _ROOM_TO_THINK if self.family.thinks else 512
        if every:
            text, allowance = prompt("locate_every", locate=text), allowance + _ROOM_FOR_EVERY_BOX
        request = Request(text, max_tokens=allowance, logprobs=False)

        def written(reply: Reply) -> WrittenBoxes:
            return parse_boxes(reply.completions[0].text, y_first=self.family.boxes == "thousandths_y_first")

        reply = await self.send("locate", request, [(view, detail)], share_if=lambda r: any(written(r)))
        if every and reply.completions[0].cut_off:
            raise Unusable("The model's list of boxes was cut off.")
        if not reply.frame:
            raise Unusable(
                "The server does not report at what size the model saw the image, so its boxes cannot be "
                "placed. Have it return token usage, or pass family='unknown' to locate by probes."
            )
        width, height = reply.frame
        on_frame = [self.family.to_pixels(box, reply.frame) for box in written(reply).or_raise()]
        inside = [box for box in on_frame if box[0] < width and box[1] < height and box[2] > 0 and box[3] > 0]
        if not inside:
            raise Unusable("The model's boxes lie outside the image. Check the server with `situ check`.")
        return list(dict.fromkeys(view.to_original(box, reply.frame) for box in inside))

    async def best_cells(self, view: View) -> list[Box]:
        """For each object, the cell of the paper's grid that is likeliest to hold it."""
        cells = [cell for cell in geometry.paper_grid(view.bounds) if view.shows(cell)]

        async def best_for(target: Target) -> Box:
            chances = await all_of(
                self.probe(view.crop(c, zoom=1), target, self.effort.probe_detail) for c in cells
            )
            return cells[chances.index(max(chances))]

        best = list(dict.fromkeys(await all_of(map(best_for, await self.objects()))))
        self.report(best)
        return best

    def report(self, boxes: Iterable[Box]) -> None:
        """Record boxes as what the path located."""
        if (found := list(boxes)) and found != self.located:
            self.located = found
            self.on_located(found)

    def note_incomplete_search(self, cause: str) -> None:
        """Tell the reader. What such a search missed is then `unsure`, and never `not_found`."""
        self.notes.append(f"{INCOMPLETE_SEARCH} {cause}")

    @property
    def is_search_incomplete(self) -> bool:
        return any(note.startswith(INCOMPLETE_SEARCH) for note in self.notes)

    @property
    def is_small_image(self) -> bool:
        return max(self.image.size) <= TUNING.small_image_side

    @property
    def needs_whole_image(self) -> bool:
        """A crop would answer these surely and wrongly."""
        return self.plan.kind in ("scene", "count") and not self.plan.is_doubtful

    @property
    def accepts_absence(self) -> bool:
        """Whether "there is none" answers the question."""
        return self.plan.kind in ("presence", "count", "scene")

    def reason_not_to_search(self) -> str | None:
        if self.needs_whole_image:
            return "The question needs the whole image."
        if self.is_small_image:
            return "The image is small enough to see whole."
        return None

    def known_support(self, view: View) -> float | None:
        """The view's support, as far as it is known without asking the model."""
        if view.support is not None or not self.effort.weighs_evidence:
            return view.support
        if not view.is_whole:
            return 0.0 if self.accepts_absence else TUNING.unverified_support / 2
        suffices = self.plan.kind == "scene" or self.is_small_image
        return TUNING.sure_support if suffices else TUNING.unverified_support

    async def support(self, view: View) -> float | None:
        """A view that no search has checked is probed. That costs no new image: it is the one answered."""
        known = self.known_support(view)
        if view.support is not None or not known:
            return known
        if view.is_whole:
            # In one tile, a small model sees few things and guesses surely about the rest.
            is_one_tile = view.detail == "overview" and self.family.is_small
            if not is_one_tile or known == TUNING.sure_support or self.accepts_absence:
                return known
        detail = view.detail or self.effort.detail
        chance = min(await all_of(self.probe(view, target, detail) for target in await self.objects()))
        return chance * (known if view.is_whole else TUNING.second_best_support)

    async def send(
        self,
        name: str,
        request: Request,
        shots: Sequence[Shot] = (),
        *,
        share_if: Callable[[Reply], object] | None = None,
    ) -> Reply:
        """Any request, with these views as its pictures. See `Sender.send`."""
        used = self.sender.tokens_of([(view, self.sender.size_for(view, detail)) for view, detail in shots])
        reply = await self.sender.send(name, request, shots, share_if=share_if)
        self.images_used |= used
        return reply
