"""Approximate search: items are grouped by k-means, and a query scans only the groups that suit it best.

The model file holds the groups as plain arrays, and Faiss is filled from them on first use. So the file
depends on no version of Faiss, and a vector that an update changed is never stale.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from penchant import extras, parallel
from penchant.data.sparse import SparseRows
from penchant.models.given import Growth
from penchant.models.shapes import Products, Vectors
from penchant.ranking.hidden import Hidden
from penchant.ranking.lists import Lists
from penchant.ranking.rules import Allowed

CALIBRATED_K = 10

_ITEMS_PER_ROOT = 2  # groups, over the root of the number of items
_TRAINING_PER_GROUP = 40
_DEEPEST = 4_096
_NARROW = 0.1  # of the catalogue; past such a filter, too little of each group is left
_QUERIES_PER_CHUNK = 256


def _faiss() -> Any:
    extras.require("ann")
    import faiss

    return faiss


def _points(items: Vectors, rows: NDArray[np.integer]) -> NDArray[np.float32]:
    """An offset is one more factor, whose partner is 1."""
    return np.column_stack([items.factors[rows], items.offsets[rows]])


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
    members: NDArray[np.int32]
    """Each item's group, or −1 if it has no vector."""
    probes: int
    """How many groups a query scans."""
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
        means = _faiss().Kmeans(
            items.width + 1, count, niter=10, seed=seed % 2**31, min_points_per_centroid=1
        )
        means.train(_points(items, sample))
        return cls(means.centroids, np.full(len(items.known), -1, np.int32), count, 1.0).covering(items)

    def covering(self, items: Vectors, growth: Growth | None = None) -> "Groups":
        """With a group for each item that has a vector and had none."""
        members = self.members.copy() if growth is None else growth.of_array(self.members, -1)
        new = np.flatnonzero(items.known & (members < 0))
        members[new] = _nearest(items, new, self.centres)
        return replace(self, members=members)

    def calibrated(
        self, target: float, ask: Callable[["Groups | None", int], Lists], n_items: int
    ) -> "Groups":
        """With the fewest probes that reach the target. `ask` lists for one of two sets of queries."""
        trial, exact = replace(self), [ask(None, half).as_rows(n_items).pair_keys() for half in (0, 1)]

        def recall(probes: int, half: int) -> float:
            vars(trial)["probes"] = probes  # in place, since filling Faiss again would take long
            found = ask(trial, half).as_rows(n_items).pair_keys()
            return float(np.isin(exact[half], found).mean()) if len(exact[half]) else 1.0

        # A fifth of the allowed misses is kept in hand, as other queries will do a little worse or better.
        probes, wanted = 1, 1 - 0.8 * (1 - target)
        while probes < len(self.centres) and recall(probes, 0) < wanted:
            probes = min(max(probes + 1, int(probes * 1.2)), len(self.centres))
        vars(trial)["recall"] = recall(probes, 1)
        return trial

    @functools.cached_property
    def _filled(self) -> list[Any]:
        return []

    def _lists_of(self, items: Vectors) -> Any:
        if not self._filled:
            faiss, width = _faiss(), self.centres.shape[1]
            centres = faiss.IndexFlatIP(width)
            centres.add(np.array(self.centres))
            lists = faiss.IndexIVFFlat(centres, width, len(self.centres), faiss.METRIC_INNER_PRODUCT)
            rows = np.flatnonzero(items.known & (self.members >= 0))
            for start, stop in parallel.spans(len(rows), 1 << 16):
                some = rows[start:stop]
                arrays = _points(items, some), some.astype(np.int64), self.members[some].astype(np.int64)
                lists.add_core(len(some), *map(faiss.swig_ptr, arrays))
            self._filled.append(lists)
        return self._filled[0]

    def fill(self, lists: Lists, source: str, scores: Products, hidden: Hidden, allowed: Allowed) -> None:
        """Fill each empty list whole, or leave it to the exact search."""
        share = 1.0 if allowed is None else np.count_nonzero(allowed) / len(allowed)
        if share < _NARROW or not len(lists):
            return
        index, wanted, starts = self._lists_of(scores.items), lists.k / share, hidden.matrix.row_start
        probes = min(int(self.probes * max(wanted / CALIBRATED_K, 1) ** 0.6), len(self.centres))
        depths = (starts[hidden.rows + 1] - starts[hidden.rows]).clip(0).sum(axis=1)
        depths += lists.k if allowed is None else int(2 * wanted) + 10
        asks = (scores.rows >= 0) & scores.queries.known[scores.rows] & (depths <= _DEEPEST)
        options, depth = _faiss().SearchParametersIVF(nprobe=probes), int(depths[asks].max(initial=1))
        for start, stop in parallel.spans(len(lists), _QUERIES_PER_CHUNK):
            rows, mine = scores.rows[start:stop], asks[start:stop]
            queries = np.ones((len(rows), scores.items.width + 1), np.float32)
            queries[:, :-1] = scores.queries.factors[rows]
            values, found = index.search(queries, depth, params=options)
            usable = (found >= 0) & mine[:, None] & (True if allowed is None else allowed[found])
            values += scores.queries.offsets[rows][:, None]
            candidates = SparseRows.from_places(found.astype(np.int32), values, usable, len(self.members))
            part = Lists(len(rows), lists.k)
            part.add_best_of(source, Hidden(hidden.matrix, hidden.rows[start:stop]).taken_from(candidates))
            lists.items[start:stop], lists.scores[start:stop] = part.items, part.scores
            lists.counts[start:stop] = part.counts * (part.counts == lists.k)
        lists.number_of(source)

    def suits(self, items: Vectors) -> bool:
        return (
            self.centres.shape[1:] == (items.width + 1,)
            and self.members.shape == items.known.shape
            and self.members.max() < len(self.centres)
            and 0 < self.probes <= len(self.centres)
        )
