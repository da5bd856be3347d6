"""A forked child answers as its parent does, or refuses what needs Polars' threads. It never hangs."""

import inspect
import multiprocessing
import os
import pickle
import subprocess
import sys

import numpy as np
import polars as pl
import pytest

import penchant as pc
from tests.logs import random_log

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")

ANSWERED = [
    "rec.recommend(columns=['title', 'tags'])",
    "rec.recommend([101, 'stranger'], only=range(500, 520), exclude=[501], repeats='allow')",
    "rec.recommend(101, history={500: 5}, max_per={'tags': 1}, novelty=0.5, explore=0.3, seed=1)",
    "rec.recommend(features={'age': 30})",
    "next(rec.recommend_batches())",
    "rec.rank(101, [500, 'ghost'], columns='title')",
    "rec.similar([500, 501], max_per={'tags': 1}, novelty=0.5)",
    "rec.similar(features={'title': 'kind1'})",
    "rec.starters()",
    "rec.starters(3, only=range(500, 510), exclude=[501], columns='tags')",
    "rec.audience([500, 501], exclude=[101], columns='age')",
    "rec.predict([(101, 500), (1, 'ghost')])",
    "rec.predict(data)",
    "rec.history([101, 102], columns='tags')",
    "rec.update(known).recommend()",
    "rec.observe({500: 3}, [500]).feedback",
    "rec.user_vectors()",
    "rec.item_vectors()",
    "regression.weights([101, 102])",
    "indexed.recommend()",
    "rec.with_index('ann').similar([500, 501])",
    "rec.save(folder / 'm') or pc.load(folder / 'm').recommend()",
    "rec.save_recipe(folder / 'r') or pc.fit(data, recipe=folder / 'r').recommend()",
    "pc.fit(data, start=rec).recommend()",
    "data.to_frame()",
]
REFUSED = [
    "rec.recommend(where='price<3')",
    "rec.recommend(diversity=0.5)",
    "rec.recommend(explain=True)",
    "rec.similar(500, diversity=0.5)",
    "rec.starters(where='price<3')",
    "rec.audience(500, where='age>30')",
    "rec.predict(log)",
    "rec.observe(log)",
    "rec.update(log)",
    "rec.update(unknown)",
    "rec.update(data)",
    "pc.read(log)",
    "pc.write(data, folder / 'log.csv')",
    "pc.prepare(data, min_user=3)",
    "pc.split.random(data)",
    "pc.split.by_time(data)",
    "pc.split.leave_last(data)",
    "pc.split.cold_items(data)",
    "pc.fit(data, trials=0)",
    "pc.tune(data, 'ials', trials=1)",
    "pc.compare(data, ['popular'])",
    "pc.evaluate(rec, known)",
    "pc.dials(rec, known)",
]


@pytest.fixture(scope="module")
def names(tmp_path_factory):
    log, ids = random_log(300, 400, 0.1), np.arange(500, 900)
    items = {
        "item_id": ids,
        "title": [f"No{n} kind{n % 4}" for n in ids],
        "tags": [[f"t{n % 15}"] for n in ids],
        "price": ids % 7,
    }
    data = pc.read(log, items=items, users={"user_id": range(100, 400), "age": np.arange(300) % 60})
    rec = pc.fit(data, pc.models.Hybrid(factors=4, iterations=2))
    return {
        "pc": pc,
        "log": log,
        "data": data,
        "known": pc.read(log.head(20).with_columns(rating=5.0, timestamp=1_800_000_000)),
        "unknown": pc.read(log.head(20).with_columns(pl.col("user_id", "item_id") + 1_000)),
        "rec": rec,
        "indexed": rec.with_index("ann"),
        "regression": pc.fit(data, "content-regression"),
        "folder": tmp_path_factory.mktemp("fork"),
    }


def in_a_child(calls, names):
    """Each call's rows, or its error. The child works on copies that have nothing cached."""

    def work():
        for call in calls:
            fresh = {name: pickle.loads(pickle.dumps(names[name])) for name in ("rec", "indexed")}
            try:
                results.put(eval(call, names | fresh).rows())
            except Exception as error:
                results.put(repr(error))

    context = multiprocessing.get_context("fork")
    results = context.Queue()
    child = context.Process(target=work, daemon=True)
    child.start()
    try:
        for call in calls:
            print(call)  # names the one that hangs
            yield call, results.get(timeout=60)
    finally:
        child.kill()


def test_every_method_is_tried():
    methods = [name for name, _ in inspect.getmembers(pc.Recommender, inspect.isfunction) if name[0] != "_"]
    assert [name for name in methods if f".{name}(" not in "".join(ANSWERED)] == []


def test_a_child_answers_as_its_parent(names):
    expected = {call: eval(call, names).rows() for call in ANSWERED}
    assert dict(in_a_child(ANSWERED, names)) == expected


def test_a_child_refuses_what_needs_the_threads_of_polars(names):
    for call, result in in_a_child(REFUSED, names):
        assert "it was forked after Polars started its threads" in result, call


def test_a_fork_before_the_first_use_of_penchant_is_noticed():
    program = """
import os, signal, polars as pl, penchant as pc
log = pl.DataFrame({"user_id": [2, 1], "item_id": [1, 2]}).lazy().sort("user_id").collect()
if os.fork():
    os.wait()
else:
    signal.alarm(60)
    try:
        pc.read(log)
    except pc.PenchantError as error:
        print(error, flush=True)
    os._exit(0)
"""
    assert "it was forked" in subprocess.check_output(
        [sys.executable, "-W", "ignore", "-c", program], text=True
    )
