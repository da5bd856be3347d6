"""Decision trees of one depth, which are walked with no branch."""

import numpy as np

from penchant.kernels.jit import Matrix, OutFloats, kernel

DEPTH = 3
SPLITS = 2**DEPTH - 1
TREE_LENGTH = 3 * SPLITS + 1


@kernel()
def add_leaves(features: Matrix, trees: Matrix, sums: OutFloats) -> None:
    """Add to `sums[p]` each tree's leaf for the row `features[p]`.

    A row of `trees` holds each split's column of `features`, then each split's threshold, then the leaves.
    Node n leads to 2n + 1 or, where the feature is above the threshold, to 2n + 2.
    """
    for tree in range(len(trees)):
        for pair in range(len(features)):
            node = 0
            for _ in range(DEPTH):
                feature = features[pair, np.uint64(trees[tree, np.uint64(node)])]
                node = 2 * node + 1 + (feature > trees[tree, np.uint64(SPLITS + node)])
            sums[pair] += trees[tree, np.uint64(SPLITS + node)]
