"""A weighted sum of other scores."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from penchant.kernels.jit import Matrix
from penchant.kernels.simd import padded_zeros
from penchant.kernels.top_k import PANEL
from penchant.scoring.base import Excluded, ItemMask, Scores, TopK


@dataclass(frozen=True, eq=False)
class Sums(Scores):
    """Each part has a weight for each query, and adds nothing where it gives no score.

    Where the sum is not above 0, there is no score either.
    """

    parts: Sequence[tuple[Scores, NDArray[np.float32]]]
    n_items: int

    def _zeros(self, count: int) -> NDArray[np.float32]:
        return padded_zeros(count, -(-self.n_items // PANEL) * PANEL)

    def compute(self, positions: NDArray[np.int32]) -> NDArray[np.float32]:
        """A padded row of scores for each of up to BLOCK positions of queries."""
        totals = self._zeros(len(positions))
        for part, weights in self.parts:
            part.add_to(totals, positions, weights[positions])
        return totals

    def fill(self, lists: TopK, excluded: Excluded, allowed: ItemMask) -> None:
        def fill(start: int, stop: int) -> None:
            lists.add_rows(start, self.compute(np.arange(start, stop, dtype=np.int32)), excluded, allowed)

        lists.in_blocks(fill)

    def add_to(self, totals: Matrix, positions: NDArray[np.int32], weights: NDArray[np.float32]) -> None:
        totals += self.compute(positions).clip(0) * weights[:, None]

    def layers(self, positions: NDArray[np.int32]) -> list[NDArray[np.float32]]:
        """Such rows for each part alone."""
        layers = [self._zeros(len(positions)) for _ in self.parts]
        for layer, (part, weights) in zip(layers, self.parts, strict=True):
            part.add_to(layer, positions, np.ones(len(positions), np.float32))
            layer *= weights[positions, None]
        return layers

    def parts_at(self, positions: NDArray[np.int32], items: NDArray[np.int32]) -> list[NDArray[np.float32]]:
        return [np.nan_to_num(part.at(positions, items)) * weights[positions] for part, weights in self.parts]

    def at(self, positions: NDArray[np.int32], items: NDArray[np.int32]) -> NDArray[np.float32]:
        scores = sum(self.parts_at(positions, items), np.zeros(len(items), np.float32))
        return np.where(scores > 0, scores, np.float32(np.nan))
