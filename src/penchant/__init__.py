"""Penchant, a recommender engine.

    import penchant as pc

    data = pc.read("ratings.csv", items="movies.csv")
    rec = pc.fit(data)
    rec.recommend([1], k=10, columns=["title"])

Names load on first use, so that the command line starts without Numba and Polars.
"""

from penchant import forking  # noqa: F401  (it notes this process now, before any fork)
from penchant.errors import PenchantError, PenchantWarning
lazy import penchant.models as models
lazy import penchant.spark as spark  # noqa: F401  (not in __all__, since it needs an extra)
lazy from penchant.data.dataset import Dataset
lazy from penchant.data.normalizing import Normalizer
lazy from penchant.data.preparation import prepare
lazy from penchant.data.reading import movielens, read
lazy from penchant.data.writing import write
lazy from penchant.evaluation import metrics, split
lazy from penchant.evaluation.comparing import compare
lazy from penchant.evaluation.evaluating import evaluate
lazy from penchant.evaluation.trade_offs import dials
lazy from penchant.recommender import Recommender, load
lazy from penchant.tuning.entry import fit, tune

__version__ = "0.1.0"

__all__ = [
    "Dataset", "Normalizer", "PenchantError", "PenchantWarning", "Recommender", "compare", "dials",
    "evaluate", "fit", "load", "metrics", "models", "movielens", "prepare", "read", "split", "tune", "write",
]  # fmt: skip


def __dir__() -> list[str]:
    return __all__
