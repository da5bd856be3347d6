"""A budget of seconds. Compiling kernels, which happens once on a machine, is not charged to it."""

import math
import time
from dataclasses import dataclass, field

from penchant.kernels.jit import seconds_compiling


def now() -> float:
    return time.perf_counter() - seconds_compiling()


def default_budget(rows: int) -> float:
    """15 s for 100,000 rows, a minute for a million, and four for ten million."""
    return min(max(15 * (rows / 1e5) ** 0.6, 3), 600)


@dataclass(frozen=True)
class Budget:
    seconds: float = math.inf
    started: float = field(default_factory=now)

    @property
    def is_limited(self) -> bool:
        return self.seconds < math.inf

    def spent(self) -> float:
        return now() - self.started

    def left(self) -> float:
        return self.seconds - self.spent()

    def share(self, share: float) -> Budget:
        """A budget, from now, of a share of what is left."""
        return Budget(self.left() * share)
