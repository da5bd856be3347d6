"""Lists that are not for one user: `similar`, `starters` and `audience`."""

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from penchant.data.attributes.features import Features
from penchant.data.ids import UNKNOWN, IdList
from penchant.engine import frames
from penchant.engine.core import Engine
from penchant.engine.recommending import in_batches, item_frame, list_length
from penchant.engine.request import AudienceRequest, ListRequest, SimilarRequest
from penchant.errors import PenchantError, in_field, listed, quoted, warn
from penchant.ranking.exclusions import Exclusions
from penchant.ranking.lists import Lists
from penchant.ranking.queries import described_row
from penchant.ranking.query_builder import nulls
from penchant.ranking.rerank.diversity import RerankOptions
from penchant.ranking.starters import starters as starter_lists


def similar(engine: Engine, items: IdList | None, request: SimilarRequest) -> pl.DataFrame:
    if (items is None) == (request.features is None):
        raise PenchantError("similar takes either items or features.")
    k, ranker, described = list_length(request.k, engine.item_ids), engine.artifact.ranker, None
    allowed = engine.item_rules.allowed(request.only, request.exclude, request.where)
    reranking = RerankOptions.of(engine.item_rules.caps(request.max_per), request.diversity, request.novelty)
    if items is not None:
        indices = _known_items(engine, items)
        query_ids = engine.item_ids.take(indices, "query_id")
    else:
        with in_field("features"):
            described = Features(*described_row(engine.item_encoder, request.features, "item"))
            if not len(described.weighted.values):
                warn(f"No item shares a word or a label with {quoted(request.features)}.")
        indices, query_ids = np.array([UNKNOWN], np.int32), nulls(engine.item_ids.values, 1).alias("query_id")

    def frame_of(part: slice) -> pl.DataFrame:
        def fetch(some: Any, depth: int, excluded: Exclusions | None) -> Lists:
            return ranker.similar(
                indices[part][some], depth, allowed, lambda: engine.content, described, excluded
            )

        count = len(indices[part])
        lists = (
            engine.reranker.shaped(fetch, count, k, reranking) if reranking else fetch(slice(None), k, None)
        )
        return item_frame(engine, lists, query_ids[part], request.columns)

    return frames.stacked(list(in_batches(len(query_ids), k, frame_of)))


def starters(engine: Engine, request: ListRequest) -> pl.DataFrame:
    likes = engine.artifact.ranker.histories.likes
    allowed = engine.item_rules.allowed(request.only, request.exclude, request.where)
    content = None if len(likes.values) else engine.content
    by_item = content.features if content else likes.as_ones().transposed()
    lists = starter_lists(by_item, list_length(request.k, engine.item_ids), allowed)
    frame = item_frame(engine, lists, nulls(engine.user_ids.values, 1), request.columns)
    return pl.DataFrame(frame.get_columns()[1:])  # `drop` needs Polars' threads, which a fork loses


def audience(engine: Engine, items: IdList, request: AudienceRequest) -> pl.DataFrame:
    k, repeats = max(list_length(request.k, engine.user_ids), 1), engine.repeats(request.repeats)
    indices = _known_items(engine, items)
    allowed = engine.user_rules.allowed(request.only, request.exclude, request.where)
    if anonymous := engine.artifact.ranker.histories.n_users - len(engine.user_ids):
        named = np.ones(len(engine.user_ids), bool) if allowed is None else allowed
        allowed = np.append(named, np.zeros(anonymous, bool))
    attributes = frames.attribute_columns(engine.artifact.users, request.columns)
    item_ids = engine.item_ids.take(indices, "item_id")
    lists = [engine.artifact.ranker.audience(item, k, allowed, repeats) for item in indices] or [Lists(0, k)]
    return frames.stacked(
        [
            frames.list_frame(one, item_ids.slice(row, 1), engine.user_ids, "user_id", attributes)
            for row, one in enumerate(lists)
        ]
    )


def _known_items(engine: Engine, items: IdList) -> NDArray[np.int32]:
    indices, as_asked = engine.item_ids.find(items)
    if as_asked is not None:
        unknown = as_asked[np.flatnonzero(indices == UNKNOWN)].to_list()
        with in_field("item"):
            raise PenchantError(
                f"The catalogue has no item {listed(unknown, 5)}. Its ids look like "
                f"{listed(engine.item_ids.values.head(3).to_list())}."
            )
    return indices
