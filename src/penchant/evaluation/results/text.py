"""Results and comparisons as text, and the phrases that the report shares with it."""

import math
import textwrap
from collections.abc import Sequence

import polars as pl

from penchant.errors import counted, printable
from penchant.evaluation.metrics.definitions import label_of
from penchant.evaluation.metrics.intervals import Estimate
lazy from penchant.evaluation.results.comparison import Comparison
lazy from penchant.evaluation.results.result import Result, Settings

_REPEATS = {
    "exclude": "Items that a user had in training are left out.",
    "allow": "Items that a user had in training may be listed again, and count.",
    "only": "Only items that a user had in training are listed, and count.",
}


def number(value: float | None) -> str:
    if value is None or math.isnan(value):
        return "–"
    return f"{value:.4f}" if abs(value) < 2 else f"{value:.2f}" if abs(value) < 100 else f"{value:,.0f}"


def interval(estimate: Estimate) -> str:
    return "" if estimate.low is None else f"{number(estimate.low)} to {number(estimate.high)}"


def seconds(value: float) -> str:
    return f"{value:,.1f} s" if value >= 0.9995 else f"{max(value * 1_000, 1):.0f} ms"


def method(settings: Settings) -> list[str]:
    """Sentences that state how the figures were made."""
    relevant = "A test item is relevant if its events there add up to more than nothing."
    if settings.liked is not None:
        relevant = f"A test item is relevant if it was rated {settings.liked:g} or more."
    left_out = f"; {settings.users_left_out:,} with nothing relevant are left out" * bool(
        settings.users_left_out
    )
    return [
        *([f"Split {settings.split}."] if settings.split else []),
        relevant + " NDCG is graded." * settings.graded,
        _REPEATS[settings.repeats],
        f"Means are over {counted(settings.users, 'user')}{left_out}.",
        *([f"Diversity is by {settings.diversity_by}."] if settings.diversity_by else []),
    ]


def caption(outcome: Result | Comparison) -> str:
    """What a reader of the bare table has to know."""
    return " ".join([getattr(outcome, "summary", ""), *method(outcome.settings), *outcome.notes]).strip()


def _aligned(rows: Sequence[Sequence[str]], left: Sequence[int] = (0,)) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        printable(
            "  ".join(
                cell.ljust(widths[n]) if n in left else cell.rjust(widths[n]) for n, cell in enumerate(row)
            ).rstrip()
        )
        for row in rows
    )


def _paragraph(sentences: Sequence[str]) -> str:
    return textwrap.fill(printable(" ".join(sentences)), 100)


def of_result(result: Result) -> str:
    rows = [(label_of(key), number(result[key]), interval(result.estimate(key))) for key in result]
    parts = [_aligned([(result.name, "value", "95% interval"), *rows], left=(0, 2))]
    if result.breakdowns.height:
        keys = result.breakdowns["metric"].unique(maintain_order=True).to_list()
        groups = [
            (
                name,
                f"{group['users'][0]:,}",
                *map(number, group["value"]),
                "" if group["share_of_lists"][0] is None else f"{group['share_of_lists'][0]:.0%}",
            )
            for (name,), group in result.breakdowns.filter(pl.col("users") > 0).group_by(
                "group", maintain_order=True
            )
        ]
        parts.append(_aligned([("group", "users", *map(label_of, keys), "share of lists"), *groups]))
    return "\n\n".join([*parts, _paragraph([*method(result.settings), *result.notes])])


def side_metrics(board: Comparison) -> list[str]:
    """The few metrics that stand beside the ranking one."""
    k = next(key for key in board.entries[0].result if "@" in key).partition("@")[2]
    keys = [
        f"{name}@{board.metric.partition('@')[2] or k}"
        for name in ("ndcg", "recall", "coverage", "diversity")
    ]
    return [key for key in [*keys, "rmse"] if key != board.metric and key in board.table.columns]


def of_comparison(board: Comparison) -> str:
    keys = side_metrics(board)
    rows = [
        (
            "model",
            label_of(board.metric),
            "95% interval",
            "standing",
            *(label_of(key).partition("@")[0] for key in keys),
            "fit",
            "lists",
        )
    ]
    for entry in board.entries:
        estimate = entry.result.estimate(board.metric) if board.metric in entry.result else Estimate(math.nan)
        figures = [number(entry.result.get(key)) for key in keys]
        times = (seconds(entry.fit_seconds), seconds(entry.recommend_seconds))
        rows.append(
            (
                entry.label,
                number(estimate.value),
                interval(estimate),
                board.standing(entry.label),
                *figures,
                *times,
            )
        )
    parts = [
        _aligned(rows, left=(0, 2, 3)),
        _paragraph([board.summary]),
        _paragraph([*method(board.settings), *board.notes]),
    ]
    return "\n\n".join(parts)
