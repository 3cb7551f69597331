"""A summary as tables of text, for the terminal and the page alike."""

from typing import NamedTuple

from situ_agent.evaluation.summary import Figure, Interval, Summary

_MOST_KIND_COLUMNS = 6


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]


def _percent(share: float, interval: Interval | None = None, sign: str = "") -> str:
    spread = f" ({interval[0] * 100:.0f} to {interval[1] * 100:.0f})" if interval else ""
    return f"{share * 100:{sign}.1f}{spread}"


def tables_of(summary: Summary) -> list[Table]:
    gain, cost = summary.gain_over_direct, summary.per_question
    headline = {
        "Questions": str(summary.questions),
        "Bad rows or no answer": str(summary.errors),
        "Accuracy, %": _percent(summary.accuracy, summary.interval),
        "Gain over direct, points": gain and _percent(gain.value, gain.interval, "+"),
        "Any path was right, %": _percent(summary.ceiling.value, summary.ceiling.interval),
        "Target located, %": None if summary.locate_hit_rate is None else _percent(summary.locate_hit_rate),
        "AUROC of confidence": None
        if summary.confidence_auroc is None
        else f"{summary.confidence_auroc:.2f}",
        "Distinct image tokens a question": f"{cost['image_tokens']:,.0f}",
        "Prompt tokens a question": f"{cost['prompt_tokens']:,.0f}",
        "Generated tokens a question": f"{cost['completion_tokens']:,.0f}",
        "Seconds a question": f"{cost['seconds']:.1f}",
    }
    kinds = list(summary.by_kind) if len(summary.by_kind) <= _MOST_KIND_COLUMNS else []

    def table(title: str, name: str, figures: dict[str, Figure], columns: list[str]) -> Table:
        rows = [
            [label, _percent(each.value, each.interval), *(_percent(each.by_kind[kind]) for kind in columns)]
            for label, each in figures.items()
        ]
        return Table(title, [name, "% right (95% interval)", *columns], rows)

    added = {
        f"{'+ ' * bool(at)}{path}": each for at, (path, each) in enumerate(summary.as_paths_are_added.items())
    }
    tables = [
        Table(
            "Overall",
            ["figure", "value (95% interval)"],
            [[name, value] for name, value in headline.items() if value],
        ),
        table("By sub-task", "sub-task", summary.kinds, []),
        table("By single path", "path", summary.paths, kinds),
        table("As paths are added", "paths", added, kinds),
        table("By selector", "selector", summary.selectors, kinds),
    ]
    return [each for each in tables if each.rows]
