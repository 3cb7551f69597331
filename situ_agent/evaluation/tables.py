"""A summary as tables of text, for the terminal and the page alike."""

from typing import NamedTuple

from situ_agent.evaluation.calibrating import Fit, Quality
from situ_agent.evaluation.statistics import Figure, Interval
from situ_agent.evaluation.summary import Summary

_MOST_KIND_COLUMNS = 6


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]


def percent(share: float | None, interval: Interval | None = None, sign: str = "") -> str:
    if share is None:
        return ""
    spread = f" ({interval[0] * 100:.0f} to {interval[1] * 100:.0f})" if interval else ""
    return f"{share * 100:{sign}.1f}{spread}"


def tables_of(summary: Summary) -> list[Table]:
    gain, cost = summary.gain_over_direct, summary.per_question
    headline = {
        "Questions": str(summary.questions),
        "Bad rows or no answer": str(summary.errors),
        "Accuracy, %": percent(summary.accuracy, summary.interval),
        "Status is answered, %": percent(summary.coverage),
        "Right among answered, %": percent(summary.right_among_answered),
        "Not shown, and status is not_found, %": percent(summary.not_found_recall),
        "Gain over direct, points": gain and percent(gain.value, gain.interval, "+"),
        "Any path was right, %": percent(summary.ceiling.value, summary.ceiling.interval),
        "Target located, %": percent(summary.locate_hit_rate),
        "Target in the first five views, %": percent(summary.in_first_five_views),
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
            [label, percent(each.value, each.interval), *(percent(each.by_kind[kind]) for kind in columns)]
            for label, each in figures.items()
        ]
        return Table(title, [name, "% right (95% interval)", *columns], rows)

    added = {
        f"{'+ ' * bool(at)}{path}": each for at, (path, each) in enumerate(summary.as_paths_are_added.items())
    }
    by_kind = [
        [
            kind,
            str(each.questions),
            percent(summary.kinds[kind].value, summary.kinds[kind].interval),
            *map(percent, (each.coverage, each.right_among_answered, each.in_first_five_views)),
        ]
        for kind, each in summary.outcomes_by_kind.items()
    ]
    by_status = [
        [status, str(each.questions), percent(each.questions / summary.questions), percent(each.accuracy)]
        for status, each in summary.by_status.items()
    ]
    tables = [
        Table(
            "Overall",
            ["figure", "value (95% interval)"],
            [[name, value] for name, value in headline.items() if value],
        ),
        Table(
            "By kind",
            [
                "kind",
                "questions",
                "% right (95% interval)",
                "% answered",
                "% right of those",
                "% in five views",
            ],
            by_kind,
        ),
        Table("By status", ["status", "questions", "% of all", "% right"], by_status),
        table("By single path", "path", summary.paths, kinds),
        table("As paths are added", "paths", added, kinds),
        table("By selector", "selector", summary.selectors, kinds),
    ]
    return [each for each in tables if each.rows]


def tables_of_fit(fit: Fit) -> list[Table]:
    def column(quality: Quality) -> dict[str, str]:
        return {
            "Accuracy, %": percent(quality.accuracy),
            "AUROC of confidence": "" if quality.auroc is None else f"{quality.auroc:.2f}",
            "Brier score (lower is better)": f"{quality.brier:.3f}",
        }

    before, after = column(fit.before), column(fit.after)
    by_threshold = [
        [
            f"{new.min_confidence:.1f}",
            *map(percent, (old.coverage, old.right_among_answered, new.coverage, new.right_among_answered)),
        ]
        for old, new in zip(fit.before.thresholds, fit.after.thresholds, strict=True)
    ]
    return [
        Table(
            f"{fit.calibration.questions} questions on {fit.images} images",
            ["figure", "before", "fitted, on unseen images"],
            [[name, before[name], after[name]] for name in before],
        ),
        Table(
            "By min_confidence",
            [
                "min_confidence",
                "before: % answered",
                "% right of those",
                "fitted: % answered",
                "% right of those",
            ],
            by_threshold,
        ),
    ]
