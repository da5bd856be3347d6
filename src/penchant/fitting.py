"""`penchant.fit`: from a data set to a recommender."""

from typing import Any

from penchant import memory, models
from penchant.data.attributes import aligned
from penchant.data.histories import Histories
from penchant.data.reading import as_dataset
from penchant.errors import PenchantError, byte_size, quoted
from penchant.models.base import Model
from penchant.options import Seed, checked, public
from penchant.ranking.fallback import Fallback
from penchant.ranking.ranker import Ranker, Repeats
from penchant.recommender import Recommender
from penchant.store.model_file import Contents

ModelLike = Model | type[Model] | str


def as_model(model: ModelLike) -> Model:
    """A model from its name, its class, or itself."""
    chosen = models.named(model) if isinstance(model, str) else model
    if isinstance(chosen, type) and issubclass(chosen, Model):
        return chosen()
    if not isinstance(chosen, Model):
        raise PenchantError(f"{quoted(model)} is not a model. Give one such as pc.models.ImplicitALS().")
    return chosen


def obstacle(model: Model, histories: Histories) -> str | None:
    """Why a model cannot be fitted to this data on this machine, if it cannot."""
    if model.needs_ratings and histories.scale is None:
        return (
            f"This {model.name} model needs ratings, and the data has none. Name the column with "
            "--rating-col (rating= in Python), or choose a model for implicit feedback, such as ials."
        )
    if (needed := model.memory(histories)) > (available := memory.available_bytes()):
        return (
            f"This {model.name} model needs about {byte_size(needed)} of memory, and "
            f"{byte_size(available)} is free. {model.lighter}"
        )
    return None


@public
def fit(
    data: Any, model: ModelLike | None = None, *, repeats: Repeats = "exclude", seed: int = 0
) -> Recommender:
    """Fit a model to a data set, or to anything that `read` takes without options.

    Args:
        model: A model such as `pc.models.ImplicitALS(factors=64)`, or its name. The default is
            `mf` for ratings and `ials` for implicit feedback.
        repeats: The default of the recommender's calls: "exclude", "allow" or "only".
        seed: The same seed and data give the same model.
    """
    repeats, seed = checked("repeats", repeats, Repeats), checked("seed", seed, Seed)
    dataset = as_dataset(data)
    if not len(dataset):
        raise PenchantError("The data set has no rows to fit on.")
    chosen = as_model(model if model is not None else "mf" if dataset.scale else "ials")
    histories = dataset.histories
    if reason := obstacle(chosen, histories):
        raise PenchantError(reason)
    ranker = Ranker(chosen, chosen.fit(histories, seed), Fallback.fit(histories), histories)
    users = aligned(dataset.users, dataset.log.user_ids, "user_id")
    return Recommender(Contents(ranker, users, dataset.items.clone(), repeats, seed))
