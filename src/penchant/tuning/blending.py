"""Weights for a blend, learnt by climbing the target metric itself, one weight at a time.

Each validation user's candidates are the items that any member lists for them. A step counts only if its
gain is clear of the noise, and a blend is kept only if it wins on users that it was not fitted on.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from penchant.data.sparse import SparseRows, starts_of
from penchant.evaluation.metrics.formulas import PerUser
from penchant.models.blend import Blend, by_length, inverse_scale, log_lengths, score_scales
from penchant.models.search_space import rounded
from penchant.ranking.lists import Lists
from penchant.tuning.trials import Trial, paired_z_score
from penchant.tuning.validation import TargetMetric, UserBatch, Validation, score_lists

_DEPTH = 2.5  # times the metric's cut-off
_FIRST_WEIGHTS = (1e-4, 0.05, 0.15, 0.4, 1.0)  # the least answers only where the others give no score
_FACTORS = (0.0, 0.4, 0.7, 1.5, 2.5)
_GROWTH_STEPS = (-0.6, -0.3, 0.3, 0.6)
_CLEAR_GAIN = 0.5  # standard errors
_WORTH_A_MEMBER = 1.003
_ROUNDS = 3

MemberWeights = tuple[tuple[float, float], ...]
"""Each member's weight and growth."""


@dataclass(frozen=True, eq=False)
class Candidates:
    items: SparseRows
    """Each user's candidates. The values are below 0, and keep the fallback's order."""
    scores: NDArray[np.float32]
    """Members × candidates, each over the member's usual best."""
    lengths: NDArray[np.float64]
    relevant: SparseRows
    target: TargetMetric

    @classmethod
    def of(cls, members: Sequence[Trial], validation: Validation[UserBatch]) -> Candidates:
        usual = {
            ranker: score_scales(ranker.fitted, ranker.histories)
            for member in members
            for ranker in member.rankers.values()
        }
        rows, scores, lengths = [], [], []
        for part in validation.parts:
            rankers = [member.rankers[part.prepared] for member in members]
            n_items, depth = rankers[0].histories.n_items, int(_DEPTH * validation.target.k) + 10
            keys = [part.lists(ranker, depth).as_rows(n_items).pair_keys() for ranker in rankers]
            users, items = (half.astype(np.int32) for half in np.divmod(np.unique(np.hstack(keys)), n_items))
            filler = -1 / (rankers[0].fallback.popular.items.offsets[items] + np.float32(1e-20))
            rows.append(
                SparseRows(starts_of(np.bincount(users, minlength=len(part))), items, filler, n_items)
            )
            lengths.append(log_lengths(part.queries))
            scores.append(
                [
                    np.nan_to_num(ranker.fitted.score(part.queries).centred().at(users, items))
                    * inverse_scale(usual[ranker], lengths[-1])[users]
                    for ranker in rankers
                ]
            )
        relevant = _stacked([part.relevant for part in validation.parts])
        return cls(
            _stacked(rows),
            np.hstack(scores, dtype=np.float32),
            np.hstack(lengths),
            relevant,
            validation.target,
        )

    def take(self, users: NDArray[np.int32]) -> Candidates:
        scores = np.ascontiguousarray(self.scores[:, self.items.positions(users)[1]])
        return Candidates(
            self.items.take(users), scores, self.lengths[users], self.relevant.take(users), self.target
        )

    def winnable(self) -> NDArray[np.int32]:
        """The users with a relevant candidate. The others score 0 whatever the weights."""
        owners = self.items.entry_rows()
        return np.unique(owners[self.relevant.at(owners, self.items.columns) > 0])

    def part_of(self, member: int, weight: float, growth: float) -> NDArray[np.float32]:
        if not growth:
            return self.scores[member] * np.float32(weight)
        weights = (weight * by_length(growth, self.lengths)).astype(np.float32)
        return self.scores[member] * np.repeat(weights, self.items.row_counts)

    def total(self, mix: MemberWeights, without: int = -1) -> NDArray[np.float32]:
        parts = (self.part_of(one, *mix[one]) for one in range(len(mix)) if mix[one][0] and one != without)
        return sum(parts, np.zeros(self.scores.shape[1], np.float32))

    def user_scores(self, total: NDArray[np.float32]) -> PerUser:
        lists = Lists(len(self.items), self.target.k)
        lists.add_best_of("", self.items.with_values(np.where(total > 0, total, self.items.values)))
        return score_lists(lists, self.relevant, self.target)


def _stacked(matrices: Sequence[SparseRows]) -> SparseRows:
    """Folds number their items each in its own way, which is harmless as rows are never compared."""
    return SparseRows(
        starts_of(np.hstack([matrix.row_counts for matrix in matrices])),
        np.hstack([matrix.columns for matrix in matrices]),
        np.hstack([matrix.values for matrix in matrices]),
        max(matrix.n_columns for matrix in matrices),
    )


def _steps(weight: float, growth: float) -> Iterator[tuple[float, float]]:
    if weight <= _FIRST_WEIGHTS[0]:
        yield from ((other, 0.0) for other in _FIRST_WEIGHTS if other != weight)
        yield from ((_FIRST_WEIGHTS[2], other) for other in (_GROWTH_STEPS[0], _GROWTH_STEPS[-1]))
    else:
        yield from ((rounded(weight * factor), growth) for factor in _FACTORS)
        yield from ((weight, round(growth + step, 1)) for step in _GROWTH_STEPS)


def _alone(count: int) -> MemberWeights:
    return ((1.0, 0.0), *[(0.0, 0.0)] * (count - 1))


def _climbed(candidates: Candidates) -> MemberWeights:
    """From the first member alone. Each round tries the members in the order of what they would gain."""
    mix = _alone(len(candidates.scores))
    user_scores = candidates.user_scores(candidates.total(mix))

    def best_step(member: int) -> tuple[PerUser, tuple[float, float]]:
        rest = candidates.total(mix, without=member)
        tried = (
            (candidates.user_scores(rest + candidates.part_of(member, *step)), step)
            for step in _steps(*mix[member])
        )
        return max(tried, key=lambda pair: pair[0].sum())

    order = sorted(range(1, len(mix)), key=lambda member: -best_step(member)[0].sum())
    for _ in range(_ROUNDS):
        before = mix
        for member in order:
            after, step = best_step(member)
            # A new member costs time at every fit and call, and so has more to prove.
            is_worthwhile = mix[member][0] or (
                after.sum() > user_scores.sum() * _WORTH_A_MEMBER
                and paired_z_score(after, user_scores) > 1.5 * _CLEAR_GAIN
            )
            if is_worthwhile and paired_z_score(after, user_scores) > _CLEAR_GAIN:
                mix, user_scores = (*mix[:member], step, *mix[member + 1 :]), after
        if mix == before:
            break
    return mix


@dataclass(frozen=True, eq=False)
class BlendSelection:
    """Some weights of the members, as a model and as a trial."""

    candidates: Candidates
    mix: MemberWeights
    blend: Blend
    trial: Trial


def blended(
    members: Sequence[Trial], validation: Validation[UserBatch]
) -> tuple[BlendSelection, Trial | None]:
    """The better of the first member alone and a blend that starts from it; and that blend, if there is one.

    Each user's score in the blend comes from weights learnt on others.
    """
    everyone = Candidates.of(members, validation)
    alone = BlendSelection(everyone, _alone(len(members)), Blend([members[0].model]), members[0])
    users, user_scores = everyone.winnable(), np.zeros(len(validation))
    is_odd = validation.units[users] % 2 == 1
    if min(is_odd.sum(), (~is_odd).sum()) < 2:
        return alone, None
    halves = [(some, everyone.take(some)) for some in (users[is_odd], users[~is_odd])]
    for (_, fitting), (some, judging) in (halves, halves[::-1]):
        user_scores[some] = judging.user_scores(judging.total(_climbed(fitting)))
    mix = _climbed(everyone.take(users))
    used = [(member.model, *setting) for member, setting in zip(members, mix, strict=True) if setting[0]]
    if len(used) == 1:
        return alone, None
    models, weights, growth = zip(*used, strict=True)
    blend = Blend(models, weights, growth=growth if any(growth) else None)
    trial = Trial(blend, user_scores=user_scores, mean_score=float(user_scores.mean()))
    return BlendSelection(everyone, mix, blend, trial) if user_scores.mean() > members[
        0
    ].user_scores.mean() else alone, trial
