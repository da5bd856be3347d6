"""`penchant.spark.fit`, and the model that it leaves on the cluster."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
from numpy.typing import NDArray
from pyspark import RDD, StorageLevel
from pyspark.sql import DataFrame
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema

from penchant.data.attributes.tables import aligned
from penchant.data.column_names import OPTIONAL_ROLES, ROLES
from penchant.data.event_columns import Arrays, EventRows
from penchant.data.histories import Histories
from penchant.data.ids import Ids
from penchant.data.read_options import ReadOptions
from penchant.data.sparse import Size, SparseRows
from penchant.engine import frames
from penchant.engine.artifact import ModelArtifact
from penchant.engine.recommender import Recommender
from penchant.errors import PenchantError, byte_size, no_such, quoted
from penchant.io.read import read
from penchant.models import ImplicitALS, MatrixFactorization, ModelLike, as_model
from penchant.models.baselines.popular import PopularFit
from penchant.models.factor_fit import FactorFit
from penchant.models.weighting import EventWeighting
from penchant.ranking.fallback import Fallback
from penchant.ranking.ranker import Ranker
from penchant.runtime import memory
from penchant.runtime.files import PathLike
from penchant.runtime.options import Count, Repeats, Seed, checked
from penchant.scoring.dense import Vectors
from penchant.spark import alternating
from penchant.spark.objectives import ExplicitObjective, ImplicitObjective, rows_of
from penchant.spark.partitions import LogStatistics, UserBlock, blocks_of, use_own_cores
from penchant.spark.reading import SparkSource

_MAX_ITEM_CELLS = 500_000_000
_TABLES = ("items", "table_encoding", "item_features")
READING = (
    *ROLES,
    *OPTIONAL_ROLES,
    "ordered",
    "day_first",
    "time_format",
    "decimal",
    "liked",
    "prefer",
    "event_weights",
    *_TABLES,
)


def fit(
    log: DataFrame | SparkSource,
    model: ModelLike = "ials",
    *,
    repeats: Repeats = "exclude",
    seed: int = 0,
    partitions: int | None = None,
    **reading: Any,
) -> Factors:
    """Fit `ials` or `mf` to a Spark DataFrame, whose rows stay on the cluster.

    Args:
        partitions: How many groups of users. The default is one a core, of up to 20 million rows each.
        reading: Those options of `penchant.read` that name columns, say what cells mean, or give `items`.
    """
    chosen, repeats, seed = as_model(model), checked("repeats", repeats, Repeats), checked("seed", seed, Seed)
    if not isinstance(log, DataFrame | SparkSource):
        raise PenchantError(f"spark.fit takes a Spark DataFrame, and not {quoted(log)}.")
    if (
        not isinstance(chosen, ImplicitALS | MatrixFactorization)
        or chosen.uses_features
        or (getattr(chosen, "solver", "als") != "als")
    ):
        raise PenchantError(f"Spark fits ials, and mf with its als solver, but not {chosen.label()}.")
    for name in reading.keys() - set(READING):
        raise no_such("option", name, ("repeats", "seed", "partitions", *READING), owner="spark.fit")
    tables = {name: reading.pop(name, None) for name in _TABLES}
    described = None if tables["items"] is None else read(None, item=reading.get("item"), **tables)
    source = log if isinstance(log, SparkSource) else SparkSource.of(log)
    partitions = checked("partitions", partitions, Count | None)
    raw, statistics, options = blocks_of(source, partitions, ReadOptions.of(reading))
    if chosen.needs_ratings and statistics.scale is None:
        raise PenchantError("mf needs ratings, and the data has none. Name their column, or fit ials.")
    if described is not None:
        statistics = replace(statistics, item_ids=statistics.item_ids.joined(described.log.item_ids))
    if len(statistics.item_ids) * chosen.factors > _MAX_ITEM_CELLS:
        raise PenchantError(
            f"Spark passes the item vectors whole, so items × factors may be up to {_MAX_ITEM_CELLS:,}. "
            f"There are {len(statistics.item_ids):,} items: use fewer factors, or drop rare items."
        )
    shared = raw.context.broadcast(statistics)
    blocks = raw.map(lambda block: block.within(shared.value))
    fitted, fallback, counts = _fitted(blocks, statistics, chosen, seed)

    nobody = Histories(SparseRows.empty(0, len(counts)), statistics.scale)
    users = pl.DataFrame(schema={"user_id": pl.String if statistics.has_text_users else pl.Int64})
    items = aligned(None if described is None else described.items, statistics.item_ids, "item_id")
    kinds = {} if described is None else described.kinds("item")
    if described is not None:
        options = replace(
            options, item_features=tables["item_features"], table_encoding=tables["table_encoding"]
        )
    learnt = (kinds, None, None, options, counts == 0)
    artifact = ModelArtifact(Ranker(chosen, fitted, fallback, nobody), users, items, repeats, seed, *learnt)
    return Factors(blocks, artifact, statistics, source.rows.sparkSession)


def _fitted(
    blocks: RDD[UserBlock], statistics: LogStatistics, model: ImplicitALS | MatrixFactorization, seed: int
) -> tuple[FactorFit, Fallback, np.ndarray]:
    """With no users. Also how many users each item learnt from."""
    sample = statistics.as_histories()
    event_weighting = model.event_weighting(sample) if isinstance(model, ImplicitALS) else None
    trend = EventWeighting.of(sample, "binary", "auto")

    def both_ways(block: UserBlock) -> tuple[SparseRows, SparseRows]:
        return (by_user := rows_of(block.histories, event_weighting)), by_user.transposed()

    def measure(block: UserBlock) -> alternating.Sums:
        part = rows_of(block.histories, event_weighting)
        sums = part.values.sum(dtype=float), np.einsum("i,i", part.values, part.values, dtype=float)
        lengths = np.count_nonzero(part.row_counts), [part.row_counts.max()]
        return part.column_counts, trend.likes(block.histories).column_sums(), *sums, *lengths

    counts, likes, total, squares, users, longest = alternating.summed(blocks, measure)
    size = Size.of_counts(int(users), int(max(longest)), counts, float(total))
    objective: ImplicitObjective | ExplicitObjective
    if isinstance(model, MatrixFactorization):
        mean = size.mean if model.biases else 0.0
        unit = max(float(squares) / size.entries - mean**2, 0) ** 0.5 or 1.0
        objective, iterations = ExplicitObjective(model, mean, unit, size), model.passes
    else:
        assert event_weighting is not None
        objective, iterations = ImplicitObjective(model, event_weighting, size), model.iterations
    rows = blocks.map(both_ways).persist(StorageLevel.MEMORY_AND_DISK)
    try:
        items, sizes = alternating.item_vectors(rows, objective, counts, iterations, seed)
    finally:
        rows.unpersist()
    popular = PopularFit(Vectors.of(offsets=likes / statistics.n_histories), 0.0, 0.0)
    return (
        objective.without_users(items, sizes, counts > 0),
        Fallback(popular, statistics.times is not None, None),
        counts,
    )


def _with_users(artifact: ModelArtifact, user_ids: pl.Series, histories: Histories) -> ModelArtifact:
    fitted: Any = artifact.ranker.fitted
    ranker = replace(
        artifact.ranker, fitted=replace(fitted, users=fitted.fold_in(histories)), histories=histories
    )
    return replace(artifact, ranker=ranker, users=user_ids.to_frame("user_id"))


def _joined(blocks: list[UserBlock], order: NDArray[np.int32]) -> Histories:
    """The users' histories in that order, then the anonymous ones by key. It empties `blocks`."""
    is_user = np.concatenate([np.arange(block.histories.n_users) < len(block.user_ids) for block in blocks])
    columns: Arrays = {
        name: np.concatenate([getattr(block.histories, name) for block in blocks])
        for name in blocks[0].histories.optional_columns()
    }
    events = functools.reduce(SparseRows.above, [block.histories.events for block in blocks])
    histories = replace(blocks[0].histories, events=events, **columns)
    blocks.clear()
    if is_user.all():
        return histories.take(order)
    # A session is in two partitions if its rows spell "no user" in two ways.
    keys, places = np.unique(histories.history_keys(events.row_start[:-1][~is_user]), return_inverse=True)
    new_rows = np.empty(len(is_user), np.int32)
    new_rows[is_user], new_rows[~is_user] = order.argsort(), len(order) + places
    rows = histories.rows()
    joined = histories.rebuilt(replace(rows, users=new_rows[rows.users]), len(order) + len(keys))
    return joined.with_anonymous_after(len(order))


def _own_recommender(artifact: ModelArtifact, block: UserBlock) -> Recommender:
    use_own_cores()
    ids = block.user_ids.values.cast(artifact.users["user_id"].dtype)
    order = ids.arg_sort().to_numpy().astype(np.int32)
    return Recommender(_with_users(artifact, ids[order], block.histories.take(order)))


def _user_vectors(recommender: Recommender) -> Iterator[pl.DataFrame]:
    vectors = recommender.user_vectors()
    return (vectors.slice(start, 100_000) for start in range(0, vectors.height + 1, 100_000))


def as_arrow(frame: pl.DataFrame) -> pa.Table:
    """In types that Spark has."""
    plain = frame.with_columns(
        pl.col(pl.Datetime).dt.cast_time_unit("us"),
        pl.selectors.unsigned_integer().cast(pl.Int64),
        *(pl.col(name).arr.to_list() for name, kind in frame.schema.items() if kind == pl.Array),
    )
    table = plain.to_arrow(compat_level=pl.CompatLevel.oldest())
    return table.cast(
        to_arrow_schema(from_arrow_schema(table.schema, prefer_timestamp_ntz=True), timezone="UTC")
    )


@dataclass(frozen=True, eq=False)
class Factors:
    """A fitted model whose item vectors are on the driver, and whose users stay in their partitions."""

    _blocks: RDD[UserBlock]
    _artifact: ModelArtifact
    _survey: LogStatistics
    _session: Any

    def __repr__(self) -> str:
        sizes = f"{self._survey.n_users:,} users, {len(self._survey.item_ids):,} items"
        return f"<Factors: {self._artifact.ranker.model.name}, {sizes}>"

    def of_partitions(self, ask: Callable[[Recommender], Iterator[pl.DataFrame]]) -> DataFrame:
        """What `ask` gives for a recommender of each partition's users. It is tried on the driver first."""
        artifact, n_items = self._artifact, len(self._survey.item_ids)
        one = np.zeros(1, np.int32)
        times = None if self._survey.times is None else self._survey.times[:1]
        event = EventRows(one, one, weights=self._survey.values[-1:], times=times)
        histories = Histories.build(event, (1, n_items), self._survey.scale)
        trial = _own_recommender(artifact, UserBlock(Ids(pl.Series([0])), self._survey.item_ids, histories))
        schema, shared = as_arrow(next(ask(trial))).schema, self._blocks.context.broadcast(artifact)

        def pack(block: UserBlock) -> Iterator[tuple[bytes]]:
            for frame in ask(_own_recommender(shared.value, block)) if len(block.user_ids) else ():
                yield (frame.write_ipc_stream(None).getvalue(),)

        def unpack(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            for cell in (cell for batch in batches for cell in batch[0]):
                yield from as_arrow(pl.read_ipc_stream(cell.as_py())).to_batches()

        packed = self._session.createDataFrame(self._blocks.flatMap(pack), "frame binary")
        return packed.mapInArrow(unpack, from_arrow_schema(schema, prefer_timestamp_ntz=True))

    def user_vectors(self) -> DataFrame:
        """`user_id, offset, vector`."""
        return self.of_partitions(_user_vectors)

    def item_vectors(self) -> DataFrame:
        """`item_id, offset, vector`."""
        fitted: Any = self._artifact.ranker.fitted
        return self._session.createDataFrame(
            as_arrow(frames.vector_frame(fitted.items, self._survey.item_ids, "item_id"))
        )

    def write_parquet(self, folder: PathLike) -> None:
        """Write both sets of vectors, as `users` and `items` in a new folder."""
        self.item_vectors().write.parquet(f"{folder}/items")
        self.user_vectors().write.parquet(f"{folder}/users")

    def to_recommender(self) -> Recommender:
        """An ordinary recommender. It holds every history, so this alone brings them to the driver."""
        statistics, fitted = self._survey, self._artifact.ranker.fitted
        assert isinstance(fitted, FactorFit)
        needed = 48 * statistics.n_events + 12 * statistics.n_histories * fitted.items.width
        if needed > (free := memory.available_bytes()):
            raise PenchantError(
                f"A model file needs about {byte_size(needed)} of memory, and {byte_size(free)} is free. "
                "Write the factors as Parquet, and make lists on Spark."
            )
        blocks, kind = list(self._blocks.toLocalIterator()), self._artifact.users["user_id"].dtype
        ids = pl.concat([block.user_ids.values.cast(kind) for block in blocks])
        order = ids.arg_sort().to_numpy().astype(np.int32)
        artifact = _with_users(self._artifact, ids[order], histories := _joined(blocks, order))
        return Recommender(
            replace(artifact, ranker=replace(artifact.ranker, fallback=Fallback.fit(histories)))
        )

    def save(self, path: PathLike) -> None:
        """Write an ordinary model file, if that fits on the driver."""
        self.to_recommender().save(path)
