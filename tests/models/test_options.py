import dataclasses

import numpy as np
import pytest

import penchant as pc
from penchant.models import REGISTRY, ImplicitALS, MatrixFactorization, reference
from tests.logs import random_log


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: ImplicitALS(factor=3), "no option 'factor'. Did you mean 'factors'"),
        (lambda: ImplicitALS(64), "takes options by name"),
        (lambda: ImplicitALS(factors=0), "factors cannot be 0. Expected int >= 1"),
        (lambda: ImplicitALS(factors=2.5), "factors cannot be 2.5"),
        (lambda: ImplicitALS(regularization=-1), "regularization cannot be -1"),
        (lambda: ImplicitALS(confidence=float("inf")), "finite"),
        (lambda: MatrixFactorization(solver="sdg"), "no solver 'sdg'. Did you mean 'sgd'"),
        (lambda: pc.fit(random_log(), "als"), "no model 'als'. Did you mean 'ials'"),
        (lambda: pc.fit(random_log(), 3), "3 is not a model"),
        (lambda: pc.fit(random_log(), sead=1), "Did you mean 'seed'"),
        (lambda: pc.fit(random_log(), repeats="yes"), "Choose from exclude, allow, only"),
        (lambda: pc.fit(random_log(), pc.models.Popular(half_life="soon")), "such as 12h"),
    ],
)
def test_a_bad_option_says_how_to_mend_it(mistake, message):
    with pytest.raises(pc.PenchantError, match=message):
        mistake()


def test_options_are_frozen_values():
    model = ImplicitALS(factors=np.int64(8), regularization="2")
    assert model == ImplicitALS(factors=8, regularization=2.0)
    with pytest.raises(dataclasses.FrozenInstanceError):
        model.factors = 3


@pytest.mark.parametrize("model", REGISTRY.values())
def test_every_option_is_described(model):
    assert getattr(pc.models, model.__name__) is model
    assert reference.options_table(model)["about"].str.len_chars().min() > 5


def test_with_too_few_rows_to_search_the_model_suits_the_feedback():
    assert pc.fit(random_log()).model == MatrixFactorization()
    assert pc.fit(random_log().drop("rating")).model == ImplicitALS()
