"""A search's validation set, and a fitted model's score on it."""

import contextlib
import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from penchant.data.dataset import Dataset
from penchant.data.sparse import SparseRows
from penchant.engine.fitting import FitInputs, has_features
from penchant.errors import PenchantError
from penchant.evaluation import split, tasks
from penchant.evaluation.metrics import definitions
from penchant.evaluation.metrics.formulas import PerUser, RelevanceJudgments
from penchant.evaluation.metrics.training import TrainingSet
from penchant.evaluation.metrics.truth import GroundTruth
from penchant.evaluation.split import Split
from penchant.models.base import Queries
from penchant.ranking.lists import Lists
from penchant.ranking.ranker import Ranker
from penchant.runtime.options import Count, Repeats, Task, checked

MIN_UNITS = 100
"""With fewer users, or ratings, to judge by, a search would choose by chance."""

_ENOUGH_USERS = 2_000
_MAX_FOLDS = 3
_MAX_RATINGS = 500_000
_MAX_QUERY_EVENTS = 4_000_000  # of a fold's cases, whose queries are kept for all trials
_FIRST_BATCH_SHARE = 0.25


class TargetMetric(NamedTuple):
    """The metric that a search aims at."""

    name: str
    k: int

    @classmethod
    def of(cls, metric: str) -> TargetMetric:
        name, _, cutoff = str(metric).partition("@")
        [name] = definitions.chosen(name.strip())
        if definitions.METRICS[name].kind not in ("accuracy", "error"):
            raise PenchantError(
                f"A search aims at accuracy, such as ndcg@20, recall@50 or rmse, and not at {name}."
            )
        return cls(name, checked("The metric's cut-off", cutoff.strip() or 20, Count))

    @property
    def is_error(self) -> bool:
        return definitions.METRICS[self.name].kind == "error"

    @property
    def key(self) -> str:
        return self.name if self.is_error else f"{self.name}@{self.k}"

    def shown(self, mean_score: float) -> float:
        """The metric, from a mean score. The score of a prediction is minus its error, or its square."""
        return mean_score if not self.is_error else (-mean_score) ** (0.5 if self.name == "rmse" else 1)


@dataclass(frozen=True, eq=False)
class ValidationBatch(ABC):
    """Some validation users or ratings, with their training data."""

    prepared: FitInputs
    target: TargetMetric

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def user_scores(self, ranker: Ranker) -> PerUser:
        """A value for each user or rating. Higher is better."""


@dataclass(frozen=True, eq=False)
class UserBatch(ValidationBatch):
    """Some users or, for the next item, some cases."""

    truth: GroundTruth

    def __len__(self) -> int:
        return len(self.truth)

    @property
    def relevant(self) -> SparseRows:
        return self.truth.relevant

    @functools.cached_property
    def queries(self) -> Queries:
        histories, described = self.prepared.data.histories, self.prepared.user_features
        if self.truth.prefixes is not None:
            return self.truth.prefixes.queries(histories, self.truth.training_rows, described).for_next_item()
        return Queries(histories, self.truth.training_rows, True, None, described)

    def lists(self, ranker: Ranker, k: int) -> Lists:
        return ranker.recommend(self.queries, min(k, ranker.histories.n_items), None, self.truth.repeats)

    def user_scores(self, ranker: Ranker) -> PerUser:
        return score_lists(self.lists(ranker, self.target.k), self.relevant, self.target)


@dataclass(frozen=True, eq=False)
class RatingBatch(ValidationBatch):
    users: NDArray[np.int32]
    items: NDArray[np.int32]
    ratings: NDArray[np.float32]

    def __len__(self) -> int:
        return len(self.users)

    def user_scores(self, ranker: Ranker) -> PerUser:
        errors = np.abs(ranker.predict(self.users, self.items, None)[0].values - self.ratings, dtype=float)
        return -(errors**2 if self.target.name == "rmse" else errors)


def score_lists(lists: Lists, relevant: SparseRows, target: TargetMetric) -> PerUser:
    return getattr(RelevanceJudgments.of(lists.padded(), relevant), target.name)(target.k)


Cut = Literal["period", "rows", "rows and items"]
"""What was held back. A caller's own data counts as a period, about which the least is assumed."""


@dataclass(frozen=True, eq=False)
class Validation[P: ValidationBatch]:
    parts: Sequence[P]
    """In the order in which a trial is scored on them. It may be dropped after any."""
    how: str
    cut: Cut = "period"
    task: Task = "period"

    def __len__(self) -> int:
        return sum(map(len, self.parts))

    @functools.cached_property
    def units(self) -> NDArray[np.integer]:
        """A number for each score. A user who is in several folds has one number."""
        ids = [part.truth.user_ids.cast(pl.String) for part in self.parts if isinstance(part, UserBatch)]
        return pl.concat(ids).rank("dense").to_numpy() - 1 if ids else np.arange(len(self))

    @property
    def prepared(self) -> FitInputs:
        return self.parts[0].prepared

    @property
    def target(self) -> TargetMetric:
        return self.parts[0].target


def for_lists(
    data: Dataset,
    holdout: str | Dataset | None,
    target: TargetMetric,
    repeats: Repeats,
    seed: int,
    max_users: int,
) -> Validation[UserBatch] | None:
    """None if the data is too small to judge by."""
    if isinstance(holdout, Dataset):
        return _of_folds([_fold(Split(data, holdout), repeats, seed)], "as given", target, max_users)
    if holdout == "time" or (holdout is None and _is_used_in_time(data)):
        split.times_of(data)
        folds = _rolling_folds(data, _latest_period, repeats, seed)
        returning = sum(np.count_nonzero(truth.training_rows >= 0) for _, truth in folds)
        if holdout or returning >= MIN_UNITS:
            how = "the latest tenth of the log" + f", in {len(folds)} rolling folds" * (len(folds) > 1)
            return _of_folds(folds, how, target, max_users)
    folds, how, new = [], "", _new_share(data)
    with contextlib.suppress(PenchantError):  # too few rows to cut
        while _wants_more(folds) and (not folds or len(folds[0][1]) >= MIN_UNITS):
            parts, how = _at_random(data, new, repeats, seed + len(folds))
            folds.append(_fold(parts, repeats, seed))
    held = _of_folds(folds, how + f", {len(folds)} times over" * (len(folds) > 1), target, max_users)
    return held and replace(held, cut="rows and items" if new else "rows")


def for_next_item(
    data: Dataset,
    holdout: str | Dataset | None,
    target: TargetMetric,
    repeats: Repeats,
    seed: int,
    max_cases: int,
) -> Validation[UserBatch] | None:
    """None if the data is too small to judge by."""
    if isinstance(holdout, Dataset):
        folds, how = [_fold(Split(data, holdout), repeats, seed, "next")], "as given"
    else:
        cut: Callable[[Dataset], Split] = tasks.split_for_next
        how = "each user's last " + ("event" if data.log.baskets is None else "basket")
        if holdout == "time":
            split.times_of(data)
            cut, how = _latest_period, "the latest tenth of the log"
        elif tasks.histories_are_sessions(data):
            how = "the latest sessions"
        folds = _rolling_folds(data, cut, repeats, seed, "next")
        how += f", in {len(folds)} rolling folds" * (len(folds) > 1)
    held = _of_folds(folds, how, target, max_cases)
    return held and replace(held, task="next")


def for_ratings(
    data: Dataset, holdout: str | Dataset | None, target: TargetMetric, seed: int
) -> Validation[RatingBatch] | None:
    if isinstance(holdout, Dataset):
        train, held, how = data, holdout, "as given"
    elif len(data) < 10 * MIN_UNITS:
        return None
    elif holdout == "time":
        (train, held), how = split.by_time(data, 0.1), "the latest tenth of the log"
    else:
        (train, held), how = split.random(data, 0.1, seed=seed), "a random tenth of the ratings"
    if held.log.ratings is None:
        raise PenchantError(f"{target.name} needs ratings, and the validation data has none.")
    prepared, some = FitInputs.for_search(train, seed), slice(None, None, len(held) // _MAX_RATINGS + 1)
    users = TrainingSet.of(prepared.data).rows_of(held)[held.log.users[some]]
    items = prepared.data.log.item_ids.index(held.item_ids)[held.log.items[some]]
    return Validation([RatingBatch(prepared, target, users, items, held.log.ratings[some])], how)


def _is_used_in_time(data: Dataset) -> bool:
    """The training set of a split that ignored time will be judged in that way too."""
    return data.log.times is not None and data.provenance.split.startswith(
        ("by time", "each user's last")
    ) == bool(data.provenance.split)


def _fold(parts: Split, repeats: Repeats, seed: int, task: Task = "period") -> tuple[FitInputs, GroundTruth]:
    """Anonymous histories stand in for users where there are too few of those to judge by."""
    prepared, has_few_users = FitInputs.for_search(parts.train, seed), parts.test.n_users < MIN_UNITS
    training = TrainingSet.of(prepared.data)
    return prepared, GroundTruth.of(parts.test, training, repeats, None, False, task, has_few_users)


def _wants_more(folds: list[tuple[FitInputs, GroundTruth]]) -> bool:
    return len(folds) < _MAX_FOLDS and sum(len(truth) for _, truth in folds) < _ENOUGH_USERS


def _latest_period(data: Dataset) -> Split:
    return split.by_time(data, 0.1)


def _rolling_folds(
    data: Dataset, cut: Callable[[Dataset], Split], repeats: Repeats, seed: int, task: Task = "period"
) -> list[tuple[FitInputs, GroundTruth]]:
    """Each fold cuts the training set of the one before."""
    folds: list[tuple[FitInputs, GroundTruth]] = []
    while _wants_more(folds):
        try:
            parts = cut(data)
        except PenchantError:  # what is left has one time, or one step in each history
            break
        folds.append(_fold(parts, repeats, seed, task))
        data = parts.train
    return folds


def _new_share(data: Dataset) -> float:
    """Where the catalogue has items with no rows, a like share of items is held back whole."""
    share = min(1 - len(data.used_item_ids()) / data.n_items, 0.2)
    return share if share > 0.02 and has_features(data) else 0


def _at_random(data: Dataset, new: float, repeats: Repeats, seed: int) -> tuple[Split, str]:
    share = 0.1 if len(data) > 200_000 else 0.15
    held = split.random_rows(data, share, seed, repeats == "exclude")
    how = f"a random {share:.0%} of the rows"
    if new:
        held |= split.rows_of_some(data.log.items, data.n_items, new, seed)
        data, how = (
            replace(data, catalogue=replace(data.catalogue, table=data.items)),
            f"{how}, and {new:.0%} of the items",
        )
    return split.cut(data, held, how), how


def _of_folds(
    folds: list[tuple[FitInputs, GroundTruth]], how: str, target: TargetMetric, max_users: int
) -> Validation[UserBatch] | None:
    parts = []
    for prepared, truth in folds:
        chosen = np.random.default_rng(0).permutation(len(truth))[:max_users]
        if truth.prefixes is not None and truth.training is not None:
            events = np.cumsum(truth.prefixes.take(chosen).lengths(truth.training))
            chosen = chosen[: max(int(events.searchsorted(_MAX_QUERY_EVENTS)), MIN_UNITS)]
        first = (
            int(len(chosen) * _FIRST_BATCH_SHARE) if len(folds) == 1 and len(chosen) >= _ENOUGH_USERS else 0
        )
        parts += [
            UserBatch(prepared, target, truth.take(some))
            for some in (chosen[:first], chosen[first:])
            if len(some)
        ]
    return Validation(parts, how) if sum(map(len, parts)) >= MIN_UNITS else None
