"""Files as a Spark DataFrame, with the rows that one machine reads from them."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote

import polars as pl
import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession, functions, types

from penchant.errors import PenchantError
from penchant.io.optional_columns import MAX_TYPES, ColumnValues
from penchant.io.parse.numbers import MISSING
from penchant.io.sources import folders
from penchant.io.sources.folders import File
from penchant.io.sources.layout import Hints
from penchant.io.sources.open import find_files, open_files
from penchant.io.sources.table import Table, accept_utc_offsets, require_same_columns

_FILE, _PATH, _ROW = "__penchant_file", "__penchant_path", "__penchant_row"
_STRICT_CSV = {
    "header": "true",
    "escape": '"',
    "multiLine": "true",
    "enforceSchema": "false",  # or a file with its columns in another order would be read by position
    "mode": "FAILFAST",
    "unescapedQuoteHandling": "RAISE_ERROR",
}


def column(name: str) -> Any:
    return functions.col("`" + name.replace("`", "``") + "`")


def trimmed(cell: Any) -> Any:
    return functions.btrim(cell, functions.lit(" \t\r\n\xa0"))


@dataclass(frozen=True, eq=False)
class SparkSource:
    rows: DataFrame
    table: Table
    """Its columns and layout, by which roles are found and cells are read."""
    is_file_scan: bool = False
    """Whether Spark's own reader gives the rows. It takes the largest file first."""

    @classmethod
    def of(
        cls, rows: DataFrame, separator: str | None = None, partitions: tuple[str, ...] = ()
    ) -> SparkSource:
        empty = pl.LazyFrame(schema=dict.fromkeys(rows.columns, pl.String))
        return cls(rows, Table("The DataFrame", empty, separator=separator, partition_columns=partitions))

    def numbered(self) -> tuple[DataFrame, list[str]]:
        """The rows with more columns, which sort them into the source's order, and those columns' names."""
        rows = self.rows.withColumn(_ROW, functions.monotonically_increasing_id())
        if not self.is_file_scan or len(self.rows.inputFiles()) < 2:
            return rows, [_ROW]
        rows = rows.withColumn(_PATH, functions.col("_metadata.file_path"))
        paths = sorted(
            (path for (path,) in rows.select(_PATH).distinct().collect()),
            key=lambda path: unquote(path).split("/"),
        )
        files = rows.sparkSession.createDataFrame(list(enumerate(paths)), f"{_FILE} int, {_PATH} string")
        return rows.join(functions.broadcast(files), _PATH), [_FILE, _ROW]

    def values(self, name: str) -> ColumnValues:
        """Of the whole log, since a partition's would not tell what the column is."""
        nested = (types.ArrayType, types.MapType, types.StructType)
        if name not in self.rows.columns or isinstance(self.rows.schema[name].dataType, nested):
            return ColumnValues(0, 0, 0, pl.Series())
        is_blank = functions.lower(trimmed(column(name).cast("string"))).isin("", *MISSING)
        cells = self.rows.select(functions.when(~is_blank, column(name)).alias("cell"))
        [counts] = cells.agg(
            functions.count("*"), functions.count("cell"), functions.count_distinct("cell")
        ).collect()
        sample = cells.dropna().distinct().limit(MAX_TYPES + 1).toArrow()
        return ColumnValues(counts[0], counts[1], counts[2], pl.DataFrame(sample).to_series())


def open_source(session: SparkSession, name: str, hints: Hints) -> SparkSource:
    """`name` is a URL, or a full path that the executors share."""
    session.conf.set("spark.sql.sources.partitionColumnTypeInference.enabled", "false")  # 007 is not 7
    if "://" in name:
        return _from_url(session, name)
    accept_utc_offsets()
    files = find_files(name)
    if not (files := [file for file in files if not Path(file.name).is_file() or _magic(file)]):
        raise PenchantError(f"{name} is empty.")
    if _magic(files[0]) != b"PAR1":
        return _by_own_reader(session, files, hints)
    table = open_files(name, files, hints)  # which checks that their columns agree
    reader = session.read
    if table.partition_columns:
        roots = [folders.table_root(Path(file.name).parent) for file in files]
        reader = reader.option("basePath", os.path.commonpath(roots))
    patterns = (re.sub(r"[][{}*?]", r"\\\g<0>", file.name) for file in files)
    return SparkSource(reader.parquet(*patterns), table, is_file_scan=True)


def _magic(file: File) -> bytes:
    if not Path(file.name).is_file():
        return b""
    with Path(file.name).open("rb") as opened:
        return opened.read(4)


def _by_own_reader(session: SparkSession, files: list[File], hints: Hints) -> SparkSource:
    """A task for each file. Spark's parser could not split one either, since a cell may hold a line break."""
    first = open_files(files[0].name, files[:1], hints)
    name, columns = (
        first.name,
        [column for column in first.columns if not first.head[column].dtype.is_nested()],
    )
    all_columns = first.columns

    def rows(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        schema = pa.schema([(column, pa.string()) for column in columns])
        for file in (files[number] for batch in batches for number in batch[0].to_pylist()):
            if not (table := open_files(file.name, [file], hints)).columns:
                continue
            require_same_columns(table, name, all_columns)
            own = {column.casefold(): table.column(column).cast(pl.String) for column in table.columns}
            for frame in table.batches(*(own[column.casefold()].alias(column) for column in columns)):
                yield from frame.to_arrow(compat_level=pl.CompatLevel.oldest()).cast(schema).to_batches()

    fields = [types.StructField(column, types.StringType()) for column in columns]
    return SparkSource(
        session.range(len(files), numPartitions=len(files)).mapInArrow(rows, types.StructType(fields)), first
    )


def _from_url(session: SparkSession, url: str) -> SparkSource:
    """Only Spark can reach these files, so its parser reads them, and refuses what is not plain."""
    scheme, _, path = url.partition("://")
    fixed = folders.fixed_part(PurePosixPath(path))
    java: Any = session._jvm
    hadoop_path = java.org.apache.hadoop.fs.Path
    system = hadoop_path(f"{scheme}://{fixed}").getFileSystem(session._jsc.hadoopConfiguration())
    is_file = system.isFile(hadoop_path(f"{scheme}://{fixed}"))
    root = folders.table_root(fixed)
    # Iceberg keeps its files one folder down, in data.
    for folder in [] if is_file else [root, root.parent] if root.name == "data" else [root]:
        folders.refuse_table_format(
            url,
            f"{scheme}://{folder}",
            lambda marker: bool(system.globStatus(hadoop_path(f"{scheme}://{folder / marker}"))),  # noqa: B023
        )
    reader = session.read if is_file else session.read.option("basePath", f"{scheme}://{root}")
    suffixes = PurePosixPath(path.lower()).suffixes
    if separator := "\t" if ".tsv" in suffixes else "," if ".csv" in suffixes else None:
        session.conf.set("spark.sql.csv.parser.columnPruning.enabled", "false")  # to see a row's extra cells
        rows = reader.options(sep=separator, **_STRICT_CSV).csv(url)
    else:
        rows = reader.option("mergeSchema", "true").parquet(url)
    keys = {key for file in rows.inputFiles()[:1] for key in re.findall(r"/([^/=]+)=", file)}
    source = SparkSource.of(rows, separator, tuple(column for column in rows.columns if column in keys))
    return replace(source, is_file_scan=True)
