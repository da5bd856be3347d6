"""The manual's examples run, and its links lead somewhere."""

import contextlib
import os
import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

import penchant as pc
from penchant import cli
from tests.conftest import ROOT
from tests.logs import random_log
from tests.server.conftest import free_port

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# These need a download, a cluster or a running server. The tutorials and their own tests cover them.
NOT_HERE = re.compile(r"movielens[:(]|spark|penchant serve|--serve|--store")


def blocks(page):
    return re.findall(r"^```(sh|python)\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)


@pytest.fixture
def names(tmp_path, monkeypatch):
    """The files and the variables that the examples speak of."""
    monkeypatch.chdir(tmp_path)
    ratings = random_log(40, 30).with_columns(pl.col("user_id").replace({100: 1, 101: 17850}))
    ratings = ratings.with_columns(
        pl.col("item_id").replace({500: 1, 501: 3114}), pl.col("timestamp") * 20 % 10**8 + 10**9
    )
    orders, ids = ratings.drop("rating"), ratings["item_id"].unique().sort()
    items = pl.DataFrame({"item_id": ids}).with_columns(
        title=pl.format("Thing {}", "item_id"),
        brand=pl.format("b{}", pl.col("item_id") % 5),
        price=9,
        in_stock=True,
    )
    train, test = pc.split.random(ratings)
    rec = pc.fit(pc.read(train.to_frame().drop("rating"), items=items), "ials")
    tables = {
        "ratings.csv train.csv test.csv": ratings,
        "orders.csv today.csv": orders,
        "movies.csv products.csv new-products.csv": items,
        "customers.csv": pl.DataFrame({"user_id": [1, 17850], "age": [30, 40]}),
        "views.csv": orders.with_columns(watch_time=pl.col("item_id") % 100 * 5, completed=0),
        "events.csv": orders.with_columns(event=pl.lit("cart")),
        "train.parquet": train.to_frame(),
        "test.parquet": test.to_frame(),
        "lists.csv": rec.recommend(),
        "predictions.csv": rec.predict(orders),
    }
    for files, table in tables.items():
        for file in files.split():
            pc.write(table, file)
    rec.save("shop.penchant")
    variables = {"pc": pc, "data": pc.read(ratings), "rec": rec, "train": train, "test": test}
    return variables | {"lists": [[1, 2]], "relevant_sets": [{2}], "shown": [1, 3114], "clicked": [1]}


@pytest.mark.filterwarnings("ignore::penchant.PenchantWarning")
@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if blocks(page) and "tutorial" not in page.name],
    ids=lambda page: page.name,
)
def test_examples_run(page, names, capsys):
    for language, code in blocks(page):
        if language == "python" and not NOT_HERE.search(code):
            exec(code, names)
        for line in code.splitlines() if language == "sh" else ():
            if line.startswith("penchant ") and not NOT_HERE.search(line):
                assert cli.run(shlex.split(line, comments=True)[1:]) == 0, (line, capsys.readouterr().err)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]


def test_the_reference_names_all_that_is_public():
    text = (ROOT / "docs/reference.md").read_text("utf-8")
    members = [name for name in vars(pc.Recommender) if not name.startswith("_")]
    named = [*(f"pc.{name}" for name in pc.__all__), *members, *cli._COMMANDS]
    assert not [name for name in named if f"`{name}`" not in text]


def test_the_movielens_tutorial(real_data, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    code = "".join(code for _, code in blocks(ROOT / "docs/tutorial-movielens.md"))
    exec(code.replace('"ml-100k"', repr(str(real_data / "ml-100k"))), {})
    assert "Return of the Jedi" in capsys.readouterr().out


@pytest.mark.timeout(600)
@pytest.mark.skipif(os.name == "nt", reason="it is a shell script")
def test_the_shop_tutorial(real_data, tmp_path):
    (tmp_path / "online-retail.csv.gz").symlink_to(real_data / "online-retail/online-retail.csv.gz")
    script = "".join(code for _, code in blocks(ROOT / "docs/tutorial-shop.md")).replace(
        "8000", str(free_port())
    )
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "TMPDIR": str(tmp_path), "no_proxy": "localhost"}
    with (log := tmp_path / "said").open("w") as said:
        options = {
            "stdout": said,
            "stderr": said,
            "cwd": tmp_path,
            "env": environment,
            "start_new_session": True,
        }
        shell = subprocess.Popen(["bash", "-ec", script], **options)
    try:
        assert shell.wait() == 0, log.read_text()[-3_000:]
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)
    rec = pc.load(tmp_path / "shop.penchant")
    assert rec.history(99999)["item_id"].to_list() == ["22697"]
    assert any(
        "TEACUP" in title
        for title in rec.recommend(99999, 3, repeats="exclude", columns="Description")["Description"]
    )
    assert pl.read_csv(tmp_path / "top-tens.csv", infer_schema=False).height == 10 * 4_372
