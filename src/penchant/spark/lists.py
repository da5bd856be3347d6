"""`penchant.spark.recommend`: batch lists as a Spark DataFrame."""

import functools
import secrets
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa
from pyspark import SparkFiles
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.pandas.types import from_arrow_schema

from penchant.data.column_names import candidates
from penchant.engine import model_file
from penchant.engine.recommender import Recommender, load
from penchant.errors import PenchantError, collected_warnings, listed
from penchant.runtime.files import PathLike
from penchant.spark.factors import Factors, as_arrow
from penchant.spark.partitions import use_own_cores
from penchant.spark.reading import column

_USERS_PER_TASK = 500_000


def recommend(
    model: Factors | Recommender | PathLike, users: DataFrame | None = None, k: int = 10, **options: Any
) -> DataFrame:
    """The rows of `Recommender.recommend`, with its options, for every known user or for those in `users`.

    `model` is what `spark.fit` gave, or any recommender or model file, which is sent to each executor.
    """
    if spare := options.keys() & {"history", "features"}:
        raise PenchantError(f"{listed(sorted(spare))} is for one user. Ask a recommender itself.")
    if "histories" in options:
        raise PenchantError("histories is not for Spark. Ask a recommender itself.")
    if users is not None and not isinstance(users, DataFrame):
        raise PenchantError("users takes a Spark DataFrame with a column of user ids.")
    if isinstance(model, Factors):
        if users is not None:
            raise PenchantError("These factors list for every user. Join the result with your users.")
        return model.of_partitions(lambda recommender: recommender.recommend_batches(None, k, **options))
    session = SparkSession.active() if users is None else users.sparkSession
    recommender = model if isinstance(model, Recommender) else load(model)
    known, name = recommender.users["user_id"], _shipped(recommender, session)
    if users is None:
        cores = session.sparkContext.defaultParallelism
        asked = session.range(len(known), numPartitions=max(cores, len(known) // _USERS_PER_TASK))
    else:
        found = users.columns if len(users.columns) == 1 else candidates("user", users.columns)
        if len(found) != 1:
            raise PenchantError(f"Select the one column of user ids among {listed(users.columns)}.")
        asked = users.select(column(found[0])).dropna().distinct()
    is_everyone = users is None
    are_numbers = known.dtype == pl.Int64 and asked.dtypes[0][1] in ("bigint", "int", "smallint")
    typed = pl.col("user_id").cast(pl.Int64 if are_numbers else pl.String)

    def lists(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        use_own_cores()
        mine = _loaded(name)
        for batch in batches:
            ids = pl.Series(batch[0])
            with collected_warnings():  # the driver's dry run gave the same ones
                frames = list(
                    mine.recommend_batches(mine.users["user_id"][ids] if is_everyone else ids, k, **options)
                )
            for frame in frames:
                yield from as_arrow(frame.with_columns(typed)).to_batches()

    trial = as_arrow(recommender.recommend(known.head(1), k, **options).with_columns(typed))
    return asked.mapInArrow(lists, from_arrow_schema(trial.schema, prefer_timestamp_ntz=True))


_kept: list[tempfile.TemporaryDirectory[str]] = []


def _shipped(recommender: Recommender, session: SparkSession) -> str:
    """Executors fetch the file when they first need it, so it stays until this process ends."""
    _kept.append(folder := tempfile.TemporaryDirectory(prefix="penchant-"))
    recommender.save(path := Path(folder.name) / f"{secrets.token_hex(8)}.penchant")
    session.sparkContext.addFile(str(path))
    return path.name


@functools.lru_cache(1)
def _loaded(name: str) -> Recommender:
    """Nothing writes to Spark's own copy, so an executor's Python workers share its pages."""
    with Path(path := SparkFiles.get(name)).open("rb") as copy:
        return Recommender(model_file.load(path, mapped=copy))
