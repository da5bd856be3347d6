import inspect

import msgspec
import pytest

import penchant as pc
from penchant.engine.request import AudienceRequest, ListRequest, RecommendRequest, SimilarRequest
from penchant.errors import PenchantError
from penchant.runtime.options import Count, checked


@pytest.mark.parametrize(
    ("method", "kind"),
    [
        (pc.Recommender.recommend, RecommendRequest),
        (pc.Recommender.similar, SimilarRequest),
        (pc.Recommender.starters, ListRequest),
        (pc.Recommender.audience, AudienceRequest),
    ],
)
def test_python_has_the_declared_options_and_defaults(method, kind):
    parameters = inspect.signature(method).parameters
    defaults = {
        name: one.default
        for name, one in parameters.items()
        if name not in ("self", "users", "items", "histories")
    }
    assert defaults == msgspec.structs.asdict(kind()) | {"columns": ()}


def test_a_refused_value_names_its_field():
    with pytest.raises(PenchantError) as refusal:
        checked("k", 0, Count)
    assert refusal.value.field == "k"
