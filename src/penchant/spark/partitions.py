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
from pyspark.sql import DataFrame, functions, types

from penchant.data.column_names import OPTIONAL_ROLES, ROLES
from penchant.data.dataset import Dataset
from penchant.data.event_types import EventTypes
from penchant.data.histories import Histories, users_per_visit
from penchant.data.ids import Ids
from penchant.data.outliers import sorted_sample
from penchant.data.read_options import Detected, ReadOptions
from penchant.data.scale import Scale
from penchant.data.sparse import SparseRows
from penchant.errors import NoRowsError, PenchantError, collected_warnings
from penchant.io.event_weights import default_types, has_written_weights, is_implicit, with_types
from penchant.io.log_columns import find_columns
from penchant.io.read import layout_of, read
from penchant.io.sources.table import Table
from penchant.spark.reading import SparkSource, column, trimmed

_ROWS_PER_PARTITION = 20_000_000


def use_own_cores() -> None:
    """Spark runs a task for each core, so a task's kernels take only the cores that it was given."""
    if context := TaskContext.get():
        os.environ["PENCHANT_THREADS"] = str(context.cpus())


@dataclass(frozen=True, eq=False)
class UserBlock:
    """Some users' histories, and after them any anonymous ones."""

    user_ids: Ids
    item_ids: Ids
    histories: Histories
    detected: Detected = field(default_factory=Detected)

    @classmethod
    def of(cls, data: Dataset) -> UserBlock:
        log = data.log
        return cls(log.user_ids, log.item_ids, data.histories, data.provenance.options.detected["log"])

    def within(self, statistics: LogStatistics) -> UserBlock:
        """With the whole log's items and scale."""
        places, events = statistics.item_ids.index(self.item_ids.values), self.histories.events
        if (np.diff(places) > 0).all():
            events = replace(events, columns=places[events.columns], n_columns=len(statistics.item_ids))
            histories = replace(self.histories, events=events, scale=statistics.scale)
        else:  # ids that are all numbers here are text elsewhere, and sort in another order
            rows = replace(self.histories.rows(), items=places[events.columns])
            shape, own = (len(events), len(statistics.item_ids)), self.histories
            histories = Histories.build(rows, shape, statistics.scale, own.event_types, own.ordered)
        histories = histories.with_anonymous_after(len(self.user_ids), statistics.anonymous_weight)
        return UserBlock(self.user_ids, statistics.item_ids, histories)


@dataclass(frozen=True, eq=False)
class LogStatistics:
    """The items, and a sample of the values and the times that holds their extremes."""

    item_ids: Ids
    n_users: int
    n_histories: int
    n_events: int
    n_visitors: int
    n_visits: int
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
        sizes = len(block.user_ids), histories.n_users, len(histories.events.values)
        is_text, total = not block.user_ids.numeric, float(values.sum(dtype=np.float64))
        return cls(
            block.item_ids,
            *sizes,
            *histories.count_visits(len(block.user_ids)),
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
            self.n_histories + other.n_histories,
            self.n_events + other.n_events,
            self.n_visitors + other.n_visitors,
            self.n_visits + other.n_visits,
            self.has_text_users or other.has_text_users,
            sorted_sample(np.append(self.values, other.values)),
            None
            if self.times is None or other.times is None
            else sorted_sample(np.append(self.times, other.times)),
            self.scale,
            self.total + other.total,
            _agreed(self.detected, other.detected),
        )

    @property
    def anonymous_weight(self) -> float:
        return users_per_visit(self.n_visitors, self.n_visits)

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


def _read_partition(frame: Table, options: Mapping[str, Any]) -> Dataset:
    try:
        return read(frame, **options)
    except NoRowsError:
        if options.get("prefer") is None:
            raise
    seen = read(
        frame, **{**options, "prefer": None}
    )  # nobody here meets the rule, and their rows still count
    return replace(seen, log=replace(seen.log, weights=seen.log.values * 0))


def _by_history(log: DataFrame, roles: Mapping[str, str], partitions: int) -> DataFrame:
    """With each user's rows in one partition, and likewise each anonymous history's."""
    owners = list(dict.fromkeys(roles[role] for role in ("user", "session", "basket") if role in roles))
    for name in (*owners, roles["item"]):  # what a column's other cells would decide on one machine
        if isinstance(log.schema[name].dataType, types.StringType):
            log = log.withColumn(name, functions.regexp_replace(trimmed(column(name)), r"^(\d+)\.0$", "$1"))
    if len(owners) == 1:
        return log.repartition(partitions, column(owners[0]))

    def unless_blank(name: str) -> Any:
        is_float = isinstance(log.schema[name].dataType, types.FloatType | types.DoubleType)
        return functions.nullif(column(name).cast("string"), functions.lit("NaN" if is_float else ""))

    return log.repartition(partitions, functions.coalesce(*map(unless_blank, owners)))


def _with_common_types(parts: RDD[Dataset | str], has_weights: bool) -> RDD[UserBlock | str]:
    """Default weights depend on which types a log has, and a partition may lack some."""

    found = parts.map(lambda part: None if isinstance(part, str) else part.log.event_types).collect()
    weights = {
        name: weight for own in found if own for name, weight in zip(own.names, own.weights, strict=True)
    }
    unit = min((own.unit for own in found if own), default=1.0)
    common = replace(EventTypes.of(weights), unit=unit) if has_weights else default_types(weights)
    return parts.map(
        lambda part: (
            part if isinstance(part, str) else UserBlock.of(replace(part, log=with_types(part.log, common)))
        )
    )


def blocks_of(
    source: SparkSource, partitions: int | None, given: ReadOptions
) -> tuple[RDD[UserBlock], LogStatistics, ReadOptions]:
    """Each partition goes through `penchant.read`, so that cells mean what they mean on one machine."""
    if is_implicit(given) and given.rating is None:
        given = replace(given, rating=False)
    separator, reading = source.table.separator, given.given()
    columns = find_columns(source.table, given, source.values)
    found = columns.roles
    options = {**reading, **dict.fromkeys((*ROLES, *OPTIONAL_ROLES), False), **found}
    if "rating" in found:
        options["weight"] = False
    # With no times, the rows' order says which of two ratings is the later, and what a return cancels.
    needs_order = given.ordered or found.keys() & (
        {"session", "basket"} if "time" in found else {"rating", *OPTIONAL_ROLES}
    )
    log, order = source.numbered() if needs_order else (source.rows, [])

    def pack(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        use_own_cores()
        part: Dataset | UserBlock | str
        if not (rows := list(batches)):
            return
        try:
            with collected_warnings():
                frame = pl.DataFrame(pa.Table.from_batches(rows))
                frame = frame.sort(order).drop(order) if order else frame
                data = _read_partition(Table("The table", frame.lazy(), separator=separator), options)
                part = data if "event" in found else UserBlock.of(data)
        except NoRowsError:
            return
        except PenchantError as error:  # as a value, it reaches the caller without Spark's retries
            part = str(error)
        yield pa.record_batch({"block": pa.array([pickle.dumps(part, 5)], pa.binary())})

    cores = log.sparkSession.sparkContext.defaultParallelism
    partitions = partitions or max(cores, source.rows.count() // _ROWS_PER_PARTITION + 1)
    wanted = log.select(*map(column, dict.fromkeys([*found.values(), *columns.others, *order])))
    packed = _by_history(wanted, found, partitions).mapInArrow(pack, "block binary")
    blocks = parts = packed.rdd.map(lambda row: pickle.loads(row[0])).persist(StorageLevel.MEMORY_AND_DISK)
    if "event" in found:
        has_weights = given.event_weights is not None or has_written_weights(source.table, found)
        blocks = _with_common_types(parts, has_weights).persist(StorageLevel.MEMORY_AND_DISK)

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
    if blocks is not parts:
        parts.unpersist()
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
