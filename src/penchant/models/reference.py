"""The models and their options as tables, derived from their declarations."""

import dataclasses

import msgspec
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
        schema = msgspec.json.schema(model.declared()[field.name])
        choices = f" One of {', '.join(schema['enum'])}." if "enum" in schema else ""
        default = "" if field.default is None else str(field.default).lower()
        rows.append({"option": field.name, "default": default, "about": schema["description"] + choices})
    return pl.DataFrame(rows)
