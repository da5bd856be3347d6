import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from pyspark.sql import SparkSession

import penchant as pc
from benchmarks.synthetic import Shape, synthetic_log
from penchant import cli
from penchant.models import ImplicitALS, MatrixFactorization
from tests.logs import dense_scores, random_log

pytestmark = pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::FutureWarning:pyspark")


@pytest.fixture(scope="module")
def session():
    options = {"spark.ui.enabled": "false", "spark.sql.shuffle.partitions": "2"}
    with SparkSession.builder.master("local[2]").config(map=options).getOrCreate() as session:
        yield session


@pytest.fixture(scope="module")
def parts():
    return pc.split.random(synthetic_log(Shape(4_000, 400, 150_000, tail=1.2, head=40)).drop("timestamp"))


def collected(frame, *order):
    return pl.from_arrow(frame.toArrow()).sort(order or ("user_id", "rank"))


def squares(rec):
    return [(vectors["vector"].to_numpy() ** 2).sum() for vectors in (rec.user_vectors(), rec.item_vectors())]


def test_implicit_als_reaches_the_loss_and_the_ndcg_of_one_machine(session, parts):
    model = ImplicitALS(factors=8, regularization=30, confidence=3, iterations=12)
    log, test = (part.to_frame().drop("rating") for part in parts)
    ours, single = (
        pc.spark.fit(session.createDataFrame(log.to_arrow()), model).to_recommender(),
        pc.fit(log, model),
    )
    liked = pc.read(log).matrix().toarray()
    losses = [
        ((1 + 3 * liked) * (liked - dense_scores(rec)) ** 2).sum() + 30 * sum(squares(rec))
        for rec in (ours, single)
    ]
    assert losses[0] == pytest.approx(losses[1], rel=0.01)
    assert pc.evaluate(ours, test, k=50)["ndcg"] == pytest.approx(
        pc.evaluate(single, test, k=50)["ndcg"], rel=0.01
    )


def test_ratings_less_their_means_are_liked_above_zero_as_on_one_machine(session, parts):
    log = parts.train.to_frame().with_columns(pl.col("rating") - pl.col("rating").mean().over("user_id"))
    model = ImplicitALS(factors=2, iterations=1)
    ours = pc.spark.fit(session.createDataFrame(log.to_arrow()), model).to_recommender()
    assert ours.histories.scale == pc.read(log).scale
    assert ours.histories.scale.liked == 0


def test_stray_ratings_and_times_set_nothing_as_on_one_machine(session):
    rows = np.arange(50_000)
    ratings, times = rows % 4 + 2.0, 1_700_000_000 + 100 * rows
    ratings[:2], times[:2] = (0, 6), (110_000_000, 4_000_000_000)
    log = pl.DataFrame({"user": rows // 25, "item": rows * rows % 997, "rating": ratings, "time": times})
    model = ImplicitALS(factors=2, iterations=1)
    ours = pc.spark.fit(session.createDataFrame(log.to_arrow()), model).to_recommender()
    assert ours.histories.scale.liked == 3.8
    theirs = pc.fit(log, model).recommend(-1)["score"].to_list()
    assert ours.recommend(-1)["score"].to_list() == pytest.approx(theirs, rel=1e-5)


def test_explicit_als_reaches_the_loss_and_the_error_of_one_machine(session, parts):
    model, log = MatrixFactorization(factors=4, regularization=10, iterations=8), parts.train.to_frame()
    ours, single = (
        pc.spark.fit(session.createDataFrame(log.to_arrow()), model).to_recommender(),
        pc.fit(log, model),
    )
    ratings = parts.train.matrix().toarray()
    biases = [ours.user_vectors()["offset"] - log["rating"].mean(), ours.item_vectors()["offset"]]
    errors = ((dense_scores(ours) - ratings)[ratings > 0] ** 2).sum()
    loss = (errors + 10 * sum(squares(ours)) + 3 * sum((side**2).sum() for side in biases)) / 2
    assert loss == pytest.approx(single.losses[-1], rel=0.01)
    assert pc.evaluate(ours, parts.test)["rmse"] == pytest.approx(
        pc.evaluate(single, parts.test)["rmse"], rel=0.01
    )


def test_text_ids_defaults_rules_and_files(session, tmp_path):
    log = random_log().with_columns(
        pl.col("user_id").cast(pl.String).replace("101", "007"),
        pl.col("item_id").cast(pl.String).replace("529", "x"),
    )
    items = log.select(pl.col("item_id").unique().sort()).with_row_index("price")
    model = ImplicitALS(factors=3, iterations=2, half_life="auto")
    factors = pc.spark.fit(session.createDataFrame(log.to_arrow()), model, partitions=5, items=items)
    factors.save(tmp_path / "model")
    rec, single = pc.load(tmp_path / "model"), pc.fit(log, model)
    assert_frame_equal(rec.history(rec.users["user_id"]), single.history(single.users["user_id"]))
    settings = [vars(one._contents.ranker.fitted.system) for one in (rec, single)]
    assert settings[0] == pytest.approx(settings[1])
    options = {"k": 3, "where": "price>4", "columns": "price", "explain": True}
    expected = rec.recommend(**options).drop("because")
    for source in (factors, tmp_path / "model"):
        lists = collected(pc.spark.recommend(source, **options)).drop("because")
        assert_frame_equal(lists, expected, check_dtypes=False, abs_tol=1e-4)
    factors.write_parquet(tmp_path / "factors")
    written = pl.read_parquet(tmp_path / "factors/users/*.parquet").sort("user_id")
    np.testing.assert_allclose(written["vector"].to_list(), rec.user_vectors()["vector"].to_list(), atol=1e-4)


def test_users_stay_whose_partition_has_no_like_and_ids_are_spelt_alike_in_all(session):
    rows = [(user, "guest" if user == 3 else "7.0", int(user == 0)) for user in range(9)]
    log = session.createDataFrame(rows, "user int, item string, bought int")
    rec = pc.spark.fit(
        log, ImplicitALS(factors=1, iterations=1), partitions=3, prefer="bought=1"
    ).to_recommender()
    assert (rec.users.height, rec.items["item_id"].to_list()) == (9, ["7", "guest"])


def test_any_saved_model_lists_for_given_users(session):
    rec, users = (
        pc.fit(random_log(), "blend"),
        session.createDataFrame([(101,), (5,), (101,)], "customer int"),
    )
    assert_frame_equal(collected(pc.spark.recommend(rec, users, 4)), rec.recommend([5, 101], 4))


def test_mistakes_are_named_on_the_driver(session):
    log = session.createDataFrame([("a", "b", "five")], "user string, item string, rating string")
    for frame, options, message in (
        (log, {}, "five"),
        (log.drop("user"), {}, "no user column"),
        (log.limit(0), {}, "no usable rows"),
        (log, {"model": "ease"}, "Spark fits"),
        (log.drop("rating"), {"model": "mf"}, "needs ratings"),
    ):
        with pytest.raises(pc.PenchantError, match=message):
            pc.spark.fit(frame, **options)


def test_the_commands(session, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(SparkSession, "stop", lambda _: None)
    random_log().write_csv("log.csv")
    for line in ("fit log.csv --model mf --set iterations=1 -o m", "recommend m --all -k 2 -o lists.parquet"):
        assert cli.run([*line.split(), "--spark", "local[2]"]) == 0, capsys.readouterr().err
    assert_frame_equal(
        pl.read_parquet("lists.parquet/*.parquet").sort("user_id", "rank"), pc.load("m").recommend(k=2)
    )
    assert cli.run(["fit", "nothing.parquet", "--model", "mf", "-o", "m", "--spark", "local[2]"]) == 2
    assert "does not exist" in capsys.readouterr().err
