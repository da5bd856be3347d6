"""The cases of the next-item task: each step of a test history, with all that came before it as the query."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from penchant.data import pairs
from penchant.data.attributes.features import Features
from penchant.data.dataset import Dataset
from penchant.data.event_columns import EventRows
from penchant.data.event_types import EventTypes
from penchant.data.histories import Histories
from penchant.data.sequences import Sequences
from penchant.data.sparse import SparseRows, starts_of
from penchant.engine.fitting import require_order
from penchant.engine.history_tables import with_model_values
from penchant.evaluation.metrics.training import TrainingSet
from penchant.models.base import Queries
from penchant.ranking.queries import following

_EVENTS_PER_BATCH = 1 << 20
_CASES_PER_BATCH = 20_000


@dataclass(frozen=True, eq=False)
class Prefixes:
    """Case c is the step that starts at `stops[c]` of the events, in test history `histories[c]`."""

    test: Dataset
    events: EventRows
    """The test set's rows, history by history and in order, numbered and weighted as in training.

    Returns are not yet taken off, so that no query shows what is returned later.
    """
    event_types: EventTypes | None
    history_start: NDArray[np.int64]
    histories: NDArray[np.int32]
    stops: NDArray[np.int64]

    @classmethod
    def of(
        cls, test: Dataset, item_numbers: NDArray[np.int32], stored: Histories
    ) -> tuple[Prefixes, Histories]:
        """With a case for every step, the first of each history too. Also each of those steps' events."""
        sequences = Sequences.of(test.ordered_histories)
        assert sequences.histories.order is not None
        log = test.log.take(sequences.histories.order[sequences.entries] - 1)
        items, stops = item_numbers[log.items], np.flatnonzero(sequences.starts_step)
        valued, types = with_model_values(log if stored.scale else replace(log, ratings=None), stored)
        events = EventRows(log.users, items, weights=valued.values, **valued.optional_columns())
        prefixes = cls(test, events, types, sequences.row_start, log.users[stops], stops)
        if prefixes.test_lengths.any():
            require_order(test, "test set")
        shape = len(stops), max(stored.n_items, int(item_numbers.max()) + 1)
        steps = replace(log, users=sequences.steps, items=items)
        return prefixes, Histories.build(steps, shape, test.scale, log.event_types)

    def __len__(self) -> int:
        return len(self.stops)

    def take(self, cases: NDArray[np.integer] | NDArray[np.bool_] | slice) -> Prefixes:
        return replace(self, histories=self.histories[cases], stops=self.stops[cases])

    @property
    def test_lengths(self) -> NDArray[np.int64]:
        """How many test events come before each case."""
        return self.stops - self.history_start[self.histories]

    def lengths(self, training: TrainingSet) -> NDArray[np.int64]:
        """How many events come before each case, in training and in the test set."""
        counts = np.append(training.histories.events.row_counts, 0)
        return counts[training.rows_of(self.test)[self.histories]] + self.test_lengths

    def are_in_test_prefix(self, targets: SparseRows) -> NDArray[np.bool_]:
        """Which entries of each case's row an earlier test step makes a repeat."""
        events, types = self.events, self.event_types
        positions = np.arange(len(events))
        if types is not None and events.types is not None:
            positions = positions[~types.is_browsing(events.types)]
        keys, firsts = np.unique(
            events.users[positions] * np.int64(targets.n_columns) + events.items[positions], return_index=True
        )
        cases = targets.entry_rows()
        wanted = self.histories[cases] * np.int64(targets.n_columns) + targets.columns
        found = keys.searchsorted(wanted)
        is_in_test = np.append(keys, -1)[found] == wanted
        return is_in_test & (np.append(positions[firsts], 0)[found] < self.stops[cases])

    def evenly_spread(self, most: int) -> NDArray[np.bool_]:
        """Marks up to `most` cases of each history."""
        firsts = np.flatnonzero(pairs.run_starts(self.histories))
        counts = np.diff(firsts, append=len(self))
        places, sizes = np.arange(len(self)) - np.repeat(firsts, counts), np.repeat(counts, counts)
        return (places + 1) * most // sizes > places * most // sizes

    def batches(
        self, training: TrainingSet, described: Features | None = None
    ) -> Iterator[tuple[slice, Queries]]:
        """The queries, some at a time: together they may hold a long history many times over."""
        rows, ends = training.rows_of(self.test)[self.histories], starts_of(self.lengths(training))
        start = 0
        while start < len(self):
            stop = int(ends.searchsorted(ends[start] + _EVENTS_PER_BATCH, "right")) - 1
            part = slice(start, min(max(stop, start + 1), start + _CASES_PER_BATCH))
            yield part, self.take(part).queries(training.histories, rows[part], described)
            start = part.stop

    def queries(self, stored: Histories, rows: NDArray[np.int32], described: Features | None) -> Queries:
        """Each case's row of the `stored` histories, followed by its earlier test steps."""
        lengths = self.test_lengths
        positions = np.repeat(self.stops - starts_of(lengths)[1:], lengths) + np.arange(lengths.sum())
        cases = np.repeat(np.arange(len(self), dtype=np.int32), lengths)
        fresh = replace(self.events.take(positions), users=cases)
        queries = following(stored, rows, fresh.take(fresh.items < stored.n_items), self.event_types)
        if described is None:
            return queries
        return replace(queries, features=described.take(np.where(rows < len(described), rows, -1)))

    def overlap_training(self, training: TrainingSet) -> int:
        """How many cases happen before a training event of their own history."""
        stored, times = training.histories, self.events.times
        if times is None or stored.times is None or stored.ordered or not len(stored.times):
            return 0
        filled = np.flatnonzero(stored.events.row_counts)
        latest = np.full(stored.n_users + 1, np.iinfo(np.int64).min)
        latest[filled] = np.maximum.reduceat(stored.times, stored.events.row_start[filled])
        return int(np.count_nonzero(times[self.stops] < latest[training.rows_of(self.test)[self.histories]]))
