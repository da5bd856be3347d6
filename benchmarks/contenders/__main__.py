"""`python -m benchmarks.contenders LIBRARY TASK ARGUMENTS` prints the task's measurements as JSON."""

import importlib
import json
import re
import sys
from pathlib import Path


def peak_mb() -> float | None:
    """Known on Linux only: getrusage would report the parent's peak if that were higher."""
    status = Path("/proc/self/status")
    match = re.search(r"VmHWM:\s*(\d+) kB", status.read_text()) if status.exists() else None
    return int(match[1]) / 1024 if match else None


library, task, arguments = sys.argv[1:]
measured = getattr(importlib.import_module(f"benchmarks.contenders.with_{library}"), task)(
    **json.loads(arguments)
)
print()  # a peer may have left a progress bar on the line
print(json.dumps({"peak_mb": peak_mb()} | measured))
