"""Building a model's approximate search, and calibrating it on the model's own users and items."""

from dataclasses import replace
from typing import Annotated

import numpy as np
from msgspec import Meta
from numpy.typing import NDArray

from penchant import progress
from penchant.errors import PenchantError
from penchant.models.base import Queries
from penchant.options import checked
from penchant.ranking.index import CALIBRATED_K, Groups
from penchant.ranking.lists import Lists
from penchant.ranking.ranker import Ranker, Repeats

Recall = Annotated[float, Meta(gt=0, le=1)]

_QUERIES = 1_000


def no_vectors(name: str) -> PenchantError:
    return PenchantError(f"Approximate search needs a factor model, such as ials, bpr or mf, and not {name}.")


def indexed(ranker: Ranker, recall: float, repeats: Repeats, seed: int) -> Ranker:
    recall, exact = checked("recall", recall, Recall), replace(ranker, index=None, similar_index=None)
    histories, rng = ranker.histories, np.random.default_rng(seed)
    if (sides := ranker.searched_vectors()) is None:
        raise no_vectors(ranker.model.label())
    k = min(CALIBRATED_K, histories.n_items)

    def halves(chances: NDArray[np.integer]) -> list[NDArray[np.int32]]:
        some = rng.choice(len(chances), 2 * _QUERIES, p=chances / chances.sum()).astype(np.int32)
        return [some[:_QUERIES], some[_QUERIES:]]

    # Any user is as likely to ask as another, but an item is looked at as often as it is used.
    users, items = halves(np.sign(histories.events.row_counts)), halves(histories.events.column_counts)

    def recommend(groups: Groups | None, half: int) -> Lists:
        queries = Queries(histories, users[half], stored=True)
        return replace(exact, index=groups).recommend(
            queries, k, None, "allow" if repeats == "allow" else "exclude"
        )

    def similar(groups: Groups | None, half: int) -> Lists:
        return replace(exact, similar_index=groups).similar(items[half], k, None, lambda: None)

    with progress.task("Indexing"):
        index, similar_index = (
            Groups.of(vectors, seed).calibrated(recall, ask, histories.n_items)
            for vectors, ask in zip(sides, (recommend, similar), strict=True)
        )
    return replace(exact, index=index, similar_index=similar_index)
