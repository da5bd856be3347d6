"""The inverse of a large positive definite matrix, in place and in short steps.

One LAPACK call on the whole matrix can take minutes, in which Python sees neither Ctrl-C nor a deadline.
This is block Gauss-Jordan elimination (the sweep operator) on one triangle. It takes the same n³
operations, nearly all of them in matrix products.
"""

import ctypes
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
lazy from scipy import LowLevelCallable
lazy from scipy.linalg import cython_blas, lapack

from penchant.kernels.jit import Matrix
from penchant.runtime import parallel, progress

_MAX_DIRECT_SIZE = 4_096  # up to here, one call is a little faster and takes under a second
_BLOCK = 384
_MAX_TILE = 2_048


def invert_upper(matrix: Matrix, label: str) -> None:
    """Replace the upper triangle by the inverse's. Raises LinAlgError if it is not positive definite."""

    lower = matrix.T  # in Fortran's order, so that LAPACK and BLAS work in place
    if len(lower) <= _MAX_DIRECT_SIZE:
        lapack.spotri(_cholesky(lower), lower=True, overwrite_c=True)
        return
    blocks, panel = parallel.spans(len(lower), _BLOCK), np.empty((len(lower), _BLOCK), np.float32, "F")
    with parallel.single_threaded_blas():
        for number in progress.steps(label, len(blocks)):
            start, stop = blocks[number]
            _sweep(lower, start, stop, panel[:, : stop - start])


def _cholesky(lower: Matrix) -> Matrix:

    factor: Matrix
    factor, failed = lapack.spotrf(lower, lower=True, overwrite_a=True, clean=False)
    if failed:
        raise np.linalg.LinAlgError("The matrix is not positive definite.")
    return factor


def _sweep(lower: Matrix, start: int, stop: int, panel: Matrix) -> None:
    """Eliminate columns `start` to `stop`, where those before them are eliminated already.

    With 1 for the eliminated and 2 for the rest, the matrix holds A₁₁⁻¹, A₂₁ A₁₁⁻¹ and A₂₂ − A₂₁ A₁₁⁻¹ A₁₂.
    """

    size, width, pivot = len(lower), stop - start, slice(start, stop)
    root = lapack.strtri(_cholesky(lower[pivot, pivot].copy("F")), lower=True, overwrite_c=True)[0]

    def scale(top: int, bottom: int) -> None:
        rows, height = slice(top, bottom), bottom - top
        panel[rows] = lower[pivot, rows].T if top < start else lower[rows, pivot]
        _blas("strmm", b"R", b"L", b"T", b"N", height, width, 1.0, root, panel[rows])
        if top < start:
            lower[pivot, rows] = panel[rows].T
            _blas("strmm", b"L", b"L", b"T", b"N", width, height, -1.0, root, lower[pivot, rows])
        else:
            lower[rows, pivot] = panel[rows]
            _blas("strmm", b"R", b"L", b"N", b"N", height, width, 1.0, root, lower[rows, pivot])

    def update(top: int, bottom: int, left: int, right: int) -> None:
        tile, sign = lower[top:bottom, left:right], 1.0 if top < start else -1.0
        if top == left:
            _blas("ssyrk", b"L", b"N", len(tile), width, sign, panel[top:bottom], 1.0, tile)
        else:
            _blas(
                "sgemm", b"N", b"T", *tile.shape, width, sign, panel[top:bottom], panel[left:right], 1.0, tile
            )

    side = min(max(size // (3 * parallel.thread_count()), _BLOCK), _MAX_TILE)  # several tiles for each thread
    after = [(stop + top, stop + bottom) for top, bottom in parallel.spans(size - stop, side)]
    strips = [*parallel.spans(start, side), *after]
    parallel.run(scale, strips)
    parallel.run(update, [(*rows, *columns) for rows in strips for columns in strips if columns <= rows])
    lower[pivot, pivot] = lapack.slauum(root, lower=True, overwrite_c=True)[0]


def _blas(name: str, *arguments: bytes | int | float | Matrix) -> None:
    """Call a BLAS routine on views in Fortran's order, without the GIL. SciPy's wrappers would copy them."""
    passed: list[Any] = []
    for argument in arguments:
        if isinstance(argument, np.ndarray):
            leading = max(argument.strides[1] // argument.itemsize, len(argument))
            passed += [ctypes.c_void_p(argument.ctypes.data), ctypes.byref(ctypes.c_int(leading))]
        elif isinstance(argument, bytes):
            passed.append(argument)
        else:
            number = ctypes.c_float(argument) if isinstance(argument, float) else ctypes.c_int(argument)
            passed.append(ctypes.byref(number))
    _routine(name)(*passed)


@functools.cache
def _routine(name: str) -> Callable[..., None]:

    routine = LowLevelCallable.from_cython(cython_blas, name)
    address_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    return ctypes.CFUNCTYPE(None)(address_of(routine.function, routine.signature.encode()))
