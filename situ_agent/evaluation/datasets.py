"""Finding a data set by name, folder or file, and streaming its cases."""

import json
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path

from situ_agent.batch.rows import TABLE_SUFFIXES, Row, missing_columns, read_rows
from situ_agent.errors import InputError
from situ_agent.evaluation.cells import label
from situ_agent.evaluation.layouts import Case, Layout, layout_with

PUBLISHED = {
    "vstar": ("craigwu/vstar_bench", ["direct_attributes/*", "relative_position/*"]),
    "hrbench-4k": ("DreamMr/HR-Bench", ["hr_bench_4k.parquet"]),
    "hrbench-8k": ("DreamMr/HR-Bench", ["hr_bench_8k.parquet"]),
    "mme-realworld": ("yifanzhang114/MME-RealWorld-Lmms-eval", ["data/*.parquet"]),
    "mme-realworld-lite": ("yifanzhang114/MME-RealWorld-lite-lmms-eval", ["data/*.parquet"]),
}
_VSTAR_FOLDERS = ("direct_attributes", "relative_position")
_ROWS_TO_RECOGNISE = 5
_NEEDED = "the columns image, question and answer"


class Dataset:
    def __init__(self, source: str | Path, seed: int = 0) -> None:
        self._seed = seed
        path = Path(source)
        if not path.exists() and str(source).lower() in PUBLISHED:
            path = _download(*PUBLISHED[str(source).lower()])
        if not path.exists():
            raise InputError(
                f"There is no data set {source}. Give a file, a folder or one of: {', '.join(PUBLISHED)}."
            )
        self._path = path
        self._folder = path if path.is_dir() else path.parent
        self.layout = self._recognise()

    def __iter__(self) -> Iterator[Case]:
        for number, row in enumerate(self._rows(), 1):
            case = self._case(row)
            yield case if case.id else replace(case, id=f"row {number}")

    def count(self, largest_bytes: int = 20 << 20) -> int | None:
        """For a progress bar. None where counting would mean reading gigabytes twice."""
        files = [] if self._vstar_folders() else self._files()
        return (
            sum(1 for _ in self._rows())
            if sum(file.stat().st_size for file in files) < largest_bytes
            else None
        )

    def _case(self, row: Row | InputError) -> Case:
        if isinstance(row, InputError):
            return Case("", error=str(row))
        try:
            return self.layout.read(row, self._folder, self._seed)
        except (InputError, ArithmeticError, LookupError, TypeError, ValueError) as error:
            reason = str(error) if isinstance(error, InputError) else f"The row is malformed: {error!r}."
            name, kind = label(row, "id", "index", "question_id"), label(row, "kind", "category")
            return Case(name, label(row, "question", "text"), kind=kind, error=reason)

    def _recognise(self) -> Layout:
        first = list(islice(self._rows(), _ROWS_TO_RECOGNISE))
        if not first:
            raise InputError(f"{self._path} holds no questions.")
        columns = {name for row in first if isinstance(row, dict) for name in row}
        if layout := layout_with(columns):
            return layout
        raise missing_columns(
            self._path, _NEEDED, ", ".join(sorted(name[:30] for name in columns)[:12]) or first[0]
        )

    def _vstar_folders(self) -> list[Path]:
        places = (self._path, *(self._path / name for name in _VSTAR_FOLDERS))
        return [place for place in places if place.name in _VSTAR_FOLDERS and place.is_dir()]

    def _files(self) -> list[Path]:
        if not self._path.is_dir():
            return [self._path]
        if shards := sorted(self._path.glob("data/[!.]*.parquet")):
            return shards
        tables = [f for f in self._path.glob("[!.]*") if f.suffix.lower() in TABLE_SUFFIXES]
        if len(tables) != 1:
            raise InputError(f"{self._path} holds {len(tables)} data set files. Name the one to use.")
        return tables

    def _rows(self) -> Iterator[Row | InputError]:
        if folders := self._vstar_folders():
            return chain.from_iterable(map(self._vstar_rows, folders))
        return chain.from_iterable(read_rows(file, layout_with, _NEEDED) for file in self._files())

    def _vstar_rows(self, folder: Path) -> Iterator[Row | InputError]:
        images = {file.stem: file for file in sorted(folder.iterdir()) if file.suffix != ".json"}
        for notes in sorted(folder.glob("[!.]*.json")):
            image = images.get(notes.stem, notes.with_suffix(".jpg")).relative_to(self._folder)
            try:
                fields = json.loads(notes.read_text(encoding="utf-8-sig"))
                yield fields | {"id": f"{folder.name}/{notes.stem}", "kind": folder.name, "image": str(image)}
            except (ValueError, TypeError):
                yield InputError(f"{notes.name} is not a JSON object.")


def _download(repository: str, patterns: list[str]) -> Path:
    try:
        import huggingface_hub
    except ModuleNotFoundError:
        raise InputError("Published data sets need situ-agent's [eval] extra.") from None
    try:
        folder = Path(
            huggingface_hub.snapshot_download(repository, repo_type="dataset", allow_patterns=patterns)
        )
    except Exception as error:
        raise InputError(
            f"Cannot download {repository} ({type(error).__name__}). Pass a local copy instead."
        ) from None
    return folder if "*" in patterns[0] else folder / patterns[0]
