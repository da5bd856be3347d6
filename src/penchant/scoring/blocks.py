"""Scores that the model computes in full, for a block of queries at a time."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from penchant.kernels.propagation import BLOCK
from penchant.kernels.simd import padded
from penchant.kernels.top_k import top_of_block
from penchant.runtime import parallel
from penchant.scoring.base import Excluded, ItemMask, Scores, TopK
from penchant.scoring.sparse import sorted_pairs


@dataclass(frozen=True, eq=False)
class Blocks(Scores):
    """Where a value is not above 0, the model gives no score."""

    compute: Callable[[NDArray[np.int32]], NDArray[np.float32]]
    """Items × BLOCK scores, for up to BLOCK positions of queries. For one, a single column will do."""
    of_item: Callable[[int], NDArray[np.float32]]
    """Every query's score for one item, which is far cheaper than all their blocks."""

    def fill(self, lists: TopK, excluded: Excluded, allowed: ItemMask) -> None:
        matrix, rows = excluded

        def fill(start: int, stop: int) -> None:
            block = self.compute(np.arange(start, stop, dtype=np.int32))
            seen = matrix.take(rows[start:stop].reshape(-1))
            block[seen.columns, seen.entry_rows() // rows.shape[1]] = 0
            slots, places = np.nonzero(np.arange(lists.k) < lists.counts[start:stop, None])
            block[lists.items[start + slots, places], slots] = 0
            if allowed is not None:
                block[~allowed] = 0
            if block.shape[1] < BLOCK:
                block = padded(block, BLOCK)
            scratch = np.empty(BLOCK * lists.k, np.int64), np.empty((1, BLOCK), np.float32)
            top_of_block(start, stop, block, lists.items.reshape(-1), lists.scores, lists.counts, *scratch)

        lists.in_blocks(fill)

    def add_to(
        self, totals: NDArray[np.float32], positions: NDArray[np.int32], weights: NDArray[np.float32]
    ) -> None:
        block = self.compute(positions)[:, : len(positions)]
        totals[:, : len(block)] += (np.maximum(block, 0) * weights).T

    def at(self, positions: NDArray[np.int32], items: NDArray[np.int32]) -> NDArray[np.float32]:
        """The score of each (query, item) pair, or NaN where it is not above 0."""
        scores, order = np.zeros(len(items), np.float32), sorted_pairs(positions, items)
        queries, slots = np.unique(positions[order], return_inverse=True)

        def pick(start: int, stop: int) -> None:
            mine = slice(*slots.searchsorted([start, stop]))
            scores[order[mine]] = self.compute(queries[start:stop])[items[order[mine]], slots[mine] - start]

        if len(queries) > BLOCK and not np.ptp(items[order]):
            scores[order] = self.of_item(int(items[order[0]]))[positions[order]]
        else:
            with parallel.single_threaded_blas():
                parallel.run(pick, parallel.spans(len(queries), BLOCK))
        return np.where(scores > 0, scores, np.float32(np.nan))
