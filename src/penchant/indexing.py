"""Building a model's approximate search, and calibrating it on the model's own users and items."""

from dataclasses import replace
from typing import Annotated, Any

import numpy as np
from msgspec import Meta
from numpy.typing import NDArray

from penchant import progress
from penchant.data.sparse import SparseRows
from penchant.errors import PenchantError
from penchant.models.base import Queries
from penchant.options import checked
from penchant.ranking.hidden import Hidden
from penchant.ranking.index import Groups
from penchant.ranking.ranker import Ranker, Repeats

Recall = Annotated[float, Meta(gt=0, le=1)]

_QUERIES = 1_000


def no_vectors(name: str) -> PenchantError:
    return PenchantError(f"Approximate search needs a factor model, such as ials, bpr or mf, and not {name}.")


def indexed(ranker: Ranker, recall: float, repeats: Repeats, seed: int) -> Ranker:
    recall = checked("recall", recall, Recall)
    histories, rng = ranker.histories, np.random.default_rng(seed)
    if (sides := ranker.searched_vectors()) is None:
        raise no_vectors(ranker.model.label())

    def questions(chances: NDArray[np.integer]) -> list[NDArray[np.int32]]:
        return list(rng.choice(len(chances), (2, _QUERIES), p=chances / chances.sum()).astype(np.int32))

    def of_users(users: NDArray[np.int32]) -> tuple[Any, Hidden]:
        seen = np.full(len(users), -1, np.int32) if repeats == "allow" else users
        return ranker.fitted.score(Queries(histories, users, stored=True)), Hidden.of(histories.events, seen)

    def of_items(items: NDArray[np.int32]) -> tuple[Any, Hidden]:
        return ranker.fitted.similar(items), Hidden.of(SparseRows.one_each(items, histories.n_items))

    # Any user is as likely to ask as another, but an item is looked at as often as it is used.
    users, items = questions(np.sign(histories.events.row_counts)), questions(histories.events.column_counts)
    with progress.task("Indexing"):
        return replace(
            ranker,
            index=Groups.of(sides[0], seed).calibrated(recall, *map(of_users, users)),
            similar_index=Groups.of(sides[1], seed).calibrated(recall, *map(of_items, items)),
        )
