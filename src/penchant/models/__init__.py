"""The models. Adding one takes a file, and its place in the lists here."""

from penchant.errors import no_such
from penchant.models.base import Model
from penchant.models.bayesian_mf import BayesianMF
from penchant.models.bias import Bias
from penchant.models.bpr import BPR
from penchant.models.buy_again import BuyAgain
from penchant.models.content_regression import ContentRegression
from penchant.models.content_similarity import ContentSimilarity
from penchant.models.ease import EASE
from penchant.models.graph_filter import GraphFilter
from penchant.models.hybrid import Hybrid
from penchant.models.implicit_als import ImplicitALS
from penchant.models.item_knn import ItemKNN
from penchant.models.matrix_factorization import MatrixFactorization
from penchant.models.popular import Popular
from penchant.models.rp3beta import RP3Beta
from penchant.models.user_knn import UserKNN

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
)
REGISTRY: dict[str, type[Model]] = {model.name: model for model in _MODELS}

__all__ = [
    "BPR", "EASE", "REGISTRY", "BayesianMF", "Bias", "BuyAgain", "ContentRegression", "ContentSimilarity",
    "GraphFilter", "Hybrid", "ImplicitALS",

    "ItemKNN", "MatrixFactorization", "Model", "Popular", "RP3Beta", "UserKNN", "named",
]  # fmt: skip


def named(name: str) -> type[Model]:
    """The model that the command line and the model file call `name`."""
    if name.lower() not in REGISTRY:
        raise no_such("model", name, REGISTRY)
    return REGISTRY[name.lower()]
