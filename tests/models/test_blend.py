import numpy as np
import pytest

import penchant as pc
from penchant.models import Blend
from tests.logs import all_scores, random_log, random_trees

LOG = random_log(60, 40).drop("rating")
PAIRS = [("ials", "bpr"), ("ials", "item-knn"), ("ease", "graph"), ("popular", "user-knn")]


@pytest.mark.parametrize("names", PAIRS)
def test_a_score_is_a_sum_of_the_members_scores_with_a_weight_for_each_user(names):
    blend = all_scores(pc.fit(LOG, Blend(names, [1, 0.5], growth=[0, 0.5])))
    first, second = (all_scores(pc.fit(LOG, name)) for name in names)
    for total, *parts in zip(blend, first, second, strict=True):
        design = np.column_stack(parts)[total != 0]
        weights = np.linalg.lstsq(design, total[total != 0])[0]
        assert (weights > 0).all()
        np.testing.assert_allclose(design @ weights, total[total != 0], atol=2e-4)


def test_a_tree_multiplies_the_sum_by_its_leaf():
    """The root asks whether the user has more events than most, and the second leaf is past the bound."""
    counts = LOG.group_by("user_id").len().sort("user_id")["len"].to_numpy()
    tree = [1] * 7 + [float(np.log1p(np.median(counts) + 0.2))] * 7 + [-0.1] * 4 + [5] * 4
    plain, lifted = (all_scores(pc.fit(LOG, Blend(trees=trees))) for trees in (None, [tree]))
    lifts = np.exp(np.where(counts > np.median(counts), 0.35, -0.1))
    np.testing.assert_allclose(lifted, plain * lifts[:, None], atol=1e-5)


@pytest.mark.parametrize("names", [*PAIRS, ("ials",), ("graph",)])
@pytest.mark.parametrize("only", [None, range(500, 780, 7), [503, 504]])
def test_short_reranked_lists_are_the_start_of_whole_ones(names, only):
    log = random_log(70, 300, 0.1).drop("rating")
    rec = pc.fit(log, Blend(names, trees=random_trees(len(names))))
    short, whole = rec.recommend(k=5, only=only), rec.recommend(k=300, only=only)
    assert short.equals(whole.filter(whole["rank"] <= 5))
    assert not short.equals(pc.fit(log, Blend(names)).recommend(k=5, only=only))


def test_a_heavy_weight_gives_that_members_lists():
    lists = [
        pc.fit(LOG, model).recommend(k=3)["item_id"] for model in ("ease", Blend({"ease": 1e5, "ials": 1}))
    ]
    assert (lists[0] == lists[1]).mean() > 0.97


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"models": []}, "1 to 32"),
        ({"models": [Blend()]}, "itself a blend"),
        ({"weights": [1]}, "each of 2"),
        ({"weights": [1, -1]}, "weights cannot be"),
        ({"trees": random_trees(3)}, "not learnt for a blend of 2 models"),
        ({"trees": [[0, 1]]}, "not learnt for"),
        ({"trees": []}, "not learnt for"),
        ({"trees": [[0] * 21 + [float("nan")]]}, "not learnt for"),
        ({"trees": "deep"}, "give --recipe"),
        ({"rater": "ials"}, "predicts no ratings"),
    ],
)
def test_mistakes_are_named(arguments, message):
    with pytest.raises(pc.PenchantError, match=message):
        Blend(**arguments)
