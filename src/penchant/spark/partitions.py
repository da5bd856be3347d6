"""A Spark log as one block of histories for each partition of users, and what all blocks share."""

import os
import pickle
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
from pyspark import RDD, StorageLevel, TaskContext
from pyspark.sql import functions, types

from penchant.data.column_names import ROLES
from penchant.data.histories import Histories
from penchant.data.ids import Ids
from penchant.data.outliers import sorted_sample
from penchant.data.read_options import Detected, ReadOptions
from penchant.data.scale import Scale
from penchant.data.sparse import SparseRows
from penchant.errors import NoRowsError, PenchantError, collected_warnings
from penchant.io.event_weights import is_implicit
from penchant.io.id_cells import IdCells
from penchant.io.log_columns import find_columns
from penchant.io.read import layout_of, read
from penchant.io.sources.table import Table
from penchant.spark.reading import SparkSource

_ROWS_PER_PARTITION = 20_000_000
_ROW = "__penchant_row"


def use_own_cores() -> None:
    """Spark runs a task for each core, so a task's kernels take only the cores that it was given."""
    if context := TaskContext.get():
        os.environ["PENCHANT_THREADS"] = str(context.cpus())


def column(name: str) -> Any:
    return functions.col("`" + name.replace("`", "``") + "`")


@dataclass(frozen=True, eq=False)
class UserBlock:
    user_ids: Ids
    item_ids: Ids
    histories: Histories
    detected: Detected = field(default_factory=Detected)

    def within(self, statistics: LogStatistics) -> UserBlock:
        """With the whole log's items and scale."""
        places, events = statistics.item_ids.index(self.item_ids.values), self.histories.events
        if (np.diff(places) > 0).all():
            events = replace(events, columns=places[events.columns], n_columns=len(statistics.item_ids))
            histories = replace(self.histories, events=events, scale=statistics.scale)
        else:  # ids that are all numbers here are text elsewhere, and sort in another order
            rows = replace(self.histories.rows(), items=places[events.columns])
            histories = Histories.build(rows, (len(events), len(statistics.item_ids)), statistics.scale)
        return UserBlock(self.user_ids, statistics.item_ids, histories)


@dataclass(frozen=True, eq=False)
class LogStatistics:
    """The items, and a sample of the values and the times that holds their extremes."""

    item_ids: Ids
    n_users: int
    n_events: int
    has_text_users: bool
    values: np.ndarray
    times: np.ndarray | None
    scale: Scale | None
    total: float
    """Of all the values."""
    detected: Detected

    @classmethod
    def of(cls, block: UserBlock) -> LogStatistics:
        histories = block.histories
        values = histories.events.values if histories.scale else histories.likes.values
        times = None if histories.times is None else sorted_sample(histories.times)
        sizes = histories.n_users, len(histories.events.values)
        is_text, total = not block.user_ids.numeric, float(values.sum(dtype=np.float64))
        return cls(
            block.item_ids,
            *sizes,
            is_text,
            sorted_sample(values),
            times,
            histories.scale,
            total,
            block.detected,
        )

    def __add__(self, other: LogStatistics) -> LogStatistics:
        if (self.times is None) != (other.times is None) or (self.scale is None) != (other.scale is None):
            raise PenchantError("The time or rating column is blank for whole groups of users. Leave it out.")
        return LogStatistics(
            self.item_ids.joined(other.item_ids),
            self.n_users + other.n_users,
            self.n_events + other.n_events,
            self.has_text_users or other.has_text_users,
            sorted_sample(np.append(self.values, other.values)),
            None
            if self.times is None or other.times is None
            else sorted_sample(np.append(self.times, other.times)),
            self.scale,
            self.total + other.total,
            _agreed(self.detected, other.detected),
        )

    def as_histories(self) -> Histories:
        """Synthetic histories that give the same default settings as the whole log."""
        count = max(len(self.values), 0 if self.times is None else len(self.times))
        events = SparseRows.identity(count).with_values(np.resize(self.values, count))
        return Histories(
            events, self.scale, times=None if self.times is None else np.resize(self.times, count)
        )


def _agreed(one: Detected, other: Detected) -> Detected:
    """Each partition sees only its own cells, and all must read them the same way."""
    for name, option in (("day_first", "day_first"), ("decimal", "decimal"), ("epoch_unit", "time_format")):
        if len(values := {getattr(one, name), getattr(other, name)} - {None}) > 1:
            raise PenchantError(
                "Groups of users differ in how their numbers or times seem to be written. Say how with "
                f"--{option.replace('_', '-')} ({option}= in Python)."
            )
        if values:
            one = replace(one, **{name: values.pop()})
    return replace(one, year=max(filter(None, (one.year, other.year)), default=None))


def _block(frame: Table, options: Mapping[str, Any]) -> UserBlock:
    try:
        data = read(frame, **options)
        return UserBlock(
            data.log.user_ids, data.log.item_ids, data.histories, data.provenance.options.detected["log"]
        )
    except NoRowsError:
        if options.get("prefer") is None:
            raise
    seen = _block(
        frame, {**options, "prefer": None}
    )  # nobody here meets the rule, and their rows still count
    events = seen.histories.events
    return replace(seen, histories=replace(seen.histories, events=events.with_values(events.values * 0)))


def blocks_of(
    source: SparkSource, partitions: int | None, given: ReadOptions
) -> tuple[RDD[UserBlock], LogStatistics, ReadOptions]:
    """Each partition goes through `penchant.read`, so that cells mean what they mean on one machine."""
    if is_implicit(given) and given.rating is None:
        given = replace(given, rating=False)
    log, separator, reading = source.rows, source.table.separator, given.given()
    columns = find_columns(
        source.table,
        replace(
            given, session=False, basket=False, event=given.event or (None if given.event_weights else False)
        ),
        IdCells(source.table).values,
    )
    found, used = columns.roles, columns.others
    options = {**reading, **dict.fromkeys((*ROLES, "session", "basket", "event"), False), **found}
    # With no times, the later of two ratings is the one in the later row.
    order = [_ROW] if "rating" in found and "time" not in found else []
    if "rating" in found:
        options["weight"] = False

    def pack(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        use_own_cores()
        block: UserBlock | str
        if not (rows := list(batches)):
            return
        try:
            with collected_warnings():
                frame = pl.DataFrame(pa.Table.from_batches(rows))
                frame = frame.sort(order).drop(order) if order else frame
                block = _block(Table("The table", frame.lazy(), separator=separator), options)
        except NoRowsError:
            return
        except PenchantError as error:  # as a value, it reaches the caller without Spark's retries
            block = str(error)
        yield pa.record_batch({"block": pa.array([pickle.dumps(block, 5)], pa.binary())})

    for name in (found["user"], found["item"]):  # what a column's other cells would decide on one machine
        if isinstance(log.schema[name].dataType, types.StringType):
            log = log.withColumn(
                name,
                functions.regexp_replace(
                    functions.btrim(column(name), functions.lit(" \t\r\n\xa0")), r"^(\d+)\.0$", "$1"
                ),
            )
    cores = log.sparkSession.sparkContext.defaultParallelism
    partitions = partitions or max(cores, log.count() // _ROWS_PER_PARTITION + 1)
    if order:
        log = log.withColumn(_ROW, functions.monotonically_increasing_id())
    wanted = log.select(*map(column, dict.fromkeys([*found.values(), *used, *order]))).repartition(
        partitions, column(found["user"])
    )
    blocks = wanted.mapInArrow(pack, "block binary").rdd.map(lambda row: pickle.loads(row[0]))
    blocks.persist(StorageLevel.MEMORY_AND_DISK)

    def add(
        total: LogStatistics | str | None, part: LogStatistics | str | None
    ) -> LogStatistics | str | None:
        if total is None or part is None or isinstance(total, str) or isinstance(part, str):
            return part if total is None or isinstance(part, str) else total
        try:
            return total + part
        except PenchantError as error:
            return str(error)

    statistics = blocks.map(
        lambda block: block if isinstance(block, str) else LogStatistics.of(block)
    ).treeAggregate(None, add, add)
    if isinstance(statistics, LogStatistics) and not len(statistics.values):
        statistics = "No row counts as a like. Check the weights, and any rule."
    if not isinstance(statistics, LogStatistics):
        blocks.unpersist()
        raise PenchantError(statistics or f"The DataFrame has no usable rows. Check the columns {found}.")
    scale = statistics.scale and Scale.of(
        statistics.values, reading.get("liked"), statistics.total / statistics.n_events
    )
    detected = replace(
        layout_of(source.table, statistics.detected), decimal=statistics.detected.decimal, roles=found
    )
    return blocks, replace(statistics, scale=scale), replace(given, detected={"log": detected})
