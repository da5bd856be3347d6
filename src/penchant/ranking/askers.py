"""Who a call is for: known users, everyone, or one person with a fresh history or attributes."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from penchant.data.features import Features
from penchant.data.histories import Histories
from penchant.data.ids import UNKNOWN, IdList, Ids
from penchant.errors import PenchantError
from penchant.models.base import Queries
from penchant.ranking import frames
from penchant.ranking.queries import History, Recent, described_row, with_history


@dataclass(frozen=True, eq=False)
class Askers:
    stored: Histories
    user_ids: Ids
    item_ids: Ids
    described: Features | None
    """The known users' attributes, if the model reads them."""

    def queries(
        self, users: IdList | None, history: History | None, features: Mapping[str, Any] | None
    ) -> tuple[pl.Series, Queries]:
        """The `user_id` of each query, and the queries."""
        is_fresh = history is not None or features is not None
        if users is not None:
            rows, askers = self.user_ids.column(users, "user_id")
        elif is_fresh:
            rows, askers = np.array([UNKNOWN], np.int32), frames.blanks(self.user_ids.values, 1)
        else:
            rows, askers = np.arange(self.stored.n_users, dtype=np.int32), self.user_ids.values
        if not is_fresh:
            return askers, Queries(self.stored, rows, True, None, self.described)
        if len(rows) != 1:
            raise PenchantError(
                f"A history, or a set of features, belongs to one user, and {len(rows):,} were given."
            )
        if isinstance(history, Recent) and history.hides_stored:
            rows = np.array([UNKNOWN], np.int32)
        queries = with_history(self.stored, rows[0], [] if history is None else history, self.item_ids)
        own = {} if self.described is None or rows[0] == UNKNOWN else self.described.row(int(rows[0]))
        if features is None and not own:
            return askers, queries
        encoder, (given,) = described_row(
            None if self.described is None else self.described.encoder,
            {} if features is None else features,
            "user",
        )
        return askers, replace(
            queries, stored=queries.stored and features is None, features=Features(encoder, [own | given])
        )
