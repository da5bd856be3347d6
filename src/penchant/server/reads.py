"""The questions. Each is one call of the engine."""

import itertools
import re
from collections.abc import Callable
from typing import Any

import msgspec
import numpy as np
import polars as pl

from penchant.data.column_names import title_column
from penchant.data.ids import UNKNOWN, IdList, gathered
from penchant.engine import frames
from penchant.engine.core import Engine
from penchant.engine.request import Listing
from penchant.errors import PenchantError, collected_warnings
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


def _blamed[T](request: Any, ask: Callable[[Any], T]) -> T:
    try:
        return ask(request)
    except PenchantError as error:
        with collected_warnings():
            raise FieldError(_culprit(request, ask), str(error)) from None


def _listed(edition: ServingState, request: Any, ask: Callable[[Any], pl.DataFrame]) -> dict[str, Any]:
    with collected_warnings() as warnings:
        return _answer(edition.engine, _rows(_blamed(request, ask), 1), warnings)


def _culprit(request: Any, ask: Callable[[Any], Any]) -> str | None:
    """The first field that the engine refuses by itself. Its messages need not name one."""
    subject = None if not hasattr(request, "item") else "item" if request.features is None else "features"
    suspects = [name for name in ("where", "max_per", "columns", "features") if hasattr(request, name)]
    for suspect in (subject, *suspects):
        try:
            ask(
                msgspec.structs.replace(
                    request, **{name: None for name in suspects if name not in (suspect, subject)}
                )
            )
        except PenchantError:
            return suspect
    return None


def are_names(edition: ServingState, field: str, values: list[str]) -> list[bool]:
    """Whether each is the name of a column or the id of an item, whichever the field takes."""
    if field == "columns":
        return [value in edition.engine.artifact.items for value in values]
    return list(edition.engine.item_ids.index(values) != UNKNOWN)


def _options(request: Any, subject: str) -> dict[str, Any]:
    return {name: value for name, value in msgspec.structs.asdict(request).items() if name != subject}


def lists_for(
    engine: Engine, users: IdList | None, r: schemas.Recommend, history: History | None
) -> list[dict[str, Any]]:
    """An answer for each user, with the request's other options. A frame would take longer than the lists."""
    rules = (r.only, r.exclude, r.repeats, r.where, r.max_per, r.diversity, r.novelty, r.explore, r.seed)
    with collected_warnings() as warnings:
        listing = Listing.of(engine, users, r.k, history, r.features, *rules, r.explain)
        lists, more = listing.answer(listing.queries)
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
    if r.columns:
        more = [
            gathered(one, items) for one in frames.attribute_columns(engine.artifact.items, r.columns)
        ] + more
    for column in more:
        name = column.name
        for row, value in zip(rows, column.to_list(), strict=True):
            row[name] = value
    ends = itertools.accumulate(lists.counts.tolist(), initial=0)
    return [_answer(engine, rows[start:stop], warnings) for start, stop in itertools.pairwise(ends)]


def recommend(edition: ServingState, request: schemas.Recommend) -> dict[str, Any]:
    engine = edition.exploring() if request.explore else edition.engine
    history = edition.history_of(request.user, request.history)
    return _blamed(request, lambda r: lists_for(engine, r.user, r, history))[0]


def rank(edition: ServingState, request: schemas.Rank) -> dict[str, Any]:
    history, order = edition.history_of(request.user, request.history), edition.recommender.rank
    return _listed(edition, request, lambda r: order(r.user, r.items, history=history, columns=r.columns))


def similar(edition: ServingState, request: schemas.Similar) -> dict[str, Any]:
    if (request.item is None) == (request.features is None):
        raise FieldError("item", "Give either an item, or features that describe one.")
    return _listed(edition, request, lambda r: edition.recommender.similar(r.item, **_options(r, "item")))


def predict(edition: ServingState, request: schemas.Predict) -> dict[str, Any]:
    pairs = [pair if isinstance(pair, tuple) else (pair.user_id, pair.item_id) for pair in request.pairs]
    hidden = [edition.is_forgotten(user) for user, _ in pairs]
    asked = [(None if hide else user, item) for hide, (user, item) in zip(hidden, pairs, strict=True)]
    rows = _rows(edition.recommender.predict(asked))
    for place in np.flatnonzero(hidden):
        rows[place]["user_id"] = _exact(pairs[place][0])
    return {"predictions": rows, "model": edition.recommender.model.source}


def _titles(edition: ServingState) -> list[pl.Series]:
    items = edition.engine.artifact.items
    return [items[name].alias("title") for name in [title_column(items.columns)] if name]


def history(edition: ServingState, request: schemas.OneUser) -> dict[str, Any]:
    engine = edition.engine
    askers, queries = engine.askers.queries(request.user, edition.history_of(request.user, None), None)
    frame = frames.history_frame(queries.own_histories(), askers(), engine.item_ids, _titles(edition))
    frame = frame.sort("timestamp", descending=True) if "timestamp" in frame else frame
    return {"count": frame.height, "events": _rows(frame.head(_SHOWN_EVENTS), 1)}


def search(edition: ServingState, request: schemas.Search) -> dict[str, Any]:
    """An item with that very id comes first, and then the most used."""
    ids, titles = edition.engine.item_ids, _titles(edition)
    text = pl.col("title" if titles else "item_id").cast(pl.String)
    table = pl.DataFrame([ids.values.alias("item_id"), *titles]).with_columns(
        exact=np.arange(len(ids)) == ids.index([request.q])[0],
        events=edition.recommender.histories.events.column_counts,
    )
    words = [
        text.str.contains(f"(?i){pl.escape_regex(word)}") for word in re.findall(r"\S{1,64}", request.q)[:10]
    ]
    found = table.filter(pl.col("exact") | pl.all_horizontal(True, *words))
    best = found.sort("exact", "events", descending=True, maintain_order=True).head(request.k)
    return {"items": _rows(best.drop("exact"))}


def model(edition: ServingState, _: schemas.Nothing) -> dict[str, Any]:
    recommender, users = edition.recommender, edition.engine.user_ids.values
    active = np.flatnonzero(recommender.histories.events.row_counts)
    some = users[active[:: len(active) // _SAMPLE_USERS + 1]].to_list()
    board, items = recommender.leaderboard, recommender.items
    return {
        "model": recommender.model.source,
        "label": recommender.model.label(),
        "version": edition.version,
        "recipe": recommender.recipe,
        "users": len(users),
        "items": items.height,
        "events": len(recommender.histories.events.values),
        "columns": items.columns[1:],
        "title": title_column(items.columns),
        "some_users": [_exact(user) for user in some if not edition.is_forgotten(user)],
        "verdict": recommender.verdict,
        "leaderboard": [] if board is None else board.to_dicts(),
    }
