"""The fourth shape of scores: a weighted sum of the other three."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from penchant.kernels.lanes import padded_zeros
from penchant.kernels.top_k import PANEL


class Part(Protocol):
    def at(self, positions: NDArray[np.int32], items: NDArray[np.int32]) -> NDArray[np.float32]: ...

    def add_to(
        self, totals: NDArray[np.float32], positions: NDArray[np.int32], weights: NDArray[np.float32]
    ) -> None: ...


@dataclass(frozen=True, eq=False)
class Sums:
    """Each part has a weight for each query, and adds nothing where it has no opinion.

    Where the sum is not above 0, there is no opinion either.
    """

    parts: Sequence[tuple[Part, NDArray[np.float32]]]
    n_items: int

    def compute(self, positions: NDArray[np.int32]) -> NDArray[np.float32]:
        """A padded row of scores for each of up to BLOCK positions of queries."""
        totals = padded_zeros(len(positions), -(-self.n_items // PANEL) * PANEL)
        for part, weights in self.parts:
            part.add_to(totals, positions, weights[positions])
        return totals

    def at(self, positions: NDArray[np.int32], items: NDArray[np.int32]) -> NDArray[np.float32]:
        scores = np.zeros(len(items), np.float32)
        for part, weights in self.parts:
            scores += np.nan_to_num(part.at(positions, items)) * weights[positions]
        return np.where(scores > 0, scores, np.float32(np.nan))
