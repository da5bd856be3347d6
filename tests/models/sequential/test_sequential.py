"""The sequential models, against their formulas written out over dense arrays."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import penchant as pc
from penchant.models import Sequence, SessionKNN
from penchant.models.sequential import sequence
from tests.logs import all_scores, rows

N_ITEMS = 70
MODELS = ["sequence", "session-knn"]


def random_histories(seed, basket_size):
    """For each user, steps of (item, weight) that drift upward through the catalogue.

    A random age gives each event its own weight under a half-life, so that no two sums tie.
    """
    rng, histories = np.random.default_rng(seed), []
    for _ in range(80):
        starts = rng.integers(N_ITEMS) + np.cumsum(rng.integers(-2, 6, rng.integers(1, 12)))
        sizes = rng.integers(1, basket_size + 1, len(starts))
        histories.append(
            [(start + rng.permutation(8)[:size]) % N_ITEMS for start, size in zip(starts, sizes, strict=True)]
        )
    days = [np.sort(rng.uniform(0, 2, len(steps))).round(4) for steps in histories]
    events = [
        (user, item, 1_700_000_000 + round(day * 86_400), f"{user}-{number}")
        for user, steps in enumerate(histories)
        for number, (step, day) in enumerate(zip(steps, days[user], strict=True))
        for item in step
    ]
    log = rows(events, "timestamp", "basket_id")
    weights = 2.0 ** ((log["timestamp"] - log["timestamp"].max()) / 86_400)
    weight_of = dict(zip(log["basket_id"], weights, strict=True))

    def vector(step, basket):
        return np.bincount(step, minlength=N_ITEMS) * weight_of[basket] / len(step) ** 0.5

    vectors = [
        np.array([vector(step, f"{user}-{number}") for number, step in enumerate(steps)])
        for user, steps in enumerate(histories)
    ]
    data = pc.read(log if basket_size > 1 else log.drop("basket_id"), items={"item_id": range(N_ITEMS)})
    return data, vectors


def prefix(steps, decay, window):
    return sum(step * (1 + back) ** -decay for back, step in enumerate(steps[::-1][:window]))


def largest(values, count):
    order = np.argsort(-values, kind="stable")[:count]
    return order[values[order] > 0]


def sequence_scores(histories, model):
    pairs = [
        (prefix(steps[:end], model.training_decay, model.window), steps[end])
        for steps in histories
        for end in range(1, len(steps))
    ]
    x, y = map(np.array, zip(*pairs, strict=True))
    steps = np.concatenate(histories)
    gram, forward, within = x.T @ x, x.T @ y, steps.T @ steps
    np.fill_diagonal(within, 0)
    counts = (steps > 0).sum(axis=0)
    popularity = (counts + 5) / 20
    moments = forward + model.reverse * (forward.T + within)
    penalised = gram + np.diag(model.regularization * popularity**model.penalty_scaling)
    weights = np.zeros((N_ITEMS, N_ITEMS))
    for item in range(N_ITEMS):
        inputs = largest(moments[:, item] / popularity**0.5, model.neighbors)
        weights[inputs, item] = np.linalg.solve(penalised[np.ix_(inputs, inputs)], moments[inputs, item])
    weights /= popularity**model.popularity_damping
    borrowed = np.zeros_like(weights)
    for item, nearness in enumerate((forward + forward.T + within) / popularity**0.5):
        lenders = largest(nearness, sequence.LENDERS)
        mean = nearness[lenders] @ weights[lenders] / max(nearness[lenders].sum(), 1e-30)
        kept = largest(mean, sequence.BORROWED)
        borrowed[item, kept] = model.smoothing * 20 / (20 + counts[item]) * mean[kept]
    weights += borrowed
    repeats = 1 - sum(one.any(axis=0).sum() for one in histories) / counts.sum()
    weights += np.diag((model.repeat_weight * repeats - 1) * weights.max(axis=1))
    return np.array([prefix(one, model.decay, model.window) for one in histories]) @ weights


def session_scores(histories, model):
    """The histories are the latest first, and each is one session."""
    sessions = [one for one in histories if (one > 0).sum() > 1]
    holds = np.array([np.vstack([one[:-1], one[-1] / 2]).max(axis=0) for one in sessions])
    idf = np.log1p(len(sessions) / (holds > 0).sum(axis=0).clip(1))
    index = holds * idf / (holds > 0).sum(axis=1, keepdims=True) ** 0.5
    index *= np.cumsum(holds > 0, axis=0) <= model.sample
    scores = np.zeros((len(histories), N_ITEMS))
    for query, steps in enumerate(histories):
        similarities = index @ prefix(steps, model.decay, model.window)
        for neighbour in largest(similarities, model.neighbors):
            session = sessions[neighbour]
            shared = [item for step in steps for item in np.flatnonzero(step) if holds[neighbour, item]]
            anchor = np.flatnonzero(session[:, shared[-1]])[-1]
            for distance, step in enumerate(session, -anchor):
                if abs(distance) <= model.window:
                    vote = max(abs(distance), 1) ** -model.distance_decay * (
                        1 if distance > 0 else model.reverse
                    )
                    scores[query] += similarities[neighbour] * vote * step
    return scores


@pytest.mark.parametrize("basket_size", [1, 3])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"neighbors": N_ITEMS, "regularization": 0.5, "smoothing": 0, "reverse": 0, "repeat_weight": 0},
        {"neighbors": 6, "regularization": 2, "window": 3, "training_decay": 0.4, "decay": 1.5},
    ],
    ids=["default", "plain", "narrow"],
)
def test_sequence_is_its_formula(options, basket_size):
    (data, histories), model = random_histories(0, basket_size), Sequence(half_life=1, **options)
    expected = sequence_scores(histories, model).clip(0)
    np.testing.assert_allclose(all_scores(pc.fit(data, model)), expected, atol=1e-3 * expected.max())


@pytest.mark.parametrize("basket_size", [1, 3])
@pytest.mark.parametrize(
    "options",
    [{}, {"neighbors": 4, "sample": 3, "window": 3, "decay": 2, "reverse": 0.2}],
    ids=["default", "narrow"],
)
def test_session_knn_is_its_formula(options, basket_size):
    data, histories = random_histories(1, basket_size)
    model = SessionKNN(half_life=1, session_gap=None, **options)
    ends = data.to_frame().group_by("user_id").agg(pl.col("timestamp").max())
    latest_first = ends.sort("timestamp", descending=True)["user_id"].to_list()
    expected = session_scores([histories[user] for user in latest_first], model)
    np.testing.assert_allclose(all_scores(pc.fit(data, model))[latest_first], expected, rtol=1e-4, atol=1e-6)


def episodes():
    """Viewers who each watch a run of one series' episodes, an hour or so apart."""
    rng = np.random.default_rng(0)
    runs = [(rng.integers(3), start := rng.integers(1, 20), start + rng.integers(2, 12)) for _ in range(300)]
    return rows(
        [
            (viewer, f"{'abc'[series]}{episode}", 1_700_000_000 + viewer * 7 + episode * 4_000)
            for viewer, (series, first, last) in enumerate(runs)
            for episode in range(first, min(last, 25))
        ],
        "timestamp",
    )


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("repeats", ["exclude", "allow"])
@pytest.mark.parametrize("history", [["a10"], ["a8", "a9", "a10"], ["b3", "b4", "a10"]], ids=str)
def test_the_next_episode_comes_first(name, repeats, history):
    assert pc.fit(episodes(), name).recommend(history=history, repeats=repeats)["item_id"][0] == "a11"


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("viewers", [200, 3_000])
def test_viewers_who_drop_out_do_not_hide_the_next_episode(name, viewers):
    log = rows([(viewer, episode) for viewer in range(viewers) for episode in range(1, 3 + viewer % 23)])
    rec = pc.fit(pc.read(log, ordered=True), name)
    for last in range(1, 20):
        for history in ([last], range(1, last + 1)):
            for repeats in ("exclude", "allow"):
                assert rec.recommend(history=history, k=1, repeats=repeats)["item_id"].item() == last + 1


@pytest.mark.parametrize("name", MODELS)
def test_a_history_is_ordered_and_a_mapping_is_not(name):
    rec = pc.fit(episodes(), name)
    assert [rec.recommend(history=both)["item_id"][0] for both in (["a5", "b5"], ["b5", "a5"])] == [
        "b6",
        "a6",
    ]
    assert_frame_equal(rec.recommend(history={"a5": 1, "b5": 1}), rec.recommend(history={"b5": 1, "a5": 1}))


@pytest.mark.parametrize("name", MODELS)
def test_times_give_the_order_and_rows_settle_ties(name):
    log = episodes()
    expected = pc.fit(log, name).recommend()
    assert_frame_equal(pc.fit(log.sample(fraction=1, shuffle=True, seed=0), name).recommend(), expected)
    for same in (
        pc.read(log.drop("timestamp"), ordered=True),
        pc.read(log.with_columns(timestamp=1_700_000_000)),
        pc.read(log.with_columns(timestamp=3_400_000_000 - pl.col("timestamp")), ordered=True),
    ):
        assert_frame_equal(
            pc.fit(same, name).recommend(k=1)["user_id", "item_id"].head(200),
            expected.filter(rank=1)["user_id", "item_id"].head(200),
        )


@pytest.mark.parametrize("name", MODELS)
def test_data_with_no_order_is_refused(name):
    with pytest.raises(pc.PenchantError, match="--ordered"):
        pc.fit(episodes().drop("timestamp"), name)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("timed", [True, False])
def test_updates_continue_a_history_in_order(name, timed, tmp_path):
    log = episodes()
    pc.fit(log if timed else pc.read(log.drop("timestamp"), ordered=True), name).save(tmp_path / "m")
    rec = pc.load(tmp_path / "m")
    for batch in (["c7", "a3"], ["b9", "b2"]):
        rec = rec.update({"user_id": [1_000] * 2, "item_id": batch})
    assert rec.recommend(1_000)["item_id"][0] == "b3"
    assert rec.recommend(1_000, explain=True)["because"][0][0]["item_id"] == "b2"


def test_a_pause_ends_a_session():
    visits = [
        (user, item, 1_700_000_000 + second)
        for user in range(9)
        for item, second in zip("abcd", (0, 60, 9_000, 9_060), strict=True)
    ]
    for gap, expected in (("auto", ["b"]), ("1d", ["b", "c", "d"]), (None, ["b", "c", "d"])):
        lists = pc.fit(rows(visits, "timestamp"), SessionKNN(session_gap=gap)).recommend(history=["a"])
        assert lists.filter(source="session-knn")["item_id"].to_list() == expected


def test_a_pruned_gram_matrix_changes_little(monkeypatch):
    data, model = random_histories(2, 3)[0], Sequence(regularization=5)
    whole = all_scores(pc.fit(data, model))
    monkeypatch.setattr(sequence, "GRAM_ENTRIES", 25)
    pruned = all_scores(pc.fit(data, model))
    assert 0 < np.abs(pruned - whole).max() < 0.1 * whole.max()


def test_a_bots_basket_teaches_nothing():
    log = episodes().with_columns(basket_id=pl.format("{}-{}", "user_id", "item_id"))
    bot = rows(
        [(999, item, 1_700_000_000, "all") for item in ["a10", *map(str, range(20_000))]],
        "timestamp",
        "basket_id",
    )
    with_bot, without = (
        pc.fit(pc.read(one, basket="basket_id"), "sequence") for one in (pl.concat([log, bot]), log)
    )
    assert_frame_equal(with_bot.recommend(history=["a10"], k=5), without.recommend(history=["a10"], k=5))
