"""Prometheus metrics, summed over the workers, and logs as lines of JSON."""

import json
import logging
import os
from datetime import UTC, datetime
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest, multiprocess

_BUCKETS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5)


class Metrics:
    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()
        named: dict[str, Any] = {"namespace": "penchant", "registry": registry}
        self._seconds = Histogram(
            "request_seconds", "Time to answer", ("method", "route", "status"), buckets=_BUCKETS, **named
        )
        self._by_labels: dict[tuple[str, str, int], Histogram] = {}
        self.entries = Counter("entries", "Entries committed to the store", ("route",), **named)
        self.model_loads = Counter("model_loads", "New model files that a worker met", ("result",), **named)
        self.store_up = Gauge(
            "store_up", "Whether the store answers", multiprocess_mode="mostrecent", **named
        )

    def observe(self, labels: tuple[str, str, int], seconds: float) -> None:
        if labels not in self._by_labels:
            self._by_labels[labels] = self._seconds.labels(*labels)
        self._by_labels[labels].observe(seconds)

    def text(self) -> bytes:
        if "PROMETHEUS_MULTIPROC_DIR" not in os.environ:
            return generate_latest(self._registry)
        multiprocess.MultiProcessCollector(everyone := CollectorRegistry())  # type: ignore[no-untyped-call]
        return generate_latest(everyone)


class JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "pid": record.process,
            "message": record.getMessage(),
            **getattr(record, "fields", {}),
        }
        return json.dumps(
            line | ({"traceback": self.formatException(record.exc_info)} if record.exc_info else {})
        )


LOGGING = {
    "formatters": {"json": {"()": f"{__name__}.JsonLines"}},
    "handlers": {
        "lines": {"formatter": "json", "class": "logging.StreamHandler", "stream": "ext://sys.stderr"}
    },
    "loggers": {
        name: {"handlers": ["lines"], "level": "INFO", "propagate": False}
        for name in ("_granian", "penchant")
    },
}
