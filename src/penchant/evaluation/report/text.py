"""Numbers, tables and paragraphs as text."""

import math
import textwrap
from collections.abc import Sequence

from penchant.errors import printable
from penchant.evaluation.metrics.intervals import Estimate


def number(value: float | None) -> str:
    if value is None or math.isnan(value):
        return "–"
    return f"{value:.4f}" if abs(value) < 2 else f"{value:.2f}" if abs(value) < 100 else f"{value:,.0f}"


def interval(estimate: Estimate) -> str:
    return "" if estimate.low is None else f"{number(estimate.low)} to {number(estimate.high)}"


def seconds(value: float) -> str:
    return f"{value:,.1f} s" if value >= 0.9995 else f"{max(value * 1_000, 1):.0f} ms"


def aligned(rows: Sequence[Sequence[str]], left: Sequence[int] = (0,)) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        printable(
            "  ".join(
                cell.ljust(widths[n]) if n in left else cell.rjust(widths[n]) for n, cell in enumerate(row)
            ).rstrip()
        )
        for row in rows
    )


def paragraph(sentences: Sequence[str]) -> str:
    return textwrap.fill(printable(" ".join(sentences)), 100)
