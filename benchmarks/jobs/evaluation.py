"""Metrics from two tables in memory: the lists, and the test set."""

from collections.abc import Iterator

import penchant as pc
from benchmarks import datasets
from benchmarks.harness import Row, row, run, scratch


def five_metrics() -> Iterator[Row]:
    (train, test), lists = datasets.events("ml10m"), scratch("lists.parquet")
    pc.write(pc.fit(train, "ials").recommend(k=20).drop("source"), lists)
    for contender in ("rectools", "penchant"):
        measured = run(contender, "metrics", lists=lists, test=test)
        values = ", ".join(f"{key} {measured[key]:.6f}" for key in ("ndcg@10", "recall@20", "mrr@10"))
        yield row("ml10m, five metrics at 10 and 20", contender, measured, values)
