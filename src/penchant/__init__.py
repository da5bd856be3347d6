"""Penchant, a recommender engine.

    import penchant as pc

    data = pc.read("ratings.csv", items="movies.csv")
    rec = pc.fit(data)
    rec.recommend([1], k=10, columns=["title"])

Names load on first use, so that the command line starts without Numba and Polars.
"""

from penchant.errors import PenchantError, PenchantWarning
from penchant.runtime import forking  # noqa: F401  (it notes this process now, before any fork)
lazy import penchant.models as models
lazy import penchant.spark as spark  # noqa: F401  (not in __all__, since it needs an extra)
lazy from penchant.data.dataset import Dataset
lazy from penchant.engine.recommender import Recommender, load
lazy from penchant.evaluation import metrics, split
lazy from penchant.evaluation.compare import compare
lazy from penchant.evaluation.dials import dials
lazy from penchant.evaluation.evaluate import evaluate
lazy from penchant.io.normalizing import Normalizer
lazy from penchant.io.preparation import prepare
lazy from penchant.io.read import movielens, read
lazy from penchant.io.write import write
lazy from penchant.tuning.api import fit, tune

__version__ = "0.1.0"

__all__ = [
    "Dataset", "Normalizer", "PenchantError", "PenchantWarning", "Recommender", "compare", "dials",
    "evaluate", "fit", "load", "metrics", "models", "movielens", "prepare", "read", "split", "tune", "write",
]  # fmt: skip


def __dir__() -> list[str]:
    return __all__
