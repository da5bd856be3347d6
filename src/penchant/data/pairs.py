"""Rows that share a (user, item) pair: finding them, and settling which of them count."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from penchant.runtime import parallel
lazy from penchant.kernels.returns import cancel_returns

_CHUNK = 1 << 18
_FEW_ROWS = 500  # as in one query, where packing costs more than it saves


def _bits(indices: NDArray[np.int32]) -> int:
    return int(indices.max(initial=0)).bit_length()


def _sorted_keys(
    users: NDArray[np.int32], items: NDArray[np.int32], row_bits: int
) -> NDArray[np.unsignedinteger]:
    """User, item and, given `row_bits`, the row's number, packed into one integer and sorted."""
    item_bits = _bits(items)
    keys: NDArray[Any] = np.empty(
        len(users), np.uint32 if _bits(users) + item_bits + row_bits <= 32 else np.uint64
    )

    def pack(start: int, stop: int) -> None:
        part = keys[start:stop]
        part[:] = users[start:stop]
        part <<= item_bits
        part |= items[start:stop].view(np.uint32)
        if row_bits:
            part <<= row_bits
            part |= np.arange(start, stop, dtype=np.uint32)

    parallel.run(pack, parallel.spans(len(keys), _CHUNK))
    if any((part[1:] < part[:-1]).any() for part in (keys[:1_000], keys)):  # many files come sorted
        _sort(keys, parallel.thread_count())
    return keys


def _sort(keys: NDArray[np.unsignedinteger], threads: int) -> None:
    if threads < 2 or len(keys) < 2 * _CHUNK:
        return keys.sort()
    keys.partition(middle := len(keys) * (threads // 2) // threads)
    parallel.run(_sort, [(keys[:middle], threads // 2), (keys[middle:], threads - threads // 2)])
    return None


def sorted_items(
    users: NDArray[np.int32], items: NDArray[np.int32], n_users: int
) -> tuple[NDArray[np.int64], NDArray[np.int32]]:
    """Where each user's rows start, and the items in `pair_order`. It is quicker than finding that order."""
    keys, item_bits = _sorted_keys(users, items, 0), _bits(items)
    starts = np.full(n_users + 1, len(keys), np.int64)
    firsts = np.arange(users.max(initial=0) + 1, dtype=keys.dtype) << item_bits
    starts[: len(firsts)] = keys.searchsorted(firsts)
    keys &= (1 << item_bits) - 1
    return starts, keys.view(np.int32) if keys.itemsize == 4 else keys.astype(np.int32)


def pair_order(users: NDArray[np.int32], items: NDArray[np.int32]) -> NDArray[np.integer]:
    """The rows sorted by user, then item, then position.

    Sorting plain integers is vectorised, and several times faster than an argsort.
    """
    row_bits = len(users).bit_length()
    if len(users) < _FEW_ROWS or _bits(users) + _bits(items) + row_bits > 64 or row_bits > 32:
        return np.lexsort((items, users))
    keys = _sorted_keys(users, items, row_bits)
    keys &= (1 << row_bits) - 1
    return keys.view(np.int64 if keys.itemsize == 8 else np.int32)


def count_repeats(users: NDArray[np.int32], items: NDArray[np.int32]) -> int:
    """How many rows repeat the pair of an earlier row."""
    keys = _sorted_keys(users, items, 0)
    return int(np.count_nonzero(keys[1:] == keys[:-1]))


def run_starts(*sorted_columns: NDArray[np.integer]) -> NDArray[np.bool_]:
    """Which rows differ from the row before in any of the columns."""
    starts = np.zeros(len(sorted_columns[0]), bool)
    starts[:1] = True
    for column in sorted_columns:
        starts[1:] |= column[1:] != column[:-1]
    return starts


def latest_of_pairs(
    users: NDArray[np.int32], items: NDArray[np.int32], times: NDArray[np.int64] | None
) -> NDArray[np.bool_]:
    """Which rows are their pair's latest: by time, and among equal times the last row."""
    order = pair_order(users, items)
    starts = run_starts(users[order], items[order])
    if times is not None and len(order):
        pair, when = np.cumsum(starts) - 1, times[order]
        newest = when == np.maximum.reduceat(when, np.flatnonzero(starts))[pair]
        order, starts = order[newest], run_starts(pair[newest])
    latest = np.zeros(len(users), bool)
    latest[order[np.roll(starts, -1)]] = True
    return latest


def after_returns(
    starts_pair: NDArray[np.bool_], weights: NDArray[np.float32], times: NDArray[np.int64] | None
) -> NDArray[np.float32]:
    """Weights, sorted by pair, with each negative one set against earlier purchases and zeroed.

    At equal times, or with no times, purchases count as coming first.
    """

    pair = np.cumsum(starts_pair) - 1
    has_return = np.zeros(pair[-1] + 1, bool)
    has_return[pair[weights < 0]] = True
    rows = np.flatnonzero(has_return[pair])
    when = np.zeros(len(rows)) if times is None else times[rows]
    rows = rows[np.lexsort((-weights[rows], when, pair[rows]))]
    settled = weights[rows]
    cancel_returns(run_starts(pair[rows]), settled)
    weights = weights.copy()
    weights[rows] = settled
    return weights
