"""The models. Adding one takes a file, and its place in the lists here."""

from collections.abc import Mapping
from typing import Any

from penchant.errors import PenchantError, no_such, quoted
from penchant.models.base import Model
from penchant.models.baselines.bias import Bias
from penchant.models.baselines.buy_again import BuyAgain
from penchant.models.baselines.popular import Popular
from penchant.models.blend import Blend
from penchant.models.content.content_regression import ContentRegression
from penchant.models.content.content_similarity import ContentSimilarity
from penchant.models.content.hybrid import Hybrid
from penchant.models.factors.bayesian_mf import BayesianMF
from penchant.models.factors.bpr import BPR
from penchant.models.factors.implicit_als import ImplicitALS
from penchant.models.factors.matrix_factorization import MatrixFactorization
from penchant.models.neighbours.ease import EASE
from penchant.models.neighbours.graph_filter import GraphFilter
from penchant.models.neighbours.item_knn import ItemKNN
from penchant.models.neighbours.rp3beta import RP3Beta
from penchant.models.neighbours.user_knn import UserKNN

_MODELS = (
    Popular,
    Bias,
    MatrixFactorization,
    BayesianMF,
    ImplicitALS,
    BPR,
    ItemKNN,
    UserKNN,
    RP3Beta,
    EASE,
    GraphFilter,
    BuyAgain,
    ContentRegression,
    ContentSimilarity,
    Hybrid,
    Blend,
)
REGISTRY: dict[str, type[Model]] = {model.name: model for model in _MODELS}

__all__ = [
    "BPR", "EASE", "REGISTRY", "BayesianMF", "Bias", "Blend", "BuyAgain", "ContentRegression",
    "ContentSimilarity", "GraphFilter", "Hybrid", "ImplicitALS", "ItemKNN", "MatrixFactorization", "Model",
    "Popular", "RP3Beta", "UserKNN", "as_model", "named",
]  # fmt: skip


def named(name: str) -> type[Model]:
    """The model that the command line and the model file call `name`."""
    if name.lower() not in REGISTRY:
        raise no_such("model", name, REGISTRY)
    return REGISTRY[name.lower()]


ModelLike = Model | type[Model] | str | Mapping[str, Any]


def as_model(model: ModelLike) -> Model:
    """A model from its name, its class, what `Model.to_dict` gives, or itself."""
    if isinstance(model, Mapping) and "model" in model:
        return named(str(model["model"]))(
            **{str(name): value for name, value in model.items() if name != "model"}
        )
    chosen = named(model) if isinstance(model, str) else model
    if isinstance(chosen, type) and issubclass(chosen, Model):
        return chosen()
    if not isinstance(chosen, Model):
        raise PenchantError(f"{quoted(model)} is not a model. Give one such as pc.models.ImplicitALS().")
    return chosen
