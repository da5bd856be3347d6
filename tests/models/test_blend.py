import numpy as np
import pytest

import penchant as pc
from penchant.models import Blend
from tests.logs import all_scores, random_log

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
        ({"rater": "ials"}, "predicts no ratings"),
    ],
)
def test_mistakes_are_named(arguments, message):
    with pytest.raises(pc.PenchantError, match=message):
        Blend(**arguments)
