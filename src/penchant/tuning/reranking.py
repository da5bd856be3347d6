"""Trees that rerank a blend's candidates, learnt by LightGBM's LambdaRank from where the blend's sum ends.

Burges, "From RankNet to LambdaRank to LambdaMART" (2010). They are kept only if they clearly win on users
that they were not fitted on. What sells in one period is partly luck that all its users share, and trees
would learn which items had it. So where a period is held back, they must win on other items as well.
"""

import functools
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy import lightgbm

from penchant.engine.fitting import FitInputs
from penchant.kernels.jit import Matrix
from penchant.kernels.trees import DEPTH, SPLITS, TREE_LENGTH
from penchant.models import trees
from penchant.runtime import parallel
from penchant.tuning.blending import BlendSelection
from penchant.tuning.trials import Trial, paired_z_score
from penchant.tuning.validation import UserBatch, Validation

_LEADING = 3  # how many of a user's candidates trees learn from, times the metric's cut-off
_TREES = 25
_SHARPNESS = 2.0  # LambdaRank's score is this times the logarithm of ours
_LEAF = 100  # candidates
_CLEAR_GAIN = 2.0  # standard errors
_WORTH_TREES = 1.005  # they make each list slower
_SECONDS_PER_CANDIDATE = 6e-6
_NO_LIFT = np.zeros((1, TREE_LENGTH), np.float32)


def expected_seconds(validation: Validation[UserBatch]) -> float:
    return len(validation) * _LEADING * validation.target.k * _SECONDS_PER_CANDIDATE


@dataclass(frozen=True, eq=False)
class _Examples:
    """A row for each candidate."""

    features: Matrix
    owners: NDArray[np.int32]
    is_hit: NDArray[np.bool_]
    is_leading: NDArray[np.bool_]

    @classmethod
    def of(cls, mixed: BlendSelection, validation: Validation[UserBatch]) -> _Examples:
        candidates, users, items, first = mixed.candidates, [], [], 0
        owners, columns, starts = (
            candidates.items.entry_rows(),
            candidates.items.columns,
            candidates.items.row_start,
        )

        @functools.cache
        def item_features(prepared: FitInputs) -> Matrix:
            if validation.cut == "rows and items":  # or trees would learn the share that was made new
                return np.zeros((prepared.data.histories.n_items, trees.N_ITEM_FEATURES), np.float32)
            return trees.item_features(prepared.data.histories)

        for part in validation.parts:
            known = item_features(part.prepared)
            users.append(trees.user_features(part.queries, known))
            items.append(known[columns[starts[first] : starts[first + len(part)]]])
            first += len(part)
        parts = [
            candidates.part_of(member, *setting) for member, setting in enumerate(mixed.mix) if setting[0]
        ]
        features = trees.pair_features(parts, np.vstack(users)[owners], np.vstack(items))
        places = np.empty(len(owners), np.int64)
        places[np.lexsort((-features[:, 0], owners))] = np.arange(len(owners)) - starts[owners]
        is_leading = (places < _LEADING * validation.target.k) & (features[:, 0] > 0)
        return cls(features, owners, candidates.relevant.at(owners, columns) > 0, is_leading)

    def learnt(self, chosen: NDArray[np.bool_], k: int) -> Matrix:

        chosen = chosen & self.is_leading
        chosen &= np.isin(self.owners, self.owners[chosen & self.is_hit])
        if np.count_nonzero(chosen) < 4 * _LEAF:
            return _NO_LIFT
        features, sizes = self.features[chosen], np.unique(self.owners[chosen], return_counts=True)[1]
        options = {
            "objective": "lambdarank",
            "lambdarank_truncation_level": k + 5,
            "max_depth": DEPTH,
            "num_leaves": 2**DEPTH,
            "min_data_in_leaf": _LEAF,
            "lambda_l2": 10,
            "max_bin": 63,
            "use_missing": False,
            "deterministic": True,
            "force_col_wise": True,
            "num_threads": 1,  # its threads spin as they wait, which is far slower on a busy machine
            "verbosity": -1,
        }
        examples = lightgbm.Dataset(
            features, self.is_hit[chosen], group=sizes, init_score=_SHARPNESS * np.log(features[:, 0])
        )
        return as_rows(lightgbm.train(options, examples, _TREES), 1 / _SHARPNESS)


def as_rows(booster: Any, scale: float) -> Matrix:
    """LightGBM's trees as `kernels.trees` reads them. An early leaf stands for all the leaves below it."""

    def place(node: dict[str, Any], number: int, row: NDArray[np.float32]) -> None:
        if number >= SPLITS:
            row[SPLITS + number] = scale * node["leaf_value"]
            return
        row[number], row[SPLITS + number] = node.get("split_feature", 0), node.get("threshold", 0)
        place(node.get("left_child", node), 2 * number + 1, row)
        place(node.get("right_child", node), 2 * number + 2, row)

    dumped = booster.dump_model()["tree_info"]
    rows = np.zeros((len(dumped), TREE_LENGTH), np.float32)
    for tree, row in zip(dumped, rows, strict=True):
        place(tree["tree_structure"], 0, row)
    return rows


def reranked(mixed: BlendSelection, validation: Validation[UserBatch]) -> Trial:
    """Its scores are the blend's, plus what trees gain on candidates that they did not learn from."""
    with Trial(replace(mixed.blend, trees=_NO_LIFT.tolist())).running() as trial:
        examples, k = _Examples.of(mixed, validation), validation.target.k
        cells, count = validation.units[examples.owners] % 2, 2
        if validation.cut == "period":
            cells, count = 2 * cells + mixed.candidates.items.columns % 2, 4
        sums = examples.features[:, 0].copy()
        before = mixed.candidates.user_scores(sums)
        learnt = parallel.run(examples.learnt, [(cells == cell,) for cell in range(count)], k)
        for cell, rows in enumerate(learnt):
            opposite = cells == count - 1 - cell
            sums[opposite] *= trees.lifts(rows, examples.features[opposite])
        after = mixed.candidates.user_scores(sums)
        trial.user_scores = mixed.trial.user_scores + after - before
        trial.mean_score = float(trial.user_scores.mean())
        if paired_z_score(after, before) > _CLEAR_GAIN and after.sum() > before.sum() * _WORTH_TREES:
            rows = examples.learnt(np.ones(len(sums), bool), k)
            shortest = rows.astype(str).astype(float)  # the same float32s, in few digits for the recipe
            trial.model = replace(mixed.blend, trees=shortest.tolist())
        else:
            trial.status = "no clear gain"
    return trial
