"""Rendering the report, and the smaller views that notebooks show, from templates."""

import functools
from pathlib import PurePath
from typing import Any

import jinja2

import penchant
from penchant.data.summary import percent
from penchant.errors import printable
from penchant.evaluation.metrics.definitions import label_of, metric_of
from penchant.evaluation.report import text


@functools.cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("penchant.evaluation.report"),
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
    environment.globals |= {"version": penchant.__version__, "metric_of": metric_of}
    return environment


def render(name: str, **values: Any) -> str:
    return _templates().get_template(f"{name}.html").render(values)
