import json

import numpy as np
import polars as pl
import pytest
import pytrec_eval
import scipy.stats
from polars.testing import assert_frame_equal
from scipy.spatial.distance import pdist

import penchant as pc
from penchant.engine import container
from tests.logs import lists_of, random_log, rows


def ranked(lists):
    return rows(
        [(user, item, rank) for user, items in lists.items() for rank, item in enumerate(items, 1)], "rank"
    )


@pytest.mark.parametrize("seed", range(5))
def test_agreement_with_trec_eval(seed):
    rng = np.random.default_rng(seed)
    grades = {
        f"u{n}": {
            f"i{item}": int(rng.integers(1, 5)) for item in rng.choice(60, rng.integers(1, 25), replace=False)
        }
        for n in range(80)
    }
    lists = {
        user: [f"i{item}" for item in rng.choice(70, rng.integers(1, 21), replace=False)] for user in grades
    }
    run = {user: {item: -float(rank) for rank, item in enumerate(items)} for user, items in lists.items()}
    test = rows([(user, *pair) for user, graded in grades.items() for pair in graded.items()], "rating")

    def check(pairs, gain, **options):
        qrels = {
            user: {item: gain(grade) for item, grade in graded.items()} for user, graded in grades.items()
        }
        theirs = pytrec_eval.RelevanceEvaluator(
            qrels, {"P.5,20", "recall.5,20", "ndcg_cut.5,20", "map_cut.5,20", "success.5,20", "recip_rank"}
        ).evaluate(run)
        names = [key.partition("@")[0] for key in pairs]
        for row in pc.evaluate(
            ranked(lists), test, k=[5, 20], liked=1, metrics=names, **options
        ).per_user.iter_rows(named=True):
            for ours, name in pairs.items():
                # trec_eval divides average precision by all relevant items, and we by at most k.
                scale = min(row["relevant"], int(ours[4:])) / row["relevant"] if ours.startswith("map") else 1
                assert row[ours] * scale == pytest.approx(theirs[row["user_id"]][name], abs=1e-6)

    same = {"precision": "P", "recall": "recall", "ndcg": "ndcg_cut", "map": "map_cut", "hit_rate": "success"}
    check(
        {f"{ours}@{k}": f"{name}_{k}" for ours, name in same.items() for k in (5, 20)}
        | {"mrr@20": "recip_rank"},
        lambda _: 1,
    )
    check({"ndcg_linear@5": "ndcg_cut_5", "ndcg_linear@20": "ndcg_cut_20"}, lambda grade: grade, graded=True)
    check({"ndcg@5": "ndcg_cut_5", "ndcg@20": "ndcg_cut_20"}, lambda grade: 2**grade - 1, graded=True)


def test_a_pair_twice_in_the_test_part_or_in_a_list_is_one_hit():
    result = pc.evaluate(ranked({1: ["a", "a", "a"]}), [(1, "a"), (1, "a")], k=3)
    assert [result[name] for name in ("ndcg", "recall", "precision", "uniqueness")] == [1, 1, 1 / 3, 1 / 3]


def test_a_perfect_list_of_three_at_two():
    assert pc.evaluate(ranked({1: "abc"}), [(1, item) for item in "abc"], k=2)["ndcg@2"] == 1


def test_a_user_with_no_list_scores_zero():
    result = pc.evaluate(ranked({1: "a", 9: "a"}), [(1, "a"), (2, "a")], k=1)
    assert result.per_user.select("user_id", "ndcg@1").rows() == [(1, 1), (2, 0)]
    assert "1 user had no list" in str(result)


def test_a_user_with_nothing_relevant_is_left_out_and_counted():
    test = rows([(1, "a", 5), (2, "a", 1)], "rating")
    result = pc.evaluate(ranked({1: "a", 2: "a"}), test)
    assert (
        result["recall"],
        result.settings.users,
        result.settings.users_left_out,
        result.settings.liked,
    ) == (1, 1, 1, 3.8)
    assert "rated 3.8 or more" in str(result)
    assert pc.evaluate(ranked({1: "a"}), test, liked=1)["recall"] == 0.5


TRAIN = [(1, "a"), (2, "a"), (2, "b"), (3, "a"), (3, "b"), (3, "c")]


def test_unseen_users_and_items_are_scored_through_the_fallback_and_apart():
    result = pc.evaluate(pc.fit(TRAIN, "ials"), [(9, "a"), (1, "new"), (1, "b")], k=1)
    assert result.per_user.select("user_id", "recall@1").rows() == [(1, 0.5), (9, 1)]
    groups = {
        row[0]: row[1:]
        for row in result.breakdowns.filter(metric="recall@1")
        .select("group", "users", "value", "share_of_lists")
        .rows()
    }
    assert groups == {
        "new users": (1, 1, None),
        "returning users": (1, 0.5, None),
        "light users": (1, 0.5, None),
        "heavy users": (0, None, None),
        "head items": (1, 1, 0.5),
        "tail items": (1, 1, 0.5),
        "new items": (1, 0, 0),
    }


def test_repeats_count_only_when_they_may_be_listed():
    test = [(1, "a"), (1, "c")]
    excluded, allowed, only = (
        pc.evaluate(pc.fit(TRAIN, "popular", repeats=mode), test, k=2)
        for mode in ("exclude", "allow", "only")
    )
    assert [result.per_user.row(0)[1] for result in (excluded, allowed, only)] == [1, 2, 1]
    assert [result["recall"] for result in (excluded, allowed, only)] == [1, 0.5, 1]
    assert "1 liked test pair" in excluded.notes[0]
    assert allowed.breakdowns.filter(metric="recall@2").tail(2).select("group", "value").rows() == [
        ("repeats", 1),
        ("discoveries", 0),
    ]


@pytest.fixture(scope="module")
def parts():
    return pc.split.by_time(random_log(120, 40), 0.3)


def test_a_models_lists_in_a_file_score_as_the_model_does(parts, tmp_path):
    rec = pc.fit(parts.train, "ials")
    lists = rec.recommend(parts.test.user_ids, k=10)
    expected = pc.evaluate(rec, parts.test, k=[3, 10]).table.filter(pl.col("metric").str.contains("@"))
    shuffled = lists.sample(fraction=1, shuffle=True, seed=0)
    for table in (
        shuffled,
        shuffled.with_columns(pl.col("rank") - 1).cast(pl.String),
        shuffled.select(userId="user_id", movieId="item_id", score=-pl.col("rank") / 7),
        lists.select("user_id", "item_id"),
    ):
        table.write_csv(tmp_path / "lists.csv")
        assert_frame_equal(
            pc.evaluate(tmp_path / "lists.csv", parts.test, k=[3, 10], train=parts.train).table, expected
        )


def test_list_metrics_equal_their_plain_definitions(parts):
    rec, matrix = pc.fit(parts.train, "ials"), parts.train.matrix().toarray() > 0
    result = pc.evaluate(rec, parts.test, k=4)
    per_user = result.per_user.drop_nulls("ndcg@4")
    lists, obvious = (
        lists_of(model.recommend(per_user["user_id"], k=4)) for model in (rec, pc.fit(parts.train, "popular"))
    )
    liked = lists_of(parts.test.to_frame().filter(pl.col("rating") >= 4))
    for row in per_user.iter_rows(named=True):
        user = row["user_id"]
        columns = matrix[:, parts.train.log.item_ids.index(lists[user])].T
        assert row["diversity@4"] == pytest.approx(pdist(columns.astype(float), "cosine").mean(), abs=1e-5)
        assert row["popularity@4"] == columns.sum() / 4
        assert row["novelty@4"] == pytest.approx(-np.log2(columns.mean(axis=1)).mean())
        assert row["serendipity@4"] == len(set(lists[user]) & set(liked[user]) - set(obvious[user])) / 4
    assert result["coverage"] == pc.metrics.coverage(lists.values(), parts.train.n_items)
    assert result["gini"] == pc.metrics.gini(lists.values(), parts.train.n_items)


def test_diversity_uses_item_features_where_there_are_any():
    items = {
        "item_id": list("abcd"),
        "title": list("ABCD"),
        "genres": [["x", "y"], ["x"], ["z"], None],
        "shelf": ["top", "top", "low", "low"],
    }
    result = pc.evaluate(ranked({9: "abc"}), [(9, "a")], train=pc.read(TRAIN, items=items))
    assert (result["diversity"], result.settings.diversity_by) == (
        pytest.approx(1 - 2 / 6**0.5 / 3),
        "genres, shelf",
    )


def test_errors_cover_every_test_pair(parts):
    rec = pc.fit(parts.train, "mf")
    test = pl.concat(
        [parts.test.to_frame().drop("timestamp"), rows([(1, 500, 1), (101, 1, 2)], "rating")],
        how="vertical_relaxed",
    )
    predicted = rec.predict(test)
    errors = (predicted["prediction"] - test["rating"]).to_numpy()
    for result in (pc.evaluate(rec, test), pc.evaluate(predicted.reverse(), test)):
        assert (result["rmse"], result["mae"]) == pytest.approx(
            (np.mean(errors**2) ** 0.5, np.abs(errors).mean())
        )
    with pytest.raises(pc.PenchantError, match="no prediction for 1 test pair, such as user 101 and item 1"):
        pc.evaluate(predicted.head(-1), test)
    assert "understates RMSE" in " ".join(pc.evaluate(rec, parts.train).notes)


def test_intervals_agree_with_scipy_and_with_the_bootstrap(parts):
    one, other = (pc.evaluate(pc.fit(parts.train, name), parts.test) for name in ("mf", "bias"))
    mine, theirs = (result.per_user["ndcg@10"].drop_nulls() for result in (one, other))
    assert one.estimate("ndcg")[1:] == pytest.approx(
        tuple(scipy.stats.ttest_1samp(mine, 0).confidence_interval())
    )
    assert one.difference(other, "ndcg")[1:] == pytest.approx(
        tuple(scipy.stats.ttest_rel(mine, theirs).confidence_interval())
    )
    errors, counts = one.per_user["rmse"].to_numpy(), one.per_user["ratings"].to_numpy()
    draws = np.random.default_rng(0).integers(len(errors), size=(4_000, len(errors)))
    resampled = np.sqrt((errors[draws] ** 2 * counts[draws]).sum(axis=1) / counts[draws].sum(axis=1))
    assert one.estimate("rmse")[1:] == pytest.approx(
        np.quantile(resampled, [0.025, 0.975]), abs=0.2 * resampled.std() * 1.96
    )


@pytest.mark.parametrize("name", pc.models.REGISTRY)
def test_changing_the_test_part_changes_no_fitted_model(tmp_path, name):
    log = random_log().with_columns(category=pl.format("c{}", pl.col("item_id") % 3))
    cut = log["timestamp"].sort()[250]
    early, late = log.filter(pl.col("timestamp") < cut), log.filter(pl.col("timestamp") >= cut)
    changed = late.with_columns(
        pl.col("user_id") + 1_000,
        pl.col("item_id") * (1 + pl.col("item_id") % 2),
        pl.col("rating") * -7,
        pl.col("timestamp") + 10**7,
        category=pl.lit("new"),
    )
    files = []
    for number, rest in enumerate(
        (late, pl.concat([changed, changed.with_columns(pl.col("user_id") + 1_000)]))
    ):
        train, _ = pc.split.by_time(pl.concat([early, rest]), pl.from_epoch(pl.Series([cut]))[0])
        pc.fit(train, name).save(tmp_path / str(number))
        files.append(container.read(tmp_path / str(number))[1:])
    assert files[0][0] == files[1][0]
    np.testing.assert_equal(*(dict(arrays) for _, arrays in files))


def test_exports(parts, tmp_path):
    result = pc.evaluate(pc.fit(parts.train), parts.test)
    result.to_csv(tmp_path / "r.csv")
    assert_frame_equal(pl.read_csv(tmp_path / "r.csv"), result.table)
    exported = json.loads(result.to_json())
    assert {key: entry["value"] for key, entry in exported["metrics"].items()} == dict(result)
    assert exported["settings"]["split"].startswith("by time")
    assert "NDCG@10" in result._repr_html_()


def test_ids_that_never_match_are_pointed_out():
    assert (
        "No item id of the lists is in the test set: the lists have 7, and the test set has 007"
        in " ".join(pc.evaluate(ranked({1: [7]}), [(1, "007")]).notes)
    )


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: pc.evaluate(ranked({1: "a"}), TRAIN, metrics="novelty"), "needs the training set"),
        (lambda: pc.evaluate(ranked({1: "a"}), TRAIN, metrics="rmse"), "needs a test set with ratings"),
        (lambda: pc.evaluate(ranked({1: "a"}), TRAIN, metrics="ndgc"), "Did you mean 'ndcg'"),
        (lambda: pc.evaluate(ranked({1: "a"}), TRAIN, k=[5, 0]), "k cannot be 0"),
        (lambda: pc.evaluate(ranked({1: "a"}), TRAIN)["ndcg@5"], "Did you mean 'ndcg@10'"),
        (lambda: pc.evaluate(pc.fit(TRAIN), TRAIN), "already in training"),
        (
            lambda: pc.evaluate(rows([(1, "a", 0.3)], "affinity"), TRAIN),
            "no rank, score or prediction column",
        ),
        (lambda: pc.evaluate(rows([(1, "a", 1.0), (1, "b", None)], "score"), TRAIN), "row 2 has no score"),
    ],
)
def test_mistakes(mistake, message):
    with pytest.raises(pc.PenchantError, match=message):
        mistake()


def test_coverage_counts_no_item_that_is_in_neither_the_lists_nor_the_test_part():
    lists = pl.DataFrame({"user_id": np.repeat(range(60), 2), "item_id": [1, 100] * 60, "rank": [1, 2] * 60})
    test = pl.DataFrame({"user_id": range(60), "item_id": 1})
    assert pc.evaluate(lists, test, k=2, metrics="coverage")["coverage"] == 1


def test_one_label_is_not_its_letters():
    assert pc.metrics.diversity(["a", "b"], {"a": "Comedy", "b": "Drama"}) == 1


def test_a_date_gives_no_folds():
    with pytest.raises(pc.PenchantError, match="one split"):
        pc.split.rolling(random_log(), 3, "2023-11-20")
