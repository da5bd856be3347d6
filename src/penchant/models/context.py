"""What a fit, or an update, is given besides the histories."""

import functools
import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from penchant.data.attributes.features import Features
from penchant.data.histories import Histories
from penchant.data.sparse import SparseRows, starts_of
from penchant.scoring.dense import Vectors

_MAX_SHARED = 6


class FitCache:
    """Work that the fits of one search, to the same histories, have in common."""

    def __init__(self) -> None:
        self._kept: dict[Hashable, tuple[Any, float]] = {}
        self.seconds_saved = 0.0

    def once[T](self, key: Hashable, compute: Callable[[], T]) -> T:
        if key in self._kept:
            value, seconds = self._kept.pop(key)
            self.seconds_saved += seconds
        else:
            started = time.perf_counter()
            value, seconds = compute(), time.perf_counter() - started
        self._kept[key] = value, seconds
        if len(self._kept) > _MAX_SHARED:
            del self._kept[next(iter(self._kept))]
        return value


@dataclass(frozen=True, eq=False)
class FitContext:
    seed: int = 0
    items: Features | None = None
    """A row for each item, if the model uses features and there are any."""
    users: Features | None = None
    start: tuple[Vectors, Vectors] | None = None
    """An earlier model's vectors for these users and items."""
    cache: FitCache | None = None

    def once[T](self, key: Hashable, compute: Callable[[], T]) -> T:
        return compute() if self.cache is None else self.cache.once(key, compute)

    def warm(
        self,
        side: int,
        factors: NDArray[np.float32],
        width: int,
        scale: float = 1.0,
        order: NDArray[np.int32] | None = None,
    ) -> bool:
        """Copy any earlier vectors of the users (0) or the items (1) into `factors`, and say if it did."""
        if self.start is None:
            return False
        earlier, rows = self.start[side], slice(None) if order is None else order
        known, shared = earlier.known[rows], min(width, earlier.width)
        factors[known, :shared] = earlier.factors[rows][known, :shared] * np.float32(scale)
        return True


@dataclass(frozen=True, eq=False)
class IndexRemap:
    """Where the old users, or the old items, stand among the new. One that was removed has −1."""

    places: NDArray[np.int32]
    count: int

    @property
    def moves(self) -> bool:
        return len(self.places) != self.count or bool((self.places != np.arange(self.count)).any())

    @functools.cached_property
    def _kept(self) -> NDArray[np.bool_] | slice:
        return self.places >= 0 if (self.places < 0).any() else slice(None)

    @property
    def keeps_order(self) -> bool:
        return bool((np.diff(self.places[self._kept]) > 0).all())

    def of_array(self, array: NDArray[Any], fill: object = 0) -> NDArray[Any]:
        grown = np.full((self.count, *array.shape[1:]), fill, array.dtype)
        grown[self.places[self._kept]] = array[self._kept]
        return grown

    def of_vectors(self, vectors: Vectors) -> Vectors:
        return replace(
            vectors,
            **{name: self.of_array(getattr(vectors, name)) for name in ("factors", "offsets", "known")},
        )

    def of_rows(self, matrix: SparseRows) -> SparseRows:
        if self.keeps_order and not matrix.row_counts[self.places < 0].any():
            return replace(matrix, row_start=starts_of(self.of_array(matrix.row_counts).astype(np.int64)))
        return matrix.take(self.of_array(np.arange(len(self.places), dtype=np.int32), -1).astype(np.int32))

    def of_columns(self, matrix: SparseRows) -> SparseRows:
        if not self.moves:
            return matrix
        moved = replace(matrix, columns=self.places[matrix.columns], n_columns=self.count)
        return moved if isinstance(self._kept, slice) else moved.where(moved.columns >= 0)


class Biases(Protocol):
    """A `BiasFit`, which is itself a model and so cannot be imported here."""

    @property
    def items(self) -> Vectors: ...


@dataclass(frozen=True, eq=False)
class Update:
    histories: Histories
    """All events, old and new."""
    context: FitContext
    users: IndexRemap
    items: IndexRemap
    touched_users: NDArray[np.int32]
    """Those with new events or new attributes."""
    unfitted_items: NDArray[np.int32]
    """Those with new events or new attributes that the last full fit did not meet."""
    biases: Biases | None
    """Fitted to all the ratings."""
