"""Penchant, a recommender engine.

    import penchant as pc

    data = pc.read("ratings.csv", items="movies.csv")
    rec = pc.fit(data)
    rec.recommend([1], k=10, columns=["title"])

Names load on first use, so that the command line starts without Numba and Polars.
"""

import importlib
from typing import TYPE_CHECKING, Any

from penchant import forking  # noqa: F401  (it notes this process now, before any fork)
from penchant.errors import PenchantError, PenchantWarning

if TYPE_CHECKING:
    from penchant import models as models
    from penchant.data.dataset import Dataset as Dataset
    from penchant.data.normalizing import Normalizer as Normalizer
    from penchant.data.preparation import prepare as prepare
    from penchant.data.reading import movielens as movielens
    from penchant.data.reading import read as read
    from penchant.data.writing import write as write
    from penchant.evaluation import metrics as metrics
    from penchant.evaluation import split as split
    from penchant.evaluation.comparing import compare as compare
    from penchant.evaluation.evaluating import evaluate as evaluate
    from penchant.evaluation.trade_offs import dials as dials
    from penchant.recommender import Recommender as Recommender
    from penchant.recommender import load as load
    from penchant.tuning.entry import fit as fit
    from penchant.tuning.entry import tune as tune

__version__ = "0.1.0"

_OPTIONAL = {"spark": "spark"}  # not in __all__, since it needs an extra
_MODULES = {"metrics": "evaluation.metrics", "models": "models", "split": "evaluation.split"}
_MEMBERS = {
    "Dataset": "data.dataset",
    "Normalizer": "data.normalizing",
    "Recommender": "recommender",
    "compare": "evaluation.comparing",
    "dials": "evaluation.trade_offs",
    "evaluate": "evaluation.evaluating",
    "fit": "tuning.entry",
    "load": "recommender",
    "movielens": "data.reading",
    "prepare": "data.preparation",
    "read": "data.reading",
    "tune": "tuning.entry",
    "write": "data.writing",
}

__all__ = ["PenchantError", "PenchantWarning"]
__all__ += [*_MODULES, *_MEMBERS]


def __getattr__(name: str) -> Any:
    if module := (_MODULES | _OPTIONAL).get(name):
        value = importlib.import_module(f"{__name__}.{module}")
    elif name in _MEMBERS:
        value = getattr(importlib.import_module(f"{__name__}.{_MEMBERS[name]}"), name)
    else:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = value
    return value


def __dir__() -> list[str]:
    return sorted(__all__)
