"""The models. Adding one takes a file, and a line in each list here."""

from penchant.errors import no_such
from penchant.models.base import Model
from penchant.models.bias import Bias
from penchant.models.implicit_als import ImplicitALS
from penchant.models.matrix_factorization import MatrixFactorization
from penchant.models.popular import Popular

__all__ = ["REGISTRY", "Bias", "ImplicitALS", "MatrixFactorization", "Model", "Popular", "named"]

REGISTRY: dict[str, type[Model]] = {
    model.name: model for model in (Popular, Bias, MatrixFactorization, ImplicitALS)
}


def named(name: str) -> type[Model]:
    """The model that the command line and the model file call `name`."""
    if name.lower() not in REGISTRY:
        raise no_such("model", name, REGISTRY)
    return REGISTRY[name.lower()]
