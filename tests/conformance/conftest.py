"""Every test in this folder runs on every registered model, and on its variants."""

import pytest

import penchant as pc
from penchant.models import REGISTRY
from tests.logs import described, random_log, random_trees

MODELS = {name: model() for name, model in REGISTRY.items()} | {
    "popular-blend": pc.models.Popular(by="blend"),
    "popular-ranking": pc.models.Popular(by="ranking"),
    "mf-sgd": pc.models.MatrixFactorization(solver="sgd"),
    "mf-gd": pc.models.MatrixFactorization(solver="gd"),
    **{f"item-knn-{kind}": pc.models.ItemKNN(similarity=kind) for kind in ("pearson", "jaccard", "bm25")},
    **{f"user-knn-{kind}": pc.models.UserKNN(similarity=kind) for kind in ("pearson", "jaccard", "bm25")},
    "ials-scaled": pc.models.ImplicitALS(frequency_scaling=0.5),
    "content-tilted": pc.models.ContentSimilarity(detail=0.3, rarity=1),
    "blend-reranked": pc.models.Blend(trees=random_trees(2)),
}
ON_EVENTS = {name: model for name, model in MODELS.items() if not model.needs_ratings}
PERSONAL = {
    name: model for name, model in MODELS.items() if model.name not in ("popular", "bias", "buy-again")
}
CASES = {f"{name} on ratings": (model, True) for name, model in MODELS.items()}
CASES |= {f"{name} on events": (model, False) for name, model in ON_EVENTS.items()}


def _over(choices, **options):
    return pytest.fixture(params=list(choices.values()), ids=list(choices), **options)


@_over(MODELS)
def model(request):
    return request.param


@_over(ON_EVENTS)
def event_model(request):
    return request.param


@_over(PERSONAL)
def personal_model(request):
    return request.param


@_over({name: model for name, model in PERSONAL.items() if name in ON_EVENTS})
def personal_event_model(request):
    return request.param


@_over(CASES, scope="module")
def case(request):
    """A model, and a log of ratings or of events that it can take."""
    model, rated = request.param
    return model, random_log() if rated else random_log().filter(rating=5).drop("rating")


@pytest.fixture(scope="module")
def log(case):
    return case[1]


@pytest.fixture(scope="module")
def rec(case):
    model, log = case
    return pc.fit(described(log, range(500, 533)), model, repeats="exclude")
