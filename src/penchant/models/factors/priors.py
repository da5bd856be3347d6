"""The prior of one side's vectors in `BayesianMF`: a regression on what is known before any rating's value.

Which items a user chose to rate says much about their taste, whatever they gave. A row's features are its
pattern of entries, divided by the root of their count and projected on the leading singular vectors of all
such patterns; the logarithm of that count; its mean time; and its attributes, projected likewise.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from penchant.data.attributes.features import Features
from penchant.data.sparse import SparseRows
from penchant.kernels.jit import Matrix
from penchant.models.spectral import Gram, by_blocks, times
from penchant.runtime import parallel

ROWS_PER_CHUNK = 2_048

_SINGULAR_VECTORS, _SIDE_VECTORS = 128, 64
_PLAIN_FEATURES = 3


def summed_over_rows(count: int, work: Callable[[slice], Matrix]) -> Matrix:
    """On all threads, in pieces that stay in the cache."""
    parts = parallel.run(lambda *span: work(slice(*span)), parallel.spans(count, ROWS_PER_CHUNK))
    return np.sum(parts, axis=0)


def draw_precision(
    squares: NDArray[np.float64] | float, count: int, rng: np.random.Generator
) -> NDArray[np.float64]:
    """Of `count` normal values with that sum of squares, under a prior worth one value of size ½."""
    return np.asarray(rng.gamma((count + 1) / 2, 2 / (np.asarray(squares) + 0.25)))


def _patterns(rows: SparseRows) -> SparseRows:
    return rows.as_ones().unit_rows()


def _plain_features(rows: SparseRows, when: NDArray[np.int64] | None) -> NDArray[np.float64]:
    counts = np.maximum(rows.row_counts, 1)
    mean_time = (
        np.zeros(len(rows)) if when is None else rows.with_values(when.astype(np.float64)).row_sums() / counts
    )
    return np.column_stack([np.ones(len(rows)), np.log(counts), mean_time])


@dataclass(frozen=True, eq=False)
class Prior:
    """A fitted regression, in the form that gives any new row its prior."""

    of_entries: NDArray[np.float32]
    of_side: NDArray[np.float32]
    of_plain: NDArray[np.float64]
    lowest: NDArray[np.float64]
    highest: NDArray[np.float64]
    """The range of each plain feature in training, beyond which the line is not trusted."""
    precisions: NDArray[np.float64]

    def means(
        self, rows: SparseRows, when: NDArray[np.int64] | None, side: Features | None
    ) -> NDArray[np.float64]:
        plain = _plain_features(rows, when).clip(self.lowest, self.highest)
        plain[rows.row_counts == 0, 2] = self.highest[2]  # whoever has no ratings yet is of today
        means = _patterns(rows).to_scipy() @ self.of_entries + plain @ self.of_plain
        return (
            means
            if side is None
            else means + side.weighted.checked_against(len(self.of_side)).to_scipy() @ self.of_side
        )

    def validate(self, n_columns: int, width: int) -> bool:
        shapes = [
            part.shape
            for part in (self.of_entries, self.of_plain, self.lowest, self.highest, self.precisions)
        ]
        return self.of_side.shape[1:] == (width,) and shapes == [
            (n_columns, width),
            (_PLAIN_FEATURES, width),
            (_PLAIN_FEATURES,),
            (_PLAIN_FEATURES,),
            (width,),
        ]


class Regression:
    """The current draw of the regression's weights, their variance, and the variance around it."""

    def __init__(
        self,
        rows: SparseRows,
        when: NDArray[np.int64] | None,
        side: Features | None,
        width: int,
        rng: np.random.Generator,
    ) -> None:
        self._known = rows.row_counts > 0
        patterns, plain = _patterns(rows), _plain_features(rows, when)
        self._range = plain[self._known].min(axis=0), plain[self._known].max(axis=0)
        self._projection = Gram(patterns).leading(_SINGULAR_VECTORS, rng, rounds=2)[0]
        projected = by_blocks(self._projection, len(rows), functools.partial(times, patterns))
        described = SparseRows.empty(len(rows), 0) if side is None else side.weighted
        self._side_projection = np.zeros((described.n_columns, 0), np.float32)
        if len(described.values):
            self._side_projection = Gram(described).leading(_SIDE_VECTORS, rng, rounds=2)[0]
        projected = np.hstack(
            [projected, by_blocks(self._side_projection, len(rows), functools.partial(times, described))]
        )
        # Centre the plain features and bring them to the size of a large singular direction.
        centre, spread = plain[self._known].mean(axis=0), plain[self._known].std(axis=0)
        factor = np.divide(0.3, spread, out=np.zeros(_PLAIN_FEATURES), where=spread > 1e-6 * np.abs(centre))
        self._standard = np.diag(factor)
        self._standard[0] = np.append(1, -(centre * factor)[1:])
        features = np.hstack([projected, (plain @ self._standard).astype(np.float32)]) * self._known[:, None]
        # With orthogonal columns, the weights are independent of each other given the vectors.
        self._sizes, self._turn = np.linalg.eigh((features.T @ features).astype(np.float64))
        self._features: Matrix = features @ self._turn.astype(np.float32)
        self._weights = np.zeros((len(self._sizes), width))
        self._precisions, self._weight_precisions = np.full(width, 30.0), np.full(width, 10.0)
        self._kept: list[tuple[NDArray[np.float64], NDArray[np.float64]]] = []

    def draw(self, vectors: Matrix, rng: np.random.Generator) -> tuple[Matrix, NDArray[np.float32]]:
        """Draw all three given the vectors, and return each row's prior mean and each column's precision."""
        precisions = self._weight_precisions + self._precisions * self._sizes.clip(0)[:, None]
        noise = rng.standard_normal(precisions.shape) / np.sqrt(precisions)
        moments = summed_over_rows(len(vectors), lambda some: self._features[some].T @ vectors[some])
        self._weights = self._precisions * moments / precisions + noise
        self._weight_precisions = draw_precision(
            np.square(self._weights).sum(axis=0), len(self._weights), rng
        )
        means, weights = np.empty_like(vectors), self._weights.astype(np.float32)

        def misses(some: slice) -> Matrix:
            np.matmul(self._features[some], weights, out=means[some])
            return self._known[some].astype(np.float32) @ np.square(vectors[some] - means[some])

        squares = summed_over_rows(len(vectors), misses).astype(np.float64)
        self._precisions = draw_precision(squares, int(self._known.sum()), rng)
        return means, self._precisions.astype(np.float32)

    def keep(self, turn: Matrix) -> None:
        self._kept.append((self._weights @ turn, (1 / self._precisions) @ np.square(turn)))

    def summary(self) -> Prior:
        weights, variances = (np.mean(part, axis=0) for part in zip(*self._kept, strict=True))
        weights = self._turn @ weights
        for_patterns, for_side = np.split(
            weights[:-_PLAIN_FEATURES].astype(np.float32), [self._projection.shape[1]]
        )
        of_plain = self._standard @ weights[-_PLAIN_FEATURES:]
        return Prior(
            self._projection @ for_patterns,
            self._side_projection @ for_side,
            of_plain,
            *self._range,
            1 / variances,
        )
