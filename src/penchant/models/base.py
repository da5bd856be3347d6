"""What every model is: frozen options that fit, and fitted arrays that score.

A model never sees a raw id, and never filters, sorts or saves. Those are written once, for all models.
"""

import dataclasses
import functools
import typing
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from penchant.data.attributes.features import Features
from penchant.data.dataset import Dataset
from penchant.data.histories import Histories
from penchant.data.sequences import Sequences
from penchant.errors import PenchantError, no_such
from penchant.models.context import FitContext, Update
from penchant.models.search_space import SearchSpace
from penchant.runtime.options import checked
from penchant.scoring.attribution import Explanation, ListedItems
from penchant.scoring.base import Rankable, Scores
from penchant.scoring.dense import Vectors


@dataclass(frozen=True, eq=False)
class Queries:
    """The users being asked about. Query q has row `rows[q]` of `histories`, or none if that is −1."""

    histories: Histories
    rows: NDArray[np.int32]
    stored: bool
    """Whether these are the histories that the model was fitted on, so its user vectors apply."""
    features: Features | None = None
    """A row of attributes for each query, where the vectors are not stored and the model reads them."""
    stored_features: Features | None = None
    """A row of attributes for each row of `histories`, where the vectors are stored."""

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, positions: slice | NDArray[np.integer]) -> Queries:
        features = None if self.features is None else self.features.take(np.arange(len(self))[positions])
        return Queries(self.histories, self.rows[positions], self.stored, features, self.stored_features)

    def own_histories(self) -> Histories:
        """One row for each query."""
        return self.histories.take(self.rows)

    def for_next_item(self) -> Queries:
        """With each event weighted 1 / (1 + the steps since), so that any model follows the latest ones."""
        histories = self.own_histories()
        sequences = Sequences.of(histories)
        weighted = dataclasses.replace(
            histories, position_weights=sequences.by_entry(1 / (1 + sequences.steps_back()))
        )
        features = self.features
        if features is None and self.stored_features is not None:
            features = self.stored_features.take(self.rows)
        return Queries(weighted, np.arange(len(self), dtype=np.int32), False, features)


class Predictions(NamedTuple):
    """A value for each pair, or NaN where the model has none, and perhaps its standard deviation."""

    values: NDArray[np.float32]
    uncertainty: NDArray[np.float32] | None = None


def predicted_scores(
    score: Callable[[Queries], Rankable], users: Queries, items: NDArray[np.int32]
) -> Predictions:
    """Each pair's score, with one query for each distinct user."""
    distinct, positions = np.unique(users.rows, return_inverse=True)
    scores = score(Queries(users.histories, distinct, stored=True))
    return Predictions(scores.at(positions.astype(np.int32), items))


class Fitted(ABC):
    """What a model learnt: a frozen dataclass of arrays and numbers, which is all that is saved."""

    tag: ClassVar[str]
    """What the model file calls this type. It never changes, whatever the class is called."""
    explains_in_bulk: ClassVar[bool] = False
    """Whether `explain` does much for each distinct item, and so wants many queries at once."""

    @abstractmethod
    def score(self, queries: Queries) -> Scores:
        """Each query's scores for the whole catalogue, not yet computed."""

    @abstractmethod
    def explain(self, queries: Queries, listed: ListedItems) -> Explanation:
        """The scores of the listed items, taken apart."""

    @abstractmethod
    def validate(self, n_users: int, n_items: int) -> bool:
        """Whether the arrays have the shapes that such data implies. Checked when a file is loaded."""

    def predict(
        self, users: Queries, items: NDArray[np.int32], times: NDArray[np.int64] | None
    ) -> Predictions:
        """For known users, and an item and perhaps a time for each. By default a prediction is the score."""
        return predicted_scores(self.score, users, items)

    def similar(self, items: NDArray[np.int32]) -> Scores | None:
        """Each item's similarity to the whole catalogue, if the model has a notion of it."""
        return None

    def updated(self, update: Update) -> Fitted | None:
        """With new events, users and items taken in; or None if fitting again costs no more than that."""
        return None

    def features_in_use(self) -> NDArray[np.int32] | None:
        """If the vectors' columns are item features, which ones."""
        return None

    def vectors(self) -> tuple[Vectors, Vectors] | None:
        """The users' and the items' learnt vectors, if there are any."""
        return None

    def training_losses(self) -> Sequence[float]:
        return ()


@dataclass(frozen=True, kw_only=True)
class Model(ABC):
    """A model's options. Each field's annotation is its type, its range and its description."""

    name: ClassVar[str]
    reads_times: ClassVar[bool] = False
    """Whether a prediction depends on when the rating is given."""
    needs_features: ClassVar[bool] = False
    reads_user_features: ClassVar[bool] = False
    lists_only_repeats: ClassVar[bool] = False
    needs_log: ClassVar[bool] = True
    needs_order: ClassVar[bool] = False
    is_for_features: ClassVar[bool] = False
    """Whether, with no features, it would only repeat another model."""
    search_priority: ClassVar[int | None] = None
    """When a search for lists tries it: the cheap and the likely first. None is never."""
    rating_search_priority: ClassVar[int | None] = None
    """The same, in a search for predictions."""
    memory_advice: ClassVar[str] = "Use fewer factors, or drop rare users and items."
    """What to do when the model does not fit in memory."""

    def __new__(cls, *unnamed: Any, **options: Any) -> Self:
        if unnamed:
            raise PenchantError(f"{cls.__name__} takes options by name: {', '.join(cls.declared())}.")
        for name in options:
            if name not in cls.declared():
                raise no_such("option", name, cls.declared(), owner=f"The {cls.name} model")
        return super().__new__(cls)

    def __post_init__(self) -> None:
        for name, declared in self.declared().items():
            value = getattr(self, name)
            if isinstance(value, timedelta):
                value = f"{value.total_seconds():f}s"
            object.__setattr__(self, name, checked(name, value, declared))

    @classmethod
    @functools.cache
    def declared(cls) -> dict[str, Any]:
        """Each option's annotation, by name."""
        hints = typing.get_type_hints(cls, include_extras=True)
        return {field.name: hints[field.name] for field in dataclasses.fields(cls)}

    @property
    def needs_ratings(self) -> bool:
        return False

    @property
    def predicts_ratings(self) -> bool:
        return self.needs_ratings

    @property
    def uses_features(self) -> bool:
        return self.needs_features or self.reads_user_features

    @property
    def starts_warm(self) -> bool:
        """Whether it learns latent factors, so that a fit can start from an earlier one's."""
        fitted = typing.get_type_hints(self.fit)["return"] if "factors" in self.declared() else Fitted
        return fitted.vectors is not Fitted.vectors

    @property
    def usual_repeats(self) -> Literal["allow", "exclude"]:
        return "allow" if self.lists_only_repeats else "exclude"

    @property
    def source(self) -> str:
        """What the `source` column calls this model's rows."""
        return self.name

    @property
    def prediction_source(self) -> str:
        return self.name

    def histories_of(self, data: Dataset) -> Histories:
        """What it is fitted on. Only a model that needs the order of the rows pays for keeping it."""
        return data.ordered_histories if self.needs_order else data.histories

    def search_space(self, space: SearchSpace) -> dict[str, Any]:
        """The options that a search varies, each drawn from the range in which it is worth trying."""
        return {}

    def memory(self, histories: Histories) -> int:
        """Roughly the bytes that fitting takes, beyond the data and a few copies of it."""
        return 0

    def operations(self, histories: Histories) -> float:
        """Roughly the steps that fitting and listing for all users take, where that can be long."""
        return 0.0

    @classmethod
    def about(cls) -> str:
        return (cls.__doc__ or "").splitlines()[0]

    def label(self) -> str:
        """The name, and any options that are not the defaults: `ials:factors=32`."""
        fields = [field for field in dataclasses.fields(self) if getattr(self, field.name) != field.default]
        options = ",".join(f"{field.name}={getattr(self, field.name)}".removesuffix(".0") for field in fields)
        return f"{self.name}:{options}" if options else self.name

    def to_dict(self) -> dict[str, Any]:
        """The name, as `model`, and every option, in JSON's types. `as_model` takes it back."""

        def plain(value: Any) -> Any:
            if isinstance(value, tuple):
                return list(map(plain, value))
            return value.to_dict() if isinstance(value, Model) else value

        return {"model": self.name} | {name: plain(getattr(self, name)) for name in self.declared()}

    @abstractmethod
    def fit(self, histories: Histories, context: FitContext) -> Fitted: ...

    def unseen_items(self, histories: Histories) -> NDArray[np.bool_]:
        """Those that a fit learns nothing about from the log."""
        return np.asarray((histories.events if self.needs_ratings else histories.likes).column_counts == 0)

    def update(self, fitted: Fitted, update: Update) -> Fitted:
        return fitted.updated(update) or self.fit(update.histories, update.context)
