"""What a model's `search_space` draws its options from."""

import math
from collections.abc import Sequence
from typing import Protocol

from penchant.data.durations import DAY
from penchant.data.histories import Histories


class Sampler(Protocol):
    """The part of an Optuna trial that is used."""

    def suggest_float(self, name: str, low: float, high: float, *, log: bool = False) -> float: ...

    def suggest_int(self, name: str, low: int, high: int) -> int: ...


def rounded(value: float) -> float:
    return float(f"{value:.3g}")


class SearchSpace:
    def __init__(self, sampler: Sampler, histories: Histories) -> None:
        self._sampler, self.histories = sampler, histories

    def between(self, name: str, low: float, high: float) -> float:
        return round(self._sampler.suggest_float(name, low, high), 2)

    def scale(self, name: str, low: float, high: float) -> float:
        """Evenly on a logarithmic scale."""
        return rounded(self._sampler.suggest_float(name, low, high, log=True))

    def step[T](self, name: str, steps: Sequence[T]) -> T:
        """One of some values whose neighbours are alike. Trials on one step can share work."""
        return steps[self._sampler.suggest_int(name, 0, len(steps) - 1)] if len(steps) > 1 else steps[0]

    def half_life(self, halvings: int = 6, per_halving: int = 1) -> float | None:
        """None, or in days the log's span halved up to so many times."""
        if self.histories.times is None or not (days := self.histories.span / DAY):
            return None
        shorter = [days * math.pow(2, -n / per_halving) for n in range(1, halvings * per_halving + 1)]
        return self.step("half_life", [None, None, *map(rounded, shorter)])
