"""A search's progress table, leaderboard and final summary."""

from collections.abc import Sequence

import polars as pl

from penchant.errors import counted
from penchant.evaluation.metrics import intervals
from penchant.evaluation.metrics.definitions import label_of
from penchant.tuning.search import HyperparameterSearch
from penchant.tuning.trials import Trial
from penchant.tuning.validation import TargetMetric


def standings(search: HyperparameterSearch, more: Sequence[Trial] = ()) -> list[str]:
    """Each model's best so far, as lines of text."""
    target = search.validation.target
    counts = {study.best: len(study.trials) for study in search.studies}
    rows = sorted([*more, *search.leaders()], key=lambda trial: -(trial.mean_score or 0))
    return [f"  {label_of(target.key):>10}  trials  model"] + [
        f"  {target.shown(trial.mean_score or 0):10.4f}  {counts.get(trial, ''):>6}  {trial.model.label()}"
        for trial in rows
    ]


def leaderboard(trials: Sequence[tuple[Trial, TargetMetric]]) -> pl.DataFrame:
    """Within each metric, the best first."""
    ranked = sorted(
        trials, key=lambda pair: (pair[1].is_error, pair[0].mean_score is None, -(pair[0].mean_score or 0))
    )
    rows = [
        (
            trial.model.label(),
            target.key,
            None if trial.mean_score is None else target.shown(trial.mean_score),
            trial.seconds,
            trial.status,
        )
        for trial, target in ranked
    ]
    schema = {"model": str, "metric": str, "score": float, "seconds": float, "status": str}
    return pl.DataFrame(rows, schema, orient="row")


def verdict(chosen: Trial, search: HyperparameterSearch, baseline: Trial | None) -> str:
    validation, target = search.validation, search.validation.target
    score, unit = target.shown(chosen.mean_score or 0), "rating" if target.is_error else "user"
    units = int(validation.units.max()) + 1
    measured = f"on {counted(units, unit)}"
    if validation.task == "next":
        histories = "1 history" if units == 1 else f"{units:,} histories"
        measured = f"for the next item, on {counted(len(validation), 'case')} of {histories}"
    text = (
        f"Chose {chosen.model.label()}{' to predict ratings' * target.is_error}, after "
        f"{counted(len(search.trials), 'trial')}. Its {label_of(target.key)} is {score:.4f} "
        f"{measured} held back ({validation.how})"
    )
    if baseline is None or baseline is chosen or baseline.status != "done":
        return f"{text}."
    other = target.shown(baseline.mean_score or 0)
    if target.is_error:
        return f"{text}, against {other:.4f} for {baseline.model.label()}."
    gain = intervals.mean_of(chosen.user_scores - baseline.user_scores, units=validation.units)
    times = f"{score / other:.2f} times" if other else "against"
    return (
        f"{text}: {times} popularity's {other:.4f}, and ahead by {gain.value:.4f} "
        f"(95% interval {gain.low:.4f} to {gain.high:.4f})."
    )
