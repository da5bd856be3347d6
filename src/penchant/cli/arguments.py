"""Arguments that several commands share."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

from penchant.errors import PenchantError

if TYPE_CHECKING:
    import polars as pl

    from penchant.data.dataset import Dataset
    from penchant.models.base import Model

Several = Annotated[list[str], Parameter(consume_multiple=(1, 1_000_000), metavar="ID...")]
MaybeSeveral = Annotated[list[str] | None, Parameter(consume_multiple=(1, 1_000_000), metavar="ID...")]
ModelFile = Annotated[Path, Parameter(help="A model file made by penchant fit.")]
Data = Annotated[str, Parameter(help="A file of ratings, purchases or clicks.")]
Length = Annotated[int, Parameter(name="-k", help="The length of each list.")]
History = Annotated[
    MaybeSeveral,
    Parameter(
        help="A visitor's items, each as ID or ID=VALUE with a rating or weight. With --user, adds to theirs."
    ),
]
Repeats = Annotated[
    Literal["exclude", "allow", "only"] | None,
    Parameter(help="What to do with items that a user already has. The default is the model's."),
]
Columns = Annotated[
    list[str] | None,
    Parameter(
        consume_multiple=True,
        metavar="NAME...",
        help="Table columns to add. The default is the title; give no name for none.",
    ),
]


@Parameter(name="*", group="Filters")
@dataclass(frozen=True, kw_only=True)
class Filters:
    only: MaybeSeveral = None
    """List nothing but these ids."""
    exclude: MaybeSeveral = None
    """List none of these ids."""

    def options(self) -> dict[str, Any]:
        return dict(vars(self))


@Parameter(name="*", group="Reading")
@dataclass(frozen=True, kw_only=True)
class Reading:
    items: str | None = None
    """A table of the items' titles and other attributes."""
    users: str | None = None
    """A table of the users' attributes."""
    user_col: str | None = None
    """The user column: its name, or its position from 1. Usual names are recognised."""
    item_col: str | None = None
    """The item column."""
    rating_col: str | None = None
    """The column of explicit ratings, or none."""
    weight_col: str | None = None
    """The column of implicit strengths, such as quantities or plays, or none."""
    time_col: str | None = None
    """The time column, or none."""
    liked: float | None = None
    """The lowest rating that counts as a like. The default is 70% of the way up the scale."""

    def read(self, source: str) -> "Dataset":
        from penchant.data.reading import read

        options = {
            name.removesuffix("_col"): False if name.endswith("_col") and value == "none" else value
            for name, value in vars(self).items()
        }
        return read(source, **options)


def shown_columns(asked: list[str] | None, table: "pl.DataFrame") -> list[str]:
    from penchant.data.roles import title_column

    if asked is not None:
        return [part for name in asked for part in ([name] if name in table.columns else name.split(","))]
    return [title] if (title := title_column(table.columns)) else []


def parsed_history(entries: list[str] | None, items: "pl.DataFrame") -> list[str] | dict[str, float] | None:
    """Ids, or ids with values. An id that itself holds "=" is taken whole if it is in the catalogue."""
    from penchant.data.ids import UNKNOWN, Ids

    if entries is None:
        return None
    whole = Ids(items["item_id"]).index(entries) != UNKNOWN
    if all(known or "=" not in entry for entry, known in zip(entries, whole, strict=True)):
        return entries
    try:
        return {item: float(value) for item, value in (entry.rsplit("=", 1) for entry in entries)}
    except ValueError:
        raise PenchantError(
            "In --history, give a number for every item, as in 12=5 40=2, or for none."
        ) from None


def chosen_model(name: str, settings: list[str] | None) -> "Model":
    """The model called `name`, with options given as NAME=VALUE."""
    from penchant import models

    options: dict[str, str | None] = {}
    for setting in settings or ():
        option, equals, value = setting.partition("=")
        if not equals:
            raise PenchantError(f"--set takes NAME=VALUE, such as factors=64, and not {setting!r}.")
        options[option.strip().replace("-", "_")] = None if value.lower() == "none" else value.strip()
    return models.named(name)(**options)
