"""Building a model's approximate search, and calibrating it on the model's own users and items."""

from collections.abc import Callable
from dataclasses import replace
from typing import Annotated, Any

import numpy as np
from msgspec import Meta
from numpy.typing import NDArray

from penchant.data.sparse import SparseRows
from penchant.errors import PenchantError
from penchant.models.base import Queries
from penchant.models.blend import Blend
from penchant.models.context import IndexRemap
from penchant.ranking.exclusions import Exclusions
from penchant.ranking.ivf import IVFIndex, exact_search_ends_early
from penchant.ranking.ranker import Ranker
from penchant.runtime import progress
from penchant.runtime.options import Repeats, checked
from penchant.scoring.dense import Vectors

Recall = Annotated[float, Meta(gt=0, le=1)]

MANY_ITEMS = 300_000

_QUERIES = 1_000
_QUERIES_AFTER_UPDATE = 250
_FEW_QUERIES = 16
_MAX_UNINDEXED = 1_000
_LITTLE_CHANGE = 1e-4  # of the events and items; so few move too few users to change the recall


def no_vectors(name: str) -> PenchantError:
    return PenchantError(f"Approximate search needs a factor model, such as ials, bpr or mf, and not {name}.")


def _some(chances: NDArray[np.integer], count: int, rng: np.random.Generator) -> NDArray[np.int32]:
    chances = chances if chances.any() else chances + 1  # an update may forget every user
    return rng.choice(len(chances), count, p=chances / chances.sum()).astype(np.int32)


def _lists_asked(
    ranker: Ranker, repeats: Repeats, count: int, rng: np.random.Generator
) -> tuple[Any, Exclusions]:
    """Any user is as likely to ask as another."""
    events = ranker.histories.events
    users = _some(np.sign(events.row_counts), count, rng)
    seen = np.full(count, -1, np.int32) if repeats == "allow" else users
    return ranker.fitted.score(Queries(ranker.histories, users, stored=True)), Exclusions.of(
        ranker.histories.consumed.events, seen
    )


def _similar_asked(ranker: Ranker, count: int, rng: np.random.Generator) -> tuple[Any, Exclusions]:
    """An item is looked at as often as it is used."""
    items = _some(ranker.histories.events.column_counts, count, rng)
    return ranker.fitted.similar(items), Exclusions.of(SparseRows.one_each(items, ranker.histories.n_items))


def indexed(ranker: Ranker, recall: float, repeats: Repeats, seed: int) -> Ranker:
    recall, rng = checked("recall", recall, Recall), np.random.default_rng(seed)
    if (sides := ranker.searched_vectors()) is None:
        if ranker.fitted.vectors() is not None and ranker.model.starts_warm:
            raise PenchantError(
                "This model's vectors are all 0, so there is nothing to index. Use exact search."
            )
        raise no_vectors(ranker.model.label())
    lists = _lists_asked(ranker, repeats, _QUERIES, rng), _lists_asked(ranker, repeats, _QUERIES, rng)
    similar = _similar_asked(ranker, _QUERIES, rng), _similar_asked(ranker, _QUERIES, rng)

    def built(side: Vectors, trial: tuple[Any, Exclusions], check: tuple[Any, Exclusions]) -> IVFIndex:
        groups = IVFIndex.of(side, recall, seed)
        if exact_search_ends_early(*trial):
            return replace(groups, probes=0, recall=1.0)
        return groups.calibrated(trial, check, _size(ranker))

    with progress.task("Indexing"):
        return replace(ranker, index=built(sides[0], *lists), similar_index=built(sides[1], *similar))


def _size(ranker: Ranker) -> int:
    return len(ranker.histories.events.values) + ranker.histories.n_items


def reindexed(ranker: Ranker, earlier: Ranker, items: IndexRemap, repeats: Repeats, seed: int) -> Ranker:
    """With the indexes of before an update. They scan more groups if the new vectors have cost recall."""
    if not (earlier.index and earlier.similar_index):
        return ranker
    if not ((sides := ranker.searched_vectors()) and (before := earlier.searched_vectors())):
        return ranker
    rng, count, size = np.random.default_rng(seed), _QUERIES_AFTER_UPDATE, _size(ranker)

    def renewed(old: IVFIndex, side: int, ask: Callable[[], tuple[Any, Exclusions]]) -> IVFIndex:
        groups = old.after(before[side], sides[side], items)
        if len(new := groups.unindexed(sides[side])) > _MAX_UNINDEXED:
            groups = groups.covering(sides[side], new)
        elif abs(size - old.measured_at) <= _LITTLE_CHANGE * size:
            return groups
        return groups.calibrated(ask(), ask(), size) if old.probes else groups

    return replace(
        ranker,
        index=renewed(earlier.index, 0, lambda: _lists_asked(ranker, repeats, count, rng)),
        similar_index=renewed(earlier.similar_index, 1, lambda: _similar_asked(ranker, count, rng)),
    )


def advice(ranker: Ranker, repeats: Repeats) -> str | None:
    """What approximate search would gain, if the catalogue is large enough for it to."""
    n_items, model = ranker.histories.n_items, ranker.model
    members = model.models if isinstance(model, Blend) else (model,)
    if n_items < MANY_ITEMS or ranker.index or not any(member.starts_warm for member in members):
        return None
    if ranker.searched_vectors() is None:
        gain = "This model scores all of them for each list. A factor model such as ials, with {}, would be"
    elif exact_search_ends_early(*_lists_asked(ranker, repeats, _FEW_QUERIES, np.random.default_rng(0))):
        gain = "Lists are already quick, but with {} similar items would be"
    else:
        gain = "With {}, lists and similar items would be"
    option = "--index ann (index= in Python)"
    return f"There are {n_items:,} items. {gain.format(option)} several times faster."
