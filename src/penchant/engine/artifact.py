"""All that a recommender needs to answer, which is what a model file holds."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from penchant.data.attributes.feature_types import Kind
from penchant.data.attributes.features import Encoder
from penchant.data.attributes.update_times import AttributeTimes
from penchant.data.checkpoints import Position
from penchant.data.groups import group_key, group_keys
from penchant.data.read_options import ReadOptions
from penchant.ranking.ranker import Ranker
from penchant.ranking.rerank.exploration import Feedback
from penchant.runtime.options import Repeats, Task


@dataclass(frozen=True, eq=False)
class ModelArtifact:
    ranker: Ranker
    users: pl.DataFrame
    """`user_id` and any attributes, in index order."""
    items: pl.DataFrame
    """`item_id` and any attributes, in index order."""
    repeats: Repeats
    seed: int
    item_kinds: dict[str, Kind]
    item_encoder: Encoder | None
    """What made the features that the model was fitted on, if it uses any."""
    user_encoder: Encoder | None
    read_options: ReadOptions
    """For updates and the recipe."""
    unfitted_items: NDArray[np.bool_]
    """Those that the last full fit learnt nothing about from the log."""
    feedback: Feedback | None = None
    leaderboard: pl.DataFrame | None = None
    """What a search tried, if one chose the model."""
    verdict: str | None = None
    store_position: Position | None = None
    """The entries of an event store that it holds."""
    tombstones: pl.DataFrame | None = None
    """Of the forgotten users, whose old rows an update refuses."""
    item_times: AttributeTimes | None = None
    update_hashes: tuple[str, ...] = ()
    """Of the latest updates' rows, if the model keeps no times to recognise them by."""
    task: Task = "period"
    """What it was fitted for, which a call asks for by default."""

    @cached_property
    def user_role(self) -> Literal["user", "session", "basket"]:
        """What its users are. A written log whose users are sessions has their ids in both columns."""
        role, histories = self.read_options.user_role(), self.ranker.histories
        if role != "user" or histories.sessions is None or self.users.is_empty():
            return role
        ids, starts = self.users["user_id"], histories.events.row_start[: self.users.height + 1]
        if not starts[-1] or (starts[1] and histories.sessions[0] != group_key(ids[0])):
            return role  # most logs are settled here, without a key for every user
        own = np.repeat(group_keys(ids), np.diff(starts))
        return "session" if np.array_equal(own, histories.sessions[: starts[-1]]) else role

    def validate(self) -> bool:
        histories = self.ranker.histories
        tables = (
            (self.users, "user_id", min(self.users.height, histories.n_users)),
            (self.items, "item_id", histories.n_items),
        )
        encoded = [
            (column.name, table)
            for encoder, table in ((self.item_encoder, self.items), (self.user_encoder, self.users))
            if encoder
            for column in encoder.columns
        ]
        has_columns = all(
            name in table.columns
            for name, table in [*encoded, *((name, self.items) for name in self.item_kinds)]
        )
        return (
            has_columns
            and histories.n_items > 0
            and self.unfitted_items.shape == (histories.n_items,)
            and (self.feedback is None or self.feedback.validate(histories.n_items))
            and self.ranker.validate()
            and (self.users.height == histories.n_users or histories.has_groups)
            and all(
                table.height == count
                and table.columns[0] == key
                and table[key].dtype in (pl.Int64, pl.String)
                and not table[key].has_nulls()
                for table, key, count in tables
            )
        )
