"""The models. Adding one takes a file, and an import here. Tables list them in this order."""

from collections.abc import Mapping
from typing import Any

from penchant.errors import PenchantError, no_such, quoted
from penchant.models.base import Model as Model

# isort: off
from penchant.models.baselines.popular import Popular as Popular
from penchant.models.baselines.bias import Bias as Bias
from penchant.models.factors.matrix_factorization import MatrixFactorization as MatrixFactorization
from penchant.models.factors.bayesian_mf import BayesianMF as BayesianMF
from penchant.models.factors.implicit_als import ImplicitALS as ImplicitALS
from penchant.models.factors.bpr import BPR as BPR
from penchant.models.neighbours.item_knn import ItemKNN as ItemKNN
from penchant.models.neighbours.user_knn import UserKNN as UserKNN
from penchant.models.neighbours.rp3beta import RP3Beta as RP3Beta
from penchant.models.neighbours.ease import EASE as EASE
from penchant.models.neighbours.graph_filter import GraphFilter as GraphFilter
from penchant.models.baselines.buy_again import BuyAgain as BuyAgain
from penchant.models.sequential.sequence import Sequence as Sequence
from penchant.models.sequential.session_knn import SessionKNN as SessionKNN
from penchant.models.content.content_regression import ContentRegression as ContentRegression
from penchant.models.content.content_similarity import ContentSimilarity as ContentSimilarity
from penchant.models.content.hybrid import Hybrid as Hybrid
from penchant.models.blend import Blend as Blend
# isort: on

REGISTRY: dict[str, type[Model]] = {
    one.name: one
    for one in list(globals().values())
    if isinstance(one, type) and issubclass(one, Model) and one is not Model
}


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
