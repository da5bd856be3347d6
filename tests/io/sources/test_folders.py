"""Partitioned folders, and tables that have a log of their files."""

import json
import shutil
import struct
import uuid
import zlib
from datetime import datetime

import deltalake
import polars as pl
import pyarrow.dataset
import pytest

import penchant as pc

LOG = pl.DataFrame(
    {"user_id": ["007", "7", "a/b c=%41é", "7", None], "item_id": [1, 2, 3, 4, 5], "shop": list("xxyyx")}
)
ROWS = sorted(LOG.drop_nulls().select("user_id", "item_id").rows())


def rows(source, **options):
    return sorted(pc.read(source, **options).to_frame().rows())


def partitioned(folder, log=LOG, by=("shop", "user_id"), kind="parquet"):
    pyarrow.dataset.write_dataset(
        log.to_arrow(compat_level=pl.CompatLevel.oldest()),
        folder,
        format=kind,
        partitioning=list(by),
        partitioning_flavor="hive",
    )
    return folder


@pytest.mark.parametrize("kind", ["parquet", "csv"])
@pytest.mark.parametrize("pattern", ["", "**/*.{}", "*/*/*", "shop=*", "**"])
def test_a_partitioned_folder_is_read_whole(tmp_path, kind, pattern):
    folder = partitioned(tmp_path / "run=1" / "log", kind=kind)
    part = next(folder.rglob("part-*"))
    (folder / "_SUCCESS").write_text('{"committer": "magic"}')
    (part.parent / f".{part.name}.crc").write_bytes(b"crc\0\1")
    shutil.copytree(folder / "shop=x", folder / "_temporary")
    data = pc.read(folder / pattern.format(kind))
    assert sorted(data.to_frame().rows()) == ROWS
    assert (data.provenance.dropped, data.provenance.unused) == ({"no user": 1}, ("shop",))


def test_partitions_that_polars_wrote_or_that_are_named_one_by_one(tmp_path):
    LOG.write_parquet(tmp_path / "both", partition_by="user_id")
    assert rows(tmp_path / "both") == ROWS
    folder = partitioned(tmp_path / "log")
    assert rows(sorted(folder.rglob("*.parquet"))) == ROWS
    assert rows(folder / "shop=x" / "user_id=007") == [("007", 1)]
    assert rows(folder, prefer="shop=y")[0] == ("007", 1, 0)


def test_a_partition_is_the_time_only_if_it_is_a_date_and_the_files_have_none(tmp_path):
    noon = datetime(2024, 1, 31, 12)
    log = pl.DataFrame({"user": 1, "item": 2, "date": "2024-01-31", "timestamp": noon, "month": 1, "day": 31})
    assert rows(partitioned(tmp_path / "a", log, ["date"])) == [(1, 2, noon)]
    assert rows(partitioned(tmp_path / "b", log.drop("timestamp"), ["date"])) == [
        (1, 2, noon.replace(hour=0))
    ]
    assert rows(partitioned(tmp_path / "c", log.drop("timestamp", "date"), ["month", "day"])) == [(1, 2)]


def test_a_fault_in_a_partition_names_its_file_and_line(tmp_path):
    for shop, text in (("x", "user,item\n1,2\n"), ("y", "user,item\n" + "1,2\n" * 1_500 + "1,2,3\n")):
        (tmp_path / f"shop={shop}").mkdir()
        (tmp_path / f"shop={shop}" / "000000_0").write_text(text)
    with pytest.raises(pc.PenchantError, match=r"shop=y.000000_0, line 1502"):
        pc.read(tmp_path)


def test_rows_in_a_folder_that_is_no_partition_are_not_passed_over(tmp_path):
    (tmp_path / "more").mkdir()
    for name in ("a.parquet", "more/b.parquet"):
        LOG.write_parquet(tmp_path / name)
    with pytest.raises(pc.PenchantError, match="more in it is no partition"):
        pc.read(tmp_path)


def test_only_the_files_that_a_stream_committed_are_read(tmp_path):
    for name in ("part-0.parquet", "part-1.parquet"):
        LOG.write_parquet(tmp_path / name)
    (tmp_path / "_spark_metadata").mkdir()
    (tmp_path / "_spark_metadata" / "0").write_text('v1\n{"path":"file:///a/part-1.parquet","action":"add"}')
    assert rows(tmp_path) == ROWS


@pytest.mark.parametrize("by", [None, ["user_id"]])
def test_a_delta_table_gives_its_live_rows(tmp_path, by):
    deltalake.write_deltalake(tmp_path, LOG.with_columns(item_id=9).cast(LOG.schema), partition_by=by)
    deltalake.write_deltalake(tmp_path, LOG.head(2), mode="overwrite")
    deltalake.DeltaTable(tmp_path).create_checkpoint()
    (tmp_path / "_delta_log" / f"{0:020}.json").unlink()
    deltalake.write_deltalake(tmp_path, LOG.tail(3), mode="append")
    assert rows(tmp_path) == ROWS
    deltalake.DeltaTable(tmp_path).delete("item_id = 2")
    assert rows(tmp_path) == [row for row in ROWS if row[1] != 2]
    with pytest.raises(pc.PenchantError, match="Name the whole table"):
        pc.read(tmp_path / "**" / "*.parquet")


def test_a_later_commit_to_a_delta_table_holds_the_later_rating(tmp_path):
    for rating in (1, 2, 3, 4):
        deltalake.write_deltalake(
            tmp_path, pl.DataFrame({"user": 1, "item": 2, "rating": rating}), mode="append"
        )
    assert rows(tmp_path) == [(1, 2, 4)]


def commit(folder, version, *actions):
    (folder / "_delta_log" / f"{version:020}.json").write_text("\n".join(map(json.dumps, actions)))


def protocol(feature):
    features = {"readerFeatures": [feature], "writerFeatures": [feature]}
    return {"protocol": {"minReaderVersion": 3, "minWriterVersion": 7} | features}


def test_rows_in_a_deletion_vector_are_left_out(tmp_path):
    deltalake.write_deltalake(tmp_path, LOG.drop_nulls())
    first = (tmp_path / "_delta_log" / f"{0:020}.json").read_text().splitlines()
    add = next(action["add"] for action in map(json.loads, first) if "add" in action)
    # The Delta protocol's magic number, and a 64-bit Roaring bitmap with one container that holds row 1.
    bitmap = struct.pack("<IQI", 1681511377, 1, 0) + struct.pack("<IIHHIH", 12346, 1, 0, 0, 16, 1)
    file = tmp_path / f"deletion_vector_{uuid.UUID(int=0)}.bin"
    file.write_bytes(struct.pack(">BI", 1, len(bitmap)) + bitmap + struct.pack(">I", zlib.crc32(bitmap)))
    vector = {"storageType": "u", "pathOrInlineDv": "0" * 20, "offset": 1, "cardinality": 1}
    commit(
        tmp_path,
        1,
        protocol("deletionVectors"),
        {"remove": {"path": add["path"], "dataChange": True}},
        {"add": add | {"deletionVector": vector | {"sizeInBytes": len(bitmap)}}},
    )
    assert rows(tmp_path) == [row for row in ROWS if row[1] != 2]


def test_a_delta_table_that_cannot_be_read_is_a_clear_error(tmp_path):
    (tmp_path / "_delta_log").mkdir()
    with pytest.raises(pc.PenchantError, match="Cannot read"):
        pc.read(tmp_path)
    deltalake.write_deltalake(tmp_path, LOG)
    commit(tmp_path, 1, protocol("columnMapping"))
    with pytest.raises(pc.PenchantError, match="columnMapping"):
        pc.read(tmp_path)


@pytest.mark.parametrize(
    ("marker", "kind"), [("metadata/v1.metadata.json", "Iceberg"), (".hoodie/hoodie.properties", "Hudi")]
)
@pytest.mark.parametrize("inside", ["", "data", "data/shop=x", "**/*.parquet"])
def test_other_table_formats_are_refused(tmp_path, marker, kind, inside):
    partitioned(tmp_path / "data")
    (tmp_path / marker).parent.mkdir()
    (tmp_path / marker).write_text("{}")
    with pytest.raises(pc.PenchantError, match=kind):
        pc.read(tmp_path / inside)
