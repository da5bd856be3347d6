"""Setting returns against the purchases that they undo."""

from penchant.kernels.jit import Flags, OutFloats, kernel


@kernel()
def cancel_returns(starts_pair: Flags, weights: OutFloats) -> None:
    """Take each negative weight off the latest earlier purchases of its pair, and zero it.

    Rows are sorted by pair, then time. Walking backwards carries each debt to the purchases before it;
    a debt that outlasts them is dropped.
    """
    debt = 0.0
    for row in range(len(weights) - 1, -1, -1):
        balance = weights[row] - debt
        weights[row] = max(balance, 0.0)
        debt = 0.0 if starts_pair[row] else max(-balance, 0.0)
