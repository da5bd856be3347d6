"""Who a call is for: known users, everyone, or one person with a fresh history or attributes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from penchant.data.attributes.features import Features
from penchant.data.histories import Histories
from penchant.data.ids import UNKNOWN, IdList, Ids
from penchant.errors import PenchantError, in_field
from penchant.models.base import Queries
from penchant.ranking.queries import History, Recent, described_row, with_history


def nulls(like: pl.Series, count: int) -> pl.Series:
    """`Series.clear` would need Polars' threads, which a fork loses."""
    return pl.Series(like.name, [None] * count, like.dtype)


@dataclass(frozen=True, eq=False)
class QueryBuilder:
    stored: Histories
    user_ids: Ids
    item_ids: Ids
    described: Features | None
    """The known users' attributes, if the model reads them."""

    def session_rows(self, keys: NDArray[np.int64]) -> NDArray[np.int32]:
        """The anonymous history of each of these sessions, or UNKNOWN."""
        held, is_session = self._anonymous
        if not len(held):
            return np.full(len(keys), UNKNOWN, np.int32)
        places = held.searchsorted(keys).clip(max=len(held) - 1)
        is_held = (held[places] == keys) & is_session[places]
        return np.where(is_held, places + len(self.user_ids), UNKNOWN).astype(np.int32)

    @cached_property
    def _anonymous(self) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
        """The sorted keys of the anonymous histories, and which of them are sessions."""
        if (sessions := self.stored.sessions) is None:
            return np.zeros(0, np.int64), np.zeros(0, bool)
        firsts = self.stored.events.row_start[len(self.user_ids) : -1]
        return self.stored.history_keys(firsts), sessions[firsts] != 0

    def queries(
        self, users: IdList | None, history: History | None, features: Mapping[str, Any] | None
    ) -> tuple[Callable[[], pl.Series], Queries]:
        """A function that makes the `user_id` column, which HTTP answers do without; and the queries."""
        is_fresh, ids = history is not None or features is not None, self.user_ids
        user_column: Callable[[], pl.Series]
        if users is not None:
            rows, as_asked = ids.find(users)
            user_column = (
                partial(ids.take, rows, "user_id") if as_asked is None else partial(as_asked.alias, "user_id")
            )
        elif is_fresh:
            rows, user_column = np.array([UNKNOWN], np.int32), partial(nulls, ids.values, 1)
        else:
            rows, user_column = np.arange(len(ids), dtype=np.int32), ids.values.clone
        if not is_fresh:
            return user_column, Queries(self.stored, rows, True, None, self.described)
        if len(rows) != 1:
            raise PenchantError(
                f"A history, or a set of features, belongs to one user, and {len(rows):,} were given."
            )
        if isinstance(history, Recent) and history.hides_stored:
            rows = np.array([UNKNOWN], np.int32)
        with in_field("history"):
            queries = with_history(self.stored, rows[0], [] if history is None else history, self.item_ids)
        own = {} if self.described is None or rows[0] == UNKNOWN else self.described.row(int(rows[0]))
        if features is None and not own:
            return user_column, queries
        with in_field("features"):
            encoder, (given,) = described_row(
                None if self.described is None else self.described.encoder,
                {} if features is None else features,
                "user",
            )
        return user_column, replace(
            queries, stored=queries.stored and features is None, features=Features(encoder, [own | given])
        )
