"""A run's report: its summary, and a page of tables, plots and the wrong answers with their views."""

from collections.abc import Sequence
from pathlib import Path

from situ_agent.evaluation.store import REPORT, SUMMARY, Record, view_file
from situ_agent.evaluation.summary import Summary
from situ_agent.evaluation.tables import tables_of
from situ_agent.imaging import data_url
from situ_agent.reports.page import render_template

_MOST_WRONG_ANSWERS = 200


def write_report(folder: Path, summary: Summary, records: Sequence[Record]) -> None:
    def view(record: Record, candidate: int) -> str | None:
        file = view_file(folder, record.row, candidate)
        return data_url(file.read_bytes()) if file.exists() else None

    spent = summary.image_tokens_by_path
    by_cost = [(spent[path], accuracy, path) for path, accuracy in summary.by_path.items() if spent[path]]
    wrong = [record for record in records if not record.correct]
    page = render_template(
        "evaluation.html",
        summary=summary,
        tables=tables_of(summary),
        by_cost=[*by_cost, (summary.per_question["image_tokens"], summary.accuracy, "all paths")],
        by_confidence=[
            (each.confidence, each.accuracy, f"n={each.questions}") for each in summary.by_confidence
        ],
        by_uncertainty=[(each.uncertainty, each.accuracy, "") for each in summary.by_uncertainty],
        wrong=wrong[:_MOST_WRONG_ANSWERS],
        wrong_count=len(wrong),
        view=view,
    )
    (folder / SUMMARY).write_text(summary.model_dump_json(indent=2), encoding="utf-8")
    (folder / REPORT).write_text(page, encoding="utf-8")
