"""Embedding columns, through Python and the command line, against plain cosines."""

import io
import json

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import penchant as pc
from penchant import cli
from tests.logs import random_log

IDS = np.arange(500, 530)
VECTORS = np.random.default_rng(0).uniform(0.1, 1, (30, 4)).round(3) + 2 * np.eye(4)[IDS % 2]
ITEMS = pl.DataFrame({"item_id": IDS, "vector": VECTORS.tolist()})
READERS = ["content", "hybrid", "content-regression", "bayes-mf"]


def assert_nearest(similar, vector, but=None):
    cosines = VECTORS @ vector / np.linalg.norm(VECTORS, axis=1) / np.linalg.norm(vector)
    order = [row for row in np.argsort(-cosines) if IDS[row] != but][:5]
    assert similar["item_id"].to_list() == IDS[order].tolist()
    np.testing.assert_allclose(similar["score"], cosines[order], rtol=1e-5)


def fitted(model, items=ITEMS):
    return pc.fit(pc.read(random_log(), items=items), model)


@pytest.mark.parametrize("kind", [pl.List(pl.Float64), pl.List(pl.Float32), pl.Array(pl.Float32, 4)], ids=str)
def test_similar_is_the_cosine(kind):
    data = pc.read(items=ITEMS.cast({"vector": kind}))
    assert data.kinds("item") == {"vector": "embedding"}
    assert_nearest(pc.fit(data).similar(503, k=5), VECTORS[3], but=503)


@pytest.mark.parametrize("length", [1e-30, 1e30])
def test_only_the_direction_counts(length):
    rec = fitted("content", ITEMS.with_columns(pl.col("vector") * length))
    assert_nearest(rec.similar(503, k=5), VECTORS[3], but=503)


@pytest.mark.parametrize("form", [list, tuple, np.array, pl.Series, json.dumps])
@pytest.mark.parametrize("model", ["content", "ials"])
def test_a_described_item(model, form):
    vector = [0.5, 2.0, 0.1, 0.9]
    assert_nearest(fitted(model).similar(features={"vector": form(vector)}, k=5), np.array(vector))


@pytest.mark.parametrize("vector", [[1.0, 2.0], [1.0] * 8, 3.0, "tea", ["a"] * 4, [[1, 2], [3, 4]]], ids=str)
def test_a_description_of_another_shape_is_refused(vector):
    with pytest.raises(pc.PenchantError, match="Each vector has to be 4 numbers"):
        fitted("content").similar(features={"vector": vector})


@pytest.mark.parametrize("model", [*READERS, "ials"])
def test_a_new_item_is_like_its_vectors_neighbours_and_stays_so_in_a_file(model, tmp_path):
    fitted(model).save(tmp_path / "m")
    updated = pc.load(tmp_path / "m").update(items={"item_id": [1, 2], "vector": [VECTORS[3].tolist(), None]})
    assert updated.items["vector"].to_list() == [VECTORS[3].tolist(), None, *VECTORS.tolist()]
    similar = updated.similar(1, k=5)
    assert [item % 2 for item in similar["item_id"]] == [1] * 5
    updated.save(tmp_path / "m")
    assert_frame_equal(pc.load(tmp_path / "m").similar(1, k=5), similar, check_exact=True)


@pytest.mark.parametrize("model", [*READERS, "ials", "popular"])
@pytest.mark.parametrize("item", [1, 529], ids=["new", "known"])
@pytest.mark.parametrize("vector", [[0.5, 0.25], [0.5] * 5], ids=["short", "long"])
def test_an_update_of_another_width_is_refused(model, item, vector):
    with pytest.raises(pc.PenchantError, match=r"4 numbers.*0\.5, 0\.\d"):
        fitted(model).update(items={"item_id": [item], "vector": [vector]})


def test_one_long_vector_in_a_declared_column_is_the_one_named():
    items = {"item_id": IDS, "vector": [*VECTORS[:-1].tolist(), [9.5] * 5]}
    with pytest.raises(pc.PenchantError, match=r"has to be 4 numbers, and .*9\.5"):
        pc.fit(pc.read(items=items, item_features={"vector": "embedding"}))


@pytest.mark.parametrize("ending", ["csv", "jsonl", "parquet"])
def test_the_command_line(ending, tmp_path, monkeypatch, capsys):
    def write(frame):
        if ending == "csv":
            as_text = pl.Series("vector", map(json.dumps, frame["vector"].to_list()))
            frame.with_columns(as_text).write_csv("items.csv")
        else:
            pc.write(frame, f"items.{ending}")

    def run(line, status=0):
        assert cli.run(line.split()) == status
        out, err = capsys.readouterr()
        return pl.read_csv(io.StringIO(out)) if out else err

    monkeypatch.chdir(tmp_path)
    write(ITEMS)
    run(f"fit --items items.{ending} -o m")
    assert_nearest(run("similar m --item 503 -k 5"), VECTORS[3], but=503)
    assert_nearest(run("similar m -k 5 --features vector=[0.5,2,0.1,0.9]"), np.array([0.5, 2, 0.1, 0.9]))
    write(pl.DataFrame({"item_id": [1], "vector": [[0.5, 0.25]]}))
    assert "4 numbers" in run(f"update m --items items.{ending} -o m", status=2)
    write(pl.DataFrame({"item_id": [1], "vector": [[1, 0, 2, 1]]}))
    run(f"update m --items items.{ending} -o m")
    assert_nearest(run("similar m --item 1 -k 5"), np.array([1, 0, 2, 1]))


@pytest.mark.parametrize("ending", ["csv", "tsv", "json", "jsonl", "parquet"])
def test_a_written_table_reads_back_with_its_vectors(ending, tmp_path):
    pc.write(ITEMS, tmp_path / f"items.{ending}")
    assert_frame_equal(pc.read(items=tmp_path / f"items.{ending}").items, ITEMS)
