"""The next item on four public splits: each model at its defaults, and tuned on the training set alone.

PENCHANT_BENCHMARK_SETS and PENCHANT_BENCHMARK_MODELS may name some sets and models, with spaces between.
PENCHANT_BENCHMARK_BUDGET is the seconds for each search. With PENCHANT_BENCHMARK_VALIDATION set, the test
sets are not scored: each training set is cut again in the same way.
"""

import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import penchant as pc
from benchmarks import datasets
from benchmarks.harness import Row, row, run, scratch
from penchant.evaluation.tasks import split_for_next


class Protocol(NamedTuple):
    split: Callable[[], tuple[Path, Path]]
    ordered: bool
    repeats: str
    k: int
    metric: str
    """What is published beside the hit rate."""


PROTOCOLS = {
    "amazon-beauty": Protocol(datasets.amazon_beauty, True, "exclude", 10, "ndcg"),
    "ml-1m-timed": Protocol(datasets.movielens_1m_timed, False, "exclude", 10, "ndcg"),
    "diginetica": Protocol(lambda: datasets.sessions("diginetica"), True, "allow", 20, "mrr"),
    "tmall": Protocol(lambda: datasets.sessions("tmall"), True, "allow", 20, "mrr"),
}


def next_item() -> Iterator[Row]:
    for name in os.environ.get("PENCHANT_BENCHMARK_SETS", " ".join(PROTOCOLS)).split():
        yield from _rows(name, PROTOCOLS[name])


def _rows(name: str, protocol: Protocol) -> Iterator[Row]:
    (train, test), (_, ordered, repeats, k, metric) = protocol.split(), protocol
    if os.environ.get("PENCHANT_BENCHMARK_VALIDATION"):
        parts = split_for_next(pc.read(train, ordered=ordered))
        name, train, test = f"{name}, validation", scratch("train.parquet"), scratch("validation.parquet")
        pc.write(parts.train, train)
        pc.write(parts.test, test)

    def measured(label: str, model: pc.models.Model) -> Row:
        settings = {"ordered": ordered, "model": model.to_dict(), "repeats": repeats, "k": k}
        found = run("penchant", "next_item", train=train, test=test, **settings)
        quality = f"HR@{k} {found[f'hit_rate@{k}']:.4f}, {metric.upper()}@{k} {found[f'{metric}@{k}']:.4f}"
        return row(name, f"penchant {label}", found, f"{quality}, {found['cases']:,} cases")

    data, budget = pc.read(train, ordered=ordered), float(os.environ.get("PENCHANT_BENCHMARK_BUDGET", "120"))
    for model in os.environ.get("PENCHANT_BENCHMARK_MODELS", "sequence session-knn item-knn").split():
        yield measured(model, pc.models.named(model)())
        tuned = pc.tune(data, model, task="next", budget=budget, metric=f"ndcg@{k}", repeats=repeats).model
        yield measured(f"{tuned.label()}, tuned", tuned)
