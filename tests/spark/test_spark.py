from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from pyspark.sql import SparkSession

import penchant as pc
from benchmarks.synthetic import Shape, synthetic_log
from penchant import cli
from penchant.io.sources.layout import Hints
from penchant.models import ImplicitALS, MatrixFactorization
from penchant.spark.reading import open_source
from tests.logs import dense_scores, random_log
from tests.web_logs import assert_same_histories, web_log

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
    settings = [vars(one._artifact.ranker.fitted.system) for one in (rec, single)]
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
    assert (
        cli.run(
            [
                "fit",
                (tmp_path / "nothing.parquet").as_uri(),
                "--model",
                "mf",
                "-o",
                "m",
                "--spark",
                "local[2]",
            ]
        )
        == 2
    )
    assert "does not exist" in capsys.readouterr().err


@pytest.fixture
def on_spark(session, tmp_path, monkeypatch):
    """Fit on the command line, in an empty folder, and give the exit status."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(SparkSession, "stop", lambda _: None)
    line = "--model ials --set iterations=1 factors=2 -o m --spark local[2]"
    return lambda name, *more: cli.run(["fit", name, *line.split(), *more])


@pytest.mark.parametrize("option", ["history", "histories"])
def test_fresh_histories_are_refused(option):
    with pytest.raises(pc.PenchantError, match="Ask a recommender itself"):
        pc.spark.recommend("model", **{option: [1]})


def events(rec):
    return sorted((user, *row) for user in rec.users["user_id"] for row in rec.history(user).rows())


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(text.encode())


LINE_BREAK = 'user,note,item\r\n1,"one\r\n2,""two"",9",5\r\n3,,6\r\n'


@pytest.mark.parametrize(
    ("name", "files"),
    [
        ("log.csv", {"log.csv": LINE_BREAK}),
        ("url:log.csv", {"log.csv": LINE_BREAK}),
        ("log.txt", {"log.txt": "\ufeffOrders\n\nuser; item ;qty\n1;7\" disc;2,5\n1\t;'=a;1.200\n"}),
        ("log.csv", {"log.csv": "1,5,4\n1,6,2\n1,5,1\n"}),
        ("*.csv", {"a.csv": "user,item\n1,5\n", "b.csv": "Item,user\n6,2\n", "c.csv": ""}),
        ("log", {"log/user=007/part-0.csv": "item,x\n5,1\n", "log/user=7/part-0.csv": "item,x\n6,1\n"}),
    ],
    ids=["a line break", "at a URL", "as typed", "no header", "another order", "partitions"],
)
def test_text_files_give_the_rows_of_one_machine(on_spark, name, files):
    write(files)
    path = name.removeprefix("url:")
    assert on_spark(name if name == path else Path(path).absolute().as_uri()) == 0
    assert events(pc.load("m")) == events(pc.fit(path, "popular"))


@pytest.mark.parametrize("name", ["log", "log/*/*/*.parquet", "url"])
def test_partitions_give_the_rows_of_one_machine(on_spark, name):
    log = pl.DataFrame(
        {"user": ["007", "7", "07"], "item": [1, 2, 3], "time": 1706745600, "date": "2024-02-01"}
    )
    for user, part in log.partition_by("user", as_dict=True).items():
        folder = Path(f"log/date=2024-02-01/user={user[0]}")
        folder.mkdir(parents=True)
        part.drop("user", "date").write_parquet(folder / "part-0.parquet")
    assert on_spark(Path("log").absolute().as_uri() if name == "url" else name) == 0
    assert events(pc.load("m")) == events(pc.fit(log.drop("date"), "popular"))


@pytest.mark.parametrize(
    ("name", "files", "message"),
    [
        ("log.csv", {"log.csv": "user,item\n" + "1,2\n" * 1_500 + "1,2,3\n"}, "line 1502 has 3 cells"),
        ("url:*.csv", {"a.csv": "user,item\n1,5\n", "b.csv": "item,user\n6,2\n"}, "Spark failed"),
        ("url:log.csv", {"log.csv": "user,item,note\n1,5,a\n1,2,3,4\n"}, "Spark failed"),
        ("log", {"log/_delta_log/0.json": "", "log/part-0.parquet": ""}, "a Delta table"),
        ("url:log", {"log/_delta_log/0.json": "", "log/part-0.parquet": ""}, "a Delta table"),
    ],
)
def test_what_spark_would_misread_is_refused(on_spark, capsys, name, files, message):
    write(files)
    assert on_spark(name.replace("url:", f"{Path.cwd().as_uri()}/")) == 2
    assert message in capsys.readouterr().err


def test_a_model_from_spark_remembers_how_its_log_was_read(on_spark):
    write({"log.csv": "a,b,time\n5,1,31/01/2024\n", "later.csv": "a,b,time\n6,2,01/02/2024\n"})
    assert on_spark("log.csv", "--user-col", "2", "--item-col", "1") == 0
    history = pc.load("m").update("later.csv").history(2)
    assert (history["item_id"].item(), history["timestamp"].item().month) == (6, 2)


@pytest.mark.parametrize(
    ("change", "options"),
    [
        (lambda log: log, {}),
        (lambda log: log.drop("timestamp").with_columns(basket_no=pl.int_range(pl.len())), {"ordered": True}),
        (lambda log: log.filter((pl.col("event") != "view") | (pl.col("user_id") == 1)), {}),
        (lambda log: log.with_columns(user_id=pl.lit(None, pl.String)), {}),
        (
            lambda log: pc.read(
                log, event_weights={"view": 1, "cart": 2, "purchase": 9, "return": 0}
            ).to_frame(),
            {},
        ),
    ],
    ids=["timed", "ordered", "one user has views", "no users", "written"],
)
def test_sessions_baskets_types_and_anonymous_rows_are_as_on_one_machine(session, change, options):
    log = change(web_log(150)).with_columns(pl.col(pl.Datetime).dt.cast_time_unit("us"))
    model, data = ImplicitALS(factors=1, iterations=1), pc.read(log, **options)
    factors = pc.spark.fit(session.createDataFrame(log.to_arrow()), model, partitions=3, **options)
    assert_same_histories(factors.to_recommender().histories, data.histories)
    assert collected(factors.user_vectors(), "user_id")["user_id"].to_list() == data.user_ids.to_list()


def test_types_and_anonymous_rows_give_the_model_of_one_machine(session):
    log, model = web_log(150), ImplicitALS(factors=1, regularization=5, iterations=8)
    ours = pc.spark.fit(session.createDataFrame(log.to_arrow()), model, partitions=2).to_recommender()
    others = (pc.fit(source, replace(model, iterations=30)) for source in (log, log.drop_nulls("user_id")))
    scores, single, without_anonymous = (
        rec.recommend(k=12, repeats="allow").sort("user_id", "item_id")["score"].to_numpy()
        for rec in (ours, *others)
    )
    assert scores == pytest.approx(single, abs=0.005)
    assert scores != pytest.approx(without_anonymous, abs=0.005)


def test_ordered_files_are_read_in_name_order_whatever_their_sizes(session, tmp_path):
    log = web_log().select("user_id", "item_id").drop_nulls()
    for name, part in (("a", log[:20]), ("b c", log[20:70]), ("d", log[70:])):
        part.write_parquet(tmp_path / f"{name}.parquet")
    source = open_source(session, str(tmp_path), Hints())
    ours = pc.spark.fit(source, ImplicitALS(factors=2, iterations=1), ordered=True).to_recommender()
    assert_same_histories(ours.histories, pc.read(log, ordered=True).histories)
