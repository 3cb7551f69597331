"""Asking a data set's questions, several at a time, and recording each result as it comes."""

import asyncio
import os
import time
from collections.abc import Callable
from contextlib import suppress
from itertools import islice
from pathlib import Path

from situ_agent.background import run_sync
from situ_agent.errors import InputError, SituError, Unavailable
from situ_agent.evaluation import store
from situ_agent.evaluation.datasets import Dataset
from situ_agent.evaluation.layouts import Case
from situ_agent.evaluation.page import write_page
from situ_agent.evaluation.scoring import is_right
from situ_agent.evaluation.store import Record, Settings, Store
from situ_agent.evaluation.summary import Summary, summarise
from situ_agent.imaging import Photo, Renderer
from situ_agent.models import Request
from situ_agent.results import Result
from situ_agent.selection import selector_name
from situ_agent.situ import Situ

OUTAGE_SECONDS = 600
"""How long to wait for a server to come back: a restart loads the weights again."""
_ATTEMPTS = 3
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
    """Run or resume an evaluation in `out`, and write its `summary.json` and `report.html`."""
    cases, folder = Dataset(os.fspath(dataset), seed), Path(out)
    outage = None
    try:
        if not situ.model.is_embedded:
            run_sync(situ.model.ready())
    except Unavailable as error:
        outage = error  # A finished run gives its tables without a server.
    settings = _settings(situ, cases, seed)
    if outage:
        del settings["family"]
        settings = {key: value for key, value in settings.items() if value != ""}
    with store.opened(folder, settings) as stored:
        total = min(filter(None, (cases.count(), limit)), default=None)
        run = _Run(situ, stored, outage, lambda record: on_record(record, total))
        records = run_sync(run.over(cases, limit, 1 if situ.model.is_embedded else concurrency))
        summary = summarise(records, stored.settings, situ.selector)
        (folder / "summary.json").write_text(summary.model_dump_json(indent=2), encoding="utf-8")
        write_page(folder, summary, records)
    return summary


def _settings(situ: Situ, cases: Dataset, seed: int) -> Settings:
    """Everything that changes an answer."""
    return {
        "layout": cases.layout.name,
        "model": situ.model.name,
        "weights": situ.model.root,
        "family": situ.model.chosen_family if situ.model.is_embedded else situ.model.family.name,
        "exact": getattr(situ.model, "exact", None),
        "preset": situ.preset.name,
        "paths": situ.preset.paths,
        "efforts": [repr(stage.effort) for stage in situ.preset.stages],
        "selector": selector_name(situ.selector),
        "budget": situ.budget,
        "timeout": situ.timeout,
        "seed": seed,
    }


class _Run:
    def __init__(
        self, situ: Situ, stored: Store, outage: Unavailable | None, report: Callable[[Record], None]
    ):
        self._situ, self._store, self._outage, self._report = situ, stored, outage, report
        self._writing = asyncio.Lock()

    async def over(self, cases: Dataset, limit: int | None, concurrency: int) -> list[Record]:
        rows = enumerate(islice(cases, limit), 1)
        reading = asyncio.Lock()
        done: list[Record] = []

        async def work() -> None:
            while True:
                async with reading:
                    row = await asyncio.to_thread(next, rows, None)
                if row is None:
                    return
                done.append(await self._record_of(*row))
                self._report(done[-1])

        try:
            async with asyncio.TaskGroup() as group:
                for _ in range(concurrency):
                    group.create_task(work())
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None
        return sorted(done, key=lambda record: record.row)

    async def _record_of(self, row: int, case: Case) -> Record:
        fingerprint = await asyncio.to_thread(lambda: case.fingerprint)
        known = self._store.records.get(row)
        # A bad row cost nothing and may have been mended, so it is read again.
        if known and not known.is_bad_row:
            if known.fingerprint != fingerprint or await asyncio.to_thread(_has_another_image, case, known):
                raise InputError(
                    f"{self._store.folder} holds a run on a different data set: row {row} was {known.id}, "
                    "and has changed. Use another --out."
                )
            return known
        record = Record(
            row=row,
            fingerprint=fingerprint,
            id=case.id,
            kind=case.kind,
            question=case.question,
            options=list(case.options),
            expected=case.answer,
            boxes=list(case.boxes),
        )
        views = await self._fill(record, case)
        if record != known:
            async with self._writing:
                await asyncio.to_thread(self._store.add, record, views)
        return record

    async def _fill(self, record: Record, case: Case) -> dict[int, bytes]:
        """Put the outcome in `record`, and return the views to keep."""
        try:
            if case.error:
                raise InputError(case.error)
            photo = await asyncio.to_thread(Photo.open, case.image)
        except InputError as error:
            record.error, record.is_bad_row = str(error), True
            return {}
        record.image = photo.key
        outcome = await self._ask(photo, case)
        if isinstance(outcome, SituError):
            record.error, record.is_bad_row = str(outcome), isinstance(outcome, InputError)
            return {}
        record.result = Result.model_validate(outcome.model_dump())  # Without the photo that it holds.
        record.correct = is_right(outcome.answer, case.answer, case.question, case.options)
        return {} if record.correct else await asyncio.to_thread(_views, photo, outcome)

    async def _ask(self, photo: Photo, case: Case) -> Result | SituError:
        """A failure counts against the question only if the server is well."""
        if self._outage:
            raise self._outage
        # Some published rows repeat a wrong option.
        options = list(dict.fromkeys(case.options))
        outcome: Result | SituError
        for _ in range(_ATTEMPTS):
            try:
                outcome = await self._situ.aask(photo, case.question, options)
            except InputError as error:
                return error
            except SituError as error:
                outcome = error
            if isinstance(outcome, Result) and not any(c.status == "failed" for c in outcome.candidates):
                break
            was_down = await self._wait_for_server()
            retryable = any(c.retryable for c in outcome.candidates) if isinstance(outcome, Result) else False
            if not (was_down or retryable or isinstance(outcome, Unavailable)):
                break
        return outcome

    async def _wait_for_server(self) -> bool:
        """Whether it had to wait. Raises if the model cannot answer anything, which ends the run."""
        model, started, was_down = self._situ.model, time.monotonic(), False
        while True:
            try:
                await model.ready()
                async with model.slots, asyncio.timeout(self._situ.model.default_timeout):
                    await model.complete(Request("Hello.", max_tokens=1))
                return was_down
            except (Unavailable, TimeoutError) as error:
                if time.monotonic() - started > OUTAGE_SECONDS:
                    reason = str(error) or "The server does not reply."
                    raise Unavailable(f"{reason} Run the same command again to resume.") from None
                was_down = True
                await asyncio.sleep(1)


def _has_another_image(case: Case, known: Record) -> bool:
    """An image that has gone since is no reason to withhold the tables."""
    with suppress(InputError):
        return isinstance(case.image, Path) and Photo.open(case.image).key != known.image
    return False


def _views(photo: Photo, result: Result) -> dict[int, bytes]:
    renderer = Renderer(photo)
    return {
        index: renderer.thumbnail(c.view, _VIEW_SIDE) for index, c in enumerate(result.candidates) if c.view
    }
