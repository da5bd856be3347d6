"""From a file to a data set with indexed ids."""

import uuid
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl
import xlsxwriter

import penchant as pc
from benchmarks import datasets
from benchmarks.harness import Row, row, run, scratch


def _log(ids: str) -> pl.DataFrame:
    log = pl.read_parquet(datasets.synthetic("ml10m"))
    if ids == "integer":
        return log
    rng = np.random.default_rng(0)
    codes = pl.Series([str(uuid.UUID(bytes=rng.bytes(16))) for _ in range(100_000)])
    return log.with_columns(user_id=codes.gather(log["user_id"]), item_id=codes.gather(log["item_id"]))


def csv_to_data_set() -> Iterator[Row]:
    for ids in ("integer", "UUID"):
        pc.write(_log(ids).iter_slices(1_000_000), path := scratch("log.csv"))
        for contender in ("rectools", "penchant"):
            measured = run(contender, "read", path=path)
            yield row(
                f"ml10m, {ids} ids",
                contender,
                measured,
                "{rows:,} rows, {users:,} × {items:,}".format(**measured),
            )


def _written(log: pl.DataFrame, ending: str) -> Path:
    path = scratch(f"log.{ending}")
    if ending == "dat":
        path.write_text(log.write_csv(include_header=False, separator="\t").replace("\t", "::"))
    elif ending == "xlsx":
        with xlsxwriter.Workbook(path, {"constant_memory": True}) as book:
            sheet = book.add_worksheet()
            for number, cells in enumerate([log.columns, *log.iter_rows()]):
                sheet.write_row(number, 0, cells)
    else:
        pc.write(log.iter_slices(1_000_000), path)
    return path


def scaling() -> Iterator[Row]:
    """A tenth of the rows, then all. Memory is counted above that of reading 1,000 rows."""
    for ids in ("integer", "UUID"):
        whole = _log(ids)
        for ending in ("csv", "csv.gz", "dat", "jsonl", "parquet", "xlsx"):
            log = whole.head(500_000) if ending == "xlsx" else whole  # a sheet holds only a million rows
            idle, small, large = (
                run("penchant", "read", path=_written(log.head(rows), ending), runs=2)
                for rows in (1_000, log.height // 10, log.height)
            )
            scratch(f"log.{ending}").unlink()
            growth = f"{large['seconds'] / small['seconds']:.1f}× the time"
            if large["peak_mb"]:
                much, little = (size["peak_mb"] - idle["peak_mb"] for size in (large, small))
                growth += f", {much / little:.1f}× the memory"
            yield row(f"{ending}, {ids} ids, {log.height:,} rows", "penchant", large, f"{growth} of a tenth")
