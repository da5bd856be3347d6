"""Approximate search: items are grouped by k-means, and a query scans only the groups that suit it best.

Long vectors win most inner products, so a group's members are alike in length as well as in direction. A
query takes groups in the order of the best score that it can hope for: from the centre, the
farthest member and the highest offset.

Faiss scans four-bit codes of each item's offset from its group's centre, and the best that it finds are then
scored exactly. The model file holds plain arrays, from which Faiss is filled on first use. So the file
depends on no version of Faiss, and a vector that an update changed is never stale.
"""

import functools
import os
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
lazy import faiss

from penchant.data.sparse import SparseRows
from penchant.kernels.top_k import PANEL
from penchant.models.context import IndexRemap
from penchant.ranking.exclusions import Exclusions
from penchant.ranking.filters import Allowed
from penchant.ranking.lists import Lists
from penchant.runtime import extras, parallel
from penchant.runtime.forking import is_forked
from penchant.scoring.dense import Products, Vectors

CALIBRATED_K = 10

_ITEMS_PER_ROOT = 2  # groups, over the root of the number of items
_TRAINING_PER_GROUP = 40
_LENGTH_WEIGHT = 3  # in grouping, against a step of the same size in any direction
_HOPE = 4  # standard deviations of a product with the farthest member
_CODE_BITS = 4
_FEWEST_RESCORED = 150
_SHORT_SCAN = 25_000  # items; an exact scan of fewer beats the index
_DEEPEST = 8_192
_NARROW = 0.1  # of the catalogue; past such a filter, too little of each group is left
_QUERIES_PER_CHUNK = 256


@functools.cache
def _import_faiss() -> Any:
    extras.require("ann")

    return faiss


def _faiss() -> Any:
    """OpenMP keeps a thread count for each calling thread. A forked child would wait for its lost threads."""
    faiss = _import_faiss()
    if is_forked() or "PENCHANT_THREADS" in os.environ:
        faiss.omp_set_num_threads(1 if is_forked() else parallel.thread_count())
    return faiss


def _columns(items: Vectors) -> int:
    return items.width // 2 * 2 + 2


def _points(items: Vectors, rows: NDArray[np.integer]) -> NDArray[np.float32]:
    """An offset is one more factor, whose partner is 1. A code covers two columns, so their count is even."""
    points = np.zeros((len(rows), _columns(items)), np.float32)
    points[:, : items.width], points[:, items.width] = items.factors[rows], items.offsets[rows]
    return points


def _with_lengths(points: NDArray[np.float32], lengths: NDArray[np.floating]) -> NDArray[np.float32]:
    return np.hstack([points, _LENGTH_WEIGHT * lengths[:, None]], dtype=np.float32)


def _nearest(items: Vectors, rows: NDArray[np.integer], centres: NDArray[np.float32]) -> NDArray[np.int32]:
    """Of centres with their lengths."""
    halves = np.square(centres).sum(axis=1) / 2

    def find(start: int, stop: int) -> NDArray[np.intp]:
        some = rows[start:stop]
        closeness = _with_lengths(_points(items, some), items.norms[some]) @ centres.T
        closeness -= halves
        return closeness.argmax(axis=1)

    with parallel.single_threaded_blas():
        return np.concatenate([rows[:0], *parallel.run(find, parallel.spans(len(rows), 256))], dtype=np.int32)


def exact_search_ends_early(scores: Products, excluded: Exclusions) -> bool:
    """Whether the bound on lengths ends most of these searches sooner than an index could."""
    ceilings, lists = scores.items.panels.ceilings, Lists(len(scores.rows), CALIBRATED_K)
    if len(ceilings) <= _SHORT_SCAN // PANEL:
        return False
    lists.add_best("", scores := scores.centred(), excluded, None)
    longest, highest = ceilings[_SHORT_SCAN // PANEL]
    is_full = lists.counts == lists.k
    goes_on = scores.queries.norms[is_full] * longest + highest >= lists.scores[is_full, -1]
    return bool(np.count_nonzero(goes_on) < len(goes_on) / 2)


class _Searchable(NamedTuple):
    codes: Any
    parts: tuple[Any, ...]
    """What `codes` points into."""
    spreads: NDArray[np.float32]
    """What a group may add to its centre's score, for each unit of a query's length."""
    rises: NDArray[np.float32]
    """How far each group's highest offset is above its centre's."""
    unindexed: NDArray[np.int32]


@dataclass(frozen=True, eq=False)
class IVFIndex:
    centres: NDArray[np.float32]
    codes: NDArray[np.float32]
    """For each pair of columns, the 16 pairs of values that a code can stand for."""
    members: NDArray[np.int32]
    """Each item's group, or −1 if it has no vector or got its vector in a recent update."""
    probes: int
    """How many groups a query scans. With 0, the search is exact."""
    recall: float
    """The share of the exact top ten that this found, on queries that did not set `probes`."""
    target: float = 0.95
    measured_at: int = 0
    """How many events and items the model had when `recall` was measured."""

    @classmethod
    def of(cls, items: Vectors, target: float, seed: int) -> IVFIndex:
        """Long vectors are the ones that win, so they are drawn more often, and get the finer groups."""
        known, rng = np.flatnonzero(items.known), np.random.default_rng(seed)
        count = max(min(int(_ITEMS_PER_ROOT * len(known) ** 0.5), len(known) // 8), 1)
        chances = items.norms[known] ** 2 + 1e-30
        sample = rng.choice(
            known, min(count * _TRAINING_PER_GROUP, len(known)), False, chances / chances.sum()
        )
        faiss, points, columns = _faiss(), _points(items, sample), _columns(items)
        is_unit = bool(np.allclose(items.norms[sample], 1) and not items.offsets.any())
        means = faiss.Kmeans(
            columns + 1, count, niter=8, seed=seed % 2**31, min_points_per_centroid=1, spherical=is_unit
        )
        means.train(_with_lengths(points, items.norms[sample] * (not is_unit)))
        centres = means.centroids[:, :-1].copy()
        coder = faiss.ProductQuantizer(columns, columns // 2, _CODE_BITS)
        coder.cp.min_points_per_centroid = 1
        some = np.resize(np.arange(len(sample)), 4_096)
        coder.train(points[some] - centres[_nearest(items, sample[some], means.centroids)])
        members = np.full(len(items.known), -1, np.int32)
        members[known] = _nearest(items, known, means.centroids)
        return cls(centres, faiss.vector_to_array(coder.centroids), members, 1, 0.0, target)

    def after(self, earlier: Vectors, items: Vectors, remap: IndexRemap) -> IVFIndex:
        """For the vectors that an update made of `earlier`. New and changed ones stay out of the groups.

        A vector unlike those that the codes were learnt from could be missed, and may be the best of all.
        """
        members, before = remap.of_array(self.members, -1), remap.of_vectors(earlier)
        members[(before.offsets != items.offsets) | (before.factors != items.factors).any(axis=1)] = -1
        return replace(self, members=members)

    def unindexed(self, items: Vectors) -> NDArray[np.int32]:
        """The items that have a vector and no group. Every query scores them exactly."""
        return np.flatnonzero(items.known & (self.members < 0)).astype(np.int32)

    def covering(self, items: Vectors, new: NDArray[np.int32]) -> IVFIndex:
        """With a group for each of the `new` items."""
        members, count = self.members.copy(), len(self.centres)
        old = members >= 0
        sizes = np.bincount(members[old], minlength=count)
        lengths = np.bincount(members[old], items.norms[old], count) / np.maximum(sizes, 1)
        lengths = np.where(sizes > 0, lengths, np.linalg.norm(self.centres[:, : items.width], axis=1))
        members[new] = _nearest(items, new, _with_lengths(self.centres, lengths))
        return replace(self, members=members)

    def calibrated(
        self, trial: tuple[Products, Exclusions], check: tuple[Products, Exclusions], size: int
    ) -> IVFIndex:
        """With as many more probes as reach the target on one set of queries, and the recall on another."""
        n_items, k = len(self.members), min(CALIBRATED_K, len(self.members))

        @functools.cache
        def found(probes: int, is_check: bool) -> NDArray[np.int64]:
            scores, excluded = check if is_check else trial
            lists = Lists(len(scores.rows), k)
            if probes:
                self.fill(lists, "", scores, excluded, None, probes)
            if (
                is_check or not probes
            ):  # in the trial a list left to the exact search is a miss, as it is slow
                lists.add_best("", scores, excluded, None)
            return lists.as_rows(n_items).pair_keys()

        def recall(probes: int, is_check: bool = False) -> float:
            exact = found(0, is_check)
            return float(np.isin(exact, found(probes, is_check)).mean()) if len(exact) else 1.0

        # A fifth of the allowed misses is kept in hand, as other queries will do a little worse or better.
        wanted, count = 1 - 0.8 * (1 - self.target), len(self.centres)
        short, enough = self.probes - 1, self.probes
        while (is_short := recall(enough) < wanted) and enough < count:
            short, enough = enough, min(2 * enough, count)
        while not is_short and enough - short > max(enough // 12, 1):
            middle = (short + enough) // 2
            short, enough = (middle, enough) if recall(middle) < wanted else (short, middle)
        probes = 0 if is_short else enough
        result = replace(self, probes=probes, recall=recall(probes, is_check=True), measured_at=size)
        result._filled.extend(self._filled)
        return result

    @functools.cached_property
    def _filled(self) -> list[_Searchable]:
        return []

    def _searchable(self, items: Vectors) -> _Searchable:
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
            squares, rises = (
                np.zeros(len(self.centres), np.float32),
                np.full(len(self.centres), -np.inf, np.float32),
            )
            for start, stop in parallel.spans(len(rows), 1 << 16):
                some = rows[start:stop]
                arrays = _points(items, some), some.astype(np.int64), self.members[some].astype(np.int64)
                lists.add_core(len(some), *map(faiss.swig_ptr, arrays))
                gaps = arrays[0] - self.centres[groups := arrays[2]]
                np.maximum.at(rises, groups, gaps[:, items.width])
                gaps = gaps[:, : items.width]
                np.maximum.at(squares, groups, np.einsum("ij,ij->i", gaps, gaps))
            spreads = _HOPE * np.sqrt(squares / max(items.width, 1))
            self._filled.append(
                _Searchable(
                    faiss.IndexIVFPQFastScan(lists), (centres, lists), spreads, rises, self.unindexed(items)
                )
            )
        return self._filled[0]

    def _search(self, scores: Products, part: slice, probes: int, depth: int) -> NDArray[np.int32]:
        """For some queries, the items whose codes score best, and then −1."""
        faiss, width, factors = _faiss(), scores.items.width, scores.queries.factors[scores.rows[part]]
        queries = np.zeros((len(factors), self.centres.shape[1]), np.float32)
        queries[:, :width], queries[:, width] = factors, 1
        at_centres = np.einsum("qf,gf->qg", queries, self.centres)
        lengths, searchable = np.sqrt(np.einsum("qf,qf->q", factors, factors)), self._searchable(scores.items)
        hopes = at_centres + searchable.rises + lengths[:, None] * searchable.spreads
        groups = np.ascontiguousarray(np.argpartition(-hopes, probes - 1)[:, :probes], np.int64)
        options = faiss.SearchParametersIVF()
        options.nprobe = probes
        found = np.empty((len(queries), depth), np.int64)
        arrays = groups, np.take_along_axis(at_centres, groups, 1), np.empty(found.shape, np.float32), found
        # The wrapper without _c takes no options, and setting them on the index is not safe across threads.
        searchable.codes.search_preassigned_c(
            len(queries), faiss.swig_ptr(queries), depth, *map(faiss.swig_ptr, arrays), False, options
        )
        return found.astype(np.int32)

    def fill(
        self,
        lists: Lists,
        source: str,
        scores: Products,
        excluded: Exclusions,
        allowed: Allowed,
        probes: int | None = None,
    ) -> None:
        """Fill each empty list whole, or leave it to the exact search."""
        if not (probes := probes or self.probes):
            return
        share = 1.0 if allowed is None else np.count_nonzero(allowed) / len(allowed)
        starts = excluded.matrix.row_start
        depths = np.maximum(starts[excluded.rows + 1] - starts[excluded.rows], 0).sum(axis=1)
        # The more items are scanned, the more of them look good by chance.
        depths += int((2 * lists.k + max(_FEWEST_RESCORED, probes)) / max(share, _NARROW))
        asks = scores.knows & (depths <= _DEEPEST)
        if share < _NARROW or not asks.any():
            return
        probes = min(int(probes * max(lists.k / share / CALIBRATED_K, 1) ** 0.6), len(self.centres))
        lists.number_of(source)
        for start, stop in parallel.spans(len(lists), _QUERIES_PER_CHUNK):
            mine = depths[start:stop] * asks[start:stop]
            found = self._search(scores, slice(start, stop), probes, max(int(mine.max()), 1))
            if stop - start > 1:  # each query gets the depth that it would get alone
                found[np.arange(found.shape[1]) >= mine[:, None]] = -1
            if len(unindexed := self._searchable(scores.items).unindexed):
                found = np.hstack([found, np.where(asks[start:stop, None], unindexed, np.int32(-1))])
            if allowed is not None:
                found[~allowed[found]] = -1
            items, depth = found.reshape(-1), found.shape[1]
            values = scores.at(np.arange(start, stop, dtype=np.int32).repeat(depth), items)
            candidates = SparseRows(np.arange(0, len(items) + 1, depth), items, values, len(self.members))
            values[Exclusions(excluded.matrix, excluded.rows[start:stop]).among(candidates)] = np.nan
            part = Lists(stop - start, lists.k)
            part.add_best_of(source, candidates)
            lists.items[start:stop], lists.scores[start:stop] = part.items, part.scores
            lists.counts[start:stop] = part.counts * (part.counts == lists.k)

    def validate(self, items: Vectors) -> bool:
        return (
            self.centres.shape[1:] == (_columns(items),)
            and self.codes.shape == (_columns(items) << _CODE_BITS,)
            and self.members.shape == items.known.shape
            and int(self.members.max()) < len(self.centres)
            and 0 <= self.probes <= len(self.centres)
        )
