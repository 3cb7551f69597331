"""Asking one question of each image, and writing each answer as it comes."""

import asyncio
import os
from collections.abc import Callable, Sequence
from pathlib import Path

from situ_agent.background import run_sync
from situ_agent.batch.asking import Asker
from situ_agent.batch.lines import Line
from situ_agent.batch.output import opened, version_of
from situ_agent.batch.settings import settings_of
from situ_agent.batch.sources import images_in
from situ_agent.errors import InputError, SituError
from situ_agent.imaging import Photo
from situ_agent.question import Question
from situ_agent.situ import Situ


def ask_each(
    situ: Situ,
    source: str | os.PathLike[str],
    question: str,
    out: str | os.PathLike[str],
    *,
    options: Sequence[str] | None = None,
    page: int | None = None,
    concurrency: int = 8,
    on_line: Callable[[Line, int], None] = lambda line, total: None,
) -> list[Line]:
    """Ask one question of many images, or resume doing so.

    Args:
        situ: The model and the method.
        source: A folder, a text file with one path a line, or a table with the column `image`.
        question: What to ask of each image.
        out: A `.jsonl` or `.csv` file. Images that it answers are not asked again, unless they changed.
        options: The possible answers, for a multiple-choice question.
        page: Which page of each PDF to read, from 1.
        concurrency: Images at a time, on a served model.
        on_line: Called with each image's line, new or kept, and the number of images.

    Returns:
        A line for each image, in the source's order. One that could not be answered has an `error`.

    Raises:
        SituError: The question or the source cannot be used, `out` holds something else, or the model
            answers nothing.

    Example:
        lines = ask_each(Situ(), "receipts", "What is the total?", "totals.csv")
    """
    Question.checked(question, options)
    images, asker = images_in(Path(source)), Asker(situ, concurrency)
    run_sync(asker.connect())
    asked = {"question": question, "options": list(options or ()), "page": page}
    settings = settings_of(situ, is_connected=not asker.outage) | asked
    del settings["timeout"]  # So that images that ran out of time can be given more.
    writing = asyncio.Lock()

    async def line_for(image: Path) -> Line:
        try:
            photo = await asyncio.to_thread(Photo.open, image)
        except InputError as error:
            return Line(str(image), error=str(error))
        outcome = await asker.ask([photo], question, options, page=page if photo.has_pages else None)
        return (
            Line(str(image), error=str(outcome))
            if isinstance(outcome, SituError)
            else Line.of(str(image), outcome)
        )

    with opened(Path(out), settings) as output:
        if asker.outage and output.is_new:
            raise asker.outage
        output.drop_unfinished(images)
        lines: dict[Path, Line] = {}

        async def work(image: Path) -> None:
            if not (line := output.line_of(image)):
                version = await asyncio.to_thread(version_of, image)
                line = await line_for(image)
                async with writing:
                    await asyncio.to_thread(output.add, image, version, line)
            lines[image] = line
            on_line(line, len(images))

        run_sync(asker.for_each(iter(images), work))
        output.rewrite(images)
    return [lines[image] for image in images]
