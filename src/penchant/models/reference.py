"""The models and their options as tables, derived from their declarations."""

import dataclasses
import typing
from typing import Literal

import polars as pl

from penchant.models import REGISTRY, Model


def models_table() -> pl.DataFrame:
    return pl.DataFrame(
        {
            "model": name,
            "class": model.__name__,
            "data": "ratings" if model().needs_ratings else "any",
            "about": model.about(),
        }
        for name, model in REGISTRY.items()
    )


def options_table(model: type[Model]) -> pl.DataFrame:
    rows = []
    for field in dataclasses.fields(model):
        kind, *notes = typing.get_args(model.declared()[field.name])
        about = [note.description for note in notes if note.description][-1]
        choices = f" One of {', '.join(typing.get_args(kind))}." if typing.get_origin(kind) is Literal else ""
        default = "" if field.default in (None, ()) else str(field.default).lower()
        rows.append({"option": field.name, "default": default, "about": about + choices})
    return pl.DataFrame(rows)
