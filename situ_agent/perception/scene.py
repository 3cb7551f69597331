"""What actions share: the question, and the ways to ask the model about a view."""

from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field

from situ_agent.errors import Skipped, Unusable
from situ_agent.imaging import Box, Detail, Photo, View
from situ_agent.models import Family, Reply, Request
from situ_agent.perception import geometry, naming
from situ_agent.perception.caller import Caller, Shot
from situ_agent.perception.question import Question
from situ_agent.perception.search import Search, all_of
from situ_agent.perception.spatial import relation_in
from situ_agent.prompting import prompt
from situ_agent.replies.answers import spoken_part, yes_probability
from situ_agent.replies.boxes import parse_boxes
from situ_agent.results import Event, Located

UNVERIFIED_SUPPORT = 0.3
"""For a whole view, in which the thing is present but may be too small to see."""
_SURE_WHOLE_SUPPORT = 0.9
_SMALL_IMAGE_SIDE = 640
_ROOM_TO_THINK = 2048

Target = str | None
"""The name of a thing to look for; None looks for whatever the question asks about."""


@dataclass(frozen=True)
class Effort:
    """How hard a stage looks. The defaults are the `default` preset's."""

    samples: int = 1
    temperature: float = 0.7
    """Used only with several samples; one sample is greedy."""
    detail: Detail = "medium"
    """The size for a view that names none. The unchanged image is always sent at full size."""
    locate_detail: Detail = "overview"
    probe_detail: Detail = "probe"
    weighs_evidence: bool = True
    """Whether candidates get a support, and their entropy leaves filler out."""
    is_thorough: bool = True
    """False trusts the overview's boxes, where the model gives any, and sends close views alone."""
    beam: tuple[int, ...] = (3, 2, 1, 1, 1, 1)
    """In a search by probes, how many tiles of each level are opened."""


@dataclass
class PathRun:
    """What the running path has found and used."""

    name: str
    scene: "Scene"
    emit: Callable[[Event], None]
    boxes: list[Box] = field(default_factory=list)
    images: dict[object, int] = field(default_factory=dict)


current_path: ContextVar[PathRun] = ContextVar("current_path")


class Scene:
    """One for each question, outside the graph's state. Equal requests from its paths are sent once."""

    def __init__(self, question: Question, photo: Photo, caller: Caller) -> None:
        self.question, self.caller = question, caller
        self.image = photo.view
        self.effort = Effort()
        self.relation = relation_in(question)
        self.notes = [f"The file has {photo.frames} frames; only the first was used."] * (photo.frames > 1)

    @property
    def family(self) -> Family:
        return self.caller.model.family

    async def ask(self, view: View, text: str) -> str:
        """The model's reply to your own prompt about a view."""
        request = Request(text, max_tokens=_ROOM_TO_THINK if self.family.thinks else 256, logprobs=False)
        reply = await self.send("ask", request, [(view, view.detail or self.effort.locate_detail)])
        return spoken_part(reply.completions[0]).text

    async def objects(self) -> list[Target]:
        """What the question is about. Raises `Skipped` if that is the whole scene."""
        if names := (self.relation.names if self.relation else naming.names_by_wording(self.question)):
            return [*names]
        asked = " ".join(self.question.in_context.split())
        reply = await self.send("name_objects", naming.naming_request(asked), search=True)
        said = naming.read_names(spoken_part(reply.completions[0]).text)
        if said == [] and self.effort.weighs_evidence:
            raise Skipped("The question is about the whole scene.")
        return [name for name in said or () if naming.is_from(name, asked)] or [None]

    async def probe(self, view: View, target: Target, detail: Detail | None = None) -> float:
        """P(yes) that the view shows the target, from one token's logprobs."""
        text = (
            prompt("probe", name=target)
            if target
            else prompt("probe_question", question=self.question.in_context)
        )
        shots = [(view, detail or view.detail or self.effort.probe_detail)]
        # A model that reasons first gets to its yes or no later.
        for allowance in (1, _ROOM_TO_THINK if self.family.tile is None else 8):
            reply = await self.send("probe", Request(text, max_tokens=allowance), shots, search=True)
            if (chance := yes_probability(spoken_part(reply.completions[0]))) is not None:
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

    async def boxes(self, view: View, target: Target, detail: Detail) -> list[Box]:
        """The model's own boxes. Only for a family that gives them."""
        text = (
            prompt("locate_object", name=target)
            if target
            else prompt("locate", question=self.question.in_context)
        )
        request = Request(text, max_tokens=_ROOM_TO_THINK if self.family.thinks else 512, logprobs=False)
        reply = await self.send("locate", request, [(view, detail)], search=True)
        assert reply.frame
        width, height = reply.frame
        on_frame = [
            self.family.to_pixels(box, reply.frame)
            for box in parse_boxes(reply.completions[0].text).or_raise()
        ]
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

    def search(self, view: View) -> Search:
        return Search(self, view)

    def report(self, boxes: Iterable[Box]) -> None:
        """Record boxes as what the running path located."""
        path, found = current_path.get(None), list(boxes)
        if path and found and found != path.boxes:
            path.boxes = found
            path.emit(Located(path=path.name, boxes=found))

    def reason_not_to_search(self) -> str | None:
        if self.question.needs_whole_image:
            return "The question needs the whole image."
        if self.question.asks_if_present and not self.family.boxes:
            return "Among dozens of probes, one would say yes by mistake, and no box can check it."
        if max(self.image.size) <= _SMALL_IMAGE_SIDE:
            return "The image is small enough to see whole."
        return None

    def known_support(self, view: View) -> float | None:
        """The view's support, as far as it is known without asking the model."""
        if view.support is not None or not self.effort.weighs_evidence:
            return view.support
        if not view.is_whole:
            return 0.0 if self.question.accepts_absence else UNVERIFIED_SUPPORT / 2
        # Counting and "is there" turn on small things, which only the full size can rule out.
        suffices = self.question.is_about_scene or max(self.image.size) <= _SMALL_IMAGE_SIDE
        rules_out = view == self.image and self.question.accepts_absence
        return _SURE_WHOLE_SUPPORT if suffices or rules_out else UNVERIFIED_SUPPORT

    async def support(self, view: View) -> float | None:
        """A crop that no search vouches for is probed. That costs no new image: it is the one answered."""
        known = self.known_support(view)
        if view.support is not None or view.is_whole or not known:
            return known
        detail = view.detail or self.effort.detail
        return 0.5 * min(await all_of(self.probe(view, target, detail) for target in await self.objects()))

    async def send(
        self, name: str, request: Request, shots: Sequence[Shot] = (), *, search: bool = False
    ) -> Reply:
        sizes = [self.caller.size_for(*shot) for shot in shots]
        reply = await self.caller.send(name, request, shots, search=search)
        if path := current_path.get(None):
            for (view, _), size in zip(shots, sizes, strict=True):
                path.images[view.pixel_key, size] = self.family.image_tokens(size)
        return reply
