"""One call of `recommend`, checked and ready to run. A door turns its lists into frames, or into JSON."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import polars as pl

from penchant.data.ids import IdList, Ids
from penchant.engine.core import Engine
from penchant.models.base import Queries
from penchant.ranking.explanations import causes_of
from penchant.ranking.filters import Allowed, MaxPer, Where
from penchant.ranking.lists import Lists
from penchant.ranking.queries import History
from penchant.ranking.ranker import Repeats
from penchant.ranking.rerank.diversity import RerankOptions
from penchant.runtime.options import Count, checked


class Listing(NamedTuple):
    engine: Engine
    askers: Callable[[], pl.Series]
    queries: Queries
    k: int
    allowed: Allowed
    repeats: Repeats
    shape: RerankOptions | None
    explain: bool

    @classmethod
    def of(
        cls,
        engine: Engine,
        users: IdList | None,
        k: int,
        history: History | None,
        features: Mapping[str, Any] | None,
        only: IdList | None,
        exclude: IdList | None,
        repeats: Repeats | None,
        where: Where | None,
        max_per: MaxPer | None,
        diversity: float,
        novelty: float,
        explore: float,
        seed: int | None,
        explain: bool,
    ) -> Listing:
        k, mode = list_length(k, engine.item_ids), engine.repeats(repeats)
        askers, queries = engine.askers.queries(users, history, features)
        allowed = engine.item_rules.allowed(only, exclude, where)
        shape = RerankOptions.of(engine.item_rules.caps(max_per), diversity, novelty, explore, seed)
        explain = explain is not False and checked("explain", explain, bool)
        return cls(engine, askers, queries, k, allowed, mode, shape, explain)

    @property
    def cost(self) -> int:
        """Of one query, in rows."""
        return self.shape.depth(self.k) // 4 + self.k if self.shape else self.k

    def answer(self, queries: Queries) -> tuple[Lists, list[pl.Series]]:
        """For all of its queries, or some: the lists, and any columns of reasons."""
        engine, ranker = self.engine, self.engine.artifact.ranker
        if self.shape is None:
            lists = ranker.recommend(queries, self.k, self.allowed, self.repeats)
        else:
            lazily = (lambda: engine.posterior, lambda: engine.content)
            lists = engine.reranker.recommend(
                queries, self.k, self.allowed, self.repeats, self.shape, *lazily
            )
        if not self.explain:
            return lists, []
        return lists, engine.wording.columns(causes_of(ranker, queries, lists), lists, ranker.model.source)


def list_length(k: int, ids: Ids) -> int:
    """`k`, or everything if there is less than that."""
    return min(k if type(k) is int and k > 0 else checked("k", k, Count), len(ids))
