"""Each user's events, in the one form that models learn from and that queries carry."""

import functools
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from penchant.data import pairs
from penchant.data.event_columns import EventColumns, EventRows, merged_columns
from penchant.data.event_types import EventTypes, is_untyped
from penchant.data.outliers import time_range
from penchant.data.scale import Scale
from penchant.data.sparse import SparseRows, count_each, starts_of

_ODD_MULTIPLIER = 0x1E3779B97F4A7C15  # spreads keys apart, so that adding a user's index makes none equal


def users_per_visit(users: int, visits: int) -> float:
    return users / visits if users else 1.0


@dataclass(frozen=True, eq=False)
class Histories(EventColumns):
    """A row for each user, with one entry for each event, sorted by item.

    With a `scale`, values are ratings and a pair has one entry. Without, values are weights, returns
    are already taken off, and a pair may have several entries. A weight of 0 is seen but not liked.
    Any anonymous histories come after the users'.
    """

    events: SparseRows
    scale: Scale | None
    event_types: EventTypes | None = None
    ordered: bool = False
    """Whether `order` is the order of the events, whatever any times say."""
    n_anonymous: int = 0
    anonymous_weight: float = 1.0
    """What share of a person an anonymous history is. It is one visit, where a user is several."""

    @classmethod
    def build(
        cls,
        rows: EventRows,
        shape: tuple[int, int],
        scale: Scale | None,
        event_types: EventTypes | None = None,
        ordered: bool = False,
    ) -> Histories:
        values = rows.values
        if rows.ratings is None and rows.weights is None and not rows.optional_columns():
            events = SparseRows(*pairs.sorted_items(rows.users, rows.items, shape[0]), values, shape[1])
            return cls(events, scale, event_types, ordered)
        order = pairs.pair_order(rows.users, rows.items)
        starts = starts_of(count_each(rows.users, shape[0]))
        events = SparseRows(starts, rows.items[order], values[order], shape[1])
        return cls(events, scale, event_types, ordered, **rows.optional_columns(order))._settled(values)

    def rebuilt(self, rows: EventRows, n_users: int) -> Histories:
        """Other events, of the same catalogue and with the same meaning."""
        return Histories.build(rows, (n_users, self.n_items), self.scale, self.event_types, self.ordered)

    def with_anonymous_after(self, n_users: int, weight: float | None = None) -> Histories:
        """The rows after these users' are anonymous. By default each weighs 1 / the mean visits of a user."""
        if n_users == self.n_users:
            return self
        if weight is None:
            weight = users_per_visit(*self.count_visits(n_users))
        return replace(self, n_anonymous=self.n_users - n_users, anonymous_weight=weight)

    def count_visits(self, n_users: int) -> tuple[int, int]:
        """Among the first `n_users`: how many have events, and their distinct sessions, or else baskets."""
        if not self.has_groups:
            return 0, 0
        counts = self.events.row_counts[:n_users]
        keys = self.history_keys(slice(self.events.row_start[n_users])) * np.int64(_ODD_MULTIPLIER)
        return int(np.count_nonzero(counts)), len(np.unique(keys + np.repeat(np.arange(n_users), counts)))

    def rows(self) -> EventRows:
        """What `build` takes."""
        events = self.events
        return EventRows(
            events.entry_rows(), events.columns, weights=events.values, **self.optional_columns()
        )

    def inserted(self, rows: EventRows) -> Histories:
        """With some more rows, each after the old ones of its pair. The old rows are not sorted again."""
        old, rows = self.events, rows.take(pairs.pair_order(rows.users, rows.items))
        columns = merged_columns(
            {"items": old.columns, "weights": old.values, **self.optional_columns()},
            {"items": rows.items, "weights": rows.values, **rows.optional_columns()},
            self._ends_of_pairs(rows.users, rows.items) + np.arange(len(rows)),
        )
        starts = old.row_start + starts_of(count_each(rows.users, len(old)))
        events = SparseRows(starts, columns.pop("items"), columns.pop("weights"), old.n_columns)
        return replace(self, events=events, **columns)._settled(rows.values)

    def _ends_of_pairs(self, users: NDArray[np.int32], items: NDArray[np.int32]) -> NDArray[np.int64]:
        """The position after each pair's events, by one binary search for all pairs at once."""
        low, high = self.events.row_start[users], self.events.row_start[users + 1]
        while (searching := low < high).any():
            middle = (low + high) // 2
            is_before = self.events.columns.take(middle, mode="clip") <= items
            low, high = np.where(searching & is_before, middle + 1, low), np.where(is_before, high, middle)
        return low

    def entries_of(self, users: NDArray[np.int32], items: NDArray[np.int32]) -> NDArray[np.int64]:
        """The positions of all events of these pairs, each once."""
        ends = self._ends_of_pairs(users, items)
        counts = ends - self._ends_of_pairs(users, items - 1)
        ends, firsts = np.unique(ends[counts > 0], return_index=True)
        counts = counts[counts > 0][firsts]
        return np.repeat(ends - np.cumsum(counts), counts) + np.arange(counts.sum())

    def _settled(self, added: NDArray[np.float32]) -> Histories:
        """With returns among the `added` values taken off, or with only each pair's latest rating."""
        events, times = self.events, None if self.ordered else self.times
        if self.scale is None and (added < 0).any():
            counts = np.True_ if self.is_browsing is None else ~self.is_browsing | (events.values < 0)
            purchases = np.where(counts, events.values, np.float32(0))  # a return does not undo a view
            settled = pairs.after_returns(self._starts_pair(), purchases, times)
            return replace(self, events=events.with_values(np.where(counts, settled, events.values)))
        if self.scale is not None and not self._starts_pair().all():
            return self.where(pairs.latest_of_pairs(events.entry_rows(), events.columns, times))
        return self

    @property
    def n_users(self) -> int:
        return len(self.events)

    @property
    def n_items(self) -> int:
        return self.events.n_columns

    @functools.cached_property
    def period(self) -> tuple[int, int]:
        """The times of the first and the last event, outliers aside."""
        assert self.times is not None
        return time_range(self.times) if len(self.times) else (0, 0)

    @property
    def present(self) -> int:
        """When ages count from."""
        return self.period[1]

    @property
    def span(self) -> int:
        """The length of the period, in nanoseconds."""
        return self.period[1] - self.period[0]

    def times_for_new(self, users: NDArray[np.int32], items: NDArray[np.int32]) -> NDArray[np.int64]:
        """For new events that have no times: the present, but never before an event of the same pair.

        A new rating has to replace the old one, and a return has to follow its purchase. −1 is a new id.
        """
        assert self.times is not None
        late = np.flatnonzero(self.times > self.present)
        late = late[np.argsort(self.times[late])]
        times = np.full(len(users), self.present)
        if len(late):
            late_users = self.events.row_start.searchsorted(late, "right") - 1
            late_pairs = zip(late_users.tolist(), self.events.columns[late].tolist(), strict=True)
            latest = dict(zip(late_pairs, self.times[late].tolist(), strict=True))
            for row in np.flatnonzero(np.isin(users, late_users)):
                times[row] = latest.get((int(users[row]), int(items[row])), self.present)
        return times

    @functools.cached_property
    def typical_weight(self) -> float:
        """The median weight of the events that have any, from an even sample of them."""
        # Later views weigh a share of this, so counting them would lower it with each update.
        values = (self.consumed if is_untyped(self.event_types) else self).events.values
        sample = values[:: len(values) // 10_000 + 1]
        return float(np.median(sample[sample > 0])) if (sample > 0).any() else 1.0

    @functools.cached_property
    def is_browsing(self) -> NDArray[np.bool_] | None:
        """Which events fall short of a purchase, if the log tells those apart and there are any."""
        if self.types is None or self.event_types is None or self.scale:
            return None
        browsing = self.event_types.is_browsing(self.types)
        return browsing if browsing.any() else None

    @property
    def consumed(self) -> Histories:
        """The events that make an item a repeat. Where a log has purchases, a view is not one of them."""
        return self if self.is_browsing is None else self._purchases

    @functools.cached_property
    def _purchases(self) -> Histories:
        assert self.is_browsing is not None
        return self.where(~self.is_browsing)

    def type_weights(self) -> NDArray[np.float32] | None:
        """Each event's weight by its type alone, where the weakest type has 1."""
        if self.types is None or self.event_types is None or self.scale:
            return None
        return self.event_types.relative_weights(self.types)

    def _starts_pair(self) -> NDArray[np.bool_]:
        starts = pairs.run_starts(self.events.columns)
        starts[self.events.row_start[:-1][self.events.row_counts > 0]] = True
        return starts

    def merged(self, values: NDArray[np.float32], combine: np.ufunc = np.add) -> SparseRows:
        """One entry for each pair, from a value for each event."""
        events, starts = (
            self.events if values is self.events.values else self.events.with_values(values),
            self._starts_pair(),
        )
        if starts.all():
            return events
        merged = combine.reduceat(values, np.flatnonzero(starts), dtype=np.float64)
        return events.where(starts).with_values(merged.clip(max=np.finfo(np.float32).max))

    def matrix(self) -> SparseRows:
        """One entry for each pair: its rating, or its total weight."""
        return self.events if self.scale else self.merged(self.events.values)

    def event_likes(self) -> NDArray[np.float32]:
        """How much each event counts as a like: its weight, or 1 or 0 for a rating."""
        values = self.events.values
        return self.scale.is_liked(values).astype(np.float32) if self.scale else values

    @functools.cached_property
    def likes(self) -> SparseRows:
        """The pairs that count as liked, with their total weight; a liked rating weighs 1."""
        summed = self.merged(self.event_likes())
        return summed.where(summed.values > 0)

    def not_liked(self) -> SparseRows:
        """The pairs that were seen and not liked."""
        summed = self.merged(self.event_likes())
        return summed.where(summed.values == 0)

    def where(self, keep: NDArray[np.bool_]) -> Histories:
        if keep.all():
            return self
        return replace(self, events=self.events.where(keep), **self.optional_columns(keep))

    def take(self, rows: NDArray[np.int32]) -> Histories:
        """Some users' histories, in that order. Row −1 is an empty history."""
        row_start, entries = self.events.positions(rows)
        events = SparseRows(
            row_start, self.events.columns[entries], self.events.values[entries], self.n_items
        )
        return Histories(events, self.scale, self.event_types, self.ordered, **self.optional_columns(entries))

    def validate(self) -> bool:
        shapes = {column.shape for column in self.optional_columns().values()}
        return (
            0 <= self.n_anonymous <= self.n_users
            and shapes <= {self.events.columns.shape}
            and self.events.validate()
            and (self.event_types is None or self.event_types.validate())
        )
