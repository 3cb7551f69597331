"""Asking a data set's questions, several at a time, and recording each result as it comes."""

import asyncio
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from situ_agent.background import run_sync
from situ_agent.batch.asking import Asker, has_failed_path
from situ_agent.batch.settings import settings_of
from situ_agent.errors import InputError, SituError
from situ_agent.evaluation import store
from situ_agent.evaluation.datasets import Dataset
from situ_agent.evaluation.layouts import Case
from situ_agent.evaluation.page import write_report
from situ_agent.evaluation.scoring import is_accepted
from situ_agent.evaluation.store import Record, Store
from situ_agent.evaluation.summary import Summary, summarise
from situ_agent.imaging import Photo, Renderer
from situ_agent.results import Result
from situ_agent.situ import Situ

_VIEW_SIDE = 240

OnRecord = Callable[[Record, int | None], None]


def evaluate(
    situ: Situ,
    dataset: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    limit: int | None = None,
    seed: int = 0,
    concurrency: int = 8,
    on_record: OnRecord = lambda record, total: None,
) -> Summary:
    """Run or resume an evaluation, and write its `summary.json` and `report.html`.

    Args:
        situ: The model and the method to measure.
        dataset: A file, a folder, or the name of a published data set.
        out: The run's folder. Rows that it holds are not asked again, unless they failed.
        limit: Use only this many rows, from the first.
        seed: For V*'s option order and the random selector.
        concurrency: Questions at a time, on a served model.
        on_record: Called with each record, and the number of rows if that is known.

    Returns:
        The run's figures.

    Raises:
        SituError: The data set cannot be read, `out` holds something else, or the model answers nothing.

    Example:
        print(evaluate(Situ(), "cases.jsonl", "runs/mine").accuracy)
    """
    cases, folder, asker = Dataset(os.fspath(dataset), seed), Path(out), Asker(situ, concurrency)
    run_sync(asker.connect())
    settings = settings_of(situ, is_connected=not asker.outage) | {"layout": cases.layout.name, "seed": seed}
    with store.opened(folder, settings) as stored:
        if asker.outage and not stored.records:
            raise asker.outage
        total = min(filter(None, (cases.count(), limit)), default=None)
        run, records = _Run(asker, stored), []

        async def work(numbered: tuple[int, Case]) -> None:
            records.append(await run.record_of(*numbered))
            on_record(records[-1], total)

        run_sync(asker.for_each(enumerate(islice(cases, limit), 1), work))
        records.sort(key=lambda record: record.row)
        summary = summarise(records, stored.settings, situ.selector)
        write_report(folder, summary, records)
    return summary


class _Run:
    def __init__(self, asker: Asker, stored: Store) -> None:
        self._asker, self._store = asker, stored
        self._writing = asyncio.Lock()

    async def record_of(self, row: int, case: Case) -> Record:
        fingerprint = await asyncio.to_thread(lambda: case.fingerprint)
        known, folder = self._store.records.get(row), self._store.folder
        if known and not known.is_bad_row:
            if known.fingerprint != fingerprint or await asyncio.to_thread(_has_other_images, case, known):
                raise InputError(
                    f"{folder} holds a run on a different data set: row {row} was {known.id}, "
                    "and has changed. Use another --out."
                )
            if self._asker.outage or (known.result and not has_failed_path(known.result)):
                return known
        if self._store.is_read_only:
            if known:
                return known
            raise InputError(
                f"{folder} holds an unfinished run of an earlier release, whose paths answered differently, "
                f"so it cannot be resumed. Use another --out; `situ report {folder}` prints its tables."
            )
        record = Record(
            row=row,
            fingerprint=fingerprint,
            id=case.id,
            kind=case.kind,
            question=case.question,
            options=list(case.options),
            expected=case.answer,
            accept=list(case.accept),
            history=list(case.history),
            boxes=list(case.boxes),
        )
        views = await self._fill(record, case)
        if known and known.result and not record.result:
            return known
        if record != known:
            async with self._writing:
                await asyncio.to_thread(self._store.add, record, views)
        return record

    async def _fill(self, record: Record, case: Case) -> dict[int, bytes]:
        """Put the outcome in `record`, and return the views to keep."""
        try:
            if case.error:
                raise InputError(case.error)
            photos = await asyncio.to_thread(_photos, case)
        except InputError as error:
            record.error, record.is_bad_row = str(error), True
            return {}
        record.image = _key(photos)
        # Some published rows repeat a wrong option.
        options = list(dict.fromkeys(case.options))
        outcome = await self._asker.ask(photos, case.question, options, history=case.history, page=case.page)
        if isinstance(outcome, SituError):
            record.error, record.is_bad_row = str(outcome), isinstance(outcome, InputError)
            return {}
        record.result = Result.model_validate(outcome.model_dump())  # Without the photos that it holds.
        is_not_shown = record.expected is None
        record.correct = (
            outcome.status == "not_found" if is_not_shown else is_accepted(outcome.answer, record)
        )
        return {} if record.correct else await asyncio.to_thread(_views, photos, outcome)


def _photos(case: Case) -> list[Photo]:
    return [Photo.open(image) for image in case.images]


def _key(photos: Sequence[Photo]) -> str:
    return "+".join(photo.key for photo in photos)


def _has_other_images(case: Case, known: Record) -> bool:
    """Whether a file has changed. One that has gone since is no reason to withhold the tables."""
    with suppress(InputError):
        return any(isinstance(image, Path) for image in case.images) and _key(_photos(case)) != known.image
    return False


def _views(photos: Sequence[Photo], result: Result) -> dict[int, bytes]:
    thumbnails, renderers = {}, {}
    for index, candidate in enumerate(result.candidates):
        if view := candidate.view:
            photo = photos[candidate.image]
            # Renderers share decoded pixels for as long as one of them is kept.
            renderers[view.image] = Renderer(photo.at_page(view.page) if view.page else photo)
            thumbnails[index] = renderers[view.image].thumbnail(view, _VIEW_SIDE)
    return thumbnails
