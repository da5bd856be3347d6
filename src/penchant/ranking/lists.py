"""Ranked lists for a batch of queries, filled by one source after another."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from penchant.data.sparse import SparseRows
from penchant.kernels import top_k
from penchant.kernels.heaps import EXCLUDED
from penchant.kernels.jit import Matrix
from penchant.kernels.propagation import BLOCK
from penchant.kernels.simd import padded
from penchant.kernels.sums import top_of_rows
from penchant.models.trees import Reranked
from penchant.ranking.exclusions import Exclusions
from penchant.ranking.filters import Allowed
from penchant.runtime import parallel, progress
from penchant.scoring.blocks import Blocks
from penchant.scoring.dense import Panels, Products, Scores
from penchant.scoring.sparse import SparseProducts
from penchant.scoring.sums import Sums

_QUERIES_PER_CHUNK = 512
_WORTH_REPACKING = 64  # queries; fewer would spend longer packing the allowed items than skipping the rest
_TILE_SUMS = (top_k.TILE + 1, top_k.PANEL)


def _blocked(hidden: SparseRows, allowed: Allowed) -> NDArray[np.uint8]:
    """A kernel's own marks on the items."""
    return np.zeros(hidden.n_columns, np.uint8) if allowed is None else ~allowed * np.uint8(EXCLUDED)


class Lists:
    """Query q's list is the first `counts[q]` of `items[q]`, best first."""

    def __init__(self, n_queries: int, k: int) -> None:
        self.k = k
        self.items = np.empty((n_queries, k), np.int32)
        self.scores = np.empty((n_queries, k), np.float32)
        self.counts = np.zeros(n_queries, np.int32)
        self.origins = np.zeros((n_queries, k), np.uint8)
        """For each place, the position in `sources` of whoever filled it."""
        self.sources: list[str] = []

    def __len__(self) -> int:
        return len(self.counts)

    @property
    def full(self) -> bool:
        counts = self.counts
        return counts.item() == self.k if len(counts) == 1 else not np.count_nonzero(counts != self.k)

    def filled(self) -> NDArray[np.bool_]:
        """Which places, queries × k, hold an item."""
        return np.arange(self.k) < self.counts[:, None]

    def padded(self) -> NDArray[np.int32]:
        """The items, queries × k, with −1 in the empty places."""
        return np.where(self.filled(), self.items, np.int32(-1))

    def flattened(
        self,
    ) -> tuple[NDArray[np.int32], NDArray[np.int32], NDArray[np.float32], NDArray[np.uint8]]:
        """The item, rank, score and origin of each filled place, list after list."""
        places = slice(None) if self.full else np.flatnonzero(self.filled())
        ranks = np.empty_like(self.items)
        ranks[:] = np.arange(1, self.k + 1)
        return (
            self.items.ravel()[places],
            ranks.ravel()[places],
            self.scores.ravel()[places],
            self.origins.ravel()[places],
        )

    def as_rows(self, n_items: int) -> SparseRows:
        """A 1 for each listed item."""
        return SparseRows.from_places(self.items, self.scores, self.filled(), n_items).as_ones()

    def number_of(self, source: str) -> int:
        if source not in self.sources:
            self.sources.append(source)
        return self.sources.index(source)

    def came_from(self, source: str) -> NDArray[np.bool_]:
        return np.asarray(self.origins == (self.sources.index(source) if source in self.sources else -1))

    def _hand_to(self, source: str) -> None:
        if number := self.number_of(source):
            self.origins[~self.filled()] = number

    def add_best(self, source: str, scores: Scores, hidden: Exclusions, allowed: Allowed) -> None:
        """Fill up from the whole catalogue."""
        self._hand_to(source)
        if isinstance(scores, Products):
            count, items = len(self.counts), scores.items
            if count == 1:
                self._add_products(0, 1, scores, items.panels, hidden, allowed)
                return
            repack = allowed is not None and count >= _WORTH_REPACKING
            panels = (
                items.panels_of(items.known & allowed) if repack and allowed is not None else items.panels
            )
            spans = parallel.spans(count, _QUERIES_PER_CHUNK)
            parallel.run(self._add_products, spans, scores, panels, hidden, allowed)
        elif isinstance(scores, SparseProducts):
            spans = parallel.spans(len(self), _QUERIES_PER_CHUNK // 4)
            parallel.run(self._add_sparse_products, spans, scores, hidden, allowed)
        elif isinstance(scores, Blocks):
            self._add_blocks(scores, *hidden, allowed)
        else:
            self._add_sums(scores, hidden, allowed)

    def _add_products(
        self, start: int, stop: int, scores: Products, panels: Panels, hidden: Exclusions, allowed: Allowed
    ) -> None:
        queries, matrix = scores.queries, hidden.matrix
        top_k.top_of_products(
            start, stop, scores.rows, queries.factors, queries.offsets, queries.known,
            panels.values, panels.items, panels.ceilings,
            hidden.rows, matrix.row_start, matrix.columns,
            self.items.ravel(), self.scores, self.counts, _blocked(matrix, allowed),
            np.empty(top_k.TILE * (self.k + 1), np.int64), np.empty(_TILE_SUMS, np.float32),
        )  # fmt: skip

    def _add_sparse_products(
        self, start: int, stop: int, scores: SparseProducts, hidden: Exclusions, allowed: Allowed
    ) -> None:
        scores.fill(
            start, stop, *hidden, _blocked(hidden.matrix, allowed), self.items, self.scores, self.counts
        )

    def _add_sums(self, scores: Sums | Reranked, hidden: Exclusions, allowed: Allowed) -> None:
        def take_best(lists: Lists, first: int, rows: NDArray[np.int32], totals: Matrix) -> Lists:
            into = (lists.items.ravel(), lists.scores, lists.counts)
            scratch = _blocked(hidden.matrix, allowed), np.empty(self.k, np.int64)
            top_of_rows(first, totals, rows, hidden.matrix.row_start, hidden.matrix.columns, *into, *scratch)
            return lists

        def fill(start: int, stop: int) -> None:
            def leaders_of(sums: Matrix) -> NDArray[np.int32]:
                return take_best(Lists(stop - start, self.k), 0, hidden.rows[start:stop], sums).padded()

            positions = np.arange(start, stop, dtype=np.int32)
            if isinstance(scores, Sums):
                totals = scores.compute(positions)
            else:
                totals = scores.compute(positions, leaders_of, allowed)
            take_best(self, start, hidden.rows, totals)

        self._in_blocks(fill)

    def _add_blocks(
        self, scores: Blocks, hidden: SparseRows, hidden_rows: NDArray[np.int32], allowed: Allowed
    ) -> None:
        def fill(start: int, stop: int) -> None:
            block, seen = (
                scores.compute(np.arange(start, stop, dtype=np.int32)),
                hidden.take(hidden_rows[start:stop].reshape(-1)),
            )
            block[seen.columns, seen.entry_rows() // hidden_rows.shape[1]] = 0
            slots, places = np.nonzero(np.arange(self.k) < self.counts[start:stop, None])
            block[self.items[start + slots, places], slots] = 0
            if allowed is not None:
                block[~allowed] = 0
            if block.shape[1] < BLOCK:
                block = padded(block, BLOCK)
            scratch = np.empty(BLOCK * self.k, np.int64), np.empty((1, BLOCK), np.float32)
            top_k.top_of_block(start, stop, block, self.items.reshape(-1), self.scores, self.counts, *scratch)

        self._in_blocks(fill)

    def _in_blocks(self, fill: Callable[[int, int], None]) -> None:
        if len(self) <= BLOCK:
            return fill(0, len(self)) if len(self) else None

        def shown(start: int, stop: int) -> None:
            fill(start, stop)
            advance(stop - start)

        with progress.task("Scoring", len(self)) as advance, parallel.single_threaded_blas():
            parallel.run(shown, parallel.spans(len(self), BLOCK))
        return None

    def add_best_of(self, source: str, candidates: SparseRows) -> None:
        """Fill up from each query's own row of candidates, whose values are scores or NaN for none."""
        self._hand_to(source)

        def fill(start: int, stop: int) -> None:
            top_k.top_of_candidates(
                start,
                stop,
                candidates.row_start,
                candidates.columns,
                candidates.values,
                self.items.reshape(-1),
                self.scores,
                self.counts,
                np.empty(self.k, np.int64),
            )

        parallel.run(fill, parallel.row_spans(candidates.row_start))
