"""What a plan comes down to: each of its questions, paired with each image or page to look at."""

import asyncio
import math
from dataclasses import dataclass, replace

from situ_agent.errors import InputError
from situ_agent.imaging import Photo
from situ_agent.question import Question
from situ_agent.results import Candidate, Plan
from situ_agent.scouts.pages import likely_pages
from situ_agent.workflow.run import NO_IMAGE, Run

MAX_QUESTION_PIXELS = 800_000_000
"""All of a question's images are decoded at once. This is sixteen photos from a 50 MP phone."""
_PAGES_ASKED = 2
"""The best page and its nearest rival. More would cost a long PDF over three times a short one."""
MAX_PAGES_SEARCHED = 8
"""Where the text cannot tell which page is meant, each page is searched, up to this many."""


@dataclass(frozen=True)
class Subject:
    part: int
    """Which of the plan's questions, from 0."""
    plan: Plan
    question: Question
    image: int
    number: int
    """What a reply calls the image: its place in the latest message, or else in the conversation, from 1."""
    photo: Photo
    notes: tuple[str, ...] = ()

    def made(self, candidate: Candidate) -> bool:
        return (candidate.part, candidate.image, candidate.page) == (self.part, self.image, self.photo.page)


def parts_of(plan: Plan) -> list[Plan]:
    return [] if plan.kind == "chat" else [plan, *plan.also]


async def subjects_of(plan: Plan, asked: Question, run: Run) -> list[Subject]:
    subjects = []
    for number, part in enumerate(parts_of(plan)):
        if not run.images.sources:
            raise InputError(NO_IMAGE)
        question = _reworded(asked, part, run, is_alone=not plan.also)
        indexes = [n - 1 for n in part.images if 0 < n <= len(run.images.sources)] or run.images.default
        first = run.images.default.start if set(indexes) <= set(run.images.default) else 0
        for index, opened in zip(indexes, await run.photos(indexes), strict=True):
            for photo, notes in await asyncio.to_thread(_pages, opened, part, asked.text, run.images.page):
                subjects.append(Subject(number, part, question, index, index - first + 1, photo, notes))
    if sum({s.photo.key: math.prod(s.photo.size) for s in subjects}.values()) > MAX_QUESTION_PIXELS:
        raise InputError(
            f"The images are over the limit of {MAX_QUESTION_PIXELS // 10**6} megapixels in all."
        )
    return subjects


def _reworded(asked: Question, plan: Plan, run: Run, *, is_alone: bool) -> Question:
    if plan.question == asked.text:
        return asked if plan.is_doubtful else replace(asked, history=())
    # The user's own words carry their language, but would mislead a small model, or a view of one image.
    helps = (
        is_alone and not plan.asks_which_image and not plan.images and not run.settings.model.family.is_small
    )
    return Question(plan.question, asked.options, as_asked=asked.text if helps else "")


def _pages(photo: Photo, plan: Plan, as_asked: str, page: int | None) -> list[tuple[Photo, tuple[str, ...]]]:
    if page or photo.pages == 1:
        unseen = photo.frames > 1 and not page
        return [(photo, (f"The file has {photo.frames} frames; only the first was used.",) * unseen)]
    # The plan is in English, and the file may be in the user's language.
    if ranked := likely_pages(photo, " ".join([as_asked, plan.question, *plan.targets])):
        scans = [n for n, text in enumerate(photo.pdf.texts() if photo.pdf else (), 1) if not text.strip()]
        notes = (f"{len(scans)} of the pages have no text layer, and were not searched.",) * bool(scans)
        return [(photo.at_page(number), notes) for number in ranked[:_PAGES_ASKED]]
    if plan.kind == "scene":
        return [(photo, (f"The file has {photo.pages} pages; only the first was used.",))]
    if photo.pages > MAX_PAGES_SEARCHED:
        raise InputError(
            f"The file's text does not tell which of its {photo.pages} pages is meant, and at most "
            f"{MAX_PAGES_SEARCHED} are searched. Name the page, with page= or --page."
        )
    shown = [n for n in range(1, photo.pages + 1) if not (photo.pdf and photo.pdf.is_blank(n))]
    return [(photo.at_page(number), ()) for number in shown or [1]]
