"""Items worth asking a newcomer about: well known, and each liked by different people."""

import numpy as np
from numpy.typing import NDArray

from penchant.data.sparse import SparseRows
from penchant.ranking.lists import Lists

_ALREADY_REACHED = 0.25  # what a user still counts for, each time a chosen item is one that they like


def starters(by_item: SparseRows, k: int, allowed: NDArray[np.bool_] | None) -> Lists:
    """Take the item that reaches most of those not reached so far, `k` times.

    `by_item` has a row for each item: the users who like it or, with no log, its features.
    """
    reach = by_item.to_scipy()
    worth, is_open = (
        np.ones(by_item.n_columns),
        np.ones(len(by_item), bool) if allowed is None else allowed.copy(),
    )
    lists = Lists(1, min(k, int(is_open.sum())))
    lists.sources.append("starters")
    for place in range(lists.k):
        gains = np.where(is_open, reach @ worth, -1)
        item = int(gains.argmax())
        lists.items[0, place], lists.scores[0, place], is_open[item] = (
            item,
            gains[item] / max(len(worth), 1),
            False,
        )
        worth[by_item.columns[by_item.row_start[item] : by_item.row_start[item + 1]]] *= _ALREADY_REACHED
    lists.counts[0] = lists.k
    return lists
