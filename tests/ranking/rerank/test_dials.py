import numpy as np
import polars as pl
import pytest

import penchant as pc
from tests.logs import lists_of, random_log

GENRES = np.random.default_rng(1).random((60, 5)) < 0.4
GENRES[np.arange(60), np.arange(60) % 5] = True


@pytest.fixture(scope="module")
def data():
    labels = [[f"g{n}" for n in np.flatnonzero(row)] for row in GENRES]
    return pc.read(
        random_log(200, 60, 0.2), items=pl.DataFrame({"item_id": range(500, 560), "genre": labels})
    )


@pytest.mark.parametrize("dial", [0.3, 0.7])
def test_diversity_is_maximal_marginal_relevance(data, dial):
    rec, k = pc.fit(data, "ials"), 4
    unit = GENRES / np.linalg.norm(GENRES, axis=1, keepdims=True)
    found, cosines = lists_of(rec.recommend(k=k, diversity=dial)), unit @ unit.T
    for user, pool in lists_of(rec.recommend(k=k + int(np.ceil(k * 12 * dial)))).items():
        places, rows = [], np.array(pool) - 500
        relevance = 1 - np.log1p(np.arange(len(pool))) / np.log(10 * k)
        while len(places) < k:
            likeness = cosines[np.ix_(rows, rows[places])].mean(axis=1) if places else 0
            gains = (1 - dial) * relevance - dial * likeness
            gains[places] = -np.inf
            places.append(int(gains.argmax()))
        assert found[user] == [pool[place] for place in sorted(places)]


@pytest.mark.parametrize("model", ["popular", "ials", "ease", "mf"])
def test_each_dial_raises_its_own_measure_for_any_model(data, model):
    train, test = pc.split.random(data)
    table = pc.dials(pc.fit(train, model), test, k=5)
    for dial, measure in (("diversity", "diversity"), ("novelty", "coverage")):
        curve = table.filter(dial=dial)[measure]
        assert curve[0] < curve[4]


@pytest.mark.parametrize(("name", "gain"), [("diversity", 0.2), ("coverage", 0.5)])
def test_dials_cost_little_on_movielens(real_data, name, gain):
    train, test = pc.split.random(pc.read(real_data / "ml-100k"))
    cheap = pc.dials(pc.fit(train, "ials"), test).filter(pl.col("ndcg_change") > -0.05)
    assert cheap[f"{name}_change"].max() > gain
