"""Histories in the order in which their events happened."""

import functools
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from penchant.data.durations import SECOND
from penchant.data.histories import Histories
from penchant.data.pairs import pair_order, run_starts

SESSION_GAP = 30 * 60 * SECOND


@dataclass(frozen=True, eq=False)
class Sequences:
    """Each history's events, oldest first, with the same row starts as the histories.

    Times give the order, and the order of arrival settles ties. A step is one event, or several with no
    order among them: a basket, which stands where its first event does, or events that nothing tells apart.
    """

    histories: Histories
    entries: NDArray[np.integer]
    """For each event, its position in the histories' arrays."""
    starts_step: NDArray[np.bool_]

    @classmethod
    def of(cls, histories: Histories) -> Sequences:
        users, order = histories.events.entry_rows(), histories.order
        times = None if histories.ordered else histories.times
        entries = np.arange(len(users)) if order is None else pair_order(users, order)
        if times is not None and ((np.diff(when := times[entries]) < 0) & (users[1:] == users[:-1])).any():
            entries = entries[np.lexsort((when, users))]
        starts = run_starts(users, *(column[entries] for column in (order, times) if column is not None))
        if histories.baskets is None or not len(rows := np.flatnonzero(histories.baskets[entries])):
            return cls(histories, entries, starts)
        steps, baskets = np.cumsum(starts, dtype=np.int32), histories.baskets[entries]
        rows = rows[np.lexsort((baskets[rows], users[rows]))]
        is_first = run_starts(users[rows], baskets[rows])
        steps[rows] = steps[rows[is_first]][np.cumsum(is_first) - 1]
        regrouped = pair_order(steps, histories.events.columns[entries])
        return cls(histories, entries[regrouped], run_starts(steps[regrouped]))

    @property
    def row_start(self) -> NDArray[np.int64]:
        return self.histories.events.row_start

    @functools.cached_property
    def items(self) -> NDArray[np.int32]:
        return self.histories.events.columns[self.entries]

    @functools.cached_property
    def steps(self) -> NDArray[np.int32]:
        """Each event's step, numbered through all the histories."""
        return np.cumsum(self.starts_step, dtype=np.int32) - np.int32(1)

    @functools.cached_property
    def times(self) -> NDArray[np.int64] | None:
        return None if self.histories.times is None else self.histories.times[self.entries]

    def steps_back(self) -> NDArray[np.int32]:
        """For each event, how many steps of its history come after its own."""
        last_events = self.row_start[1:] - 1
        return self.steps[np.repeat(last_events, self.histories.events.row_counts)] - self.steps

    def by_entry(self, values: NDArray[np.floating]) -> NDArray[np.float32]:
        """A value for each event, put back in the order of the histories' arrays."""
        unsorted = np.empty(len(values), np.float32)
        unsorted[self.entries] = values
        return unsorted

    def starts_session(self, gap: int = SESSION_GAP) -> NDArray[np.bool_]:
        """Which events start a session. Session ids decide where there are any, and else a longer gap."""
        starts = np.zeros(len(self.entries), bool)
        if self.times is not None:
            starts[1:] = np.abs(np.diff(self.times.astype(float))) > gap
        if self.histories.sessions is not None:
            keys = self.histories.sessions[self.entries]
            are_named = (keys[1:] != 0) & (keys[:-1] != 0) if self.times is not None else np.True_
            starts[1:] = np.where(are_named, keys[1:] != keys[:-1], starts[1:])
        return starts & self.starts_step | self.starts_history()

    def starts_history(self) -> NDArray[np.bool_]:
        return run_starts(self.histories.events.entry_rows())
