"""Approximate search: items are grouped by k-means, and a query scans only the groups that suit it best.

Faiss scans four-bit codes of each item's offset from its group's centre, and the best that it finds are then
scored exactly. The model file holds plain arrays, from which Faiss is filled on first use. So the file
depends on no version of Faiss, and a vector that an update changed is never stale.
"""

import functools
import os
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from penchant import extras, parallel
from penchant.data.sparse import SparseRows, starts_of
from penchant.models.given import Growth
from penchant.models.shapes import Products, Vectors
from penchant.ranking.hidden import Hidden
from penchant.ranking.lists import Lists
from penchant.ranking.rules import Allowed

CALIBRATED_K = 10

_ITEMS_PER_ROOT = 2  # groups, over the root of the number of items
_TRAINING_PER_GROUP = 40
_CODE_BITS = 4
_FEWEST_RESCORED = 150
_DEEPEST = 8_192
_NARROW = 0.1  # of the catalogue; past such a filter, too little of each group is left
_QUERIES_PER_CHUNK = 256


@functools.cache
def _faiss() -> Any:
    extras.require("ann")
    import faiss

    if "PENCHANT_THREADS" in os.environ:
        faiss.omp_set_num_threads(parallel.thread_count())
    return faiss


def _columns(items: Vectors) -> int:
    return items.width // 2 * 2 + 2


def _points(items: Vectors, rows: NDArray[np.integer]) -> NDArray[np.float32]:
    """An offset is one more factor, whose partner is 1. A code covers two columns, so their count is even."""
    points = np.zeros((len(rows), _columns(items)), np.float32)
    points[:, : items.width], points[:, items.width] = items.factors[rows], items.offsets[rows]
    return points


def _nearest(items: Vectors, rows: NDArray[np.integer], centres: NDArray[np.float32]) -> NDArray[np.int32]:
    halves = np.square(centres).sum(axis=1) / 2

    def find(start: int, stop: int) -> NDArray[np.intp]:
        closeness = _points(items, rows[start:stop]) @ centres.T
        closeness -= halves
        return closeness.argmax(axis=1)

    with parallel.single_threaded_blas():
        return np.concatenate([rows[:0], *parallel.run(find, parallel.spans(len(rows), 256))], dtype=np.int32)


@dataclass(frozen=True, eq=False)
class Groups:
    centres: NDArray[np.float32]
    codes: NDArray[np.float32]
    """For each pair of columns, the 16 pairs of values that a code can stand for."""
    members: NDArray[np.int32]
    """Each item's group, or −1 if it has no vector."""
    probes: int
    """How many groups a query scans. With 0, the search is exact."""
    recall: float
    """The share of the exact top ten that this found, on queries that did not set `probes`."""

    @classmethod
    def of(cls, items: Vectors, seed: int) -> "Groups":
        """Long vectors are the ones that win, so they are drawn more often, and get the finer groups."""
        known, rng = np.flatnonzero(items.known), np.random.default_rng(seed)
        count = max(min(int(_ITEMS_PER_ROOT * len(known) ** 0.5), len(known) // 8), 1)
        chances = items.norms[known] ** 2 + 1e-30
        sample = rng.choice(
            known, min(count * _TRAINING_PER_GROUP, len(known)), False, chances / chances.sum()
        )
        faiss, points, columns = _faiss(), _points(items, sample), _columns(items)
        means = faiss.Kmeans(columns, count, niter=8, seed=seed % 2**31, min_points_per_centroid=1)
        means.cp.spherical = bool(np.allclose(items.norms[sample], 1) and not items.offsets.any())
        means.train(points)
        coder = faiss.ProductQuantizer(columns, columns // 2, _CODE_BITS)
        coder.cp.min_points_per_centroid = 1
        some = np.resize(np.arange(len(sample)), 4_096)
        coder.train(points[some] - means.centroids[_nearest(items, sample[some], means.centroids)])
        members = np.full(len(items.known), -1, np.int32)
        return cls(means.centroids, faiss.vector_to_array(coder.centroids), members, count, 1.0).covering(
            items
        )

    def covering(self, items: Vectors, growth: Growth | None = None) -> "Groups":
        """With a group for each item that has a vector and had none."""
        members = self.members.copy() if growth is None else growth.of_array(self.members, -1)
        new = np.flatnonzero(items.known & (members < 0))
        members[new] = _nearest(items, new, self.centres)
        return replace(self, members=members)

    def calibrated(
        self, target: float, trial: tuple[Products, Hidden], check: tuple[Products, Hidden]
    ) -> "Groups":
        """With the fewest probes that reach the target on one set of queries, and the recall on another."""
        n_items, k = len(self.members), min(CALIBRATED_K, len(self.members))

        @functools.cache
        def found(probes: int, is_check: bool) -> NDArray[np.int64]:
            scores, hidden = check if is_check else trial
            lists = Lists(len(scores.rows), k)
            if probes:
                self.fill(lists, "", scores, hidden, None, probes)
            if (
                is_check or not probes
            ):  # in the trial a list left to the exact search is a miss, as it is slow
                lists.add_best("", scores, hidden, None)
            return lists.as_rows(n_items).pair_keys()

        def recall(probes: int, is_check: bool = False) -> float:
            exact = found(0, is_check)
            return float(np.isin(exact, found(probes, is_check)).mean()) if len(exact) else 1.0

        # A fifth of the allowed misses is kept in hand, as other queries will do a little worse or better.
        wanted, count = 1 - 0.8 * (1 - target), len(self.centres)
        short, enough = 0, 1
        while (is_short := recall(enough) < wanted) and enough < count:
            short, enough = enough, min(2 * enough, count)
        while not is_short and enough - short > max(enough // 12, 1):
            middle = (short + enough) // 2
            short, enough = (middle, enough) if recall(middle) < wanted else (short, middle)
        probes = 0 if is_short else enough
        return replace(self, probes=probes, recall=recall(probes, is_check=True))

    @functools.cached_property
    def _filled(self) -> list[Any]:
        return []

    def _lists_of(self, items: Vectors) -> Any:
        if not self._filled:
            faiss, width = _faiss(), self.centres.shape[1]
            centres = faiss.IndexFlatIP(width)
            centres.add(np.array(self.centres))
            lists = faiss.IndexIVFPQ(
                centres, width, len(self.centres), width // 2, _CODE_BITS, faiss.METRIC_INNER_PRODUCT
            )
            faiss.copy_array_to_vector(np.array(self.codes), lists.pq.centroids)
            lists.is_trained = True
            rows = np.flatnonzero(items.known & (self.members >= 0))
            for start, stop in parallel.spans(len(rows), 1 << 16):
                some = rows[start:stop]
                arrays = _points(items, some), some.astype(np.int64), self.members[some].astype(np.int64)
                lists.add_core(len(some), *map(faiss.swig_ptr, arrays))
            self._filled.extend([faiss.IndexIVFPQFastScan(lists), centres, lists])  # it points into those
        return self._filled[0]

    def fill(
        self,
        lists: Lists,
        source: str,
        scores: Products,
        hidden: Hidden,
        allowed: Allowed,
        probes: int | None = None,
    ) -> None:
        """Fill each empty list whole, or leave it to the exact search."""
        share = 1.0 if allowed is None else np.count_nonzero(allowed) / len(allowed)
        starts, width = hidden.matrix.row_start, scores.items.width
        depths = np.maximum(starts[hidden.rows + 1] - starts[hidden.rows], 0).sum(axis=1)
        probes = probes or self.probes  # the more items are scanned, the more of them look good by chance
        depths += int((2 * lists.k + max(_FEWEST_RESCORED, probes)) / max(share, _NARROW))
        asks = scores.knows & (depths <= _DEEPEST)
        if share < _NARROW or not probes or not asks.any():
            return
        probes = int(probes * max(lists.k / share / CALIBRATED_K, 1) ** 0.6)
        index, options = self._lists_of(scores.items), _faiss().SearchParametersIVF()
        options.nprobe = min(probes, len(self.centres))
        lists.number_of(source)
        for start, stop in parallel.spans(len(lists), _QUERIES_PER_CHUNK):
            mine = depths[start:stop] * asks[start:stop]
            queries = np.zeros((stop - start, self.centres.shape[1]), np.float32)
            queries[:, :width], queries[:, width] = scores.queries.factors[scores.rows[start:stop]], 1
            found = index.search(queries, max(int(mine.max()), 1), params=options)[1].astype(np.int32)
            usable = (found >= 0) & (np.arange(found.shape[1]) < mine[:, None])
            if allowed is not None:
                usable &= allowed[found]
            owners, items = np.nonzero(usable)[0].astype(np.int32), found[usable]
            values = scores.at(owners + np.int32(start), items)
            candidates = SparseRows(starts_of(usable.sum(axis=1)), items, values, len(self.members))
            part = Lists(stop - start, lists.k)
            part.add_best_of(source, Hidden(hidden.matrix, hidden.rows[start:stop]).taken_from(candidates))
            lists.items[start:stop], lists.scores[start:stop] = part.items, part.scores
            lists.counts[start:stop] = part.counts * (part.counts == lists.k)

    def suits(self, items: Vectors) -> bool:
        return (
            self.centres.shape[1:] == (_columns(items),)
            and self.codes.shape == (_columns(items) << _CODE_BITS,)
            and self.members.shape == items.known.shape
            and self.members.max() < len(self.centres)
            and 0 <= self.probes <= len(self.centres)
        )
