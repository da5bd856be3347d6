"""Scores that are query vectors times item vectors."""

import functools
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from penchant.kernels.jit import Matrix
from penchant.kernels.products import score_pairs
from penchant.kernels.simd import SIMD_WIDTH, padded, padded_zeros
from penchant.kernels.sums import add_products
from penchant.kernels.top_k import PANEL, TILE, top_of_products
from penchant.runtime import parallel
from penchant.scoring.base import Excluded, ItemMask, Rankable, Scores, TopK, item_marks

_PAIRS_PER_CHUNK = 1 << 16
_QUERIES_PER_CHUNK = 512
_WORTH_REPACKING = 64  # queries; fewer would spend longer packing the allowed items than skipping the rest


@dataclass(frozen=True, eq=False)
class Panels:
    """Item vectors as `kernels.top_k.top_of_products` reads them."""

    values: NDArray[np.float32]
    items: NDArray[np.int32]
    ceilings: NDArray[np.float32]


@dataclass(frozen=True, eq=False)
class Vectors:
    """One side of a factor model. A model knows nothing about a row that is not `known`."""

    factors: NDArray[np.float32]
    offsets: NDArray[np.float32]
    known: NDArray[np.bool_]

    @classmethod
    def of(
        cls,
        factors: NDArray[np.floating] | None = None,
        offsets: NDArray[np.floating] | None = None,
        known: NDArray[np.bool_] | None = None,
    ) -> Vectors:
        """Vectors with no factors, or with offsets of 0, or all known, where that part is left out."""
        count = len(next(part for part in (factors, offsets) if part is not None))
        return cls(
            np.ascontiguousarray(np.zeros((count, 0)) if factors is None else factors, np.float32),
            np.ascontiguousarray(np.zeros(count) if offsets is None else offsets, np.float32),
            np.ones(count, bool) if known is None else known,
        )

    @property
    def width(self) -> int:
        return int(self.factors.shape[1])

    def with_rows(self, rows: NDArray[np.int32], new: Vectors) -> Vectors:
        changed = Vectors(self.factors.copy(), self.offsets.copy(), self.known.copy())
        changed.factors[rows], changed.offsets[rows], changed.known[rows] = (
            new.factors,
            new.offsets,
            new.known,
        )
        return changed

    def has_shape(self, count: int, width: int) -> bool:
        return self.factors.shape == (count, width) and self.offsets.shape == self.known.shape == (count,)

    @functools.cached_property
    def norms(self) -> NDArray[np.float64]:
        squares = np.einsum("ij,ij->i", self.factors, self.factors, dtype=np.float64)
        return np.asarray(np.sqrt(squares))

    @functools.cached_property
    def directions(self) -> Vectors:
        """Unit vectors, whose products are cosines."""
        known = self.known & (self.norms > 0)
        return Vectors.of(self.factors / np.where(known, self.norms, 1)[:, None], known=known)

    @functools.cached_property
    def padded(self) -> NDArray[np.float32]:
        return self.factors if self.width % SIMD_WIDTH == 0 else padded(self.factors)

    @functools.cached_property
    def panels(self) -> Panels:
        return self.panels_of(self.known)

    @functools.cached_property
    def panels_in_order(self) -> NDArray[np.float32]:
        """Every row, as `kernels.sums.add_products` reads them. Those not known score 0."""
        rows = np.zeros((-(-len(self.known) // PANEL) * PANEL, self.width + 1), np.float32)
        rows[: len(self.known)] = np.column_stack([self.offsets, self.factors]) * self.known[:, None]
        return padded(rows.reshape(-1, PANEL, self.width + 1).transpose(0, 2, 1).reshape(-1, PANEL))

    def panels_of(self, chosen: NDArray[np.bool_]) -> Panels:
        """Pack the chosen rows, those that could score highest first."""
        items = np.flatnonzero(chosen)
        items = items[np.argsort(-(self.norms + self.offsets)[items], kind="stable")].astype(np.int32)
        count, n_panels = len(items), -(-len(items) // PANEL)
        items = np.resize(items, (n_panels, PANEL))
        values = padded_zeros(n_panels * (self.width + 1), PANEL)
        by_panel = values.reshape(n_panels, self.width + 1, PANEL)
        for start, stop in parallel.spans(n_panels, 256):
            by_panel[start:stop, 1:] = self.factors[items[start:stop]].transpose(0, 2, 1)
        by_panel[:, 0] = self.offsets[items]
        if count % PANEL:
            by_panel[-1, 0, count % PANEL :] = np.nan  # the padding passes no comparison
        highest = np.stack([self.norms[items], self.offsets[items]], axis=2).max(axis=1)
        if count % PANEL:
            real = items[-1, : count % PANEL]
            highest[-1] = self.norms[real].max(), self.offsets[real].max()
        if self.width:
            highest[:, 1] += 1e-5 * np.abs(highest[:, 1])  # room for rounding as products add on
        ceilings = np.maximum.accumulate(highest[::-1])[::-1]
        return Panels(values, items.astype(np.int32).reshape(-1), np.ascontiguousarray(ceilings, np.float32))


@dataclass(frozen=True, eq=False)
class Products(Scores):
    """Query q scores item i as both offsets plus `queries.factors[rows[q]] · items.factors[i]`."""

    queries: Vectors
    rows: NDArray[np.int32]
    items: Vectors

    def at(self, positions: NDArray[np.int32], items: NDArray[np.int32]) -> NDArray[np.float32]:
        """The score of each (query, item) pair, or NaN where the model does not know one of them."""
        scores = np.empty(len(items), np.float32)
        parallel.run(
            score_pairs,
            parallel.spans(len(items), _PAIRS_PER_CHUNK),
            *(self.rows[positions], self.queries.factors, self.queries.offsets, self.queries.known),
            *(items, self.items.factors, self.items.offsets, self.items.known),
            scores,
        )
        return scores

    @property
    def knows(self) -> NDArray[np.bool_]:
        """Which queries have a vector."""
        return (self.rows >= 0) & self.queries.known[self.rows]

    def centred(self) -> Products:
        """Without the queries' offsets."""
        known = self.knows
        queries = Vectors.of(self.queries.factors[self.rows] * known[:, None], known=known)
        return Products(queries, np.arange(len(known), dtype=np.int32), self.items)

    def query_offsets(self) -> Matrix:
        return self.queries.offsets[self.rows][:, None]

    def fill(self, lists: TopK, excluded: Excluded, allowed: ItemMask) -> None:
        count, items = len(lists.counts), self.items
        if count == 1:
            return self._fill_span(0, 1, lists, items.panels, excluded, allowed)
        if allowed is not None and count >= _WORTH_REPACKING:
            panels = items.panels_of(items.known & allowed)
        else:
            panels = items.panels
        spans = parallel.spans(count, _QUERIES_PER_CHUNK)
        parallel.run(self._fill_span, spans, lists, panels, excluded, allowed)
        return None

    def _fill_span(
        self, start: int, stop: int, lists: TopK, panels: Panels, excluded: Excluded, allowed: ItemMask
    ) -> None:
        queries, (matrix, rows) = self.queries, excluded
        top_of_products(
            start, stop, self.rows, queries.factors, queries.offsets, queries.known,
            panels.values, panels.items, panels.ceilings,
            rows, matrix.row_start, matrix.columns,
            lists.items.ravel(), lists.scores, lists.counts, item_marks(matrix.n_columns, allowed),
            np.empty(TILE * (lists.k + 1), np.int64), np.empty((TILE + 1, PANEL), np.float32),
        )  # fmt: skip

    def add_to(self, totals: Matrix, positions: NDArray[np.int32], weights: NDArray[np.float32]) -> None:
        rows, sums = self.rows[positions], np.empty((TILE, PANEL), np.float32)
        into = padded_zeros(*totals.shape) if np.count_nonzero(weights != 1) else totals
        add_products(rows, self.queries.factors, self.items.panels_in_order, into, sums)
        if into is not totals:
            totals += into * weights[:, None]

    def offsets_at(self, listed: NDArray[np.int32]) -> NDArray[np.float32]:
        """Both offsets, for each query and each item of its row."""
        return self.query_offsets() + self.items.offsets[listed]

    def products_at(self, listed: NDArray[np.int32]) -> NDArray[np.float32]:
        """The rest of those scores."""
        positions = np.repeat(np.arange(len(listed), dtype=np.int32), listed.shape[1])
        return np.nan_to_num(
            self.at(positions, listed.reshape(-1)).reshape(listed.shape) - self.offsets_at(listed)
        )


def as_products(scores: Rankable | None) -> Products | None:
    """The scores, if they are products of vectors, which can be indexed and concatenated."""
    return scores if type(scores) is Products else None
