"""Ground truth: each test user's relevant items, and lists aligned with them.

Items are numbered by the training catalogue first. Items known only to the test set, or only to the
lists, take the numbers after it.
"""

import functools
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from penchant.data.dataset import Dataset
from penchant.data.ids import Ids
from penchant.data.scale import Scale
from penchant.data.sparse import SparseRows
from penchant.errors import counted
from penchant.evaluation.list_tables import ListTable
from penchant.evaluation.metrics.formulas import ListMatrix
from penchant.evaluation.metrics.training import TrainingSet
from penchant.runtime import parallel
from penchant.runtime.forking import require_polars_threads
from penchant.runtime.options import Repeats

_HIGHEST_GRADE = 10
_ROWS_PER_CHUNK = 1 << 16


@dataclass(frozen=True, eq=False)
class GroundTruth:
    """Has a row for each test user to whom anything is relevant."""

    test: Dataset
    training: TrainingSet | None
    repeats: Repeats
    liked: float | None
    graded: bool
    user_ids: Ids
    item_numbers: NDArray[np.int32]
    """The number of each item of the test set."""
    training_rows: NDArray[np.int32]
    relevant: SparseRows
    is_repeat: NDArray[np.bool_]
    """Which relevant pairs also occur in training."""
    notes: tuple[str, ...]

    @classmethod
    def of(
        cls, test: Dataset, training: TrainingSet | None, repeats: Repeats, liked: float | None, graded: bool
    ) -> GroundTruth:
        require_polars_threads()
        scale = test.scale
        if scale is not None:
            trained = training and training.histories.scale
            scale = trained or scale
            chosen = next((value for value in (liked, test.liked) if value is not None), scale.liked)
            scale = replace(scale, liked=chosen)
        relevant = _relevant(test, scale, graded)
        numbers, rows = np.arange(test.n_items, dtype=np.int32), np.full(test.n_users, -1, np.int32)
        is_repeat, notes = np.zeros(len(relevant.columns), bool), []
        if training is not None:
            numbers, rows = (
                _numbered(training.item_ids.index(test.item_ids), len(training.item_ids)),
                training.user_ids.index(test.user_ids),
            )
            relevant = SparseRows(
                relevant.row_start,
                numbers[relevant.columns],
                relevant.values,
                max(len(training.item_ids), int(numbers.max()) + 1),
            )
            is_repeat = training.seen.at(rows[relevant.entry_rows()], relevant.columns) > 0
            possible = np.ones_like(is_repeat) if repeats == "allow" else is_repeat == (repeats == "only")
            if impossible := int(np.count_nonzero(~possible)):
                kind = "not" if repeats == "only" else "already"
                notes.append(
                    f"Not counted: {counted(impossible, 'liked test pair')} {kind} in "
                    f"training (repeats: {repeats})."
                )
            relevant, is_repeat = relevant.where(possible), is_repeat[possible]
        has_any = relevant.row_counts > 0
        relevant = replace(relevant, row_start=relevant.row_start[np.append(True, has_any)])
        user_ids = Ids(test.user_ids.filter(has_any))
        return cls(
            test,
            training,
            repeats,
            scale.liked if scale else None,
            graded,
            user_ids,
            numbers,
            rows[has_any],
            relevant,
            is_repeat,
            tuple(notes),
        )

    def __len__(self) -> int:
        return len(self.user_ids)

    def of_users(self, chosen: NDArray[np.int32]) -> GroundTruth:
        """For some of the users, by their positions in rising order."""
        return replace(
            self,
            user_ids=Ids(self.user_ids.values[chosen]),
            training_rows=self.training_rows[chosen],
            relevant=self.relevant.take(chosen),
            is_repeat=self.is_repeat[self.relevant.positions(chosen)[1]],
        )

    def sampled(self, most: int) -> GroundTruth:
        """For up to `most` users, picked at random but the same each time."""
        return self.of_users(np.sort(np.random.default_rng(0).permutation(len(self))[:most]).astype(np.int32))

    @property
    def catalogue_size(self) -> int | None:
        return None if self.training is None else len(self.training.item_ids)

    @functools.cached_property
    def history_sizes(self) -> NDArray[np.int64]:
        """How many items each user had in training."""
        assert self.training is not None
        return np.where(self.training_rows < 0, 0, self.training.seen.row_counts[self.training_rows])

    def per_item(self, values: NDArray[np.generic], listed: ListMatrix) -> NDArray[np.generic]:
        """Values for the training catalogue, with zeros for every later number and for −1."""
        size = max(self.relevant.n_columns, int(listed.max(initial=0)) + 1)
        return np.pad(values, (0, size + 1 - len(values)))

    def lined_up(self, lists: ListTable, k: int) -> ListMatrix:
        """The first `k` places of each user's list."""
        found = np.full(len(lists.item_ids), -1, np.int32)
        in_test = self.test.log.item_ids.index(lists.item_ids)
        found[in_test >= 0] = self.item_numbers[in_test[in_test >= 0]]
        if self.training is not None:
            found = np.maximum(found, self.training.item_ids.index(lists.item_ids))
        rows, width = self.user_ids.index(lists.user_ids), min(int(lists.places.max(initial=0)) + 1, k)
        listed = np.full(
            len(self) * width + 1, -1, np.int32
        )  # the last cell takes the rows that do not count

        def fill(start: int, stop: int) -> None:
            users, places = rows.take(lists.users[start:stop]), lists.places[start:stop]
            cells = users * np.int64(width) + places
            cells[(users < 0) | (places >= k)] = -1
            listed[cells] = found.take(lists.items[start:stop])

        first = self.relevant.n_columns
        found = _numbered(found, first)
        parallel.run(fill, parallel.spans(len(lists.users), _ROWS_PER_CHUNK))
        listed = listed[:-1]
        others = np.flatnonzero(listed >= first)  # only those that are in a list get a number
        listed[others] = first + np.unique(listed[others], return_inverse=True)[1]
        return listed.reshape(len(self), width)

    def ids_of(self, numbers: NDArray[np.int32]) -> pl.Series:
        """The ids, as text, of items of the training catalogue or the test set."""
        ids = pl.Series(dtype=pl.String).extend_constant(None, self.relevant.n_columns)
        ids.scatter(self.item_numbers, self.test.item_ids.cast(pl.String))
        if self.training is not None:
            ids.scatter(np.arange(len(self.training.item_ids)), self.training.item_ids.values.cast(pl.String))
        return ids[numbers]


def _numbered(indices: NDArray[np.int32], first_free: int) -> NDArray[np.int32]:
    """With a new number for each −1."""
    return np.where(indices < 0, first_free + np.cumsum(indices < 0) - 1, indices).astype(np.int32)


def _relevant(test: Dataset, scale: Scale | None, graded: bool) -> SparseRows:
    """The liked pairs, each with a grade: 1, or its rating, or log₂(1 + its weight)."""
    pairs = test.histories.matrix()
    liked = pairs.where(pairs.values > 0 if scale is None else scale.is_liked(pairs.values))
    if not graded:
        return liked.as_ones()
    if scale is None:
        return liked.with_values(np.log1p(liked.values) / np.log(2))
    top = max(scale.high, float(liked.values.max(initial=0)))
    return liked.where(liked.values > 0).with_values(
        liked.values[liked.values > 0] * min(1, _HIGHEST_GRADE / max(top, 1))
    )
