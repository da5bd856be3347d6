"""Ids in, lists out: the one engine behind the library, the command line and the server."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from penchant import parallel, progress
from penchant.data.histories import Histories
from penchant.data.ids import UNKNOWN, IdList, Ids
from penchant.data.sparse import SparseRows
from penchant.errors import PenchantError, listed
from penchant.files import PathLike
from penchant.models.base import Model, Queries
from penchant.options import Count, checked, public
from penchant.ranking import frames
from penchant.ranking.lists import Lists
from penchant.ranking.queries import History, with_history
from penchant.ranking.ranker import Repeats
from penchant.ranking.rules import allowed_by
from penchant.store import model_file

Columns = str | Sequence[str]

_ROWS_PER_BATCH = 500_000
_QUERIES_PER_BATCH = 50_000


class Recommender:
    """A fitted model, with the ids, histories and item table that it answers from.

    Get one from `penchant.fit` or `penchant.load`. It never changes, so threads may share it.
    """

    def __init__(self, contents: model_file.Contents) -> None:
        self._contents = contents
        self._ranker = contents.ranker
        self._user_ids = Ids(contents.users["user_id"])
        self._item_ids = Ids(contents.items["item_id"])

    def __repr__(self) -> str:
        return (
            f"<Recommender: {self.model.name}, {len(self._user_ids):,} users, {len(self._item_ids):,} items>"
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return Recommender, (self._contents,)

    @property
    def model(self) -> Model:
        """The model and its options."""
        return self._ranker.model

    @property
    def users(self) -> pl.DataFrame:
        """The known users: `user_id` and any attributes."""
        return self._contents.users.clone()

    @property
    def items(self) -> pl.DataFrame:
        """The catalogue: `item_id` and any attributes."""
        return self._contents.items.clone()

    @property
    def repeats(self) -> Repeats:
        """What calls do by default with items that a user already has."""
        return self._contents.repeats

    @property
    def histories(self) -> Histories:
        """Each user's training events, by index."""
        return self._ranker.histories

    @property
    def losses(self) -> list[float]:
        """The objective after each iteration, for models that track it."""
        return list(self._ranker.fitted.training_losses())

    @public
    def recommend(
        self,
        users: IdList | None = None,
        k: int = 10,
        *,
        history: History | None = None,
        only: IdList | None = None,
        exclude: IdList | None = None,
        repeats: Repeats | None = None,
        columns: Columns = (),
    ) -> pl.DataFrame:
        """The best `k` items for each user: `user_id, item_id, rank, score, source`.

        Args:
            users: One id or several. With neither this nor `history`, every known user.
            history: A visitor's items, or `{item: rating or weight}`. With one user, it adds to
                that user's stored history for this call.
            only: List no items but these.
            exclude: List none of these.
            repeats: Whether to "exclude" or "allow" items that the user has, or list "only" those.
                The default is the one given to `fit`.
            columns: Columns of the item table to add, such as a title.
        """
        return frames.stacked(list(self._batches(users, k, history, only, exclude, repeats, columns)))

    @public
    def recommend_batches(
        self,
        users: IdList | None = None,
        k: int = 10,
        *,
        history: History | None = None,
        only: IdList | None = None,
        exclude: IdList | None = None,
        repeats: Repeats | None = None,
        columns: Columns = (),
    ) -> Iterator[pl.DataFrame]:
        """The rows of `recommend` in frames of bounded size, to stream to a file or a database."""
        return self._batches(users, k, history, only, exclude, repeats, columns)

    def _batches(
        self,
        users: IdList | None,
        k: int,
        history: History | None,
        only: IdList | None,
        exclude: IdList | None,
        repeats: Repeats | None,
        columns: Columns,
    ) -> Iterator[pl.DataFrame]:
        k, mode = _length(k, self._item_ids), self._repeats(repeats)
        askers, queries = self._queries(users, history)
        allowed = allowed_by(self._item_ids, only, exclude)
        return self._in_batches(
            askers, k, columns, lambda part: self._ranker.recommend(queries.take(part), k, allowed, mode)
        )

    @public
    def rank(
        self, user: int | str | None, items: IdList, *, history: History | None = None, columns: Columns = ()
    ) -> pl.DataFrame:
        """The caller's own candidates in the user's order, seen or not, as `recommend` lists them.

        Candidates that are not in the catalogue come last, with the source `fallback:unknown`.
        """
        if user is None and history is None:
            raise PenchantError("rank needs a user or a history.")
        askers, queries = self._queries(user, history)
        if len(queries) != 1:
            raise PenchantError(f"rank takes one user, and {len(queries):,} were given.")
        indices, as_asked = self._item_ids.find(items)
        known = np.unique(indices[indices != UNKNOWN])
        candidates = SparseRows(
            np.array([0, len(known)]), known, np.ones(len(known), np.float32), len(self._item_ids)
        )
        ranked = self._item_frame(self._ranker.rank(queries, candidates, len(known)), askers, columns)
        if as_asked is None:
            return ranked
        return frames.with_unknown(ranked, askers, as_asked[np.flatnonzero(indices == UNKNOWN)])

    @public
    def similar(
        self,
        items: IdList,
        k: int = 10,
        *,
        only: IdList | None = None,
        exclude: IdList | None = None,
        columns: Columns = (),
    ) -> pl.DataFrame:
        """The `k` items most like each of `items`: `query_id, item_id, rank, score, source`."""
        k, indices = _length(k, self._item_ids), self._known_items(items)
        allowed = allowed_by(self._item_ids, only, exclude)
        askers = self._item_ids.take(indices, "query_id")
        batches = self._in_batches(
            askers, k, columns, lambda part: self._ranker.similar(indices[part], k, allowed)
        )
        return frames.stacked(list(batches))

    @public
    def audience(
        self,
        items: IdList,
        k: int = 100,
        *,
        only: IdList | None = None,
        exclude: IdList | None = None,
        repeats: Repeats | None = None,
        columns: Columns = (),
    ) -> pl.DataFrame:
        """The `k` users most likely to want each item: `item_id, user_id, rank, score, source`.

        Here `only`, `exclude` and `columns` are about users, and `repeats` about those who have it.
        """
        k, mode, indices = (_length(k, self._user_ids), self._repeats(repeats), self._known_items(items))
        allowed = allowed_by(self._user_ids, only, exclude)
        attributes = frames.attribute_columns(self._contents.users, columns)
        askers = self._item_ids.take(indices, "item_id")
        lists = [self._ranker.audience(item, k, allowed, mode) for item in indices] or [Lists(0, k)]
        return frames.stacked(
            [
                frames.list_frame(one, askers.slice(row, 1), self._user_ids, "user_id", attributes)
                for row, one in enumerate(lists)
            ]
        )

    def predict(self, pairs: Any, **reading: Any) -> pl.DataFrame:
        """A prediction for each pair, in input order: `user_id, item_id, prediction, source`.

        `pairs` is a list of (user, item), a data set, or any table or file that `read` takes, with
        its options `user`, `item` and `encoding`. On ratings a prediction is a rating on their scale;
        on implicit feedback it is the model's score. `BayesianMF` adds `uncertainty`, a standard
        deviation, and uses a time column if there is one.
        """
        from penchant.data.pair_lists import read_pairs

        timed = self.model.reads_times and self.histories.times is not None
        asked_users, asked_items, times = read_pairs(pairs, timed, **reading)
        users, user_column = self._user_ids.column(asked_users, "user_id")
        items, item_column = self._item_ids.column(asked_items, "item_id")
        predictions, sources, fell_back = self._ranker.predict(users, items, times)
        source = frames.source_column(sources, fell_back.astype(np.uint32))
        columns = [user_column, item_column, pl.Series("prediction", predictions.values), source]
        if predictions.uncertainty is not None:
            columns.append(pl.Series("uncertainty", predictions.uncertainty, nan_to_null=True))
        return pl.DataFrame(columns)

    @public
    def history(self, users: IdList, *, columns: Columns = ()) -> pl.DataFrame:
        """The stored events of some users: `user_id, item_id`, a `rating` or `weight`, any `timestamp`."""
        rows, askers = self._user_ids.column(users, "user_id")
        attributes = frames.attribute_columns(self._contents.items, columns)
        return frames.history_frame(self._ranker.histories.take(rows), askers, self._item_ids, attributes)

    def user_vectors(self) -> pl.DataFrame:
        """`user_id, offset, vector`. A score is both offsets plus the product of both vectors."""
        return self._vectors(0, self._user_ids, "user_id")

    def item_vectors(self) -> pl.DataFrame:
        """`item_id, offset, vector`, for the items that the model learnt about."""
        return self._vectors(1, self._item_ids, "item_id")

    def save(self, path: PathLike) -> None:
        """Write one file with all that is needed to answer. An old file stays whole until then."""
        model_file.save(self._contents, path)

    def _vectors(self, side: int, ids: Ids, name: str) -> pl.DataFrame:
        if (vectors := self._ranker.fitted.vectors()) is None:
            raise PenchantError(f"The {self.model.name} model has no vectors. Fit one such as ials or mf.")
        return frames.vector_frame(vectors[side], ids, name)

    def _repeats(self, repeats: Repeats | None) -> Repeats:
        return self._contents.repeats if repeats is None else checked("repeats", repeats, Repeats)

    def _queries(self, users: IdList | None, history: History | None) -> tuple[pl.Series, Queries]:
        """The `user_id` of each query, and the queries."""
        stored = self._ranker.histories
        if users is not None:
            rows, askers = self._user_ids.column(users, "user_id")
        elif history is None:
            rows, askers = np.arange(stored.n_users, dtype=np.int32), self._user_ids.values
        else:
            rows, askers = np.array([UNKNOWN], np.int32), frames.blanks(self._user_ids.values, 1)
        if history is None:
            return askers, Queries(stored, rows, stored=True)
        if len(rows) != 1:
            raise PenchantError(f"A history belongs to one user, and {len(rows):,} were given.")
        return askers, with_history(stored, rows[0], history, self._item_ids)

    def _known_items(self, items: IdList) -> NDArray[np.int32]:
        indices, as_asked = self._item_ids.find(items)
        if as_asked is not None:
            unknown = as_asked[np.flatnonzero(indices == UNKNOWN)].to_list()
            raise PenchantError(
                f"The catalogue has no item {listed(unknown, 5)}. Its ids look like "
                f"{listed(self._item_ids.values.head(3).to_list())}."
            )
        return indices

    def _item_frame(self, lists: Lists, askers: pl.Series, columns: Columns) -> pl.DataFrame:
        attributes = (
            frames.attribute_columns(self._contents.items, columns)
            if columns is not None and len(columns)
            else []
        )
        return frames.list_frame(lists, askers, self._item_ids, "item_id", attributes)

    def _in_batches(
        self, askers: pl.Series, k: int, columns: Columns, lists_of: Callable[[slice], Lists]
    ) -> Iterator[pl.DataFrame]:
        size = min(_QUERIES_PER_BATCH, _ROWS_PER_BATCH // k + 1)
        if len(askers) <= size:
            yield self._item_frame(lists_of(slice(None)), askers, columns)
            return
        with progress.task("Ranking", len(askers)) as advance:
            for start, stop in parallel.spans(len(askers), size):
                yield self._item_frame(lists_of(slice(start, stop)), askers[start:stop], columns)
                advance(stop - start)


def _length(k: int, ids: Ids) -> int:
    """The length of a list: `k`, or everything if there is less than that."""
    return min(k if type(k) is int and k > 0 else checked("k", k, Count), len(ids))


@public
def load(path: PathLike) -> Recommender:
    """Open a model file. It is checked, and its arrays are mapped rather than copied."""
    return Recommender(model_file.load(path))
