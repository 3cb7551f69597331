"""The result of a question and the candidates behind it."""

from typing import Any, Literal, Self

from pydantic import BaseModel, Field, PrivateAttr

from situ_agent.errors import Status
from situ_agent.imaging import Box, ImageInput, Photo, Renderer, Size, View
from situ_agent.results.plan import Plan

ResultStatus = Literal["answered", "unsure", "not_found"]
_LEAST_MARGIN = 96


class Token(BaseModel):
    text: str
    logprob: float
    entropy: float
    """Shannon entropy of the five likeliest tokens at this position, in nats."""
    filler: bool = False
    """True for "Answer:", punctuation and words that only echo the question."""


class Sample(BaseModel):
    """One usable reply to one view, without its reasoning and its end token."""

    answer: str
    choice: str | None = None
    uncertainty: float
    tokens: list[Token]
    is_checked: bool = True
    """False for a wordy reply that may be a refusal. It is chosen only if no other view has an answer."""


class Candidate(BaseModel):
    """One view's answer, or the reason that a path has none. A path may yield several."""

    path: str
    status: Status
    answer: str | None = None
    choice: str | None = None
    uncertainty: float | None = None
    support: float | None = None
    """From 0 to 1: how well the view is known to show what the question needs."""
    image: int = 0
    """Which of the images it looked at, from 0."""
    page: int | None = None
    """Which page of a PDF, from 1."""
    part: int = 0
    """Which of the plan's questions it answers, from 0."""
    rank: int | None = None
    """1 for the selected candidate; None where there is no answer."""
    boxes: list[Box] = []
    """What the path located."""
    error: str | None = None
    doubt: str | None = None
    """Why a result that rests on this view is `unsure`, however high its confidence."""
    retryable: bool = False
    """True where the server was down or overloaded, so asking again may help."""
    image_tokens: int = 0
    """The distinct image tokens that its path had used, shared ones included."""
    view: View | None = None
    samples: list[Sample] = Field(default=[], repr=False)
    """The first is the one that the candidate reports."""

    def led_by(self, sample: Sample) -> Self:
        """The same candidate, reporting another of its samples."""
        others = [other for other in self.samples if other is not sample]
        reported = sample.model_dump(include={"answer", "choice", "uncertainty"})
        return self.model_copy(update={**reported, "samples": [sample, *others]})


class Usage(BaseModel):
    requests: int = 0
    prompt_tokens: int = 0
    completion_tokens: int = 0
    image_tokens: int = 0
    """Each distinct image counted once: what a server with a prefix cache has to encode."""
    seconds: float = 0.0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(**{name: value + getattr(other, name) for name, value in self})


class Result(BaseModel):
    """What a question gives back. Check `status` before you use `answer`.

    Example:
        if result.status == "answered":
            print(result.answer, result.evidence)
    """

    answer: str
    """The short best guess, whatever the status. With options, the chosen one's text."""
    choice: str | None = None
    uncertainty: float
    confidence: float
    """From 0 to 1: an estimate of the chance that the answer is right."""
    status: ResultStatus = "answered"
    """`unsure` if the confidence is under `min_confidence`; `not_found` if a search did not see the thing."""
    reason: str | None = None
    """Why the status is not `answered`."""
    path: str
    evidence: list[Box] = []
    image: int = 0
    """Which of the images answered, from 0."""
    page: int | None = None
    """Which page of a PDF answered, from 1."""
    image_size: Size
    plan: Plan | None = None
    """How the question was understood. None under `paper` and the baselines, which make no plan."""
    parts: list["Result"] = Field(default=[], repr=False)
    """Where several questions were asked at once, the result of each."""
    model: str = ""
    preset: str = ""
    notes: list[str] = []
    """What the reader should know, such as that only the first of several frames was used."""
    candidates: list[Candidate] = Field(default=[], repr=False)
    usage: Usage = Field(default_factory=Usage)

    # Kept out of the JSON, which goes into checkpoints and traces; `ask` sets them for the report.
    _photo: Photo | None = PrivateAttr(default=None)
    _question: str = PrivateAttr(default="")

    @property
    def is_small_talk(self) -> bool:
        """Whether the turn had no question about an image."""
        return self.plan is not None and self.plan.kind == "chat"

    def about(self, image: ImageInput, question: str) -> Self:
        """Attach the image and question, so that the result can show its views."""
        self._photo, self._question = Photo.open(image), question
        return self

    def evidence_jpeg(self, long_side: int = 1024) -> bytes | None:
        """The evidence, framed, with its surroundings. None without evidence, or without `ask` or `about`."""
        if not self.evidence or not self._photo:
            return None
        photo = self._photo.at_page(self.page) if self.page else self._photo
        union = Box.union(self.evidence)
        view = photo.view.crop(union.padded(max(union.long_side // 2, _LEAST_MARGIN))).draw(self.evidence)
        return Renderer(photo).thumbnail(view, long_side, quality=85)

    def to_html(self) -> str:
        """One self-contained page. It has pictures if the result came from `ask`, or after `about`."""
        return self._html("result.html")

    def _repr_html_(self) -> str:
        return self._html("notebook.html")

    def _html(self, template: str) -> str:
        from situ_agent.reports.page import result_html

        return result_html(self, self._photo, self._question, template)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Result) and self.__dict__ == other.__dict__

    def __getstate__(self) -> dict[Any, Any]:
        """A pickle leaves the image behind, as the JSON does."""
        return super().__getstate__() | {
            "__pydantic_private__": {"_photo": None, "_question": self._question}
        }
