"""The one way a function becomes a kernel, and the array types that kernels declare.

A kernel has one compiled form, taken from its annotations, so that mapped (read-only) and ordinary
arrays share it. It is compiled at its first call and cached on disk. No kernel allocates, so none counts
references, which threads that share an array would fight over.
"""

import contextlib
import functools
import inspect
import time
import typing
from collections.abc import Callable
from typing import Annotated, Any, cast

import numba
import numpy as np
from numba.core import event, types
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import register_jitable
from numpy.typing import NDArray

from penchant.kernels.cache import KernelCache
from penchant.runtime import progress


def _array(element: Any, dimensions: int, written: bool = False) -> Any:
    return types.Array(element, dimensions, "C", readonly=not written)


Flags = Annotated[NDArray[np.bool_], _array(types.boolean, 1)]
Bytes = Annotated[NDArray[np.uint8], _array(types.uint8, 1)]
IndexMatrix = Annotated[NDArray[np.int32], _array(types.int32, 2)]
Indices = Annotated[NDArray[np.int32], _array(types.int32, 1)]
Longs = Annotated[NDArray[np.int64], _array(types.int64, 1)]
Floats = Annotated[NDArray[np.float32], _array(types.float32, 1)]
Matrix = Annotated[NDArray[np.float32], _array(types.float32, 2)]
OutBytes = Annotated[NDArray[np.uint8], _array(types.uint8, 1, written=True)]
OutIndices = Annotated[NDArray[np.int32], _array(types.int32, 1, written=True)]
OutLongs = Annotated[NDArray[np.int64], _array(types.int64, 1, written=True)]
OutFloats = Annotated[NDArray[np.float32], _array(types.float32, 1, written=True)]
OutDoubles = Annotated[NDArray[np.float64], _array(types.float64, 1, written=True)]
OutMatrix = Annotated[NDArray[np.float32], _array(types.float32, 2, written=True)]
Single = Annotated[Any, types.float32]
Integer = Any  # of any width, in a helper

_SCALARS = {int: types.int64, float: types.float64, bool: types.boolean}

# Full fastmath would assume that there are no infinities, which divergence checks rely on.
_REORDERED = {"reassoc", "contract"}


class _AnnounceCompiling(event.Listener):  # type: ignore[misc]
    announced = False

    def on_start(self, _: object) -> None:
        if not _AnnounceCompiling.announced:
            _AnnounceCompiling.announced = True
            progress.note("Compiling for this processor. It takes a few seconds, on first use only.")

    def on_end(self, _: object) -> None:
        pass


_compile_times: list[float] = []
_compiling = global_compiler_lock  # Numba's own, so that threads which wait their turn are not timed


def seconds_compiling() -> float:
    """So far in this process. Loading a kernel from the cache does not count."""
    return sum(_compile_times)


def _compile(function: Callable[..., Any], reorder: bool) -> Any:
    declared = [parameter.annotation for parameter in inspect.signature(function).parameters.values()]
    signature = tuple(_SCALARS.get(kind) or typing.get_args(kind)[1] for kind in declared)
    dispatcher = numba.njit(
        function,
        nogil=True,
        error_model="numpy",
        fastmath=_REORDERED if reorder else False,
        no_cfunc_wrapper=True,
        _nrt=False,
    )
    with contextlib.suppress(RuntimeError):  # nowhere is writable: compile in each process
        dispatcher._cache = KernelCache(function)  # as `enable_caching` does with its own class
    with _compiling, event.install_listener("numba:compile", _AnnounceCompiling()):
        started = time.perf_counter()
        dispatcher.compile(signature)
        if dispatcher.stats.cache_misses:
            _compile_times.append(time.perf_counter() - started)
    dispatcher.disable_compile()
    return dispatcher


def kernel[F: Callable[..., Any]](*, reorder: bool = False) -> Callable[[F], F]:
    """Compile a function that Python calls. `reorder` lets its sums be vectorised."""

    def decorate(function: F) -> F:
        compiled = functools.cache(lambda: _compile(function, reorder))
        return cast(F, functools.wraps(function)(lambda *arguments: compiled()(*arguments)))

    return decorate


def helper[F: Callable[..., Any]](function: F) -> F:
    """Compile a function that only kernels call."""
    options = {"no_cfunc_wrapper": True, "_nrt": False}
    return cast(F, register_jitable(error_model="numpy", forceinline=True, **options)(function))
