"""One small ridge regression for each target item, on a few inputs, from a sparse Gram matrix."""

import numpy as np

from penchant.kernels.jit import Floats, Indices, Longs, OutFloats, OutIndices, OutMatrix, kernel
from penchant.kernels.simd import prefetch_entry

_TOLERANCE = np.float32(1e-8)  # of the squared residual, relative to the first


@kernel(reorder=True)
def solve_local_ridges(
    first: int,
    stop: int,
    target_start: Longs,
    inputs: Indices,
    moments: Floats,
    gram_start: Longs,
    gram_columns: Indices,
    gram_values: Floats,
    diagonal: Floats,
    solutions: OutFloats,
    slots: OutIndices,
    system: OutMatrix,
    work: OutMatrix,
) -> None:
    """Solve G[S, S] b = m for targets `first` to `stop`, by conjugate gradients with a Jacobi preconditioner.

    S and m are a target's `inputs` and `moments`, and `diagonal` replaces G's own. `slots` is all 0, and as
    long as the catalogue. `system` has a row for each input and one more column, and `work` has three rows.
    Column 0 of `system` takes the entries of G that are outside S, which spares a branch.
    """
    for target in range(first, stop):
        start = target_start[target]
        size = target_start[target + 1] - start
        own, solution = inputs[start : start + size], solutions[start : start + size]
        residual, direction, product = work[0, :size], work[1, :size], work[2, :size]
        for a in range(size):
            slots[own[a]] = a + 1
        energy = np.float32(0)
        for a in range(size):
            row, following = system[a], gram_start[own[min(a + 2, size - 1)]]
            prefetch_entry(gram_start, own[min(a + 4, size - 1)])
            for line in range(0, 64, 16):
                prefetch_entry(gram_columns, following + line)
                prefetch_entry(gram_values, following + line)
            for b in range(size + 1):
                row[b] = 0
            for entry in range(np.uint64(gram_start[own[a]]), np.uint64(gram_start[own[a] + 1])):
                row[np.uint32(slots[np.uint32(gram_columns[entry])])] = gram_values[entry]
            row[a + 1] = diagonal[own[a]]
            solution[a], residual[a] = 0, moments[start + a]
            direction[a] = residual[a] / row[a + 1]
            energy += residual[a] * direction[a]
        enough = energy * _TOLERANCE
        for _ in range(2 * size):
            curvature = np.float32(0)
            for a in range(size):
                row, total = system[a, 1 : size + 1], np.float32(0)
                for b in range(size):
                    total += row[b] * direction[b]
                product[a] = total
                curvature += total * direction[a]
            if not curvature > 0:  # a pruned Gram matrix may not be positive definite
                break
            step, before, energy = energy / curvature, energy, np.float32(0)
            for a in range(size):
                solution[a] += step * direction[a]
                residual[a] -= step * product[a]
                product[a] = residual[a] / system[a, a + 1]
                energy += residual[a] * product[a]
            if energy <= enough:
                break
            for a in range(size):
                direction[a] = product[a] + energy / before * direction[a]
        for a in range(size):
            slots[own[a]] = 0
