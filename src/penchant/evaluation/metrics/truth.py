"""Ground truth: the relevant items of each test user or case, and lists aligned with them.

Items are numbered by the training catalogue first. Items known only to the test set, or only to the
lists, take the numbers after it.
"""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from penchant.data.dataset import Dataset
from penchant.data.histories import Histories
from penchant.data.ids import Ids
from penchant.data.scale import Scale
from penchant.data.sparse import SparseRows
from penchant.errors import PenchantError, counted
from penchant.evaluation.list_tables import ListTable
from penchant.evaluation.metrics.formulas import ListMatrix, look_up
from penchant.evaluation.metrics.prefixes import Prefixes
from penchant.evaluation.metrics.training import TrainingSet
from penchant.models.base import Queries
from penchant.runtime import parallel
from penchant.runtime.forking import require_polars_threads
from penchant.runtime.options import Repeats, Task

_HIGHEST_GRADE = 10
_ROWS_PER_CHUNK = 1 << 16


MAX_CASES_PER_HISTORY = 200
"""Each case repeats its history, so the work grows with the square of a history's length."""

type Method = Literal["period", "leave one out", "every prefix", "next basket"]


@dataclass(frozen=True, eq=False)
class GroundTruth:
    """Has a row for each test user to whom anything is relevant or, for the next item, for each such step."""

    test: Dataset
    training: TrainingSet | None
    repeats: Repeats
    liked: float | None
    graded: bool
    user_ids: pl.Series
    """Whose each row is."""
    item_numbers: NDArray[np.int32]
    """The number of each item of the test set."""
    training_rows: NDArray[np.int32]
    relevant: SparseRows
    is_repeat: NDArray[np.bool_]
    """Which relevant items the user already had."""
    notes: tuple[str, ...] = ()
    prefixes: Prefixes | None = None
    """For the next item, what comes before each row."""
    method: Method = "period"

    @classmethod
    def of(
        cls,
        test: Dataset,
        training: TrainingSet | None,
        repeats: Repeats,
        liked: float | None,
        graded: bool,
        task: Task = "period",
        with_anonymous: bool = False,
    ) -> GroundTruth:
        """Anonymous histories always count for the next item, and for the period only `with_anonymous`."""
        require_polars_threads()
        notes: tuple[str, ...] = ()
        if task == "period" and not with_anonymous and test.log.n_histories > test.n_users:
            test, notes = _of_named_users(test)
        scale = test.scale
        if scale is not None:
            trained = training and training.histories.scale
            scale = trained or scale
            chosen = next((value for value in (liked, test.liked) if value is not None), scale.liked)
            scale = replace(scale, liked=chosen)
        numbers = np.arange(test.n_items, dtype=np.int32)
        ids, rows, n_items = history_ids(test), np.full(test.log.n_histories, -1, np.int32), test.n_items
        if training is not None:
            numbers = _numbered(training.item_ids.index(test.item_ids), len(training.item_ids))
            rows, n_items = training.rows_of(test), max(len(training.item_ids), int(numbers.max()) + 1)
        prefixes = None
        if task == "next":
            assert training is not None
            prefixes, steps = Prefixes.of(test, numbers, training.histories)
            relevant = _relevant(steps, scale, graded)
            ids, rows = ids[prefixes.histories], rows[prefixes.histories]
        else:
            relevant = _relevant(test.histories, scale, graded)
            if training is not None:
                relevant = replace(relevant, columns=numbers[relevant.columns], n_columns=n_items)
        is_repeat, liked = np.zeros(len(relevant.columns), bool), scale.liked if scale else None
        truth = cls(
            test, training, repeats, liked, graded, ids, numbers, rows, relevant, is_repeat, notes, prefixes
        )
        return truth._listable() if prefixes is None else truth._cases(prefixes)

    def _listable(self) -> GroundTruth:
        """Without the items that `repeats` keeps out of a list, and the rows that then have none."""
        relevant, is_repeat, notes = self.relevant, self.is_repeat, self.notes
        if (training := self.training) is not None:
            is_repeat = training.consumed.at(self.training_rows[relevant.entry_rows()], relevant.columns) > 0
            if self.prefixes is not None:
                is_repeat |= self.prefixes.are_in_test_prefix(relevant)
            possible = (is_repeat == (self.repeats == "only")) | (self.repeats == "allow")
            if impossible := int(np.count_nonzero(~possible)):
                noun, place = (
                    ("liked test pair", "training") if self.prefixes is None else ("target", "the history")
                )
                kind = "not" if self.repeats == "only" else "already"
                note = (
                    f"Not counted: {counted(impossible, noun)} {kind} in {place} (repeats: {self.repeats})."
                )
                notes = (*notes, note)
            relevant, is_repeat = relevant.where(possible), is_repeat[possible]
        truth = replace(self, relevant=relevant, is_repeat=is_repeat, notes=notes)
        return truth.take(np.flatnonzero(relevant.row_counts))

    def _cases(self, steps: Prefixes) -> GroundTruth:
        """From a row for every test step to a row for each case."""
        assert self.training is not None
        baskets = steps.events.baskets
        method: Method = "every prefix" if steps.test_lengths.any() else "leave one out"
        if baskets is not None and 2 * np.count_nonzero(baskets[steps.stops]) > len(steps):
            method = "next basket"
        truth = replace(self, method=method).take(np.flatnonzero(steps.lengths(self.training)))
        if not len(truth):
            return replace(truth, notes=("No test event has an earlier one in its history.",))
        truth = truth._listable()
        assert truth.prefixes is not None
        if (kept := truth.prefixes.evenly_spread(MAX_CASES_PER_HISTORY)).all():
            return truth
        note = (
            f"Not counted: {counted(int(np.count_nonzero(~kept)), 'case')} of long histories. Each history "
            f"gives at most {MAX_CASES_PER_HISTORY}, evenly spread."
        )
        return replace(truth.take(np.flatnonzero(kept)), notes=(*truth.notes, note))

    def __len__(self) -> int:
        return len(self.user_ids)

    @property
    def task(self) -> Task:
        return "period" if self.prefixes is None else "next"

    @functools.cached_property
    def list_ids(self) -> Ids:
        """What a table of lists calls each row: its user or, for a case, its number."""
        return Ids(self.user_ids if self.prefixes is None else pl.Series("user_id", np.arange(len(self))))

    def take(self, rows: NDArray[np.integer]) -> GroundTruth:
        """Some rows. They must rise, if lists are to be lined up with them."""
        if len(rows) == len(self) and (np.diff(rows) > 0).all():
            return self
        chosen = rows.astype(np.int32, copy=False)
        return replace(
            self,
            user_ids=self.user_ids[chosen],
            training_rows=self.training_rows[chosen],
            relevant=self.relevant.take(chosen),
            is_repeat=self.is_repeat[self.relevant.positions(chosen)[1]],
            prefixes=None if self.prefixes is None else self.prefixes.take(chosen),
        )

    def batches(self) -> Iterator[tuple[slice, Queries]]:
        """The rows' queries, some at a time."""
        assert self.training is not None
        if self.prefixes is not None:
            return self.prefixes.batches(self.training)
        return iter([(slice(None), Queries(self.training.histories, self.training_rows, stored=True))])

    def repeats_among(self, listed: ListMatrix) -> NDArray[np.bool_]:
        """Which listed items the user already had."""
        found = [
            look_up(listed[part], queries.histories.consumed.events.as_ones(), queries.rows)
            for part, queries in self.batches()
        ]
        return np.vstack(found) > 0

    def sampled(self, most: int) -> GroundTruth:
        """Up to `most` rows, picked at random but the same each time."""
        return self.take(np.sort(np.random.default_rng(0).permutation(len(self))[:most]))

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
        rows, width = self.list_ids.index(lists.user_ids), min(int(lists.places.max(initial=0)) + 1, k)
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


def history_ids(data: Dataset) -> pl.Series:
    """The users' ids, and then a name such as "session 17" for each anonymous history."""
    log = data.log
    if log.n_histories == data.n_users:
        return data.user_ids
    rows = np.flatnonzero(log.is_anonymous)
    firsts = pl.DataFrame(log.take(rows[np.unique(log.users[rows], return_index=True)[1]]).named_columns())
    names = (
        pl.format(f"{kind} {{}}", f"{kind}_id") for kind in ("session", "basket") if f"{kind}_id" in firsts
    )
    return pl.concat([data.user_ids.cast(pl.String), firsts.select(user_id=pl.coalesce(names)).to_series()])


def _of_named_users(test: Dataset) -> tuple[Dataset, tuple[str]]:
    """With a note on the rest."""
    anonymous = test.log.is_anonymous
    if anonymous.all():
        raise PenchantError(
            "No test row has a user, so nobody gets a list for the period. Measure the next item with "
            "--task next (task= in Python)."
        )
    rows = counted(int(np.count_nonzero(anonymous)), "test row")
    return test.take(~anonymous), (f"Not counted: {rows} with no user.",)


def _numbered(indices: NDArray[np.int32], first_free: int) -> NDArray[np.int32]:
    """With a new number for each −1."""
    return np.where(indices < 0, first_free + np.cumsum(indices < 0) - 1, indices).astype(np.int32)


def _relevant(histories: Histories, scale: Scale | None, graded: bool) -> SparseRows:
    """The liked pairs, each with a grade: 1, or its rating, or log₂(1 + its weight)."""
    pairs = histories.matrix()
    liked = pairs.where(pairs.values > 0 if scale is None else scale.is_liked(pairs.values))
    if not graded:
        return liked.as_ones()
    if scale is None:
        return liked.with_values(np.log1p(liked.values) / np.log(2))
    top = max(scale.high, float(liked.values.max(initial=0)))
    return liked.where(liked.values > 0).with_values(
        liked.values[liked.values > 0] * min(1, _HIGHEST_GRADE / max(top, 1))
    )
