"""How much memory this process can still take."""

import contextlib
from pathlib import Path

import psutil

_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def available_bytes() -> int:
    """What the machine has free or, in a Linux container with a lower limit, what is left of that."""
    available = int(psutil.virtual_memory().available)
    with contextlib.suppress(OSError, ValueError):  # no container, or a limit of "max"
        available = min(available, int(_CONTAINER_LIMIT.read_text()) - psutil.Process().memory_info().rss)
    return max(available, 0)
