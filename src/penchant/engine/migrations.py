"""From the manifest of each earlier model file format to the next one's.

A step edits the decoded manifest in place. Arrays keep their names, since the manifest refers to them by
name; a step may add arrays, and must remove those that it no longer refers to.
"""

import json
from collections.abc import Callable, Iterator
from typing import Any

import msgspec
from numpy.typing import NDArray

from penchant.data.read_options import ReadOptions

type Node = dict[str, Any]
type Arrays = dict[str, NDArray[Any]]

_TAGS_OF_CLASSES = {
    "BayesianFit": "bayes-mf",
    "BiasFit": "bias",
    "BlendFit": "blend",
    "BuyAgainFit": "buy-again",
    "ContentFit": "content",
    "GraphFit": "graph",
    "HybridFit": "hybrid",
    "ImplicitFit": "ials",
    "ItemNeighboursFit": "item-knn",
    "ItemWeightsFit": "item-weights",
    "PairwiseFit": "bpr",
    "PopularFit": "popular",
    "RatingFit": "mf",
    "RegressionFit": "content-regression",
    "UserNeighboursFit": "user-knn",
}
_RENAMED_IN_FITTED = {
    "evidence": "event_weighting",
    "item_facts": "item_features",
    "moods": "day_biases",
    "mood_counts": "day_counts",
}


def upgraded(manifest: str, version: int, arrays: Arrays) -> Node:
    """The decoded manifest, in the current format."""
    root = msgspec.json.decode(manifest, type=dict[str, Any])
    for step in _STEPS[version - 1 :]:
        step(root, arrays)
    return root


def _rename(node: Node, names: dict[str, str]) -> None:
    node.update({new: node.pop(old) for old, new in names.items() if old in node})


def _fitted_models(node: Node) -> Iterator[Node]:
    yield node
    for inner in (*node.get("members", ()), node.get("rater")):
        if inner:
            yield from _fitted_models(inner)


def _from_format_1(root: Node, arrays: Arrays) -> None:
    """Tags replace class names, some fields get new names, and read options are no longer a string."""
    for fitted in _fitted_models(root["ranker"]["fitted"]):
        fitted["type"] = _TAGS_OF_CLASSES[fitted["type"]]
        _rename(fitted, _RENAMED_IN_FITTED)
    _rename(root, {"journal": "store_position"})
    root["read_options"] = ReadOptions.of(json.loads(root["read_options"])).to_dict()


_STEPS: list[Callable[[Node, Arrays], None]] = [_from_format_1]
FORMAT_VERSION = len(_STEPS) + 1
