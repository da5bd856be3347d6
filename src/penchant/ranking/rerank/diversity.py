"""From the best-scoring items to a list worth showing: caps, diversity, novelty and exploration.

A list is picked from a pool of the best candidates. Where caps leave it short, the next pool has only items
that still fit, so the outcome is that of walking down the whole ranking.
"""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
import polars as pl
from numpy.typing import NDArray

from penchant.data.histories import Histories
from penchant.data.sparse import SparseRows
from penchant.kernels.diversify import choose
from penchant.kernels.simd import padded_zeros
from penchant.models.base import Queries
from penchant.models.content.content_similarity import ContentFit
from penchant.ranking.exclusions import Exclusions
from penchant.ranking.filters import Allowed, Caps
from penchant.ranking.lists import Lists
from penchant.ranking.rerank import item_similarity
from penchant.ranking.rerank.exploration import Frontier, Posterior
from penchant.runtime import parallel
from penchant.runtime.options import Fraction, Repeats, Seed, checked

Fetch = Callable[[NDArray[np.int32], int, Exclusions | None], Lists]
"""For some of the queries, by position: their best so many items, apart from the excluded ones."""

EXPLORE = "explore"

_DEPTH_AT_FULL_DIAL = 12  # further candidates for each place
_MAX_EXTRA_DEPTH = 2_000
_NOVELTY_SCALE = 0.4  # so that the two dials cost about the same accuracy
_OBVIOUS_USERS, _OBVIOUS_DEPTH = 2_000, 40
_EXPLORED = 12  # candidates of each kind
_UNRANKED_RELEVANCE = 0.8
_NO_CAPS = Caps(SparseRows.empty(0, 0), np.zeros(0, np.int32))
_NO_VECTORS = np.zeros((0, 0), np.float32)


@dataclass(frozen=True, eq=False)
class RerankOptions:
    """What a call asks for beyond the best k that pass its filters."""

    caps: Caps | None
    diversity: float
    novelty: float
    explore: float
    rng: np.random.Generator | None

    @classmethod
    def of(
        cls, caps: Caps | None, diversity: float, novelty: float, explore: float = 0, seed: int | None = None
    ) -> RerankOptions | None:
        """None if it asks for nothing."""
        if caps is None and diversity == novelty == explore == 0 and seed is None:
            return None
        dials = [
            checked(name, 0 if dial is None else dial, Fraction)
            for name, dial in (("diversity", diversity), ("novelty", novelty), ("explore", explore))
        ]
        seed = checked("seed", seed, Seed | None)
        return cls(caps, dials[0], dials[1], dials[2], np.random.default_rng(seed) if dials[2] else None)

    def depth(self, k: int) -> int:
        """Of a pool."""
        extra = max(_DEPTH_AT_FULL_DIAL * max(self.diversity, self.novelty), 2 * (self.caps is not None))
        return k + min(math.ceil(k * extra), _MAX_EXTRA_DEPTH)


class _Objective(NamedTuple):
    """The terms of `kernels.choosing.choose`."""

    relevance: NDArray[np.float32]
    penalties: NDArray[np.float32] = np.zeros(0, np.float32)
    vectors: NDArray[np.float32] = _NO_VECTORS
    diversity: float = 0.0


class CandidateSource(Protocol):
    """What is needed of a `Ranker`."""

    @property
    def histories(self) -> Histories: ...

    def recommend(
        self, queries: Queries, k: int, allowed: Allowed, repeats: Repeats, excluded: Exclusions | None = None
    ) -> Lists: ...


class Reranker:
    """Shapes one fitted model's lists. What a dial needs is worked out when it is first turned."""

    def __init__(
        self, ranker: CandidateSource, items: pl.DataFrame, unfitted: NDArray[np.bool_], repeats: Repeats
    ) -> None:
        self._ranker, self._items, self._unfitted, self._repeats = ranker, items, unfitted, repeats

    @functools.cached_property
    def vectors(self) -> NDArray[np.float32]:
        return item_similarity.dense_vectors(self._items, self._ranker.histories)

    @functools.cached_property
    def obviousness(self) -> NDArray[np.float32]:
        """From 0 to 1: mostly how often the model offers an item to anybody, and a little its popularity."""
        histories = self._ranker.histories
        sample = np.arange(0, histories.n_users, histories.n_users // _OBVIOUS_USERS + 1, dtype=np.int32)
        depth = min(_OBVIOUS_DEPTH, histories.n_items // 4 + 1)
        lists = self._ranker.recommend(Queries(histories, sample, stored=True), depth, None, self._repeats)
        offered, had = (
            np.log1p(rows.column_counts) for rows in (lists.as_rows(histories.n_items), histories.events)
        )
        return (0.85 * offered / max(offered.max(), 1e-9) + 0.15 * had / max(had.max(), 1e-9)).astype(
            np.float32
        )

    @functools.cached_property
    def frontier(self) -> Frontier:
        return Frontier.of(self._ranker.histories, self._unfitted)

    def recommend(
        self,
        queries: Queries,
        k: int,
        allowed: Allowed,
        repeats: Repeats,
        shape: RerankOptions,
        posterior: Callable[[], Posterior],
        content: Callable[[], ContentFit | None],
    ) -> Lists:
        def fetch(some: NDArray[np.int32], depth: int, excluded: Exclusions | None) -> Lists:
            return self._ranker.recommend(queries.take(some), depth, allowed, repeats, excluded)

        if shape.rng is None or repeats == "only":
            return self.shaped(fetch, len(queries), k, shape)
        lists, whole = Lists(len(queries), k), np.full(len(queries), k, np.int32)
        slots = np.floor(round(shape.explore * k, 6) + shape.rng.random(len(queries))).astype(np.int32)
        self._fill(lists, whole - slots, fetch, shape)
        if len(some := np.flatnonzero(slots).astype(np.int32)):
            wanted = lists.counts + slots
            pool = self._draws(queries.take(some), int(slots.max()), allowed, posterior(), content, shape.rng)
            self._choose(lists, wanted, some, pool, shape.caps, _Objective(np.zeros(pool.k, np.float32)))
            self._fill(lists, whole, fetch, shape)
        return lists

    def shaped(self, fetch: Fetch, count: int, k: int, shape: RerankOptions) -> Lists:
        lists = Lists(count, k)
        self._fill(lists, np.full(count, k, np.int32), fetch, shape)
        return lists

    def _fill(self, lists: Lists, wanted: NDArray[np.int32], fetch: Fetch, shape: RerankOptions) -> None:
        n_items = self._ranker.histories.n_items
        depth = min(shape.depth(lists.k), n_items)
        short = np.flatnonzero(lists.counts < wanted).astype(np.int32)
        while len(short):
            excluded = None
            if lists.counts[short].any():
                so_far = lists.as_rows(n_items).take(short)
                excluded = Exclusions.of(so_far).plus(shape.caps.closed(so_far) if shape.caps else None)
            pool = fetch(short, depth, excluded)
            self._choose(lists, wanted, short, pool, shape.caps, self._objective(shape, lists.k, depth))
            short = short[(lists.counts[short] < wanted[short]) & (pool.counts == depth)]

    def _objective(self, shape: RerankOptions, k: int, depth: int) -> _Objective:
        """Relevance comes from the place alone, so that a dial means the same whatever a model's scores."""
        relevance = 1 - np.log1p(np.arange(depth, dtype=np.float32)) / np.float32(np.log(10 * k))
        diversity, novelty = shape.diversity, shape.novelty
        objective = _Objective((relevance * (1 - diversity) * (1 - novelty)).astype(np.float32))
        if novelty:
            scale = np.float32(_NOVELTY_SCALE * novelty * (1 - diversity * (1 - novelty)))
            objective = objective._replace(penalties=self.obviousness * scale)
        return objective._replace(vectors=self.vectors, diversity=diversity) if diversity else objective

    def _choose(
        self,
        lists: Lists,
        wanted: NDArray[np.int32],
        owners: NDArray[np.int32],
        pool: Lists,
        caps: Caps | None,
        objective: _Objective,
    ) -> None:
        caps, renumbered = caps or _NO_CAPS, np.array([lists.number_of(s) for s in pool.sources], np.uint8)

        def pick(start: int, stop: int) -> None:
            choose(
                *(start, stop, owners, pool.items, pool.scores, pool.origins.reshape(-1), pool.counts),
                *(
                    renumbered,
                    wanted,
                    objective.relevance,
                    objective.penalties,
                    objective.vectors,
                    objective.diversity,
                ),
                *caps.labels.arrays[:2],
                lists.items.reshape(-1),
                lists.scores,
                lists.origins.reshape(-1),
                lists.counts,
                caps.limits.copy(),
                np.zeros(self._ranker.histories.n_items, np.uint8),
                padded_zeros(1, objective.vectors.shape[1]),
            )

        parallel.run(pick, parallel.spans(len(owners), 2_048))

    def _draws(
        self,
        queries: Queries,
        slots: int,
        allowed: Allowed,
        posterior: Posterior,
        content: Callable[[], ContentFit | None],
        rng: np.random.Generator,
    ) -> Lists:
        """Each query's candidates for exploration, in order of a drawn click rate times relevance.

        They are the model's best little-known items, the new items that best match the history, some new
        items at random, and those with the best record.
        """
        count, each = len(queries), _EXPLORED + 2 * slots
        little_known, new = (
            marks if allowed is None else marks & allowed
            for marks in (self.frontier.little_known, self.frontier.new)
        )
        seen, ranked = Exclusions.of(queries.histories.consumed.events, queries.rows), []
        ranked.append(self._ranker.recommend(queries, each, little_known, "exclude"))
        if new.any() and (features := content()) is not None:
            ranked.append(Lists(count, each))
            ranked[-1].add_best("content", features.score(queries), seen, new)
        by_place = np.broadcast_to(np.linspace(1, _UNRANKED_RELEVANCE, each, dtype=np.float32), (count, each))
        groups = [(lists.padded(), by_place) for lists in ranked]
        unranked = np.tile(posterior.leaders(little_known, each), (count, 1))
        if len(choices := rng.permutation(np.flatnonzero(new).astype(np.int32))):
            window = rng.integers(len(choices), size=(count, 1)) + np.arange(min(each, len(choices)))
            unranked = np.hstack([unranked, choices.take(window, mode="wrap")])
        groups.append((unranked, np.full(unranked.shape, _UNRANKED_RELEVANCE, np.float32)))

        items, relevance = (np.hstack(part) for part in zip(*groups, strict=True))
        order = np.argsort(items, axis=1, kind="stable")  # an item that is met twice draws once
        items, relevance = (np.take_along_axis(part, order, axis=1) for part in (items, relevance))
        candidates = SparseRows.from_places(
            items, relevance, np.diff(items, axis=1, prepend=-1) > 0, len(new)
        )
        candidates = seen.taken_from(candidates)
        pool = Lists(count, items.shape[1])
        pool.add_best_of(
            EXPLORE, candidates.with_values(candidates.values * posterior.draw(candidates.columns, rng))
        )
        return pool
