"""One result from those of several folds.

A user's values are averaged over their folds first, so that they count once in every interval. Cases
of the next item stay apart, since their intervals already group them by user.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from statistics import fmean

import polars as pl

from penchant.evaluation.metrics.scoring import Segment
from penchant.evaluation.results.result import Result


def _by_user(frames: Sequence[pl.DataFrame | None]) -> pl.DataFrame | None:
    present = [frame for frame in frames if frame is not None]
    if not present:
        return None
    count = pl.col("ratings")
    special = {
        "relevant": pl.col("relevant").sum(),
        "ratings": count.sum(),
        "rmse": ((pl.col("rmse") ** 2 * count).sum() / count.sum()).sqrt(),
        "mae": (pl.col("mae") * count).sum() / count.sum(),
    }
    merged = [special.get(name, pl.col(name).mean()) for name in present[0].columns[1:]]
    return pl.concat(present, how="vertical_relaxed").group_by("user_id").agg(merged).sort("user_id")


def _stacked(frames: Sequence[pl.DataFrame | None]) -> pl.DataFrame | None:
    return pl.concat((frame for frame in frames if frame is not None), how="vertical_relaxed")


def _group(
    folds: Sequence[Segment], merged: Callable[[Sequence[pl.DataFrame | None]], pl.DataFrame | None]
) -> Segment:
    shares = [group.share_of_lists for group in folds if group.share_of_lists is not None]
    per_list = merged([group.per_list for group in folds])
    assert per_list is not None
    return Segment(folds[0].name, per_list, fmean(shares) if shares else None)


def pooled(folds: Sequence[Result], split: str, test_users: int) -> Result:
    first = folds[0]
    merged = _by_user if first.settings.cases is None else _stacked
    groups = [_group(same, merged) for same in zip(*(fold.groups for fold in folds), strict=True)]
    of_lists = merged([fold.of_lists for fold in folds])
    users = 0 if of_lists is None else of_lists["user_id"].n_unique()
    cases = sum(fold.settings.cases or 0 for fold in folds) or None
    notes = [
        f"Fold {number}: {note}" if any(note not in other.notes for other in folds) else note
        for number, fold in enumerate(folds, 1)
        for note in fold.notes
    ]
    return replace(
        first,
        settings=replace(
            first.settings, split=split, users=users, users_left_out=test_users - users, cases=cases
        ),
        notes=tuple(dict.fromkeys(notes)),
        of_lists=of_lists,
        of_ratings=_by_user([fold.of_ratings for fold in folds]),
        of_catalogue={key: fmean(fold.of_catalogue[key] for fold in folds) for key in first.of_catalogue},
        make_groups=functools.partial(list, groups),
    )
