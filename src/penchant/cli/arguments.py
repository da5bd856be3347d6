"""Arguments that several commands share."""

import glob
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter
lazy import polars as pl

from penchant.errors import PenchantError, PenchantWarning
from penchant.runtime import progress
lazy from penchant import models
lazy from penchant.data.column_names import title_column
lazy from penchant.data.dataset import Dataset
lazy from penchant.data.histories import Histories
lazy from penchant.data.ids import UNKNOWN, Ids
lazy from penchant.data.read_options import ReadOptions
lazy from penchant.evaluation import split
lazy from penchant.evaluation.split import Split
lazy from penchant.io.additions import read_addition
lazy from penchant.io.events.weighing import weighed_like_fit
lazy from penchant.io.read import read_like
lazy from penchant.models.base import Model

Several = Annotated[list[str], Parameter(consume_multiple=(1, 1_000_000), metavar="ID...")]
MaybeSeveral = Annotated[list[str] | None, Parameter(consume_multiple=(1, 1_000_000), metavar="ID...")]
Assignments = Annotated[list[str] | None, Parameter(consume_multiple=True, metavar="NAME=VALUE...")]
ModelFile = Annotated[Path, Parameter(help="A model file made by penchant fit.")]
Data = Annotated[
    str,
    Parameter(
        help="A file or pattern of ratings, purchases or clicks; - for standard input; or movielens:100k."
    ),
]
MaybeData = Annotated[
    str | None, Parameter(help="The log, in any form that inspect takes. With none, --items alone is read.")
]
Length = Annotated[int, Parameter(name="-k", help="The length of each list.")]
Cutoffs = Annotated[
    tuple[int, ...],
    Parameter(name="-k", consume_multiple=True, metavar="K...", help="Where to cut the lists."),
]
History = Annotated[
    MaybeSeveral,
    Parameter(
        help="A visitor's items, oldest first, each as ID or ID=VALUE with a rating or weight. Values have "
        "no order. With --user, adds to theirs."
    ),
]
Repeats = Annotated[
    Literal["exclude", "allow", "only"] | None,
    Parameter(help="What to do with items that a user already has. The default is the model's."),
]
MeasuredTask = Annotated[
    Literal["period", "next"] | None,
    Parameter(
        help="With period, each user gets one list for the whole test set. With next, each test event or "
        "basket gets its own, from all before it. The default is what the model, or the log, is for."
    ),
]
Columns = Annotated[
    list[str] | None,
    Parameter(
        consume_multiple=True,
        metavar="NAME...",
        help="Table columns to add. The default is the title; give no name for none.",
    ),
]


@Parameter(name="*", group="Reading")
@dataclass(frozen=True, kw_only=True)
class Reading:
    items: str | None = None
    """A table of the items' titles and other attributes."""
    users: str | None = None
    """A table of the users' attributes."""
    item_features: Assignments = None
    """The kinds of some item columns: number, category, labels, text, embedding or filter."""
    user_features: Assignments = None
    """The same for the user table."""
    user_col: str | None = None
    """The user column: its name, its position from 1, or none. Usual names are recognised."""
    item_col: str | None = None
    """The item column."""
    rating_col: str | None = None
    """The column of explicit ratings, or none."""
    weight_col: str | None = None
    """The column of implicit strengths, such as quantities or plays, or none."""
    time_col: str | None = None
    """The time column, or none."""
    session_col: str | None = None
    """The column of session ids, or none. With no user column, the sessions stand as the users."""
    basket_col: str | None = None
    """The column of basket, order or invoice ids, or none."""
    event_col: str | None = None
    """The column of event types, such as view and purchase, or none."""
    ordered: Annotated[bool | None, Parameter(negative="--no-ordered")] = None
    """Whether the rows are in the order of the events. Otherwise times give the order."""
    encoding: str | None = None
    """Of text files that are not UTF-8, such as latin-1."""
    table_encoding: str | None = None
    """Of the item and user tables, if it differs."""
    header: Annotated[bool | None, Parameter(negative="--no-header")] = None
    """Whether the log has a header, where its first line does not show that."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark, where the numbers do not show it."""
    day_first: Annotated[bool | None, Parameter(negative="--month-first")] = None
    """How to read 01/02/2024, where the dates do not show that."""
    time_format: str | None = None
    """A strptime format, or the unit of epoch times: s, ms, us or ns."""
    prefer: str | None = None
    """A rule for the rows that count as likes, such as 'watch_time>60 or completed=1'."""
    event_weights: Assignments = None
    """A weight for each event type. The default is like view=1 cart=3 purchase=5."""
    liked: float | None = None
    """The lowest rating that counts as a like. The default is 70% of the way up the scale."""
    store: str | None = None
    """A server's event store, to read along with the log: its SQLite file, or postgresql://..."""

    def options(self) -> dict[str, Any]:
        """As `penchant.read` takes them."""
        options: dict[str, Any] = {
            name.removesuffix("_col"): False if name.endswith("_col") and value == "none" else value
            for name, value in vars(self).items()
        }
        for name in ("event_weights", "item_features", "user_features"):
            if options[name] is not None:
                options[name] = parsed_assignments("--" + name.replace("_", "-"), options[name])
        return options

    def given(self) -> dict[str, Any]:
        return {name: value for name, value in self.options().items() if value is not None}

    def read(
        self,
        source: str | None,
        quietly: bool = False,
        earlier: ReadOptions | None = None,
        is_update: bool = False,
        stored: Histories | None = None,
    ) -> Dataset:
        """Read the data and, unless `quietly`, say what was done. `earlier` and `stored` are from a fit."""

        given, earlier = self.given(), earlier or ReadOptions()
        if is_update:
            data = read_addition(
                source, earlier, given | {"store": None}, may_be_empty=self.store is not None
            )
            data, quietly = weighed_like_fit(data, stored) if stored else data, not len(data)
        else:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", PenchantWarning)  # the summary says the same
                data = read_like(source, earlier, given)
        for line in [] if quietly else data.summary().short():
            if not (is_update and line.startswith(("The item table", "The user table", "Ratings of"))):
                progress.note(line)
        return data

    def protect(self, sources: list[str | None], target: Path | None) -> None:
        """Refuse to write over a file that is being read."""
        names = [name for name in (*sources, self.items, self.users, self.store) if name]
        matches = [match for name in names for match in glob.glob(name)]  # noqa: PTH207
        if (
            target
            and target.exists()
            and any(Path(file).exists() and target.samefile(file) for file in names + matches)
        ):
            raise PenchantError(f"{target.name} is an input, and would be replaced. Name another file.")


@Parameter(name="*", group="Splitting")
@dataclass(frozen=True, kw_only=True)
class Splitting:
    by: (
        Literal["time", "random", "leave-last", "last-sessions", "k-fold", "cold-users", "cold-items"] | None
    ) = None
    """The default is time where there are times, and otherwise random."""
    test: str | None = None
    """The share to test on: 0.2, or 0.1 of sessions. Also 30d or 2024-01-31; for leave-last, a count."""
    folds: int | None = None
    """Several splits: by time, each tests 0.1 of the rest unless --test says. For k-fold, 5 by default."""
    known: int | None = None
    """For cold-users, how many of each one's rows stay in training."""
    seed: int = 0
    """The same seed and data give the same result."""

    def apply(self, data: Dataset) -> list[Split]:

        by = self.by or ("time" if data.log.times is not None else "k-fold" if self.folds else "random")
        ways: dict[str, tuple[Callable[..., Any], dict[str, str]]] = {
            "time": (split.rolling if self.folds else split.by_time, {"test": "test", "folds": "k"}),
            "random": (split.random, {"test": "test", "seed": "seed"}),
            "leave-last": (split.leave_last, {"test": "n"}),
            "last-sessions": (split.last_sessions, {"test": "test"}),
            "k-fold": (split.k_fold, {"folds": "k", "seed": "seed"}),
            "cold-users": (split.cold_users, {"test": "test", "known": "known", "seed": "seed"}),
            "cold-items": (split.cold_items, {"test": "test", "seed": "seed"}),
        }
        cut, takes = ways[by]
        given = {name: value for name, value in vars(self).items() if value is not None}
        if spare := given.keys() - {"by", "seed", *takes}:
            raise PenchantError(f"--{min(spare)} does not go with --by {by}. Leave it out.")
        parts = cut(data, **{takes[name]: value for name, value in given.items() if name in takes})
        return parts if isinstance(parts, list) else [parts]


@Parameter(name="*", group="Searching")
@dataclass(frozen=True, kw_only=True)
class Searching:
    budget: float | None = None
    """Seconds for the search and the last fit. The default follows the size of the data."""
    trials: int | None = None
    """In place of a budget, how many settings to try after each model's own. The run then repeats."""
    metric: str | None = None
    """What to aim at: ndcg@20 by default, or such as recall@50 or rmse."""
    validation: Literal["time", "random"] | None = None
    """What to hold back. The default is the latest period where there are times."""
    save_recipe: Path | None = None
    """Also write the choice as JSON, for fit --recipe."""

    def options(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "save_recipe"}


def note_order(written: Dataset) -> None:
    """A file keeps its rows in order, but cannot say that this is the order of the events."""
    if written.log.ordered:
        progress.note("The rows are in the order of the events. Read them with --ordered.")


def parsed_assignments(option: str, entries: list[str]) -> dict[str, str]:
    """NAME=VALUE entries, apart or joined by commas."""
    parts = [part for entry in entries for part in (entry.split(",") if entry.count("=") > 1 else [entry])]
    if malformed := [part for part in parts if "=" not in part]:
        raise PenchantError(f"{option} takes NAME=VALUE, and not {malformed[0]!r}.")
    return {name.strip(): value.strip() for name, value in (part.rsplit("=", 1) for part in parts)}


def parsed_features(entries: list[str] | None) -> dict[str, str] | None:
    if entries is not None and (malformed := [entry for entry in entries if "=" not in entry]):
        raise PenchantError(f"--features takes NAME=VALUE, and not {malformed[0]!r}.")
    features: dict[str, str] = {}
    for name, value in (entry.split("=", 1) for entry in entries or []):
        features[name] = f"{features[name]}|{value}" if name in features else value
    return None if entries is None else features


def shown_columns(asked: list[str] | None, table: pl.DataFrame) -> list[str]:

    if asked is not None:
        return [part for name in asked for part in ([name] if name in table.columns else name.split(","))]
    return [title] if (title := title_column(table.columns)) else []


def parsed_history(entries: list[str] | None, items: pl.DataFrame) -> list[str] | dict[str, float] | None:
    """Ids, or ids with values. An id that itself holds "=" is taken whole if it is in the catalogue."""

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


def chosen_model(name: str, settings: list[str] | None) -> Model:
    """The model called `name`, with options given as NAME=VALUE."""

    return models.named(name)(**parsed_settings(settings))


def parsed_settings(settings: list[str] | None) -> dict[str, Any]:
    return {
        option.replace("-", "_"): None if value.lower() == "none" else value
        for option, value in parsed_assignments("--set", settings or []).items()
    }
