"""A blend: the weighted sum of several models' scores.

    score = Σ weight × (n / 16)^growth × the member's score / its usual best score at that n

for a history of n events. The divisor is measured at each fit, so weights compare across models, and hold
from one night's data to the next. On ratings a blend may also carry a `rater`, which answers `predict`.
A search may add `trees`, which rerank the best of these sums; the ranker applies them.
"""

import functools
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Self

import numpy as np
from msgspec import Meta
from numpy.typing import NDArray

from penchant.data.histories import Histories
from penchant.errors import PenchantError, counted, quoted
from penchant.kernels.propagation import BLOCK
from penchant.kernels.trees import TREE_LENGTH
from penchant.models.base import Fitted, Model, Predictions, Queries
from penchant.models.context import FitContext, Update
from penchant.models.trees import N_ITEM_FEATURES, are_valid, item_features
from penchant.runtime import parallel
from penchant.runtime.options import checked
from penchant.scoring.attribution import Attributions, Explanation, ListedItems
from penchant.scoring.base import Scores
from penchant.scoring.dense import Products, Vectors, as_products
from penchant.scoring.sums import Sums
lazy from penchant.models import as_model

Weights = Annotated[
    tuple[Annotated[float, Meta(gt=0, le=1e6)], ...] | None,
    Meta(description="One for each member. By default they are equal."),
]
LengthExponents = Annotated[
    tuple[Annotated[float, Meta(ge=-4, le=4)], ...] | None,
    Meta(description="For each member, the power of a history's length that scales its weight."),
]
Trees = Annotated[
    tuple[tuple[float, ...], ...] | None,
    Meta(description="Trees that rerank the best sums. A search learns them, and its recipe holds them."),
]

_LOG_LENGTHS = np.log(4.0 ** np.arange(6))  # the lengths of history at which scores are measured
_MIDDLE_LENGTH = 16
_BEST_FEW = 10
_MAX_MEMBERS = 32


@dataclass(frozen=True, kw_only=True, init=False)
class Blend(Model):
    """A weighted sum of other models."""

    name = "blend"
    memory_advice = "Blend fewer or smaller models."

    models: Annotated[tuple[Model, ...], Meta(description="The members. By default, ials and item-knn.")] = ()
    weights: Weights = None
    growth: LengthExponents = None
    rater: Annotated[Model | None, Meta(description="The model that answers predict, on ratings.")] = None
    trees: Trees = field(default=None, repr=False)

    def __new__(cls, *_: Any, **options: Any) -> Self:
        return super().__new__(cls, **options)

    def __init__(
        self,
        models: Any = ("ials", "item-knn"),
        weights: Any = None,
        *,
        growth: Any = None,
        rater: Any = None,
        trees: Any = None,
    ) -> None:
        """`models` holds models or their names, or is `{model: weight}`."""

        if isinstance(models, Mapping) and weights is None:
            models, weights = list(models), list(models.values())
        members = tuple(map(as_model, _several(models)))
        rater = None if rater is None else as_model(rater)
        if not 0 < len(members) <= _MAX_MEMBERS or any(isinstance(one, Blend) for one in (*members, rater)):
            raise PenchantError(f"A blend takes 1 to {_MAX_MEMBERS} models, none of which is itself a blend.")
        if rater is not None and not rater.predicts_ratings:
            raise PenchantError(f"The {rater.name} model predicts no ratings. Give a rater such as bayes-mf.")
        if isinstance(trees, str):
            raise PenchantError("Trees come from a search. To fit with them again, give --recipe its recipe.")
        trees = checked("trees", trees, Trees)
        if trees is not None and not (
            all(len(tree) == TREE_LENGTH for tree in trees) and are_valid(np.array(trees), len(members))
        ):
            raise PenchantError(
                f"These trees were not learnt for a blend of {counted(len(members), 'model')}. Leave them "
                "out, or search again."
            )
        vars(self).update(models=members, rater=rater, trees=trees)
        for name, given, declared in (("weights", weights, Weights), ("growth", growth, LengthExponents)):
            numbers = None if given is None else checked(name, _several(given), declared)
            if numbers is not None and len(numbers) != len(members):
                raise PenchantError(
                    f"{name} needs a number for each of {len(members)} models: {quoted(given)}."
                )
            vars(self)[name] = numbers
        everyone = self._everyone()
        for flag in ("needs_features", "reads_user_features", "lists_only_repeats", "needs_order"):
            vars(self)[flag] = any(getattr(one, flag) for one in everyone)
        vars(self)["reads_times"] = rater is not None and rater.reads_times

    def _everyone(self) -> tuple[Model, ...]:
        return (*self.models, self.rater) if self.rater else self.models

    @property
    def predicts_ratings(self) -> bool:
        return self.rater is not None

    @property
    def needs_ratings(self) -> bool:
        return self.rater is not None or any(model.needs_ratings for model in self.models)

    @property
    def _is_plain(self) -> bool:
        """Whether its lists are just one member's."""
        return len(self.models) == 1 and not self.trees

    @property
    def source(self) -> str:
        return self.models[0].name if self._is_plain else self.name

    @property
    def prediction_source(self) -> str:
        return self.rater.name if self.rater else self.source

    def label(self) -> str:
        weights = self.weights or [1.0] * len(self.models)
        parts = [f"{weight:g} × {model.name}" for weight, model in zip(weights, self.models, strict=True)]
        summed = " + ".join(parts) if len(parts) > 1 else self.models[0].label()
        return f"{summed}, reranked by trees" if self.trees else summed

    def memory(self, histories: Histories) -> int:
        return max(model.memory(histories) for model in self._everyone())

    def operations(self, histories: Histories) -> float:
        return sum(model.operations(histories) for model in self._everyone())

    def unseen_items(self, histories: Histories) -> NDArray[np.bool_]:
        return np.logical_or.reduce([model.unseen_items(histories) for model in self._everyone()])

    def fit(self, histories: Histories, context: FitContext) -> BlendFit:
        members = tuple(model.fit(histories, context) for model in self.models)
        count, rater = len(members), self.rater.fit(histories, context) if self.rater else None
        return BlendFit(
            members,
            np.array(self.weights or np.ones(count), float),
            np.array(self.growth or np.zeros(count), float),
            np.array(
                [_LOG_LENGTHS * 0 + 1 if self._is_plain else score_scales(one, histories) for one in members]
            ),
            histories.events.column_counts == 0,
            rater,
            np.array(self.trees, np.float32) if self.trees else None,
            item_features(histories) if self.trees else None,
        )

    def update(self, fitted: Fitted, update: Update) -> BlendFit:
        assert isinstance(fitted, BlendFit)
        unrated, new = update.items.of_array(fitted.unrated, True), update.unfitted_items
        of_ratings = replace(update, unfitted_items=new[unrated[new]])

        def updated(model: Model, old: Fitted) -> Fitted:
            return model.update(old, of_ratings if model.needs_ratings else update)

        rater = updated(self.rater, fitted.rater) if self.rater and fitted.rater else None
        members = tuple(map(updated, self.models, fitted.members, strict=True))
        features = item_features(update.histories) if self.trees else None
        return replace(fitted, members=members, unrated=unrated, rater=rater, item_features=features)


def _several(given: Any) -> list[Any]:
    """The command line gives text with commas."""
    if isinstance(given, str):
        return [part.strip() for part in given.split(",")]
    return (
        [getattr(one, "item", lambda one=one: one)() for one in given]
        if isinstance(given, Iterable)
        else [given]
    )


def log_lengths(queries: Queries) -> NDArray[np.float64]:
    starts, rows = queries.histories.events.row_start, queries.rows
    return np.log((starts[rows + 1] - starts[rows]).clip(1, 1_024))  # row −1 gives a count below 0


def by_length(growth: Any, lengths: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.exp(growth * (lengths - np.log(_MIDDLE_LENGTH)))


def inverse_scale(usual: NDArray[np.float64], lengths: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.exp(-np.interp(lengths, _LOG_LENGTHS, np.log(usual)))


def score_scales(member: Fitted, histories: Histories) -> NDArray[np.float64]:
    """At each of some lengths of history, the mean of the best few scores over an even sample of users."""
    everyone = Queries(histories, np.flatnonzero(histories.events.row_counts).astype(np.int32), stored=True)
    groups, few = np.rint(log_lengths(everyone) / np.log(4)), min(_BEST_FEW, histories.n_items)

    def measure(group: int) -> float:
        alike = np.flatnonzero(groups == group)
        sample = everyone.take(alike[:: len(alike) // (4 * BLOCK) + 1])
        sums = Sums([(member.score(sample).centred(), np.ones(len(sample), np.float32))], histories.n_items)
        blocks = (
            sums.compute(np.arange(*span, dtype=np.int32)) for span in parallel.spans(len(sample), BLOCK)
        )
        return sum(float(np.partition(block, -few)[:, -few:].sum()) for block in blocks) / max(
            few * len(sample), 1
        )

    with parallel.single_threaded_blas():
        means = np.array(parallel.run(measure, [(group,) for group in range(len(_LOG_LENGTHS))]))
    found = means > 1e-20
    if not found.any():
        return np.ones(len(means))
    return np.exp(np.interp(_LOG_LENGTHS, _LOG_LENGTHS[found], np.log(means[found])))


@dataclass(frozen=True, eq=False)
class BlendFit(Fitted):
    tag = "blend"

    members: tuple[Fitted, ...]
    weights: NDArray[np.float64]
    growth: NDArray[np.float64]
    usual: NDArray[np.float64]
    """Each member's `score_scales`."""
    unrated: NDArray[np.bool_]
    """The items that had no events at the fit."""
    rater: Fitted | None
    trees: NDArray[np.float32] | None = None
    item_features: NDArray[np.float32] | None = None

    def __post_init__(self) -> None:
        vars(self)["explains_in_bulk"] = any(member.explains_in_bulk for member in self.members)

    def _weights(self, queries: Queries) -> Iterator[NDArray[np.float32]]:
        lengths = log_lengths(queries)
        for weight, growth, usual in zip(self.weights, self.growth, self.usual, strict=True):
            yield (weight * by_length(growth, lengths) * inverse_scale(usual, lengths)).astype(np.float32)

    @functools.cached_property
    def _joined(self) -> list[tuple[Vectors, list[float]]]:
        """Holds, once the first query has shown them, what `_side_by_side` makes of the items."""
        return []

    @property
    def _is_plain(self) -> bool:
        return len(self.members) == 1 and self.trees is None

    def member_scores(self, queries: Queries) -> Sums:
        """The same sum as `score`, with a part for each member."""
        parts = []
        for member, weights in zip(self.members, self._weights(queries), strict=True):
            scores = member.score(queries).centred()
            products = as_products(scores)  # these add item offsets even for a query that has no vector
            parts.append((scores, weights * products.knows if products else weights))
        return Sums(parts, len(self.unrated))

    def score(self, queries: Queries) -> Scores:
        if self._is_plain:
            return self.members[0].score(queries)
        dense: list[tuple[Products, NDArray[np.float32], float]] = []
        parts: list[tuple[Scores, NDArray[np.float32]]] = []
        for member, weights, weight in zip(self.members, self._weights(queries), self.weights, strict=True):
            scores = member.score(queries)
            if products := as_products(scores):
                dense.append((products, weights, weight))
            else:
                parts.append((scores.centred(), weights))
        if dense:
            if not self._joined:
                self._joined.append(_side_by_side([(scores.items, weight) for scores, _, weight in dense]))
            (items, balances), columns, known = self._joined[0], [], np.zeros(len(queries), bool)
            for (products, weights, _), balance in zip(dense, balances, strict=True):
                knows = products.knows
                scale = (weights * knows / np.float32(balance))[:, None]
                columns += [products.queries.factors[products.rows] * scale, scale]
                known |= knows
            joined = Products(
                Vectors.of(np.hstack(columns), known=known), np.arange(len(known), dtype=np.int32), items
            )
            if not parts:
                return joined
            parts.append((joined, np.ones(len(queries), np.float32)))
        return Sums(parts, len(self.unrated))

    def explain(self, queries: Queries, listed: ListedItems) -> Explanation:
        if self._is_plain:
            return self.members[0].explain(queries, listed)
        positions = np.repeat(np.arange(len(listed), dtype=np.int32), listed.shape[1])
        parts: list[Attributions] = []
        baseline, exact = np.zeros(listed.shape, np.float32), True
        for member, weights in zip(self.members, self._weights(queries), strict=True):
            scores = member.score(queries)
            values = scores.centred().at(positions, listed.reshape(-1))
            counts = ~np.isnan(values).reshape(listed.shape)
            own = member.explain(queries, np.where(counts, listed, np.int32(-1)))
            baseline += np.where(counts, own.baseline - scores.query_offsets(), 0) * weights[:, None]
            parts += [part.scaled(counts * weights[:, None]) for part in own.parts]
            exact &= own.exact
        return Explanation(tuple(parts), baseline, exact)

    def predict(
        self, users: Queries, items: NDArray[np.int32], times: NDArray[np.int64] | None
    ) -> Predictions:
        return self.rater.predict(users, items, times) if self.rater else super().predict(users, items, times)

    def similar(self, items: NDArray[np.int32]) -> Scores | None:
        """That of the heaviest member that has any."""
        found = (self.members[place].similar(items) for place in np.argsort(-self.weights, kind="stable"))
        return next((scores for scores in found if scores is not None), None)

    def vectors(self) -> tuple[Vectors, Vectors] | None:
        return self.members[0].vectors() if self._is_plain else None

    def validate(self, n_users: int, n_items: int) -> bool:
        count, everyone = len(self.members), (*self.members, *([self.rater] if self.rater else []))
        shapes = (self.weights.shape, self.growth.shape, self.usual.shape, self.unrated.shape)
        return (
            count > 0
            and (self.trees is None or are_valid(self.trees, count))
            and (self.trees is None or np.shape(self.item_features) == (n_items, N_ITEM_FEATURES))  # type: ignore[arg-type]
            and shapes == ((count,), (count,), (count, len(_LOG_LENGTHS)), (n_items,))
            and all(not isinstance(one, BlendFit) and one.validate(n_users, n_items) for one in everyone)
        )


def _side_by_side(members: list[tuple[Vectors, float]]) -> tuple[Vectors, list[float]]:
    """The members' item vectors as one, each with its offset as a factor; and what each was multiplied by.

    A member's longest vector gets the root of its weight, which keeps the search's bound on norms tight.
    """
    blocks = [np.column_stack([items.factors, items.offsets]) * items.known[:, None] for items, _ in members]
    balances = [
        weight**0.5 / (float(np.linalg.norm(block, axis=1).max()) or 1.0)
        for block, (_, weight) in zip(blocks, members, strict=True)
    ]
    factors = np.hstack([block * np.float32(by) for block, by in zip(blocks, balances, strict=True)])
    return Vectors.of(factors, known=np.logical_or.reduce([items.known for items, _ in members])), balances
