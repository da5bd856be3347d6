"""A model artifact, to and from a file.

Dataclasses are walked field by field: arrays and tables go into the container under their path, and the
rest into its JSON manifest. Loading builds only the types that the annotations name, so a file cannot run
code. A model is saved under its `name` and a fitted model under its `tag`, so class names are not part of the
format. Field names are, and a change to one needs a step in `migrations.py`.
"""

import dataclasses
import functools
import typing
from collections.abc import Iterator
from typing import Any, BinaryIO, cast

import msgspec
import numpy as np
import polars as pl
from numpy.typing import NDArray

from penchant import models
from penchant.engine import container, migrations
from penchant.engine.artifact import ModelArtifact
from penchant.errors import PenchantError, quoted
from penchant.models.base import Fitted, Model
from penchant.runtime.files import PathLike
from penchant.runtime.forking import has_polars_threads


class _UnknownContentError(Exception):
    """The file is intact, and holds something that this version does not define."""


def save(artifact: ModelArtifact, path: PathLike) -> None:
    arrays: dict[str, Any] = {}
    manifest = msgspec.json.encode(_flattened(artifact, "", arrays)).decode()
    container.write(path, manifest, arrays)


def load(path: PathLike, mapped: BinaryIO | None = None) -> ModelArtifact:
    version, manifest, arrays = container.read(path, mapped)
    try:
        unread = dict(arrays)
        artifact: ModelArtifact = _rebuilt(
            ModelArtifact, migrations.upgraded(manifest, version, unread), unread
        )
        for name in unread:
            raise _UnknownContentError(f"the array {quoted(name)}")
        sound = artifact.validate()
    except _UnknownContentError as error:
        raise PenchantError(
            f"{path} holds {error}, which this version of Penchant does not know. Upgrade Penchant."
        ) from None
    except (
        *(msgspec.MsgspecError, pl.exceptions.PolarsError, pl.exceptions.PanicException),
        *(AttributeError, LookupError, TypeError, ValueError, OSError, RecursionError),
    ) as error:
        raise container.damaged(path, "its parts are not those of a model") from error
    if not sound:
        raise container.damaged(path, "its arrays do not fit together")
    return artifact


def tagged_types(base: type) -> dict[str, type]:
    """The types that a field of type `Model` or `Fitted` may hold, by the name that the file gives them."""
    if base is Model:
        return dict(models.REGISTRY)
    return {vars(kind)["tag"]: kind for kind in _subclasses(base) if "tag" in vars(kind)}


@functools.cache
def field_types(kind: Any) -> dict[str, Any]:
    hints = typing.get_type_hints(kind)
    return {field.name: hints[field.name] for field in dataclasses.fields(kind)}


def _subclasses(base: Any) -> Iterator[type]:
    for child in base.__subclasses__():
        yield child
        yield from _subclasses(child)


def _table_bytes(table: pl.DataFrame) -> NDArray[np.uint8]:
    """The newer layout for text shares buffers, which still hold the text of rows that were removed."""
    if has_polars_threads():
        stream = table.write_ipc_stream(None, compat_level=pl.CompatLevel.oldest())
    else:  # converting the layout would hang, so the cells are copied
        copy = pl.DataFrame([pl.Series(column.name, column.to_list(), column.dtype) for column in table])
        stream = copy.write_ipc_stream(None)
    return np.frombuffer(stream.getbuffer(), np.uint8)


def _flattened(value: Any, path: str, arrays: dict[str, Any]) -> Any:
    if isinstance(value, pl.DataFrame):
        value = _table_bytes(value)
    if isinstance(value, np.ndarray):
        arrays[path] = value
        return path
    if isinstance(value, tuple):
        return [_flattened(part, f"{path}.{number}", arrays) for number, part in enumerate(value)]
    if not dataclasses.is_dataclass(value):
        return value.item() if isinstance(value, np.generic) else value
    fields = {
        field.name: _flattened(getattr(value, field.name), f"{path}.{field.name}".lstrip("."), arrays)
        for field in dataclasses.fields(value)
    }
    if isinstance(value, Model | Fitted):
        fields["type"] = value.name if isinstance(value, Model) else vars(type(value))["tag"]
    return fields


def _rebuilt(kind: Any, stored: Any, unread: dict[str, NDArray[Any]]) -> Any:
    """Each array is taken out of `unread` as it is used."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin is typing.Union and arguments[1:] == (type(None),):
        return None if stored is None else _rebuilt(arguments[0], stored, unread)
    if kind is pl.DataFrame:
        return pl.read_ipc_stream(unread.pop(stored).tobytes()).rechunk()
    if origin is NDArray:
        if unread[stored].dtype != arguments[0]:
            raise TypeError(stored)
        return unread.pop(stored)
    if origin is tuple:
        return tuple(_rebuilt(arguments[0], part, unread) for part in stored)
    if origin is dict:
        return {
            _rebuilt(arguments[0], key, unread): _rebuilt(arguments[1], part, unread)
            for key, part in stored.items()
        }
    if origin is typing.Literal and stored not in arguments:
        raise _UnknownContentError(f"the setting {quoted(stored)}")
    if kind in (Model, Fitted):
        tag = stored.pop("type")
        if (kind := tagged_types(kind).get(tag)) is None:
            raise _UnknownContentError(f"the model {quoted(tag)}")
    if not dataclasses.is_dataclass(kind):
        return msgspec.convert(stored, kind)
    declared = field_types(cast(type, kind))
    stored.pop("type", None)
    for name in stored.keys() - declared.keys():
        raise _UnknownContentError(f"the field {quoted(name)}")
    # A field that an older file lacks takes its default.
    return kind(**{name: _rebuilt(declared[name], part, unread) for name, part in stored.items()})  # type: ignore[operator]
