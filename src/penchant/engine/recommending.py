"""Lists of items for users: `recommend` and `rank`."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from penchant.data.ids import UNKNOWN, IdList, Ids
from penchant.data.sparse import SparseRows
from penchant.engine import frames
from penchant.engine.core import Engine
from penchant.engine.request import RecommendRequest
from penchant.errors import PenchantError
from penchant.models.base import Queries
from penchant.models.blend import Blend
from penchant.ranking.explanations import causes_of
from penchant.ranking.filters import Allowed
from penchant.ranking.lists import Lists
from penchant.ranking.queries import History
from penchant.ranking.rerank.diversity import RerankOptions
from penchant.runtime import parallel, progress
from penchant.runtime.options import Count, Repeats, Task, checked
lazy from penchant.engine.history_tables import HistoryTable

_ROWS_PER_BATCH = 500_000
_QUERIES_PER_BATCH = 50_000


class Recommendation(NamedTuple):
    """One call of `recommend`, checked and ready to run. Its lists become frames, or JSON."""

    engine: Engine
    request: RecommendRequest
    user_column: Callable[[], pl.Series]
    queries: Queries
    k: int
    allowed: Allowed
    repeats: Repeats
    reranking: RerankOptions | None
    explain: bool
    follows_latest: bool
    table: HistoryTable | None

    @classmethod
    def of(
        cls,
        engine: Engine,
        users: IdList | None,
        request: RecommendRequest,
        history: History | None = None,
        histories: Any = None,
    ) -> Recommendation:
        """`history` replaces the request's: the server adds the user's latest events to it."""
        k, repeats = list_length(request.k, engine.item_ids), engine.repeats(request.repeats)
        follows_latest = _follows_latest(engine, request.task)
        history, table = request.history if history is None else history, None
        if histories is None:
            user_column, queries = engine.query_builder.queries(users, history, request.features)
        elif users is None and history is None and request.features is None:
            table = HistoryTable.of(engine, histories)
            user_column, queries = table.user_column.clone, table.queries
        else:
            raise PenchantError("histories says whom to list for. Leave out users, history and features.")
        allowed = engine.item_rules.allowed(request.only, request.exclude, request.where)
        caps = engine.item_rules.caps(request.max_per)
        reranking = RerankOptions.of(caps, request.diversity, request.novelty, request.explore, request.seed)
        explain = request.explain is not False and checked("explain", request.explain, bool)
        return cls(
            engine,
            request,
            user_column,
            queries,
            k,
            allowed,
            repeats,
            reranking,
            explain,
            follows_latest,
            table,
        )

    def lists(self, queries: Queries) -> tuple[Lists, list[pl.Series]]:
        """For all of its queries, or some: the lists, and any columns of reasons."""
        engine, ranker = self.engine, self.engine.artifact.ranker
        if self.follows_latest:
            queries = queries.for_next_item()
        try:
            if self.reranking is None:
                lists = ranker.recommend(queries, self.k, self.allowed, self.repeats)
            else:
                lazily = (lambda: engine.posterior, lambda: engine.content)
                lists = engine.reranker.recommend(
                    queries, self.k, self.allowed, self.repeats, self.reranking, *lazily
                )
        except PenchantError as error:
            if self.request.features is not None:  # their values are first read when the model scores
                error.field = error.field or "features"
            raise
        if not self.explain:
            return lists, []
        return lists, engine.reason_formatter.columns(
            causes_of(ranker, queries, lists), lists, ranker.model.source
        )

    def frame(self) -> pl.DataFrame:
        if len(self.queries.rows) == 1 and self.table is None:
            return self._frame(self.queries, self.user_column())[0]
        return frames.stacked(list(self.batches()))

    def batches(self) -> Iterator[pl.DataFrame]:
        users = self.user_column()
        rows = self.k + (self.reranking.depth(self.k) // 4 if self.reranking else 0)
        if (table := self.table) is not None:
            return in_batches(len(users), rows, lambda part: self._table_frame(table, part))
        return in_batches(len(users), rows, lambda part: self._frame(self.queries.take(part), users[part])[0])

    def _frame(self, queries: Queries, users: pl.Series) -> tuple[pl.DataFrame, Lists]:
        lists, reasons = self.lists(queries)
        frame = item_frame(self.engine, lists, users, self.request.columns)
        return frame.hstack(reasons, in_place=True) if reasons else frame, lists

    def _table_frame(self, table: HistoryTable, part: slice) -> pl.DataFrame:
        """A known user to whom the table adds nothing has their stored list, from any stored vector."""
        places = np.arange(len(table.queries))[part]
        is_stored = table.stored.rows[part] != UNKNOWN
        pieces, owners = list[pl.DataFrame](), []
        for queries, some in ((table.queries, places[~is_stored]), (table.stored, places[is_stored])):
            if len(some) or not (pieces or len(places)):
                frame, lists = self._frame(queries.take(some), table.user_column[some])
                pieces.append(frame)
                owners.append(np.repeat(some, lists.counts))
        frame, owner = frames.stacked(pieces), np.concatenate(owners)
        for place, column in enumerate(table.group_columns, 1):
            frame.insert_column(place, column[owner])
        return frame if len(pieces) == 1 else frame[owner.argsort(kind="stable")]


def _follows_latest(engine: Engine, task: Task | None) -> bool:
    """Whether the queries must be weighted by position. Sequential models do that themselves."""
    if (engine.artifact.task if task is None else checked("task", task, Task)) != "next":
        return False
    model = engine.artifact.ranker.model
    members = model.models if isinstance(model, Blend) else (model,)
    return not all(member.needs_order for member in members)


def rank(
    engine: Engine,
    user: int | str | None,
    items: IdList,
    history: History | None,
    task: Task | None,
    columns: str | Sequence[str],
) -> pl.DataFrame:
    if user is None and history is None:
        raise PenchantError("rank needs a user or a history.")
    user_column, queries = engine.query_builder.queries(user, history, None)
    if len(queries) != 1:
        raise PenchantError(f"rank takes one user, and {len(queries):,} were given.")
    if _follows_latest(engine, task):
        queries = queries.for_next_item()
    indices, as_asked = engine.item_ids.find(items)
    known = np.unique(indices[indices != UNKNOWN])
    candidates = SparseRows(
        np.array([0, len(known)]), known, np.ones(len(known), np.float32), len(engine.item_ids)
    )
    ranked = item_frame(
        engine, engine.artifact.ranker.rank(queries, candidates, len(known)), user_column(), columns
    )
    if as_asked is None:
        return ranked
    return frames.with_unknown(ranked, user_column(), as_asked[np.flatnonzero(indices == UNKNOWN)])


def list_length(k: int, ids: Ids) -> int:
    """`k`, or everything if there is less than that."""
    return min(k if type(k) is int and k > 0 else checked("k", k, Count), len(ids))


def item_frame(
    engine: Engine, lists: Lists, query_ids: pl.Series, columns: str | Sequence[str]
) -> pl.DataFrame:
    has_columns = columns is not None and len(columns)
    attributes = frames.attribute_columns(engine.artifact.items, columns) if has_columns else []
    return frames.list_frame(lists, query_ids, engine.item_ids, "item_id", attributes)


def in_batches(
    count: int, rows_each: int, frame_of: Callable[[slice], pl.DataFrame]
) -> Iterator[pl.DataFrame]:
    size = min(_QUERIES_PER_BATCH, _ROWS_PER_BATCH // rows_each + 1)
    if count <= size:
        yield frame_of(slice(None))
        return
    with progress.task("Ranking", count) as advance:
        for start, stop in parallel.spans(count, size):
            yield frame_of(slice(start, stop))
            advance(stop - start)
