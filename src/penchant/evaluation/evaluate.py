"""`penchant.evaluate`: one model, or one table of lists, against a test set."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any

import numpy as np
import polars as pl
from msgspec import Meta
from numpy.typing import NDArray

from penchant.data import pairs
from penchant.data.dataset import Dataset
from penchant.engine import frames
from penchant.engine.container import is_model_file
from penchant.engine.recommender import Recommender, load
from penchant.engine.recommending import Recommendation, item_frame
from penchant.engine.request import RecommendRequest
from penchant.errors import PenchantError, counted, listed, warn
from penchant.evaluation import diagnostics
from penchant.evaluation.list_tables import ListTable, read_lists
from penchant.evaluation.metrics import definitions
from penchant.evaluation.metrics.definitions import METRICS, VARIANTS
from penchant.evaluation.metrics.formulas import ListMatrix
from penchant.evaluation.metrics.scoring import (
    MAX_CO_OCCURRENCE_LISTS,
    MetricScorer,
    Segment,
    errors_per_user,
)
from penchant.evaluation.metrics.training import TrainingSet
from penchant.evaluation.metrics.truth import GroundTruth
from penchant.evaluation.results.result import EvaluationSettings, Result
from penchant.io.read import as_dataset
from penchant.io.sources.layout import Hints
from penchant.io.sources.open import is_path, open_table
from penchant.runtime import progress
from penchant.runtime.options import Repeats, Task, checked, public

Cutoffs = int | Sequence[int]
_Cutoff = Annotated[int, Meta(ge=1, le=1_000_000)]


@dataclass(frozen=True)
class MetricSelection:
    """Which metrics to compute, and where to cut the lists."""

    cutoffs: tuple[int, ...]
    asked: tuple[str, ...] | None

    @classmethod
    def of(cls, k: Cutoffs, metrics: str | Sequence[str] | None) -> MetricSelection:
        cutoffs = dict.fromkeys(checked("k", one, _Cutoff) for one in np.atleast_1d(np.array(k, object)))
        asked = None if metrics is None else tuple(definitions.chosen(metrics))
        if not cutoffs or asked == ():
            raise PenchantError("Give at least one k and one metric.")
        return cls(tuple(cutoffs), asked)

    def names(self, truth: GroundTruth, has_lists: bool, has_predictions: bool) -> list[str]:
        """The metrics that can be computed. One that was asked for and cannot be is an error."""

        def why_unavailable(name: str) -> str | None:
            if METRICS[name].kind == "error":
                if truth.task == "next":
                    return "measures predicted ratings, and not the next item. Leave task out"
                return None if has_predictions else "needs a test set with ratings, and predictions of them"
            if not has_lists:
                return "needs lists, and this table holds predictions"
            if not len(truth):
                return f"needs a relevant test item, and there is none. {_why_nothing(truth)}".rstrip(". ")
            needs_more = METRICS[name].needs_training and truth.training is None
            return "needs the training set. Give it with --train (train= in Python)" if needs_more else None

        usual = [name for name in METRICS if name not in VARIANTS and not why_unavailable(name)]
        for name in self.asked or ([] if usual else ["ndcg"]):
            if reason := why_unavailable(name):
                raise PenchantError(f"{METRICS[name].label} {reason}.")
        return list(self.asked or usual)


def _why_nothing(truth: GroundTruth) -> str:
    return " ".join(truth.notes) or (
        "" if truth.liked is None else f"No test rating reaches {truth.liked:g}; see liked."
    )


@public
def evaluate(
    subject: Any,
    test: Any,
    k: Cutoffs = 10,
    *,
    task: Task | None = None,
    train: Any = None,
    metrics: str | Sequence[str] | None = None,
    repeats: Repeats | None = None,
    liked: float | None = None,
    graded: bool = False,
    diversity: float = 0,
    novelty: float = 0,
) -> Result:
    """Measure a recommender, or another tool's output, on a test set.

    Args:
        subject: A recommender or its file; or a table with a user, an item, and a `rank` or a `score`;
            or a table with a `prediction` for each test pair.
        k: Where to cut the lists, or several such places.
        task: "period" gives each user one list for the whole test set. "next" gives a list for each test
            event or basket, from all that came before it. The default is the recommender's own task, or
            "next" if no test row has a user.
        train: For a table, the training set. A recommender carries its own.
        metrics: Names of the metrics. The default is all that apply.
        repeats: Whether items that a user had in training count. The default is the recommender's,
            or "exclude".
        liked: The lowest test rating that is relevant. The default is the training set's threshold.
        graded: Give NDCG and DCG each relevant item's rating, or the logarithm of its weight.
        diversity: For a recommender, the dial of that name in its lists.
        novelty: Likewise.
    """
    selection, held_out = MetricSelection.of(k, metrics), as_dataset(test)
    repeats, liked, graded = (
        checked("repeats", repeats, Repeats | None),
        checked("liked", liked, float | None),
        checked("graded", graded, bool),
    )
    task = checked("task", task, Task | None)
    if is_path(subject) and is_model_file(subject):
        subject = load(subject)
    if isinstance(subject, Recommender):
        if train is not None:
            warn("The training set that was given is not used: a model carries its own.")
        training, task = TrainingSet.behind(subject), task or task_for(subject, held_out)
        truth = GroundTruth.of(held_out, training, repeats or subject.repeats, liked, graded, task)
        served = lists_of(subject, truth, selection, diversity=diversity, novelty=novelty)
        return measure_model(subject.model.name, subject, truth, selection, served)
    if task == "next":
        raise PenchantError(
            "The next item needs a list for each step, and a table has one for each user. Give a model or, "
            "for a test set with one step for each user, leave task out."
        )
    if diversity or novelty:
        raise PenchantError(
            "diversity and novelty shape a recommender's lists, and these lists are already made."
        )
    truth = GroundTruth.of(
        held_out,
        None if train is None else TrainingSet.of(as_dataset(train)),
        repeats or "exclude",
        liked,
        graded,
    )
    table = open_table(subject, Hints(), may_be_empty=True)
    lists = read_lists(table)
    name = table.name if is_path(subject) else "lists" if lists.predictions is None else "predictions"
    if lists.predictions is not None:
        return _measure(name, truth, selection, None, _for_each_test_pair(lists, truth.test), [])
    lined_up = truth.lined_up(lists, max(selection.cutoffs))
    result = _measure(name, truth, selection, lined_up, None, diagnostics.about_lists(lists, lined_up, truth))
    return replace(result, settings=replace(result.settings, candidates=None))


def task_for(recommender: Recommender, test: Dataset) -> Task:
    return recommender.task if test.n_users else "next"


def lists_of(
    recommender: Recommender, truth: GroundTruth, selection: MetricSelection, **dials: Any
) -> pl.DataFrame | None:
    """The lists that the recommender serves to the test users, if any metric needs them."""
    if all(METRICS[name].kind == "error" for name in selection.asked or METRICS):
        return None
    k = max(selection.cutoffs)
    if truth.prefixes is None:
        return recommender.recommend(truth.user_ids, k, repeats=truth.repeats, task="period", **dials)
    selection.names(truth, has_lists=True, has_predictions=False)  # refuses a test set with no case
    engine, ids, parts = recommender._engine, truth.list_ids.values, []
    call = Recommendation.of(engine, [], RecommendRequest(k=k, task="next", repeats=truth.repeats, **dials))
    batches = truth.prefixes.batches(TrainingSet.behind(recommender), engine.query_builder.described)
    with progress.task("Ranking", len(truth)) as advance:
        for part, queries in batches:
            parts.append(item_frame(engine, call.lists(queries)[0], ids[part], ()))
            advance(len(queries))
    return frames.stacked(parts)


def measure_model(
    name: str,
    recommender: Recommender,
    truth: GroundTruth,
    selection: MetricSelection,
    lists: pl.DataFrame | None,
) -> Result:
    predictions, notes, test = None, [], truth.test
    has_ratings = truth.task == "period" and test.scale and recommender.histories.scale
    if has_ratings and {"rmse", "mae"} & set(selection.asked or METRICS):
        predictions = recommender.predict(test)["prediction"].to_numpy()
        if not recommender.model.predicts_ratings:
            notes.append(
                f"The {recommender.model.name} model only ranks, so RMSE and MAE are "
                "those of its fallback's biases."
            )
    lined_up = None if lists is None else truth.lined_up(ListTable.of(lists), max(selection.cutoffs))
    return _measure(name, truth, selection, lined_up, predictions, notes)


def _measure(
    name: str,
    truth: GroundTruth,
    selection: MetricSelection,
    lists: ListMatrix | None,
    predictions: NDArray[np.floating] | None,
    notes: list[str],
) -> Result:
    names = selection.names(truth, lists is not None, predictions is not None)
    errors = [name for name in names if METRICS[name].kind == "error"]
    scorer = MetricScorer(truth, lists, selection.cutoffs) if lists is not None and names != errors else None
    diversity_by = None
    if "diversity" in names and truth.training is not None:
        diversity_by = listed(truth.training.categories) or "co-occurrence"
        if not truth.training.categories and len(truth) > MAX_CO_OCCURRENCE_LISTS:
            diversity_by += f", on an even sample of at most {MAX_CO_OCCURRENCE_LISTS:,} lists"
    users = truth.test.n_users if scorer is None else truth.user_ids.n_unique()
    return Result(
        name,
        EvaluationSettings(
            truth.test.provenance.split,
            truth.repeats,
            truth.liked,
            truth.graded,
            users,
            truth.test.log.n_histories - users,
            diversity_by,
            truth.task,
            truth.method,
            None if truth.prefixes is None else len(truth),
        ),
        (*truth.notes, *notes, *diagnostics.leaks(truth, scorer is not None, bool(errors))),
        tuple(
            key
            for name in names
            for key in ([name] if name in errors else [f"{name}@{k}" for k in selection.cutoffs])
        ),
        None if scorer is None else scorer.per_list(names),
        errors_per_user(truth.test, predictions, errors) if errors and predictions is not None else None,
        {} if scorer is None else scorer.overall(names),
        functools.partial(_groups, scorer),
    )


def _groups(scorer: MetricScorer | None) -> list[Segment]:
    return [] if scorer is None else list(scorer.groups())


def _for_each_test_pair(table: ListTable, test: Dataset) -> NDArray[np.floating]:
    """The table's prediction for each test row."""
    if test.scale is None:
        raise PenchantError(
            "This table holds predicted ratings, and the test set has no ratings. "
            "For lists, call its column score."
        )
    assert table.predictions is not None
    users, items = (
        test.log.user_ids.index(table.user_ids)[table.users],
        test.log.item_ids.index(table.item_ids)[table.items],
    )
    rows = np.flatnonzero((users >= 0) & (items >= 0))
    rows = rows[pairs.pair_order(users[rows], items[rows])]
    keys = np.append(users[rows] * np.int64(test.n_items) + items[rows], np.iinfo(np.int64).max)
    if (clash := (keys[1:-1] == keys[:-2]) & (np.diff(table.predictions[rows]) != 0)).any():
        row = rows[clash.argmax()]
        raise PenchantError(
            "The table has two different predictions for user "
            f"{table.user_ids[int(table.users[row])]} and item "
            f"{table.item_ids[int(table.items[row])]}. Keep one."
        )
    wanted = test.log.users * np.int64(test.n_items) + test.log.items
    found = keys.searchsorted(wanted)
    if (missing := keys[found] != wanted).any():
        user, item = test.to_frame().row(int(missing.argmax()))[:2]
        raise PenchantError(
            "The table has no prediction for "
            f"{counted(int(missing.sum()), 'test pair')}, such as user {user} and "
            f"item {item}. Predict every pair, since leaving out the hard ones would flatter the error."
        )
    return table.predictions[rows[found]]
