"""Ids in, lists out: the one engine behind the library, the command line and the server."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

import polars as pl

from penchant.data.column_names import Column
from penchant.data.histories import Histories
from penchant.data.ids import IdList, Ids
from penchant.engine import frames, item_queries, model_file, predicting, recipes, recommending
from penchant.engine.artifact import ModelArtifact
from penchant.engine.core import Engine
from penchant.engine.indexing import advice, indexed
from penchant.engine.recommending import Recommendation
from penchant.engine.request import AudienceRequest, ListRequest, RecommendRequest, SimilarRequest
from penchant.errors import PenchantError, listed, no_such
from penchant.models.base import Model
from penchant.ranking.filters import MaxPer, Where, find_and_report
from penchant.ranking.queries import History
from penchant.runtime.files import PathLike
from penchant.runtime.options import Repeats, Task, checked, public
lazy from penchant.data.dataset import Dataset
lazy from penchant.engine.updating import updated
lazy from penchant.io.additions import read_addition, require_read_alike
lazy from penchant.io.impressions import read_impressions

Columns = str | Sequence[str]
Described = Mapping[str, Any]


class Recommender:
    """A fitted model, with the ids, histories and item table that it answers from.

    Get one from `penchant.fit` or `penchant.load`. It never changes, so threads may share it.
    """

    def __init__(self, artifact: ModelArtifact | Engine) -> None:
        self._engine = engine = artifact if isinstance(artifact, Engine) else Engine(artifact)
        self._artifact, self._ranker = engine.artifact, engine.artifact.ranker
        self._user_ids, self._item_ids = engine.user_ids, engine.item_ids

    def __repr__(self) -> str:
        return (
            f"<Recommender: {self.model.name}, {len(self._user_ids):,} users, {len(self._item_ids):,} items>"
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return Recommender, (self._artifact,)

    @property
    def model(self) -> Model:
        """The model and its options."""
        return self._ranker.model

    @property
    def users(self) -> pl.DataFrame:
        """The known users: `user_id` and any attributes."""
        return self._artifact.users.clone()

    @property
    def items(self) -> pl.DataFrame:
        """The catalogue: `item_id` and any attributes."""
        return self._artifact.items.clone()

    @property
    def repeats(self) -> Repeats:
        """What calls do by default with items that a user already has."""
        return self._artifact.repeats

    @property
    def task(self) -> Task:
        """What it was fitted for, and what calls ask for by default: "period" or "next"."""
        return self._artifact.task

    @property
    def histories(self) -> Histories:
        """Each user's training events, by index."""
        return self._ranker.histories

    @property
    def leaderboard(self) -> pl.DataFrame | None:
        """If a search chose the model, its trials: `model, metric, score, seconds, status`."""
        return None if self._artifact.leaderboard is None else self._artifact.leaderboard.clone()

    @property
    def verdict(self) -> str | None:
        """If a search chose the model, what it chose and how that did."""
        return self._artifact.verdict

    @property
    def recipe(self) -> dict[str, Any]:
        """The model, and how it was read, seeded and indexed, which `fit` takes to fit with no search."""
        return recipes.recipe_of(self._artifact)

    def save_recipe(self, path: PathLike) -> None:
        """As JSON, with each list of numbers on one line."""
        recipes.save(self.recipe, path)

    @property
    def index(self) -> dict[str, float] | None:
        """Under approximate search, the share of the exact top ten that `recommend` and `similar` found."""
        lists, similar = self._ranker.index, self._ranker.similar_index
        return {"recall": lists.recall, "similar_recall": similar.recall} if lists and similar else None

    @property
    def index_advice(self) -> str | None:
        """What approximate search would speed up, if this catalogue is large enough to gain."""
        return advice(self._ranker, self.repeats)

    @public
    def with_index(self, index: Literal["ann", "exact"], recall: float = 0.95) -> Recommender:
        """A new recommender that searches approximately, calibrated to this recall, or exactly."""
        ranker = replace(self._ranker, index=None, similar_index=None)
        if checked("index", index, Literal["ann", "exact"]) == "ann":
            ranker = indexed(ranker, recall, self.repeats, self._artifact.seed)
        return Recommender(replace(self._artifact, ranker=ranker))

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
        histories: Any = None,
        task: Task | None = None,
        features: Described | None = None,
        only: IdList | None = None,
        exclude: IdList | None = None,
        repeats: Repeats | None = None,
        where: Where | None = None,
        max_per: MaxPer | None = None,
        diversity: float = 0,
        novelty: float = 0,
        explore: float = 0,
        seed: int | None = None,
        explain: bool = False,
        columns: Columns = (),
    ) -> pl.DataFrame:
        """The best `k` items for each user: `user_id, item_id, rank, score, source`.

        Args:
            users: One id or several. With none, and no `history` or `histories`, every known user.
            history: A visitor's items, oldest first, or `{item: rating or weight}`, which has no order.
                With one user, it follows that user's stored history for this call.
            histories: Many histories at once: a data set, or a table or file that `read` takes, with
                `user_id, item_id` and any other columns of a log. Times give the order, or else the rows
                do. Each id gets a list, as with `history`, in order of first appearance.
            task: "next" asks for the very next item, and makes any model follow the latest events.
                "period" asks for the coming days. The default is the task that it was fitted for.
            features: A visitor's attributes, such as `{"age": 30}`, for a model that reads them.
            only: List no items but these.
            exclude: List none of these.
            repeats: Whether to "exclude" or "allow" items that the user has, or list "only" those.
                The default is the one given to `fit`.
            where: Conditions on the item table that must all hold: `["in_stock", "price<20"]`.
            max_per: The most items of a list that may share a value: `{"brand": 2}`.
            diversity: From 0 to 1, how much a list avoids items that are alike.
            novelty: From 0 to 1, how much it avoids items that everybody is offered.
            explore: The share of its places that try little-known items; see `observe`.
            seed: Makes exploration repeatable.
            explain: Add `because`, the largest contributions to the score, and `reason`, a sentence.
            columns: Columns of the item table to add, such as a title.
        """
        return Recommendation.of(self._engine, users, RecommendRequest.of(locals()), None, histories).frame()

    def recommend_batches(
        self, users: IdList | None = None, k: int = 10, *, histories: Any = None, **options: Any
    ) -> Iterator[pl.DataFrame]:
        """The rows of `recommend`, with its options, in frames of bounded size to stream to a file."""
        for name in options.keys() - RecommendRequest.__struct_fields__:
            raise no_such(
                "option", name, (*RecommendRequest.__struct_fields__, "histories"), owner="recommend"
            )
        request = RecommendRequest(k=k, **options)
        return Recommendation.of(self._engine, users, request, None, histories).batches()

    @public
    def rank(
        self,
        user: int | str | None,
        items: IdList,
        *,
        history: History | None = None,
        task: Task | None = None,
        columns: Columns = (),
    ) -> pl.DataFrame:
        """The caller's own candidates in the user's order, seen or not, as `recommend` lists them.

        Candidates that are not in the catalogue come last, with the source `fallback:unknown`.
        """
        return recommending.rank(self._engine, user, items, history, task, columns)

    @public
    def similar(
        self,
        items: IdList | None = None,
        k: int = 10,
        *,
        features: Described | None = None,
        only: IdList | None = None,
        exclude: IdList | None = None,
        where: Where | None = None,
        max_per: MaxPer | None = None,
        diversity: float = 0,
        novelty: float = 0,
        columns: Columns = (),
    ) -> pl.DataFrame:
        """The `k` items most like each of `items`: `query_id, item_id, rank, score, source`.

        In place of `items`, `features` describes an item that is in no table: `{"title": "blue teacup"}`.
        """
        return item_queries.similar(self._engine, items, SimilarRequest.of(locals()))

    @public
    def starters(
        self,
        k: int = 10,
        *,
        only: IdList | None = None,
        exclude: IdList | None = None,
        where: Where | None = None,
        columns: Columns = (),
    ) -> pl.DataFrame:
        """Items to ask a newcomer about: well known, and each liked by different people."""
        return item_queries.starters(self._engine, ListRequest.of(locals()))

    @public
    def audience(
        self,
        items: IdList,
        k: int = 100,
        *,
        only: IdList | None = None,
        exclude: IdList | None = None,
        repeats: Repeats | None = None,
        where: Where | None = None,
        columns: Columns = (),
    ) -> pl.DataFrame:
        """The `k` users most likely to want each item: `item_id, user_id, rank, score, source`.

        Here `only`, `exclude`, `where` and `columns` are about users, and `repeats` about those who have it.
        """
        return item_queries.audience(self._engine, items, AudienceRequest.of(locals()))

    def predict(self, pairs: Any, **reading: Any) -> pl.DataFrame:
        """A prediction for each pair, in input order: `user_id, item_id, prediction, source`.

        `pairs` is a list of (user, item), a data set, or any table or file that `read` takes, with
        its options `user`, `item` and `encoding`. On ratings a prediction is a rating on their scale;
        on implicit feedback it is the model's score. `BayesianMF` adds `uncertainty`, a standard
        deviation, and uses a time column if there is one.
        """
        return predicting.predict(self._engine, pairs, reading)

    @public
    def history(self, users: IdList, *, columns: Columns = ()) -> pl.DataFrame:
        """The stored events of some users: `user_id, item_id`, a `rating` or `weight`, any `timestamp`.

        Where the model has them, `session` and `basket` number each user's from 1, and `event_type` and
        `type_weight` follow. With any of those, or in a model that keeps the order, events are oldest first.
        """
        rows, user_column = self._user_ids.column(users, "user_id")
        attributes = frames.attribute_columns(self._artifact.items, columns)
        return frames.history_frame(
            self._ranker.histories.take(rows), user_column, self._item_ids, attributes
        )

    @public
    def weights(self, users: IdList) -> pl.DataFrame:
        """What each feature adds to a rating in `ContentRegression`: `user_id, feature, weight`."""
        return predicting.weights(self._engine, users)

    def update(self, events: Any = None, *, store: PathLike | None = None, **reading: Any) -> Recommender:
        """A new recommender that also holds these events, items and users, without a full fit.

        It takes a data set, or the arguments of `read`, such as `items=` for new or changed items. Those in
        `read_options` apply unless given again. From a server's `store` it takes what it does not yet hold.
        """

        if not isinstance(events, Dataset):
            events = read_addition(
                events, self._artifact.read_options, reading, may_be_empty=store is not None
            )
        elif reading:
            raise PenchantError(
                f"A data set is already read, so give {listed(list(reading))} to read instead."
            )
        else:
            require_read_alike(events, self._artifact.read_options)
        return Recommender(updated(self._artifact, events, store))

    @public
    def observe(
        self, impressions: Any = None, clicks: Any = None, *, item: Column = None, encoding: str | None = None
    ) -> Recommender:
        """A new recommender whose exploration also knows that these items were shown, and these clicked.

        Each is a list of ids, `{id: count}`, or a table or file with a row for each time, such as a list that
        `recommend` made. Histories stay as they are: give a click to `update` too if it shows taste.
        """

        if impressions is None and clicks is None:
            raise PenchantError("observe needs impressions, clicks or both.")
        feedback = self._engine.feedback
        for name, source in (("impressions", impressions), ("clicks", clicks)):
            if source is not None:
                items, counts = read_impressions(source, name, item, encoding)
                more = {"impressions": 0, "clicks": 0} | {name: counts}
                feedback = feedback.plus(find_and_report(self._item_ids, items, name), **more)
        return Recommender(self._engine.with_feedback(feedback))

    @property
    def feedback(self) -> pl.DataFrame:
        """What exploration has observed: `item_id, impressions, clicks`."""
        return pl.DataFrame({"item_id": self._item_ids.values, **vars(self._engine.feedback)})

    @property
    def read_options(self) -> dict[str, Any]:
        """The options that the log was read with, as `read` takes them."""
        return self._artifact.read_options.given()

    def user_vectors(self) -> pl.DataFrame:
        """`user_id, offset, vector`. A score is both offsets plus the product of both vectors."""
        return self._vectors(0, self._user_ids, "user_id")

    def item_vectors(self) -> pl.DataFrame:
        """`item_id, offset, vector`, for the items that the model learnt about."""
        return self._vectors(1, self._item_ids, "item_id")

    def save(self, path: PathLike) -> None:
        """Write one file with all that is needed to answer. An old file stays whole until then."""
        model_file.save(self._artifact, path)

    def _vectors(self, side: int, ids: Ids, name: str) -> pl.DataFrame:
        if (vectors := self._ranker.fitted.vectors()) is None:
            raise PenchantError(f"The {self.model.name} model has no vectors. Fit one such as ials or mf.")
        return frames.vector_frame(vectors[side], ids, name)


@public
def load(path: PathLike) -> Recommender:
    """Open a model file. It is checked and read whole, so the file may change afterwards."""
    return Recommender(model_file.load(path))
