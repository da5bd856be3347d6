"""Thompson sampling over items that few have met.

Each item has a Beta posterior for its click rate. Its prior has the mean of all such items together, and is
worth a couple of clicks. A query's candidates each draw a rate, and compete on that times their relevance.
"""

import functools
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from penchant.data.histories import Histories
from penchant.data.ids import Ids
from penchant.data.profile import head_items
from penchant.data.provenance import StoreContents
from penchant.models.context import IndexRemap

_PRIOR_CLICKS = 2.0
_USUAL_RATE = 0.05  # until anything is known


@dataclass(frozen=True, eq=False)
class Feedback:
    """How often each item was shown, and clicked."""

    impressions: NDArray[np.int64]
    clicks: NDArray[np.int64]

    @classmethod
    def none(cls, n_items: int) -> Feedback:
        return cls(np.zeros(n_items, np.int64), np.zeros(n_items, np.int64))

    def grown(self, items: IndexRemap) -> Feedback:
        return Feedback(items.of_array(self.impressions), items.of_array(self.clicks))

    def plus(self, items: NDArray[np.int32], impressions: ArrayLike, clicks: ArrayLike) -> Feedback:
        """With more of each for these items. Item −1 is ignored."""
        totals = Feedback(self.impressions.copy(), self.clicks.copy())
        for total, more in ((totals.impressions, impressions), (totals.clicks, clicks)):
            np.add.at(total, items, np.asarray(more, np.int64) * (items >= 0))
        return totals

    def validate(self, n_items: int) -> bool:
        return all(counts.shape == (n_items,) and counts.min() >= 0 for counts in vars(self).values())


def with_exposures(feedback: Feedback | None, from_store: StoreContents | None, ids: Ids) -> Feedback | None:
    if from_store is None or not from_store.exposures.height:
        return feedback
    items, impressions, clicks = from_store.exposures
    return (feedback or Feedback.none(len(ids))).plus(ids.index(items), impressions, clicks)


@dataclass(frozen=True, eq=False)
class Frontier:
    """The items worth exploring."""

    new: NDArray[np.bool_]
    """The last full fit learnt nothing about them from the log, and they are not known to be disliked."""
    little_known: NDArray[np.bool_]
    """Those, and the other liked items outside the head."""

    @classmethod
    def of(cls, histories: Histories, unfitted: NDArray[np.bool_]) -> Frontier:
        users = histories.matrix().column_counts
        eligible = (users == 0) | (histories.likes.column_counts > 0)
        return cls(eligible & unfitted, eligible & (unfitted | ~head_items(users)))


@dataclass(frozen=True, eq=False)
class Posterior:
    feedback: Feedback
    frontier: Frontier

    @functools.cached_property
    def _counts(self) -> tuple[NDArray[np.floating], NDArray[np.floating]]:
        """Clicks and misses, with the prior's. A click whose impression was not reported still had one."""
        clicks, among = self.feedback.clicks, self.frontier.little_known
        shown = np.maximum(self.feedback.impressions, clicks)
        rate = min((clicks[among].sum() + 1) / (shown[among].sum() + 1 / _USUAL_RATE), 0.5)
        return clicks + _PRIOR_CLICKS, shown - clicks + _PRIOR_CLICKS * (1 / rate - 1)

    def draw(self, items: NDArray[np.int32], rng: np.random.Generator) -> NDArray[np.float32]:
        hits, misses = self._counts
        return rng.beta(hits[items], misses[items]).astype(np.float32)

    def leaders(self, among: NDArray[np.bool_], count: int) -> NDArray[np.int32]:
        """Of the items that were clicked, those with the best rates so far."""
        (hits, misses), clicked = self._counts, np.flatnonzero(among & (self.feedback.clicks > 0))
        return clicked[np.argsort(misses[clicked] / hits[clicked], kind="stable")[:count]].astype(np.int32)
