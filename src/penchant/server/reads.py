"""The routes that read. Each is one call of the engine."""

import itertools
import re
from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl

from penchant.data.column_names import title_column
from penchant.data.ids import UNKNOWN, IdList, gathered
from penchant.engine import frames, item_queries, recommending
from penchant.engine.core import Engine
from penchant.engine.recommending import Recommendation
from penchant.errors import collected_warnings
from penchant.io.write import EXACT_IN_JSON
from penchant.ranking.queries import History
from penchant.server import schemas
from penchant.server.schemas import FieldError
from penchant.server.serving_state import ServingState

_SHOWN_EVENTS = 200
_SAMPLE_USERS = 200


def _rows(frame: pl.DataFrame, first: int = 0) -> list[dict[str, Any]]:
    """From the `first` column on. An id that JavaScript would round goes as text, as it does in files."""
    names, columns = frame.columns[first:], [column.to_list() for column in frame.get_columns()[first:]]
    for place, name in enumerate(names):
        if name in ("user_id", "item_id"):
            columns[place] = list(map(_exact, columns[place]))
    return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]


def _exact(value: Any) -> Any:
    return str(value) if type(value) is int and abs(value) > EXACT_IN_JSON else value


def _answer(engine: Engine, rows: list[dict[str, Any]], warnings: list[str]) -> dict[str, Any]:
    answer: dict[str, Any] = {"items": rows, "model": engine.artifact.ranker.model.source}
    return answer | {"warnings": warnings} if warnings else answer


def _list_answer(state: ServingState, frame_of: Callable[[], pl.DataFrame]) -> dict[str, Any]:
    with collected_warnings() as warnings:
        return _answer(state.engine, _rows(frame_of(), 1), warnings)


def are_names(state: ServingState, field: str, values: list[str]) -> list[bool]:
    """Whether each is the name of a column or the id of an item, whichever the field takes."""
    if field == "columns":
        return [value in state.engine.artifact.items for value in values]
    return list(state.engine.item_ids.index(values) != UNKNOWN)


def lists_for(
    engine: Engine, users: IdList | None, request: schemas.Recommend, history: History | None
) -> list[dict[str, Any]]:
    """An answer for each user, with the request's other options. A frame would take longer than the lists."""
    with collected_warnings() as warnings:
        call = Recommendation.of(engine, users, request, history)
        lists, more = call.lists(call.queries)
    items, ranks, scores, origins = lists.flattened()
    ids, sources = engine.item_ids.listed(items), lists.sources
    if engine.item_ids.numeric and max(map(abs, ids), default=0) > EXACT_IN_JSON:
        ids = list(map(_exact, ids))
    rows = [
        {"item_id": item, "rank": rank, "score": score, "source": sources[origin]}
        for item, rank, score, origin in zip(
            ids, ranks.tolist(), scores.tolist(), origins.tolist(), strict=True
        )
    ]
    if request.columns:
        more = [
            gathered(one, items) for one in frames.attribute_columns(engine.artifact.items, request.columns)
        ] + more
    for column in more:
        name = column.name
        for row, value in zip(rows, column.to_list(), strict=True):
            row[name] = value
    ends = itertools.accumulate(lists.counts.tolist(), initial=0)
    return [_answer(engine, rows[start:stop], warnings) for start, stop in itertools.pairwise(ends)]


def recommend(
    state: ServingState, user: IdList | None, request: schemas.Recommend, history: History | None
) -> dict[str, Any]:
    """`user` and `history` are from `ServingState.query_of`."""
    engine = state.exploring() if request.explore else state.engine
    return lists_for(engine, user, request, history)[0]


def rank(state: ServingState, request: schemas.Rank) -> dict[str, Any]:
    user, history = state.query_of(request.user, request.session, request.history)
    return _list_answer(
        state,
        lambda: recommending.rank(state.engine, user, request.items, history, request.task, request.columns),
    )


def similar(state: ServingState, request: schemas.Similar) -> dict[str, Any]:
    if (request.item is None) == (request.features is None):
        raise FieldError("item", "Give either an item, or features that describe one.")
    return _list_answer(state, lambda: item_queries.similar(state.engine, request.item, request))


def predict(state: ServingState, request: schemas.Predict) -> dict[str, Any]:
    pairs = [pair if isinstance(pair, tuple) else (pair.user_id, pair.item_id) for pair in request.pairs]
    hidden = [state.is_forgotten(user) for user, _ in pairs]
    asked = [(None if hide else user, item) for hide, (user, item) in zip(hidden, pairs, strict=True)]
    rows = _rows(state.recommender.predict(asked))
    for place in np.flatnonzero(hidden):
        rows[place]["user_id"] = _exact(pairs[place][0])
    return {"predictions": rows, "model": state.recommender.model.source}


def _titles(state: ServingState) -> list[pl.Series]:
    items = state.engine.artifact.items
    return [items[name].alias("title") for name in [title_column(items.columns)] if name]


def history(state: ServingState, request: schemas.OneUser) -> dict[str, Any]:
    engine = state.engine
    user_column, queries = engine.query_builder.queries(*state.query_of(request.user, None, None), None)
    histories = queries.own_histories()
    frame = frames.history_frame(histories, user_column(), engine.item_ids, _titles(state))
    frame = frame if histories.order is None else frame.reverse()
    frame = frame.sort("timestamp", descending=True, maintain_order=True) if "timestamp" in frame else frame
    return {"count": frame.height, "events": _rows(frame.head(_SHOWN_EVENTS), 1)}


def search(state: ServingState, request: schemas.Search) -> dict[str, Any]:
    """An item with that very id comes first, and then the most used."""
    ids, titles = state.engine.item_ids, _titles(state)
    text = pl.col("title" if titles else "item_id").cast(pl.String)
    table = pl.DataFrame([ids.values.alias("item_id"), *titles]).with_columns(
        exact=np.arange(len(ids)) == ids.index([request.q])[0],
        events=state.recommender.histories.events.column_counts,
    )
    words = [
        text.str.contains(f"(?i){pl.escape_regex(word)}") for word in re.findall(r"\S{1,64}", request.q)[:10]
    ]
    found = table.filter(pl.col("exact") | pl.all_horizontal(True, *words))
    best = found.sort("exact", "events", descending=True, maintain_order=True).head(request.k)
    return {"items": _rows(best.drop("exact"))}


def model(state: ServingState, _: schemas.Nothing) -> dict[str, Any]:
    recommender, users = state.recommender, state.engine.user_ids.values
    active = np.flatnonzero(recommender.histories.events.row_counts[: len(users)])
    some = users[active[:: len(active) // _SAMPLE_USERS + 1]].to_list()
    board, items = recommender.leaderboard, recommender.items
    return {
        "model": recommender.model.source,
        "label": recommender.model.label(),
        "version": state.version,
        "recipe": recommender.recipe,
        "users": len(users),
        "items": items.height,
        "events": len(recommender.histories.events.values),
        "columns": items.columns[1:],
        "title": title_column(items.columns),
        "some_users": [_exact(user) for user in some if not state.is_forgotten(user)],
        "verdict": recommender.verdict,
        "leaderboard": [] if board is None else board.to_dicts(),
    }
