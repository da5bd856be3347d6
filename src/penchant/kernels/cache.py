"""Numba's disk cache, keyed on everything that a kernel is compiled from.

Numba itself checks only the file that defines a kernel, its own version and the processor. It would miss
a change to a helper or a constant in another file, and to a setting such as NUMBA_BOUNDSCHECK.
"""

import contextlib
import hashlib
from pathlib import Path
from typing import Any

from numba.core import caching, config

_SETTINGS = ("BOUNDSCHECK", "OPT", "LOOP_VECTORIZE", "SLP_VECTORIZE", "ENABLE_AVX", "DEBUGINFO_DEFAULT")


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:12]


# Read at import: after an upgrade, a running process must not file its old code under the new key.
_SOURCE_KEY = _digest(b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))))


class _KeyedNames(caching.CompileResultCacheImpl):  # type: ignore[misc]
    def get_filename_base(self, fullname: str, abiflags: str) -> str:
        settings_key = _digest(repr([getattr(config, name) for name in _SETTINGS]).encode())
        return f"{_SOURCE_KEY}-{settings_key}-{super().get_filename_base(fullname, abiflags)}"


class KernelCache(caching.FunctionCache):  # type: ignore[misc]
    _impl_class = _KeyedNames

    def save_overload(self, sig: Any, data: Any) -> None:
        """Also delete what was compiled from other source. Numba gives each source folder its own cache."""
        with contextlib.suppress(OSError):  # on a full disk, the next process compiles again
            for path in Path(self.cache_path).glob("*.nb[ic]"):
                if not path.name.startswith(_SOURCE_KEY):
                    path.unlink(missing_ok=True)
            super().save_overload(sig, data)
