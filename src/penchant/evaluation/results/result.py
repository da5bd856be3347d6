"""The outcome of evaluating one model: values, intervals, per-user values and breakdowns."""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from penchant.errors import PenchantError, counted, no_such
from penchant.evaluation.metrics import intervals
from penchant.evaluation.metrics.definitions import label_of, metric_of
from penchant.evaluation.metrics.intervals import Estimate
from penchant.evaluation.metrics.scoring import Segment
from penchant.evaluation.report import text
from penchant.evaluation.results.exports import Exports
lazy from penchant.evaluation.report.html import render

_POWERS = {"rmse": 2, "mae": 1}
_REPEATS = {
    "exclude": "Items that a user had {} are left out.",
    "allow": "Items that a user had {} may be listed again, and count.",
    "only": "Only items that a user had {} are listed, and count.",
}
_METHODS = {
    "leave one out": "The next item, leaving one out: each test event is predicted from its training history",
    "every prefix": "The next item, after every prefix: each test event is predicted from all before it",
    "next basket": "The next basket: each test basket is predicted from all before it",
}


@dataclass(frozen=True)
class EvaluationSettings:
    """How the figures were made."""

    split: str
    repeats: str
    liked: float | None
    graded: bool
    users: int
    users_left_out: int
    """Test users to whom nothing was relevant."""
    diversity_by: str | None
    task: str = "period"
    method: str = "period"
    """For the next item, "leave one out", "every prefix" or "next basket"."""
    cases: int | None = None
    """For the next item, how many lists were measured. A user may have several."""
    candidates: str | None = "whole catalogue"
    """What the lists were ranked from. That is not known of another tool's lists."""

    def describe(self) -> list[str]:
        """Sentences that state how the figures were made."""
        relevant = "A test item is relevant if its events there add up to more than nothing."
        if self.liked is not None:
            relevant = f"A test item is relevant if it was rated {self.liked:g} or more."
        left_out = f"; {self.users_left_out:,} with nothing relevant are left out" * bool(self.users_left_out)
        method, had, means = [], "in training", f"Means are over {counted(self.users, 'user')}{left_out}."
        if self.cases is not None:
            method, had = [f"{_METHODS[self.method]}, over the {self.candidates}."], "earlier"
            means = (
                f"Means are over {counted(self.cases, 'case')} in {self.users:,} of the test set's "
                f"{self.users + self.users_left_out:,} histories. Intervals treat histories as the sample."
            )
        return [
            *method,
            *([f"Split {self.split}."] if self.split else []),
            relevant + " NDCG is graded." * self.graded,
            _REPEATS[self.repeats].format(had),
            means,
            *([f"Diversity is by {self.diversity_by}."] if self.diversity_by else []),
        ]


@dataclass(frozen=True, eq=False, repr=False)
class Result(Mapping[str, float], Exports):
    """`result["ndcg@10"]` is a metric's value. `table` has them all, with 95% intervals."""

    name: str
    settings: EvaluationSettings
    notes: tuple[str, ...]
    keys_in_order: tuple[str, ...]
    of_lists: pl.DataFrame | None
    """A row for each user or, for the next item, for each case."""
    of_ratings: pl.DataFrame | None
    of_catalogue: Mapping[str, float]
    make_groups: Callable[[], Sequence[Segment]] = field(default=tuple)

    def __getitem__(self, key: str) -> float:
        return self.estimate(key).value

    def __contains__(self, key: object) -> bool:
        return key in self.keys_in_order

    def get(self, key: str, default: Any = None) -> Any:
        return self.estimate(key).value if key in self.keys_in_order else default

    def __iter__(self) -> Iterator[str]:
        return iter(self.keys_in_order)

    def __len__(self) -> int:
        return len(self.keys_in_order)

    def __repr__(self) -> str:
        rows = [(label_of(key), text.number(self[key]), text.interval(self.estimate(key))) for key in self]
        parts = [text.aligned([(self.name, "value", "95% interval"), *rows], left=(0, 2))]
        if self.breakdowns.height:
            keys = self.breakdowns["metric"].unique(maintain_order=True).to_list()
            groups = [
                (
                    name,
                    f"{group['users'][0]:,}",
                    *map(text.number, group["value"]),
                    "" if group["share_of_lists"][0] is None else f"{group['share_of_lists'][0]:.0%}",
                )
                for (name,), group in self.breakdowns.filter(pl.col("users") > 0).group_by(
                    "group", maintain_order=True
                )
            ]
            parts.append(text.aligned([("group", "users", *map(label_of, keys), "share of lists"), *groups]))
        return "\n\n".join([*parts, text.paragraph([*self.settings.describe(), *self.notes])])

    def _repr_html_(self) -> str:
        return render("result", result=self)

    def full_key(self, key: str) -> str:
        """ "ndcg@10" for "NDCG@10", or for "ndcg" if that has one cut-off."""
        wanted = str(key).lower()
        alike = [name for name in self.keys_in_order if wanted in (name, name.partition("@")[0])]
        if len(alike) != 1:
            raise no_such("metric", key, self.keys_in_order, owner="This result")
        return alike[0]

    def estimate(self, key: str) -> Estimate:
        """A metric's value, with the low and high ends of its 95% interval."""
        key = self.full_key(key)
        if key in self.of_catalogue:
            return Estimate(self.of_catalogue[key])
        return intervals.around(*self._effects(key)).within(0, metric_of(key).highest)

    def difference(self, other: Result, key: str, together: int = 1) -> Estimate:
        """This less `other`, with the interval of each user's own difference. Both need one test set."""
        key = self.full_key(key)
        if key in self.of_catalogue:
            return Estimate(self[key] - other[key])
        mine, theirs = (result.of_ratings if key in _POWERS else result.of_lists for result in (self, other))
        if mine is None or theirs is None or not mine["user_id"].equals(theirs["user_id"]):
            raise PenchantError(
                "Two results can be paired only if they were measured on the same test users."
            )
        if key not in _POWERS:
            differences = (mine[key] - theirs[other.full_key(key)]).to_numpy()
            return intervals.mean_of(differences, together, self._units)
        (value, effects), (other_value, other_effects) = self._effects(key), other._effects(key)
        return intervals.around(value - other_value, effects - other_effects, together)

    def _effects(self, key: str) -> tuple[float, Any]:
        if key in _POWERS:
            assert self.of_ratings is not None
            return intervals.pooled_error(
                self.of_ratings[key].to_numpy(), self.of_ratings["ratings"].to_numpy(), _POWERS[key]
            )
        assert self.of_lists is not None
        return intervals.mean_and_effects(self.of_lists[key].to_numpy(), self._units)

    @functools.cached_property
    def _units(self) -> NDArray[np.integer] | None:
        return None if self.of_lists is None else self._units_of(self.of_lists)

    def _units_of(self, per_list: pl.DataFrame) -> NDArray[np.integer] | None:
        """A number for each row's user, where a user may have several rows."""
        return None if self.settings.cases is None else per_list["user_id"].rank("dense").to_numpy()

    @functools.cached_property
    def table(self) -> pl.DataFrame:
        """`metric, value, low, high`."""
        rows = [(key, *self.estimate(key)) for key in self]
        return pl.DataFrame(
            rows, {"metric": pl.String, **dict.fromkeys(Estimate._fields, pl.Float64)}, orient="row"
        ).fill_nan(None)

    @functools.cached_property
    def per_user(self) -> pl.DataFrame:
        """A row for each user who counts toward any metric; blank where one is not defined for them.

        For the next item, it has the number of the user's `cases`, and the means over them.
        """
        if self.of_lists is not None and self.settings.cases is not None:
            means = pl.exclude("relevant").mean()
            by_user = self.of_lists.group_by("user_id", maintain_order=True)
            return by_user.agg(pl.len().alias("cases"), pl.sum("relevant"), means)
        if self.of_lists is None or self.of_ratings is None:
            return next(frame for frame in (self.of_lists, self.of_ratings) if frame is not None)
        return self.of_lists.join(self.of_ratings, "user_id", "full", coalesce=True).sort("user_id")

    @functools.cached_property
    def groups(self) -> Sequence[Segment]:
        return self.make_groups()

    @functools.cached_property
    def breakdowns(self) -> pl.DataFrame:
        """`group, users, share_of_lists, metric, value, low, high`, for kinds of users and of items."""
        rows = []
        for group in self.groups:
            users, units = group.users, self._units_of(group.per_list)
            for key in group.per_list.columns[2:]:
                estimate = intervals.mean_of(group.per_list[key].to_numpy(), units=units).within(0, 1)
                rows.append((group.name, users, group.share_of_lists, key, *estimate))
        schema = {"group": pl.String, "users": pl.Int64, "share_of_lists": pl.Float64, "metric": pl.String}
        return pl.DataFrame(
            rows, schema | dict.fromkeys(Estimate._fields, pl.Float64), orient="row"
        ).fill_nan(None)

    def to_dict(self) -> dict[str, Any]:
        metrics = {row.pop("metric"): row for row in self.table.iter_rows(named=True)}
        return {
            "name": self.name,
            "settings": vars(self.settings),
            "notes": list(self.notes),
            "metrics": metrics,
            "breakdowns": self.breakdowns.to_dicts(),
        }
