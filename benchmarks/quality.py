"""The one evaluator that scores every contender's output."""

from pathlib import Path

import penchant as pc


def ndcg(lists: Path, test: Path) -> float:
    return pc.evaluate(lists, test, k=10, metrics="ndcg")["ndcg"]


def rmse(predictions: Path, test: Path) -> float:
    return pc.evaluate(predictions, test, metrics="rmse")["rmse"]


def recall_and_ndcg(lists: Path, test: Path) -> str:
    result = pc.evaluate(lists, test, k=20, metrics=["recall", "ndcg"])
    return f"Recall@20 {result['recall']:.4f}, NDCG@20 {result['ndcg']:.4f}"
