"""The report's plots, as SVG images that are small enough to read on a phone."""

import base64
import io
import math
import warnings
from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple, Protocol

import matplotlib as mpl
import numpy as np
import polars as pl
from matplotlib import dates, ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from penchant.data.summary import Summary
from penchant.errors import printable
from penchant.evaluation.metrics.definitions import label_of
from penchant.evaluation.metrics.intervals import Estimate

_MODEL, _BASELINE, _INK, _RULE = "#2457a6", "#8a8f98", "#3a414c", "#dfe2e7"
_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "penchant",
    "font.family": "sans-serif",
    "font.sans-serif": ["DejaVu Sans"],
    "font.size": 9,
    "text.parse_math": False,
    "text.usetex": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": _BASELINE,
    "axes.axisbelow": True,
    "grid.color": _RULE,
    **dict.fromkeys(("text.color", "axes.labelcolor", "xtick.color", "ytick.color"), _INK),
}
_LABEL_GAP = 0.065  # of the plot's height
_COUNTS = ticker.EngFormatter(sep="")


class Estimates(Protocol):
    def estimate(self, key: str) -> Estimate: ...


class Plot(NamedTuple):
    title: str
    source: str
    """A data: address for an image tag."""


def _plot(title: str, draw: Callable[[Axes], None]) -> Plot:
    with mpl.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # the browser draws the text, with its own fonts
        figure = Figure(figsize=(3.7, 2.8), layout="constrained")
        axes = figure.subplots()
        axes.grid(axis="y")
        draw(axes)
        figure.savefig(svg := io.BytesIO(), format="svg", transparent=True, metadata={"Date": None})
    return Plot(title, "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode())


def of_data(data: Summary) -> list[Plot]:
    def ratings(axes: Axes) -> None:
        bars = data.ratings or {}
        axes.bar(
            range(len(bars)),
            list(bars.values()),
            color=_MODEL,
            tick_label=[label.split()[0] for label in bars],
        )
        axes.set(xlabel="rating", ylabel="rows")
        axes.tick_params(axis="x", labelrotation=45 * (sum(len(label.split()[0]) for label in bars) > 30))
        axes.yaxis.set_major_formatter(_COUNTS)

    def times(axes: Axes) -> None:
        assert data.period is not None
        first, last = dates.date2num([data.period.first, data.period.last])  # type: ignore[no-untyped-call]
        axes.stairs(
            data.period.rows,
            np.linspace(first, max(last, first + 1e-4), len(data.period.rows) + 1),
            fill=True,
            color=_MODEL,
        )
        axes.xaxis.set_major_locator(locator := dates.AutoDateLocator(minticks=3, maxticks=7))  # type: ignore[no-untyped-call]
        axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
        axes.set(ylabel="rows")
        axes.yaxis.set_major_formatter(_COUNTS)

    def tail(axes: Axes) -> None:
        axes.plot(
            [0, *data.long_tail, 1], [0, *data.long_tail.values(), 1], color=_MODEL, marker="o", markersize=3
        )
        axes.plot([0, 1], [0, 1], color=_BASELINE, linestyle=":")
        axes.set(xlabel="share of items, most popular first", ylabel="their share of the rows")
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter(ticker.PercentFormatter(1))

    def activity(axes: Axes) -> None:
        bars = data.users_by_rows
        axes.bar(range(len(bars)), list(bars.values()), color=_MODEL)
        step = len(bars) // 8 + 1
        axes.set_xticks(range(0, len(bars), step), [f"{least:,}" for least in bars][::step])
        axes.set(xlabel="rows a user, from", ylabel="users")
        axes.yaxis.set_major_formatter(_COUNTS)

    wanted = [
        ("Ratings", ratings, data.ratings),
        ("Activity over time", times, data.period),
        ("The long tail", tail, True),
        ("Rows for each user", activity, True),
    ]
    return [_plot(title, draw) for title, draw, applies in wanted if applies]


def trade_off(
    results: Mapping[str, Estimates], baselines: Collection[str], accuracy: str, other: str
) -> Plot:
    """Each model's accuracy, with its interval, against another metric."""

    def draw(axes: Axes) -> None:
        points = []
        for label, result in results.items():
            if math.isnan(across := result.estimate(other).value):
                continue
            estimate, colour = result.estimate(accuracy), _BASELINE if label in baselines else _MODEL
            points.append((across, estimate.value, label))
            axes.plot(
                [points[-1][0]] * 2,
                [estimate.low or 0, estimate.high or estimate.value],
                color=colour,
                alpha=0.35,
                linewidth=1.2,
            )
            axes.plot(*points[-1][:2], "s" if label in baselines else "o", color=colour, markersize=5)
        axes.margins(x=0.12, y=0.12)
        axes.set(xlabel=label_of(other), ylabel=label_of(accuracy))
        axes.set_ylim(bottom=max(axes.get_ylim()[0], 0))
        axes.xaxis.set_major_locator(ticker.MaxNLocator(5))
        _name_points(axes, points)

    return _plot(f"Against {label_of(other).partition('@')[0].lower()}", draw)


def of_dials(table: pl.DataFrame) -> list[Plot]:
    """For each dial, the change in NDCG against the change in what the dial is for."""

    def curve(dial: str, gain: str) -> Plot:
        points = table.filter(pl.col(f"{gain}_change").is_finite(), dial=dial)
        across, up = (points[f"{name}_change"].to_list() for name in (gain, "ndcg"))

        def draw(axes: Axes) -> None:
            axes.plot(across, up, "o-", color=_MODEL, markersize=3.5, linewidth=1.2)
            axes.margins(x=0.12, y=0.12)
            axes.set(xlabel=f"change in {gain}", ylabel="change in NDCG")
            for axis in (axes.xaxis, axes.yaxis):
                axis.set_major_locator(ticker.MaxNLocator(5, steps=[1, 2, 5, 10]))
                axis.set_major_formatter(ticker.PercentFormatter(1))
            names = [f"{setting:g}" for setting in points["setting"]]
            _name_points(axes, list(zip(across, up, names, strict=True)))

        return _plot(dial, draw)

    return [
        curve(*pair)
        for pair in (("diversity", "diversity"), ("novelty", "coverage"), ("explore", "coverage"))
    ]


def _name_points(axes: Axes, points: list[tuple[float, float, str]]) -> None:
    """Put each name at the nearest spot beside its point that covers no other name or point."""
    (left, right), (bottom, top) = axes.get_xlim(), axes.get_ylim()
    spots = [((x - left) / (right - left), (y - bottom) / (top - bottom)) for x, y, _ in points]
    taken = [(x - 0.015, x + 0.015, y) for x, y in spots]
    for (x, y), (_, _, label) in zip(spots, points, strict=True):
        name = printable(label if len(label) <= 22 else label[:21] + "…")
        width = 0.022 * len(name)
        choices = [
            (start, y + step * _LABEL_GAP)
            for step in (0, 1, -1, 2, -2, 3, -3, 4, -4, 5, -5)
            for start in (x + 0.03, x - 0.03 - width)
        ]
        free = (
            (start, level)
            for start, level in choices
            if start >= 0
            and start + width <= 1.03
            and 0.03 <= level <= 1
            and all(
                start + width < low or start > high or abs(level - other) >= _LABEL_GAP * 0.99
                for low, high, other in taken
            )
        )
        start, level = next(free, choices[0])
        taken.append((start, start + width, level))
        line = (
            {
                "arrowstyle": "-",
                "color": _BASELINE,
                "linewidth": 0.5,
                "shrinkA": 0,
                "relpos": (int(start < x), 0.5),
            }
            if level != y
            else None
        )
        anchor = (start + width * (start < x), level)
        axes.annotate(
            name,
            (x, y),
            anchor,
            xycoords="axes fraction",
            ha="right" if start < x else "left",
            va="center",
            fontsize=8,
            arrowprops=line,
        )
