"""`penchant.compare`: several models on the same splits."""

import contextlib
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import date, timedelta
from typing import Annotated, Any

import numpy as np
import polars as pl
from msgspec import Meta

from penchant.data.dataset import Dataset
from penchant.engine.fitting import MAX_OPERATIONS, fit_model, is_applicable, why_cannot_fit, with_order
from penchant.engine.recommender import Recommender
from penchant.errors import PenchantError
from penchant.evaluation import split, tasks
from penchant.evaluation.dials import dial_sweep
from penchant.evaluation.evaluate import Cutoffs, MetricSelection, lists_of, measure_model
from penchant.evaluation.metrics import definitions
from penchant.evaluation.metrics.training import TrainingSet
from penchant.evaluation.metrics.truth import GroundTruth, history_ids
from penchant.evaluation.results.comparison import Comparison, LeaderboardEntry
from penchant.evaluation.results.pooling import pooled
from penchant.evaluation.results.samples import Samples
from penchant.evaluation.split import Split
from penchant.io.read import as_dataset
from penchant.models import REGISTRY, Blend, Model, ModelLike, Popular, as_model
from penchant.runtime import progress
from penchant.runtime.options import Repeats, Seed, Task, checked, public

_WARM_UP_ROWS = 300


@public
def compare(
    data: Any,
    models: ModelLike | Iterable[ModelLike] | Mapping[str, ModelLike] | None = None,
    k: Cutoffs = 10,
    *,
    task: Task | None = None,
    test: float | str | date | timedelta | Dataset | None = None,
    folds: int = 1,
    splits: Any = None,
    metric: str = "ndcg",
    repeats: Repeats = "exclude",
    liked: float | None = None,
    graded: bool = False,
    seed: int = 0,
) -> Comparison:
    """Fit and measure several models, beside popularity and trending.

    Args:
        data: A data set, which is split by time if it has times and otherwise at random.
        models: Models or their names, or `{label: model}`. The default is each that suits the data.
        task: "period" or "next", as in `evaluate`. For "next" it holds out the latest sessions where
            histories are sessions, and otherwise each user's last event or basket. The default is "period",
            except for a log of sessions to which hardly anybody returns.
        test: What to hold out, as in `split.by_time`: 0.2 by default, or 0.1 of what remains in each fold.
            Or the test set itself, with `data` as the training set.
        folds: With times, each fold tests the stretch before the last fold's, and trains on what came
            earlier. Without, they are random folds.
        splits: A (train, test) pair of your own, or a list of them, in place of `test` and `folds`.
        metric: What ranks the models, at the first `k`.
        liked: The lowest rating that counts as a like, in training and in testing.
    """
    selection, repeats, seed = (
        MetricSelection.of(k, None),
        checked("repeats", repeats, Repeats),
        checked("seed", seed, Seed),
    )
    graded, liked = checked("graded", graded, bool), checked("liked", liked, float | None)
    whole = as_dataset(data)
    task = checked("task", task, Task | None) or tasks.default_task(whole)
    folds = checked("folds", folds, Annotated[int, Meta(ge=1, le=100)])
    splits = _splits(whole, test, folds, splits, seed, task)
    if task == "next":
        splits = [Split(with_order(train), part) for train, part in splits]
    if liked is not None:
        splits = [Split(*(replace(part, liked=liked) for part in parts)) for parts in splits]
    truths = [
        GroundTruth.of(part, TrainingSet.of(train), repeats, liked, graded, task) for train, part in splits
    ]
    key = _ranking_key(metric, selection, truths)
    contenders, baselines, notes = _contenders(models, splits[0].train, repeats, task)
    how = splits[0].test.provenance.split or "as given"
    if len(splits) > 1:
        how = f"{len(splits)} folds: " + "; ".join(part.provenance.split or "as given" for _, part in splits)
    test_users = pl.concat([history_ids(truth.test).cast(pl.String) for truth in truths]).n_unique()

    entries, samples = [], Samples.of(truths[0], selection.cutoffs[0])
    accuracy = key if definitions.metric_of(key).kind == "accuracy" else f"ndcg@{selection.cutoffs[0]}"
    leader: tuple[float, str, Recommender] | None = None
    with progress.task("Comparing", len(contenders)) as advance:
        for label, model in contenders.items():
            try:
                runs = [
                    _run(label, model, train, truth, selection, seed)
                    for (train, _), truth in zip(splits, truths, strict=True)
                ]
            except PenchantError as error:
                if models is not None:
                    raise
                notes.append(f"Left out {label}: {error}")
                continue
            finally:
                advance(1)
            results, fit_seconds, list_seconds, lists, recommenders = zip(*runs, strict=True)
            result = pooled(results, how, test_users)
            if leader is None or result[accuracy] > leader[0]:
                leader = result[accuracy], label, recommenders[0]
            entries.append(
                LeaderboardEntry(
                    label,
                    model,
                    result,
                    float(np.mean(fit_seconds)),
                    float(np.mean(list_seconds)),
                    label in baselines,
                    lists[0].filter(pl.col("user_id").cast(pl.String).is_in(samples.list_ids)),
                )
            )
    sizes = [(len(train), len(part)) for train, part in splits]
    assert leader is not None  # a baseline always fits
    sweep = dial_sweep(*leader[1:], truths[0], selection.cutoffs[0])
    return Comparison.of(entries, key, whole.summary(), sizes, samples, notes, sweep)


def _run(
    label: str, model: Model, train: Dataset, truth: GroundTruth, selection: MetricSelection, seed: int
) -> tuple[Any, float, float, Any, Recommender]:
    """The result, the seconds to fit and to list, the lists, and the recommender."""
    few = train.take(np.arange(len(train)) < _WARM_UP_ROWS)
    with contextlib.suppress(PenchantError):  # this only loads the kernels, so that they are not timed
        fit_model(
            replace(few, catalogue=replace(few.catalogue, table=None), users=None).take(
                np.ones(len(few), bool)
            ),
            model,
        ).recommend()
    started = time.perf_counter()
    recommender = fit_model(train, model, truth.repeats, seed)
    fitted = time.perf_counter()
    lists = lists_of(recommender, truth, selection)
    listed = time.perf_counter()
    if not model.predicts_ratings:
        selection = replace(
            selection, asked=tuple(selection.names(truth, has_lists=True, has_predictions=False))
        )
    result = measure_model(label, recommender, truth, selection, lists)
    return result, fitted - started, listed - fitted, lists, recommender


def _ranking_key(metric: str, selection: MetricSelection, truths: Sequence[GroundTruth]) -> str:
    name, _, cutoff = str(metric).partition("@")
    [name] = definitions.chosen(name)
    for truth in truths:  # refuse before any fit, if this metric or the lists cannot be measured
        has_ratings = bool(truth.test.scale and truth.training and truth.training.histories.scale)
        replace(selection, asked=("ndcg", name)).names(truth, has_lists=True, has_predictions=has_ratings)
    if definitions.METRICS[name].kind not in ("accuracy", "error"):
        raise PenchantError(
            f"Models are ranked by a measure of accuracy, such as ndcg, recall or rmse, and not by {name}."
        )
    if cutoff and cutoff not in map(str, selection.cutoffs):
        raise PenchantError(f"To rank by {metric}, give k={cutoff}.")
    return name if name in ("rmse", "mae") else f"{name}@{cutoff or selection.cutoffs[0]}"


def _splits(whole: Dataset, test: Any, folds: int, given: Any, seed: int, task: Task) -> list[Split]:
    if isinstance(test, Dataset) and given is None:
        given, test = (whole, test), None
    if given is not None:
        pairs = given
        if isinstance(given, tuple):
            pairs = list(given) if all(isinstance(part, Split) for part in given) else [given]
        if (
            test is not None
            or folds > 1
            or not isinstance(pairs, list)
            or {type(pair) in (tuple, Split) and len(pair) for pair in pairs} != {2}
        ):
            raise PenchantError(
                "splits takes a (train, test) pair or a list of them, with no test and no folds."
            )
        return [Split(*map(as_dataset, pair)) for pair in pairs]
    if task == "next":
        splits = [tasks.split_for_next(whole, test)]
        while len(splits) < folds:
            splits.append(tasks.split_for_next(splits[-1].train, test))
        return splits
    if whole.log.times is not None:
        return split.rolling(whole, folds, (0.2 if folds == 1 else 0.1) if test is None else test)
    if folds == 1:
        return [split.random(whole, 0.2 if test is None else test, seed=seed)]
    if test is not None:
        raise PenchantError("Without times, each of the folds tests its own share, so test does not apply.")
    return split.k_fold(whole, folds, seed=seed)


def _default_models(task: Task) -> list[str]:
    """A rating model says how much an item would be liked, and not whether it comes next."""
    names = [name for name in REGISTRY if name != Blend.name]
    return [name for name in names if task == "period" or not as_model(name).needs_ratings]


def _contenders(
    models: Any, train: Dataset, repeats: Repeats, task: Task
) -> tuple[dict[str, Model], list[str], list[str]]:
    """The models by label, the labels of the baselines among them, and notes on any left out."""
    notes = []
    contenders: dict[str, Model] = {"popular": Popular()}
    if train.log.times is None:
        notes.append("There is no trending baseline, since the data has no times.")
    else:
        contenders["trending"] = Popular(half_life="auto")
    baselines = list(contenders)
    if isinstance(models, Mapping):
        labelled = [(str(label), as_model(model)) for label, model in models.items()]
    else:
        given = (
            _default_models(task)
            if models is None
            else [models]
            if isinstance(models, str) or not isinstance(models, Iterable)
            else models
        )
        chosen = [as_model(model) for model in given if model not in baselines]
        names = [model.name for model in chosen] + baselines
        labelled = [
            (model.name if names.count(model.name) == 1 else model.label(), model) for model in chosen
        ]
    for label, model in labelled:
        if contenders.get(label, model) != model:
            raise PenchantError(f"The label {label} belongs to a baseline. Choose another.")
        if reason := why_cannot_fit(model, train):
            if models is not None:
                raise PenchantError(reason)
            if is_applicable(model, train, repeats):
                notes.append(f"Left out {label}: {reason}")
        elif models is None and model.operations(train.histories) > MAX_OPERATIONS:
            notes.append(
                f"Left out {label}, which would take minutes or more on data of this "
                "size. Name it to include it."
            )
        elif models is not None or is_applicable(model, train, repeats):
            contenders[label] = model
            if model.lists_only_repeats and repeats == "exclude":
                notes.append(
                    f"{label} lists only repeats, so its figures are its fallback's. Give "
                    "--repeats allow (repeats= in Python)."
                )
    return contenders, baselines, notes
