"""How much each liked pair counts: old events fade, and large weights are tamed.

Written once for every ranking model, and applied alike to the training events and to a query's history.
"""

from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal

import numpy as np
from msgspec import Meta
from numpy.typing import NDArray

from penchant.data.durations import nanoseconds
from penchant.data.events import MAX_VALUE
from penchant.data.histories import Histories
from penchant.data.sparse import SparseRows
from penchant.errors import PenchantError
from penchant.models.base import Model, Queries
from penchant.models.search_space import SearchSpace

HalfLife = Annotated[
    str | float | None,
    Meta(description='The age at which an event counts half: "14d", days, or "auto" for a tenth of the log.'),
]
Weighting = Annotated[
    Literal["auto", "linear", "log", "binary"],
    Meta(description="Weights as given, as log₂(1 + w / median), or all 1. Auto is log if any is over 10."),
]

_MAX_HALVINGS = 30  # so that products of ancient events still outweigh none, in float32
_TAME_WEIGHT = 10
_MIN_WEIGHT = 1 / MAX_VALUE


@dataclass(frozen=True)
class Recency:
    """An event counts 2^(−age / half_life). Both are in nanoseconds, and age runs back from `now`."""

    half_life: float
    now: int

    @classmethod
    def of(cls, histories: Histories, half_life: str | float | None) -> Recency | None:
        if half_life is None or (half_life == "auto" and histories.times is None):
            return None
        if histories.times is None:
            raise PenchantError(
                "half_life needs times, and this data has none. Name the column with --time-col "
                "(time= in Python), or leave half_life out."
            )
        length = max(histories.span / 10, 1) if half_life == "auto" else nanoseconds(half_life, "half_life")
        return cls(float(length), histories.present)

    def of_events(self, histories: Histories) -> NDArray[np.float32]:
        assert histories.times is not None
        halvings = histories.times - float(self.now)
        halvings /= self.half_life
        return np.exp2(halvings.clip(-_MAX_HALVINGS, 0, out=halvings), dtype=np.float32)


@dataclass(frozen=True)
class EventWeighting:
    weighting: str
    median: float
    recency: Recency | None
    clips: bool = False
    """Whether some weights are too small or too large to square, or to divide by, in float32."""

    @classmethod
    def of(cls, histories: Histories, weighting: str, half_life: str | float | None) -> EventWeighting:
        weights = histories.likes.values
        lightest, heaviest = (weights.min(), weights.max()) if len(weights) else (1.0, 1.0)
        if weighting == "auto":
            weighting = "log" if heaviest > _TAME_WEIGHT else "linear"
        median = np.median(weights) if weighting == "log" and lightest < heaviest else heaviest
        is_extreme = lightest < _MIN_WEIGHT * 2**_MAX_HALVINGS or heaviest > MAX_VALUE
        clips = bool(is_extreme and weighting in ("linear", "log"))
        return cls(weighting, max(float(median), _MIN_WEIGHT), Recency.of(histories, half_life), clips)

    def of_events(self, histories: Histories, strengths: NDArray[np.float32]) -> NDArray[np.float32]:
        """The events' `strengths`, faded by age. Where quantities do not count, types still do."""
        if self.weighting in ("binary", "events") and (by_type := histories.type_weights()) is not None:
            strengths = strengths * by_type.clip(0)
        return strengths if self.recency is None else strengths * self.recency.of_events(histories)

    def likes(self, histories: Histories) -> SparseRows:
        """The liked pairs. "binary" counts a pair's strongest like, and "events" each like once."""
        likes = self._likes(histories)
        if self.weighting != "binary" or not histories.n_anonymous or histories.anonymous_weight == 1:
            return likes
        is_anonymous = np.arange(len(likes)) >= len(likes) - histories.n_anonymous  # and binary counts people
        return likes.scaled(rows=np.where(is_anonymous, histories.anonymous_weight, 1))

    def _likes(self, histories: Histories) -> SparseRows:
        likes, by_position = histories.likes, histories.position_weights
        counts_events = self.weighting in ("binary", "events")
        has_types = counts_events and histories.types is not None
        if self.recency is not None or self.weighting == "events" or has_types or by_position is not None:
            weights = histories.event_likes()
            weights = self.of_events(histories, np.sign(weights) if counts_events else weights)
            if by_position is not None:
                weights = weights * by_position
            merged = histories.merged(weights, np.maximum if self.weighting == "binary" else np.add)
            likes = merged.where(merged.values > 0)
        elif self.weighting == "binary":
            return likes if likes.is_binary else likes.as_ones()
        if self.clips:
            likes = likes.with_values(likes.values.clip(_MIN_WEIGHT, MAX_VALUE))
        if self.weighting != "log" or (likes.is_binary and self.median == 1):
            return likes
        return likes.with_values(np.log1p(likes.values / np.float32(self.median)) / np.float32(np.log(2)))

    def as_of(self, histories: Histories) -> EventWeighting:
        """With ages counted from these histories' present."""
        return (
            self
            if self.recency is None
            else replace(self, recency=replace(self.recency, now=histories.present))
        )

    def of_queries(self, queries: Queries) -> tuple[SparseRows, NDArray[np.int32]]:
        """Each query's likes, and which row is whose."""
        return self.likes(queries.own_histories()), np.arange(len(queries), dtype=np.int32)


@dataclass(frozen=True, kw_only=True)
class RankingModel(Model):
    """A model that learns from what was liked."""

    half_life: HalfLife = None
    weighting: Weighting = "binary"

    def event_weighting(self, histories: Histories) -> EventWeighting:
        return EventWeighting.of(histories, self.weighting, self.half_life)

    def search_space(self, space: SearchSpace) -> dict[str, Any]:
        weightings = ["binary"] if space.histories.likes.is_binary else ["binary", "log"]
        return {"half_life": space.half_life(), "weighting": space.step("weighting", weightings)}
