"""`penchant.prepare`: dropping rare users and items, and normalising ratings."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from penchant.data import pairs
from penchant.data.dataset import Dataset
from penchant.data.sparse import count_each
from penchant.errors import PenchantError
from penchant.io.normalizing import Normalization, Normalizer
from penchant.io.read import as_dataset
from penchant.runtime.forking import require_polars_threads
from penchant.runtime.options import Count, checked, public


@public
def prepare(
    data: Any,
    *,
    min_user: int = 1,
    min_item: int = 1,
    one_pass: bool = False,
    normalize: Normalization | Normalizer | None = None,
) -> Dataset:
    """A data set without its rare users and items, and with its ratings normalised.

    Args:
        min_user: Drop users with fewer distinct items than this. An anonymous history counts as a user.
        min_item: Drop items with fewer distinct users than this, from the catalogue too.
        one_pass: Drop users, then items, once. The default repeats until both minimums hold.
        normalize: "mean" takes each user's mean off, and "minmax" maps the scale to 0 to 1. The result's
            `normalizer` is what was learnt; give it here to treat other data the same way.
    """
    require_polars_threads()
    data = as_dataset(data)
    min_user, min_item = checked("min_user", min_user, Count), checked("min_item", min_item, Count)
    if min_user > 1 or min_item > 1:
        data = _without_rare(data, min_user, min_item, checked("one_pass", one_pass, bool))
    if normalize is None:
        return data
    if isinstance(normalize, Normalizer):
        return normalize.apply(data)
    # The same ratings stay likes, even if the lowest that was given is not the bottom of the scale.
    return Normalizer.fit(data, normalize).apply(replace(data, liked=data.scale and data.scale.liked))


def _without_rare(data: Dataset, min_user: int, min_item: int, one_pass: bool) -> Dataset:
    log = data.log
    distinct = pairs.latest_of_pairs(log.users, log.items, None) if log.ratings is None else slice(None)
    users, items = log.users[distinct], log.items[distinct]
    good_users: NDArray[np.bool_] = np.ones(log.n_histories, bool)
    good_items: NDArray[np.bool_] = np.ones(data.n_items, bool)
    while True:
        before = len(users)
        good_users &= count_each(users, log.n_histories) >= min_user if min_user > 1 else True
        users, items = users[keep := good_users[users]], items[keep]
        good_items &= count_each(items, data.n_items) >= min_item if min_item > 1 else True
        users, items = users[keep := good_items[items]], items[keep]
        if one_pass or len(users) == before:
            break
    if not len(users):
        raise PenchantError(
            f"No rows are left once users need {min_user} items and items need {min_item} users. Lower them."
        )
    by_user, by_item = good_users[log.users], good_items[log.items]
    provenance = data.provenance.dropping(
        f"a user with fewer than {min_user} items", np.count_nonzero(~by_user)
    )
    provenance = provenance.dropping(
        f"an item with fewer than {min_item} users", np.count_nonzero(by_user & ~by_item)
    )
    table = data.catalogue.table
    if table is not None:
        table = table.filter(good_items[log.item_ids.index(table["item_id"])])
    return replace(data, provenance=provenance, catalogue=replace(data.catalogue, table=table)).take(
        by_user & by_item
    )
