"""How a hybrid's score mixes its factors with the direct match of features, and how that mix is chosen.

    score = θ·x × (‖x‖ / the median ‖x‖)^−popularity_damping + content_weight × cos(profile, features)

A vector's length follows the item's popularity. An item with no likes counts as having the usual length of
such items, since that of its predicted vector says more about its description than about its appeal.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from penchant.data.histories import Histories
from penchant.data.sparse import SparseRows
from penchant.kernels.jit import Matrix
from penchant.kernels.propagation import BLOCK
from penchant.kernels.simd import padded_zeros
from penchant.models.content.content_similarity import profiles
from penchant.models.spectral import times
from penchant.runtime import parallel

_HELD_BACK_USERS = 3_000
_HELD_BACK_CELLS = 4e7
_MAX_HELD_BACK = 5  # for each user
_CONTENT_WEIGHTS = (0.0, 0.05, 0.1, 0.2, 0.4, 0.8, 1.6, 3.2)
_DAMPINGS = (0.0, 0.25, 0.5, 0.75)


@dataclass(frozen=True)
class HybridMix:
    content_weight: float
    popularity_damping: float

    @classmethod
    def choices(cls, content_weight: float | None, damping: float | None) -> list[HybridMix]:
        """The plainest is first."""
        return [
            cls(float(weight), float(each))
            for each in (_DAMPINGS if damping is None else [damping])
            for weight in (_CONTENT_WEIGHTS if content_weight is None else [content_weight])
        ]

    def scales(self, items: Matrix, is_liked: NDArray[np.bool_]) -> NDArray[np.float32]:
        """What each item's θ·x is multiplied by."""
        lengths = np.linalg.norm(items.astype(float), axis=1)
        has_length = lengths > 1e-12
        counted, new = lengths.copy(), has_length & ~is_liked
        if new.any():
            counted[new] = lengths[new].mean()
        scales = np.ones(len(items), np.float32)
        if has_length.any():
            damped = (counted[has_length] / np.median(counted[has_length])) ** -self.popularity_damping
            scales[has_length] = damped * counted[has_length] / lengths[has_length]
        return scales


def matches(features: SparseRows, user_profiles: SparseRows) -> Matrix:
    """Items × BLOCK: the cosine of each item with up to BLOCK profiles."""
    block = padded_zeros(features.n_columns, BLOCK)
    block[user_profiles.columns, user_profiles.entry_rows()] = user_profiles.values
    return times(features, block)


@dataclass(frozen=True, eq=False)
class MixValidation:
    """The likes without some users' latest few, and each of those users' very last."""

    rest: SparseRows
    query_users: NDArray[np.int32]
    answers: NDArray[np.int32]

    @classmethod
    def of(cls, histories: Histories, likes: SparseRows, rng: np.random.Generator) -> MixValidation:
        """What comes next leans to less known items than a random like does. Without times, chance picks."""
        count = int(min(_HELD_BACK_USERS, _HELD_BACK_CELLS / likes.n_columns + 100))
        users = np.sort(rng.permutation(np.flatnonzero(likes.row_counts > 1))[:count]).astype(np.int32)
        theirs, past = likes.take(users), histories.take(users)
        rows, when = theirs.entry_rows(), np.zeros(len(theirs.values), np.int64)
        if past.times is not None:
            keys, first = np.unique(past.events.pair_keys(), return_index=True)
            when = past.times[first[keys.searchsorted(theirs.pair_keys())]]
        shifts = likes.row_start[users] - theirs.row_start[:-1]
        positions = np.lexsort((rng.random(len(rows)), when, rows)) + shifts[rows]
        from_end, kept = theirs.row_start[1:][rows] - np.arange(len(rows)), np.ones(len(likes.values), bool)
        kept[positions[from_end <= (theirs.row_counts // 3).clip(1, _MAX_HELD_BACK)[rows]]] = False
        return cls(likes.where(kept), users, likes.columns[positions[from_end == 1]])

    def best(self, mixes: list[HybridMix], users: Matrix, items: Matrix, features: SparseRows) -> HybridMix:
        """The mix that ranks the answers best, if it beats the first by two standard errors."""
        if len(self.query_users) <= 30:
            return mixes[0]
        dampings, weights = (
            {getattr(mix, name) for mix in mixes} for name in ("popularity_damping", "content_weight")
        )
        scales = {
            damping: HybridMix(0, damping).scales(items, self.rest.column_counts > 0) for damping in dampings
        }

        def gains(start: int, stop: int) -> NDArray[np.float64]:
            known, answers = (
                self.rest.take(self.query_users[start:stop]),
                (np.arange(stop - start), self.answers[start:stop], None),
            )
            products = users[self.query_users[start:stop], : items.shape[1]] @ items.T
            products[known.entry_rows(), known.columns] = -np.inf
            cosines = np.ascontiguousarray(matches(features, profiles(known, features)).T[: stop - start])
            cosines -= cosines[answers]
            leads = {damping: (scaled := products * by) - scaled[answers] for damping, by in scales.items()}
            bars = {weight: -weight * cosines for weight in weights}
            ranks = [
                (leads[mix.popularity_damping] >= bars[mix.content_weight]).sum(axis=1, dtype=np.int32)
                for mix in mixes
            ]
            return 1 / np.log2(1 + np.maximum(ranks, 1))

        by_mix = np.hstack(parallel.run(gains, parallel.spans(len(self.query_users), BLOCK)))
        best = int(by_mix.mean(axis=1).argmax())
        gain = by_mix[best] - by_mix[0]
        return mixes[best if gain.mean() > 2 * gain.std() / len(gain) ** 0.5 else 0]
