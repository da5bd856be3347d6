"""The report, and the smaller views that notebooks show."""

import functools
from pathlib import PurePath
from typing import Any

import jinja2
import polars as pl

import penchant
from penchant.data.summary import percent
from penchant.errors import printable
from penchant.evaluation.metrics.definitions import METRICS, label_of, metric_of
from penchant.evaluation.results import text
lazy from penchant.evaluation.report import plots
lazy from penchant.evaluation.results.comparison import Comparison


@functools.cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "number": text.number,
        "interval": text.interval,
        "seconds": text.seconds,
        "label": label_of,
        "percent": percent,
        "count": "{:,}".format,
        "printable": printable,
        "file_name": lambda source: printable(PurePath(source).name),
    }
    environment.globals |= {"method": text.method, "side_metrics": text.side_metrics, "metric_of": metric_of}
    return environment


def fragment(name: str, **values: Any) -> str:
    return _templates().get_template(f"{name}.html").render(values)


def page(board: Comparison) -> str:

    keys = list(dict.fromkeys(key for result in board.results.values() for key in result))
    accuracy = next(key for key in (board.metric, *keys) if metric_of(key).kind == "accuracy")
    cutoff = accuracy.partition("@")[2]
    by_group = board.breakdowns.filter(pl.col("users") > 0, metric=f"ndcg@{cutoff}")
    return fragment(
        "page",
        board=board,
        version=penchant.__version__,
        keys=keys,
        cutoff=cutoff,
        profile_plots=plots.of_data(board.data),
        trade_offs=[
            plots.trade_off(board, accuracy, f"{name}@{cutoff}")
            for name in ("coverage", "diversity", "novelty")
        ],
        dial_plots=plots.of_dials(board.dials),
        groups={name: group.to_dicts() for (name,), group in by_group.group_by("group", maintain_order=True)},
        definitions=[METRICS[name] for name in dict.fromkeys(key.partition("@")[0] for key in keys)],
    )
