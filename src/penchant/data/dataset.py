"""A data set: a clean log, the catalogue, and a record of how both were read."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Protocol

import numpy as np
import polars as pl
from numpy.typing import NDArray
lazy import scipy.sparse

from penchant.data.attributes.catalogue import Catalogue
from penchant.data.attributes.feature_types import Kind, kinds_of
from penchant.data.attributes.update_times import AttributeTimes
from penchant.data.events import Events
from penchant.data.histories import Histories
from penchant.data.profile import profile_of
from penchant.data.provenance import Provenance
from penchant.data.scale import Scale
from penchant.data.sparse import count_each
from penchant.data.summary import Summary
from penchant.runtime.files import PathLike
from penchant.runtime.forking import require_polars_threads


class RatingTransform(Protocol):
    """What a data set needs of `penchant.Normalizer`."""

    def apply(self, data: Dataset) -> Dataset: ...

    def invert(self, rated: Any) -> Any: ...

    def save(self, path: PathLike) -> None: ...


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """Interactions between users and items. Make one with `penchant.read`."""

    log: Events
    items: pl.DataFrame
    """One row for each item of the catalogue, in index order: `item_id` and its attributes."""
    users: pl.DataFrame | None = None
    """The user table, if one was given: `user_id` and its attributes."""
    liked: float | None = None
    """The lowest rating that counts as a like, if the user chose one."""
    provenance: Provenance = field(default_factory=Provenance)
    catalogue: Catalogue = field(default_factory=Catalogue)
    """What `items` was made from."""
    chosen_kinds: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """For "item" and "user", the kinds of feature that the user set for some columns."""
    normalizer: RatingTransform | None = None
    """What normalised these ratings, if anything did."""
    item_times: AttributeTimes | None = None

    def __len__(self) -> int:
        return len(self.log)

    def __repr__(self) -> str:
        kind = "events" if self.log.ratings is None else "ratings"
        return f"<Dataset: {len(self):,} {kind}, {self.n_users:,} users, {self.n_items:,} items>"

    @property
    def n_users(self) -> int:
        return len(self.log.user_ids)

    @property
    def n_items(self) -> int:
        return len(self.log.item_ids)

    @property
    def user_ids(self) -> pl.Series:
        """The users' ids in sorted order. An id's position is its row of `matrix()`."""
        return self.log.user_ids.values.alias("user_id")

    @property
    def item_ids(self) -> pl.Series:
        """The items' ids in sorted order. An id's position is its column of `matrix()`."""
        return self.log.item_ids.values.alias("item_id")

    @property
    def has_order(self) -> bool:
        """Whether it tells which of a user's events came first."""
        return self.log.times is not None or self.log.ordered

    @functools.cached_property
    def scale(self) -> Scale | None:
        """The range of these ratings and the liked threshold; None for implicit feedback."""
        ratings = self.log.ratings
        return None if ratings is None or not len(ratings) else Scale.of(ratings, self.liked)

    @functools.cached_property
    def histories(self) -> Histories:
        """With the order of the rows only if the log is `ordered`, or has sessions or baskets."""
        log = self.log
        if log.ordered or log.has_groups:
            return self.ordered_histories
        return self._histories_of(log)

    @functools.cached_property
    def ordered_histories(self) -> Histories:
        return self._histories_of(self.log.numbered())

    def _histories_of(self, log: Events) -> Histories:
        shape = (log.n_histories, self.n_items)
        histories = Histories.build(log, shape, self.scale, log.event_types, log.ordered)
        return histories.with_anonymous_after(self.n_users)

    def kinds(self, side: Literal["item", "user"]) -> dict[str, Kind]:
        """The kind of feature that each column of the item, or the user, table is."""
        return kinds_of(self.items if side == "item" else self.users, self.chosen_kinds.get(side, {}))

    def used_item_ids(self) -> pl.Series:
        """The ids of the items that have rows."""
        return self.item_ids.filter(count_each(self.log.items, self.n_items) > 0)

    def take(self, rows: NDArray[np.bool_]) -> Dataset:
        """The marked rows, as if they alone had been read with the same item and user tables."""
        require_polars_threads()
        catalogue = self.catalogue.keep(rows)
        log, items = catalogue.applied(self.log.take(rows).compacted())
        return replace(self, log=log, items=items, catalogue=catalogue)

    def summary(self) -> Summary:
        """What was read, merged and dropped; the shape, the density and the long tail."""
        return Summary(
            **vars(profile_of(self.log, self.scale)),
            account=self.provenance,
            item_columns=self.kinds("item"),
            user_columns=self.kinds("user"),
        )

    def to_frame(self, attributes: bool = False) -> pl.DataFrame:
        """The rows in input order: `user_id, item_id`, and any of `rating, weight, timestamp, session_id,
        basket_id, event_type, type_weight`. An anonymous row has a blank `user_id`, and `weight` includes
        `type_weight`.

        With `attributes`, item attributes that stood in the log's rows follow.
        """
        columns = self.log.named_columns()
        if attributes:
            columns += [
                coded.labels[coded.codes].alias(name) for name, coded in self.catalogue.in_log.items()
            ]
        return pl.DataFrame(columns)

    def matrix(self) -> scipy.sparse.csr_array:
        """Users by items: each pair's rating, or its total weight after returns."""
        matrix = self.histories.matrix().to_scipy()[: self.n_users].copy()
        if self.scale is None:
            matrix.eliminate_zeros()
        return matrix
