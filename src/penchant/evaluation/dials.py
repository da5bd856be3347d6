"""`penchant.dials`: what each setting of diversity, novelty and exploration costs in accuracy, and gains."""

import functools
from typing import Any

import polars as pl

from penchant.engine.recommender import Recommender, load
from penchant.errors import PenchantError, quoted
from penchant.evaluation.evaluate import MetricSelection, lists_of, measure_model, task_for
from penchant.evaluation.metrics.training import TrainingSet
from penchant.evaluation.metrics.truth import GroundTruth
from penchant.evaluation.results.comparison import DialSweep
from penchant.io.read import as_dataset
from penchant.io.sources.open import is_path
from penchant.runtime import progress
from penchant.runtime.options import Count, Repeats, Task, checked, public

_SETTINGS = {
    "diversity": (0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8),
    "novelty": (0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8),
    "explore": (0.1, 0.2, 0.3),
}
_METRICS = ("ndcg", "diversity", "coverage", "novelty")
_MAX_USERS = 2_000


def dial_sweep(label: str, recommender: Recommender, truth: GroundTruth, k: int) -> DialSweep:
    measure = functools.partial(_measure_settings, label, recommender, truth, k)
    return DialSweep(label, min(len(truth), _MAX_USERS), k, measure)


def _measure_settings(label: str, recommender: Recommender, truth: GroundTruth, k: int) -> pl.DataFrame:
    truth, selection = truth.sampled(_MAX_USERS), MetricSelection.of(k, _METRICS)

    def measured(**dial: float) -> list[float]:
        lists = lists_of(recommender, truth, selection, seed=0, **dial)
        result = measure_model(label, recommender, truth, selection, lists)
        advance(1)
        return [result[name] for name in _METRICS]

    with progress.task("Measuring dial settings", 1 + sum(map(len, _SETTINGS.values()))) as advance:
        plain = measured()
        rows = [
            (dial, float(setting), *(measured(**{dial: setting}) if setting else plain))
            for dial, settings in _SETTINGS.items()
            for setting in (0, *settings)
        ]
    table = pl.DataFrame(rows, ["dial", "setting", *_METRICS], orient="row")
    changes = ((pl.col(name) / pl.first(name) - 1).alias(f"{name}_change") for name in _METRICS[:3])
    return table.with_columns(changes).fill_nan(None)


@public
def dials(
    recommender: Any, test: Any, k: int = 10, *, task: Task | None = None, repeats: Repeats | None = None
) -> pl.DataFrame:
    """A row for each `dial` and `setting`: NDCG, diversity, coverage and novelty, and their change from 0.

    It uses up to 2,000 of the test users or, with `task="next"`, of the cases.
    """
    if is_path(recommender):
        recommender = load(recommender)
    if not isinstance(recommender, Recommender):
        raise PenchantError(f"dials takes a recommender or its file, and not {quoted(recommender)}.")
    repeats = checked("repeats", repeats, Repeats | None) or recommender.repeats
    held_out = as_dataset(test)
    task = checked("task", task, Task | None) or task_for(recommender, held_out)
    truth = GroundTruth.of(held_out, TrainingSet.behind(recommender), repeats, None, False, task)
    return _measure_settings(recommender.model.name, recommender, truth, checked("k", k, Count))
