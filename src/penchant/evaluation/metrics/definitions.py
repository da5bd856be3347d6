"""The metrics by name, with the definitions that results and reports state."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from penchant.errors import no_such


class Metric(NamedTuple):
    label: str
    kind: Literal["accuracy", "list", "catalogue", "error"]
    """Accuracy and list metrics are means over users. The others are of all lists, or pairs, together."""
    definition: str
    needs_training: bool = False
    highest: float = 1.0


_ANY = float("inf")
METRICS = {
    "ndcg": Metric(
        "NDCG",
        "accuracy",
        "DCG over the ideal DCG, which orders all of the user's relevant items and is cut at k.",
    ),
    "recall": Metric("Recall", "accuracy", "Hits over the user's relevant items."),
    "precision": Metric("Precision", "accuracy", "Hits over k, also when the list is shorter."),
    "f1": Metric("F1", "accuracy", "The harmonic mean of each user's precision and recall."),
    "map": Metric("MAP", "accuracy", "The sum of the precision at each hit, over min(relevant items, k)."),
    "mrr": Metric("MRR", "accuracy", "1 over the rank of the first hit; 0 with no hit in the first k."),
    "hit_rate": Metric("Hit rate", "accuracy", "The share of lists with at least one hit."),
    "dcg": Metric("DCG", "accuracy", "The sum over ranks of (2^grade − 1) / log₂(rank + 1).", highest=_ANY),
    "ndcg_linear": Metric("Linear NDCG", "accuracy", "NDCG with the grade itself as the gain."),
    "recall_capped": Metric("Capped recall", "accuracy", "Hits over min(relevant items, k)."),
    "coverage": Metric("Coverage", "catalogue", "Distinct items listed, over the size of the catalogue."),
    "gini": Metric(
        "Gini",
        "catalogue",
        "How unequally the catalogue's items are listed: 0 is evenly, and near 1 is a few items only.",
    ),
    "diversity": Metric("Diversity", "list", "The mean cosine distance between the items of a list.", True),
    "novelty": Metric(
        "Novelty",
        "list",
        "The mean over a list of −log₂(the share of training users who had the item).",
        True,
        _ANY,
    ),
    "serendipity": Metric(
        "Serendipity",
        "list",
        "The share of a list that is relevant and that the popularity list would not have offered that user.",
        True,
    ),
    "popularity": Metric(
        "Mean popularity",
        "list",
        "The mean over a list of the number of training users who had the item.",
        True,
        _ANY,
    ),
    "uniqueness": Metric("Uniqueness", "list", "Distinct items in a list, over its length."),
    "rmse": Metric(
        "RMSE",
        "error",
        "The root of the mean squared error over every test rating, of unknown users and items too.",
        highest=_ANY,
    ),
    "mae": Metric("MAE", "error", "The mean absolute error over every test rating.", highest=_ANY),
}
VARIANTS = ("ndcg_linear", "recall_capped")
"""Other libraries' versions, computed only on request."""


def chosen(names: str | Sequence[str]) -> list[str]:
    wanted = [str(name).lower().replace("-", "_") for name in ([names] if isinstance(names, str) else names)]
    for name in wanted:
        if name not in METRICS:
            raise no_such("metric", name, METRICS)
    return list(dict.fromkeys(wanted))


def metric_of(key: str) -> Metric:
    """For a key such as "ndcg@10"."""
    return METRICS[key.partition("@")[0]]


def label_of(key: str) -> str:
    return metric_of(key).label + "".join(key.partition("@")[1:])
