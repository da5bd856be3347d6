"""Prometheus metrics, summed over the workers, and logs as lines of JSON."""

import bisect
import json
import logging
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from http import HTTPStatus

import numpy as np
from prometheus_client import Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.utils import floatToGoString

from penchant.server.supervisor import SupervisorClient

_BUCKETS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, float("inf"))
_HISTOGRAM_CELLS = len(_BUCKETS) + 1  # the last is the sum
_STORE_UP = 0  # the one cell that all workers write, in the first row


class Metrics:
    """Each worker counts in its own row of shared memory.

    prometheus_client's multiprocess mode needs named files, which fail when their folder is cleaned or full.
    """

    def __init__(self, endpoints: Sequence[tuple[str, str]], supervisor: SupervisorClient | None) -> None:
        """`endpoints` has every method and route."""
        routes = dict.fromkeys(route for _, route in endpoints)
        self._model_loads = {"done": 1, "failed": 2}
        self._entries = {route: cell for cell, route in enumerate(routes, 3)}
        series = [(method, route, status.value) for method, route in endpoints for status in HTTPStatus]
        starts = range(3 + len(routes), 3 + len(routes) + len(series) * _HISTOGRAM_CELLS, _HISTOGRAM_CELLS)
        self._histograms, width = dict(zip(series, starts, strict=True)), starts.stop
        memory, row = supervisor.metrics(8 * width) if supervisor else (bytearray(8 * width), 0)
        self._rows = np.frombuffer(memory, np.float64).reshape(-1, width)
        self._own = memoryview(memory).cast("d")[row * width : (row + 1) * width]

    def observe(self, labels: tuple[str, str, int], seconds: float) -> None:
        start = self._histograms[labels]
        self._own[start + bisect.bisect_left(_BUCKETS, seconds)] += 1
        self._own[start + len(_BUCKETS)] += seconds

    def count_entries(self, route: str, count: int) -> None:
        self._own[self._entries[route]] += count

    def count_model_load(self, result: str) -> None:
        self._own[self._model_loads[result]] += 1

    def set_store_up(self, is_up: bool) -> None:
        self._rows[0, _STORE_UP] = is_up

    def collect(self) -> Iterator[Metric]:
        totals = self._rows.sum(axis=0).tolist()
        seconds = HistogramMetricFamily(
            "penchant_request_seconds", "Time to answer", labels=("method", "route", "status")
        )
        bounds = list(map(floatToGoString, _BUCKETS))
        for labels, start in self._histograms.items():
            if total := totals[start + len(_BUCKETS)]:
                counts = np.cumsum(totals[start : start + len(_BUCKETS)]).tolist()
                seconds.add_metric(list(map(str, labels)), list(zip(bounds, counts, strict=True)), total)
        yield seconds
        for name, meaning, label, cells in (
            ("penchant_entries", "Entries committed to the store", "route", self._entries),
            ("penchant_model_loads", "New model files that a worker met", "result", self._model_loads),
        ):
            counter = CounterMetricFamily(name, meaning, labels=[label])
            for value, cell in cells.items():
                if totals[cell]:
                    counter.add_metric([value], totals[cell])
            yield counter
        yield GaugeMetricFamily("penchant_store_up", "Whether the store answers", totals[_STORE_UP])

    def text(self) -> bytes:
        return generate_latest(self)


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
