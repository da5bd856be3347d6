"""Named arrays and one JSON manifest in a safetensors file, with a checksum."""

import math
import mmap
import os
from collections.abc import Mapping
from typing import Annotated, Any, BinaryIO

import msgspec
import numpy as np
import xxhash
from numpy.typing import NDArray
lazy import safetensors.numpy

from penchant.engine.migrations import FORMAT_VERSION
from penchant.errors import PenchantError
from penchant.runtime import parallel
from penchant.runtime.files import PathLike, as_path, replacing

_LENGTH_BYTES = 8
_LONGEST_HEADER = 100_000_000  # safetensors' own limit
_READ_BYTES = 2**24
_DTYPES = {"BOOL": "?", "U8": "u1", "I32": "<i4", "I64": "<i8", "F32": "<f4", "F64": "<f8"}

Arrays = Mapping[str, NDArray[Any]]
_Size = Annotated[int, msgspec.Meta(ge=0, le=2**62)]


class _Entry(msgspec.Struct):
    dtype: str
    shape: tuple[_Size, ...]
    data_offsets: tuple[_Size, _Size]


def _header_length(start: bytes) -> int | None:
    length = int.from_bytes(start[:_LENGTH_BYTES], "little")
    return length if start[_LENGTH_BYTES:] == b"{" and length <= _LONGEST_HEADER else None


def is_model_file(path: PathLike) -> bool:
    """Whether a file starts as a model file does."""
    if not (file := as_path(path)).is_file() or not os.access(file, os.R_OK):
        return False
    with file.open("rb") as opened:
        return _header_length(opened.read(_LENGTH_BYTES + 1)) is not None


def damaged(path: PathLike, reason: str) -> PenchantError:
    return PenchantError(f"{path} is damaged: {reason}. Copy it again, or fit the model again.")


def _checksum(version: str, manifest: str, arrays: Arrays) -> str:
    digest = xxhash.xxh3_128(f"{version} {manifest}".encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype.name} {array.shape}".encode())
        digest.update(array.reshape(-1).view(np.uint8).data)
    return digest.hexdigest()


def write(path: PathLike, manifest: str, arrays: Arrays) -> None:

    contiguous = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    version = str(FORMAT_VERSION)
    metadata = {
        "penchant": version,
        "manifest": manifest,
        "checksum": _checksum(version, manifest, contiguous),
    }
    with replacing(path) as draft:
        try:
            safetensors.numpy.save_file(contiguous, draft, metadata)
        except safetensors.SafetensorError as error:
            raise OSError(str(error)) from error


def _copied(path: PathLike, file: BinaryIO) -> memoryview:
    """On all threads, each with its own file position. NumPy asks for huge pages, which fill faster."""
    status = os.fstat(file.fileno())
    content = np.empty(status.st_size, np.uint8).data

    def fill(start: int, stop: int) -> bool:
        with as_path(path).open("rb") as again:
            again.seek(start)
            is_same = os.path.samestat(os.fstat(again.fileno()), status)
            return is_same and again.readinto(content[start:stop]) == stop - start

    if all(parallel.run(fill, parallel.spans(len(content), _READ_BYTES))):
        return content.toreadonly()
    file.seek(0)  # it was renamed over, or cut short, meanwhile
    return content[: file.readinto(content)].toreadonly()  # type: ignore[attr-defined]


def read(path: PathLike, mapped: BinaryIO | None = None) -> tuple[int, str, Arrays]:
    """The format version, the manifest, and read-only arrays that no later write to the file can change.

    `mapped` is an open copy of the file that nothing will write to. Processes that map it share its pages.
    The safetensors reader would copy every array into each of them, so its header is read here.
    """
    not_ours = PenchantError(f"{path} is not a Penchant model file. Make one with `penchant fit`.")
    try:
        if mapped is None:
            with as_path(path).open("rb") as file:
                if _header_length(file.read(_LENGTH_BYTES + 1)) is None:  # before reading all of it
                    raise not_ours
                pages = _copied(path, file)
        elif os.fstat(mapped.fileno()).st_size:
            pages = memoryview(mmap.mmap(mapped.fileno(), 0, access=mmap.ACCESS_READ))
        else:
            raise not_ours
    except OSError as error:
        raise PenchantError(f"Cannot open {path}: {error.strerror}.") from error
    if (length := _header_length(bytes(pages[: _LENGTH_BYTES + 1]))) is None:
        raise not_ours
    data_start = _LENGTH_BYTES + length
    try:
        header = msgspec.json.decode(pages[_LENGTH_BYTES:data_start], type=dict[str, Any])
        metadata = msgspec.convert(header.pop("__metadata__", {}), dict[str, str])
        if "penchant" not in metadata:
            raise not_ours
        if int(metadata["penchant"]) > FORMAT_VERSION:
            raise PenchantError(
                f"{path} has format {int(metadata['penchant'])}, from a newer Penchant; this one reads "
                f"up to {FORMAT_VERSION}. Upgrade Penchant."
            )
        entries = msgspec.convert(header, dict[str, _Entry])
        size = data_start + max(entry.data_offsets[1] for entry in entries.values())
        if size != len(pages):
            raise damaged(path, f"it has {len(pages):,} bytes, and should have {size:,}")
        arrays = {}
        for name, entry in entries.items():
            array = np.frombuffer(
                pages, _DTYPES[entry.dtype], math.prod(entry.shape), data_start + entry.data_offsets[0]
            )
            if array.nbytes != entry.data_offsets[1] - entry.data_offsets[0] or not array.flags.aligned:
                raise damaged(path, "an array is not where its header says")
            arrays[name] = array.reshape(entry.shape)
        if metadata["checksum"] != _checksum(metadata["penchant"], metadata["manifest"], arrays):
            raise damaged(path, "its contents do not match its checksum")
    except (msgspec.MsgspecError, ValueError, KeyError, OverflowError, RecursionError) as error:
        raise damaged(path, "its header cannot be read") from error
    return int(metadata["penchant"]), metadata["manifest"], arrays
