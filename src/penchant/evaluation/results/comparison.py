"""The outcome of comparing models: a leaderboard, with significance tests."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import polars as pl

from penchant.data.summary import Summary
from penchant.errors import PenchantError, no_such
from penchant.evaluation.metrics.definitions import METRICS, label_of, metric_of
from penchant.evaluation.metrics.intervals import Estimate
from penchant.evaluation.report import text
from penchant.evaluation.results.exports import Exports, exported
from penchant.evaluation.results.result import EvaluationSettings, Result
from penchant.evaluation.results.samples import Samples
from penchant.models import Model
from penchant.runtime.files import PathLike
lazy from penchant.evaluation.report import plots
lazy from penchant.evaluation.report.html import render


@dataclass(frozen=True, eq=False)
class LeaderboardEntry:
    label: str
    model: Model
    result: Result
    fit_seconds: float
    recommend_seconds: float
    is_baseline: bool
    sample_lists: pl.DataFrame


@dataclass(frozen=True, eq=False)
class DialSweep:
    """One model's metrics at each dial setting, measured on first use."""

    label: str
    users: int
    k: int
    measure: Callable[[], pl.DataFrame]


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Exports):
    """Models in order of `metric`, best first. `board["ials"]` is one model's full result."""

    entries: Sequence[LeaderboardEntry]
    metric: str
    data: Summary
    sizes: Sequence[tuple[int, int]]
    """The training rows and the test rows of each fold."""
    samples: Samples
    notes: tuple[str, ...]
    sweep: DialSweep
    """The model with the best lists, on the first fold."""

    @classmethod
    def of(
        cls,
        entries: Sequence[LeaderboardEntry],
        metric: str,
        data: Summary,
        sizes: Sequence[tuple[int, int]],
        samples: Samples,
        notes: Sequence[str],
        sweep: DialSweep,
    ) -> Comparison:
        ranked = [entry for entry in entries if metric in entry.result]
        if not ranked:
            raise PenchantError(f"None of these models predicts ratings, so {metric} cannot rank them.")
        ranked.sort(key=lambda entry: -_sign(metric) * entry.result[metric])  # a tie goes to the baseline
        shared = [note for entry in entries for note in entry.result.notes]
        ordered = ranked + [entry for entry in entries if entry not in ranked]
        return cls(ordered, metric, data, sizes, samples, tuple(dict.fromkeys([*shared, *notes])), sweep)

    def __getitem__(self, label: str) -> Result:
        if label not in self.results:
            raise no_such("model", label, self.results, owner="This comparison")
        return self.results[label]

    def __repr__(self) -> str:
        keys = self.side_metrics
        rows = [
            (
                "model",
                label_of(self.metric),
                "95% interval",
                "standing",
                *(label_of(key).partition("@")[0] for key in keys),
                "fit",
                "lists",
            )
        ]
        for entry in self.entries:
            estimate = (
                entry.result.estimate(self.metric) if self.metric in entry.result else Estimate(math.nan)
            )
            figures = [text.number(entry.result.get(key)) for key in keys]
            times = (text.seconds(entry.fit_seconds), text.seconds(entry.recommend_seconds))
            rows.append(
                (
                    entry.label,
                    text.number(estimate.value),
                    text.interval(estimate),
                    self.standing(entry.label),
                    *figures,
                    *times,
                )
            )
        parts = [
            text.aligned(rows, left=(0, 2, 3)),
            text.paragraph([self.summary]),
            text.paragraph([*self.settings.describe(), *self.notes]),
        ]
        return "\n\n".join(parts)

    @property
    def side_metrics(self) -> list[str]:
        """The few metrics shown beside the ranking metric."""
        k = next(key for key in self.entries[0].result if "@" in key).partition("@")[2]
        has_one_target = self.settings.method in ("leave one out", "every prefix")
        accuracy = ("ndcg", "hit_rate", "mrr") if has_one_target else ("ndcg", "recall")
        keys = [
            f"{name}@{self.metric.partition('@')[2] or k}" for name in (*accuracy, "coverage", "diversity")
        ]
        return [key for key in [*keys, "rmse"] if key != self.metric and key in self.table.columns]

    def _repr_html_(self) -> str:
        return render("comparison", board=self)

    @functools.cached_property
    def results(self) -> dict[str, Result]:
        return {entry.label: entry.result for entry in self.entries}

    @property
    def best(self) -> Model:
        """The leader, to give to `fit`."""
        return self.entries[0].model

    @property
    def settings(self) -> EvaluationSettings:
        return self.entries[0].result.settings

    @functools.cached_property
    def gaps(self) -> dict[str, Estimate]:
        """How far each other model is behind the leader. All these intervals hold together, at 95%."""
        leader, *others = (entry for entry in self.entries if self.metric in entry.result)
        pairs = {other.label: (leader.result, other.result)[:: _sign(self.metric)] for other in others}
        return {
            label: ahead.difference(behind, self.metric, len(others))
            for label, (ahead, behind) in pairs.items()
        }

    def is_behind(self, label: str) -> bool:
        """Whether a model is behind the leader by more than chance explains."""
        return label in self.gaps and (self.gaps[label].low or 0) > 0

    def standing(self, label: str) -> str:
        if label == self.entries[0].label:
            return "leads"
        return (
            "behind" if self.is_behind(label) else "too close to call" if label in self.gaps else "not ranked"
        )

    @property
    def summary(self) -> str:
        """The finding, in plain words."""
        leader, name = self.entries[0], label_of(self.metric)
        value = text.number(leader.result[self.metric])
        rivals = [entry for entry in self.entries[1:] if entry.label in self.gaps]
        close = [entry.label for entry in rivals if not self.is_behind(entry.label)]
        if leader.is_baseline:
            sentences = [f"A baseline wins: no model beats {leader.label}, with {name} of {value}."]
        else:
            sentences = [f"{leader.label} leads, with {name} of {value}."]
            if baseline := next((entry for entry in rivals if entry.is_baseline), None):
                against = f"the best baseline, {baseline.label} ({text.number(baseline.result[self.metric])})"
                if baseline.label in close:
                    close.remove(baseline.label)
                    sentences.append(f"But it is not clearly better than {against}: the gap could be chance.")
                else:
                    share = (
                        self.gaps[baseline.label].value / baseline.result[self.metric]
                        if baseline.result[self.metric]
                        else 0
                    )
                    sentences.append(
                        f"It is {f'{share:.0%} ' if share >= 0.005 else ''}ahead of "
                        f"{against}, by more than chance."
                    )
        if close:
            sentences.append(f"It cannot be told apart from {' or '.join(close)}.")
        elif rivals and all(self.is_behind(entry.label) for entry in rivals):
            sentences.append("No other model is within chance of it.")
        new_users = next(group for group in leader.result.groups if group.name == "new users").users
        if self.settings.task == "period" and new_users > self.settings.users / 2:
            sentences.append(
                f"{new_users / self.settings.users:.0%} of the test users are new, so "
                "this mostly measures the fallback."
            )
        return " ".join(sentences)

    @functools.cached_property
    def table(self) -> pl.DataFrame:
        """A row for each model: the ranking metric with its interval, its gap, other metrics, times."""
        rows = []
        for entry in self.entries:
            estimate = entry.result.estimate(self.metric) if self.metric in entry.result else (None,) * 3
            rows.append(
                {"model": entry.label}
                | dict(zip((self.metric, "low", "high"), estimate, strict=True))
                | dict(
                    zip(("gap", "gap_low", "gap_high"), self.gaps.get(entry.label, (None,) * 3), strict=True)
                )
                | {"standing": self.standing(entry.label), **entry.result}
                | {"fit_seconds": entry.fit_seconds, "recommend_seconds": entry.recommend_seconds}
            )
        names = dict.fromkeys(name for row in sorted(rows, key=len, reverse=True) for name in row)
        return pl.DataFrame(
            rows, {name: pl.String if name in ("model", "standing") else pl.Float64 for name in names}
        ).fill_nan(None)

    @functools.cached_property
    def breakdowns(self) -> pl.DataFrame:
        """Each model's `Result.breakdowns`, under a `model` column."""
        return pl.concat(
            result.breakdowns.select(pl.lit(label).alias("model"), pl.all())
            for label, result in self.results.items()
        )

    @functools.cached_property
    def dials(self) -> pl.DataFrame:
        """`penchant.dials` for the model with the best lists."""
        return self.sweep.measure()

    def to_dict(self) -> dict[str, Any]:
        models = [
            entry.result.to_dict()
            | {
                "model": entry.model.name,
                "options": asdict(entry.model),
                "is_baseline": entry.is_baseline,
                "standing": self.standing(entry.label),
                "gap": self.gaps[entry.label]._asdict() if entry.label in self.gaps else None,
                "fit_seconds": entry.fit_seconds,
                "recommend_seconds": entry.recommend_seconds,
            }
            for entry in self.entries
        ]
        described = {
            "summary": self.summary,
            "metric": self.metric,
            "settings": vars(self.settings),
            "notes": list(self.notes),
        }
        return described | {"data": self.data.to_dict(), "models": models}

    def to_html(self, path: PathLike | None = None) -> str:
        """The report: one page that needs nothing else. With a `path`, it is also written there."""
        keys = list(dict.fromkeys(key for result in self.results.values() for key in result))
        accuracy = next(key for key in (self.metric, *keys) if metric_of(key).kind == "accuracy")
        cutoff = accuracy.partition("@")[2]
        by_group = self.breakdowns.filter(pl.col("users") > 0, metric=f"ndcg@{cutoff}")
        baselines = {entry.label for entry in self.entries if entry.is_baseline}
        page = render(
            "page",
            board=self,
            keys=keys,
            cutoff=cutoff,
            profile_plots=plots.of_data(self.data),
            trade_offs=[
                plots.trade_off(self.results, baselines, accuracy, f"{name}@{cutoff}")
                for name in ("coverage", "diversity", "novelty")
            ],
            dial_plots=plots.of_dials(self.dials),
            groups={
                name: group.to_dicts() for (name,), group in by_group.group_by("group", maintain_order=True)
            },
            definitions=[METRICS[name] for name in dict.fromkeys(key.partition("@")[0] for key in keys)],
        )
        return exported(page.encode(), path)


def _sign(metric: str) -> int:
    """1 where more is better, and −1 for errors."""
    return -1 if metric_of(metric).kind == "error" else 1
