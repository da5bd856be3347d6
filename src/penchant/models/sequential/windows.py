"""What the sequential models share: events in order with their weights, and sums over windows of them."""

from dataclasses import dataclass, replace
from typing import Annotated, Any, NamedTuple

import numpy as np
from msgspec import Meta
from numpy.typing import NDArray

from penchant.data.histories import Histories
from penchant.data.sequences import Sequences
from penchant.data.sparse import SparseRows, starts_of
from penchant.kernels.windows import sum_windows
from penchant.models.base import Model
from penchant.models.search_space import SearchSpace
from penchant.models.weighting import EventWeighting, HalfLife
from penchant.runtime import parallel

Power = Annotated[float, Meta(ge=0, le=8)]
Window = Annotated[int, Meta(ge=1, le=200, description="How many steps apart two events can be related.")]
Reverse = Annotated[
    float, Meta(ge=0, le=1, description="How much what came before an item counts, against what came after.")
]

_CELLS_PER_CHUNK = 1 << 20
_MIN_ROWS_PER_CHUNK = 256


@dataclass(frozen=True, kw_only=True)
class SequentialModel(Model):
    needs_order = True

    decay: Annotated[Power, Meta(description="A query's event counts (1 + steps back) to minus this.")] = 1.0
    half_life: HalfLife = None
    dislike_weight: Annotated[
        float, Meta(ge=0, le=1, description="How much a low rating counts. It still shows what came next.")
    ] = 0.1

    def search_space(self, space: SearchSpace) -> dict[str, Any]:
        options = {"decay": space.between("decay", 0.25, 2), "half_life": space.half_life(4)}
        return options | (
            {"dislike_weight": space.between("dislike_weight", 0, 1)} if space.histories.scale else {}
        )

    def step_weighting(self, histories: Histories, window: int) -> StepWeighting:
        by_event = EventWeighting.of(histories, "events", self.half_life)
        return StepWeighting(by_event, self.dislike_weight, self.decay, window)


@dataclass(frozen=True)
class StepWeighting:
    """An event weighs by its type and age, over the root of the number of events in its step."""

    event_weighting: EventWeighting
    dislike_weight: float
    decay: float
    window: int

    def weighted(self, histories: Histories) -> tuple[Sequences, NDArray[np.float32]]:
        """The events that count, in order, and their weights."""
        strengths = np.sign(histories.event_likes())
        if histories.scale:
            strengths = np.maximum(strengths, np.float32(self.dislike_weight))
        weights = self.event_weighting.of_events(histories, strengths)
        sequences = Sequences.of(histories.where(counts := weights > 0))
        weights = weights[counts][sequences.entries]
        if not sequences.starts_step.all():
            weights /= np.sqrt(np.bincount(sequences.steps), dtype=np.float32)[sequences.steps]
        return sequences, weights

    def of_queries(self, histories: Histories) -> tuple[Sequences, SparseRows]:
        """Also each query's items of the last `window` steps, weighted by how far back they are."""
        sequences, weights = self.weighted(histories)
        back = sequences.steps_back()
        weights *= (back < self.window) * (1 + back.astype(np.float32)) ** np.float32(-self.decay)
        recent = sequences.histories.merged(sequences.by_entry(weights))
        return sequences, recent.where(recent.values > 0)

    def as_of(self, histories: Histories) -> StepWeighting:
        return replace(self, event_weighting=self.event_weighting.as_of(histories))


class PairWeights(NamedTuple):
    """What an event counts in a window around another; see `kernels.windows.sum_windows`."""

    earlier: NDArray[np.floating]
    later: NDArray[np.floating]
    own: NDArray[np.floating]

    @classmethod
    def by_distance(
        cls, by_step: NDArray[np.floating], earlier: float, later: float, own: float = 0
    ) -> PairWeights:
        """`by_step[d]` is for d + 1 steps apart. Within a step, events count as the lesser of both sides."""
        sides = (np.append(min(earlier, later), side * by_step)[:, None] for side in (earlier, later))
        before, after = (np.repeat(side, len(by_step) + 1, axis=1) for side in sides)
        return cls(before, after, np.full(len(by_step) + 1, own))


@dataclass(frozen=True, eq=False)
class EventStream:
    """Sequences laid end to end, so far apart that no window reaches from one into the next."""

    events: SparseRows
    """A row for each sequence, with its items in order and their weights."""
    positions: NDArray[np.int64]
    steps_left: NDArray[np.int32]
    """How many steps of its sequence follow each event, up to the window."""

    @classmethod
    def of(cls, events: SparseRows, steps: NDArray[np.int32], window: int) -> EventStream:
        rows = events.entry_rows()
        steps_left = steps[events.row_start[1:][rows] - 1] - steps
        return cls(events, steps + rows * np.int64(window + 1), steps_left.clip(0, window))

    def sums(
        self, centres: SparseRows, weights: PairWeights, keep: int, scales: NDArray[np.float32] | None = None
    ) -> SparseRows:
        """For each row of weighted events, the `keep` items that weigh most around them, times `scales`."""
        n_items = self.events.n_columns
        keep = min(keep, n_items)
        earlier, later, own = (np.ascontiguousarray(table, np.float32) for table in weights)
        scales = np.ones(n_items, np.float32) if scales is None else scales

        def some(start: int, stop: int) -> tuple[NDArray[Any], ...]:
            counts, room = np.empty(stop - start, np.int32), (stop - start) * keep
            columns, values = np.empty(room, np.int32), np.empty(room, np.float32)
            written = sum_windows(
                start, stop, *centres.arrays, self.events.columns, self.events.values, self.positions,
                self.steps_left, earlier, later, own, scales, keep, counts, columns, values,
                np.zeros(n_items, np.float32), np.empty(n_items + 1, np.int64),
            )  # fmt: skip
            return counts, columns[:written].copy(), values[:written].copy()

        size = max(min(_CELLS_PER_CHUNK // keep, len(centres) // 16), _MIN_ROWS_PER_CHUNK)
        chunks = parallel.run(some, parallel.spans(len(centres), size)) or [some(0, 0)]
        counts, columns, values = map(np.concatenate, zip(*chunks, strict=True))
        return SparseRows(starts_of(counts), columns, values, n_items)
