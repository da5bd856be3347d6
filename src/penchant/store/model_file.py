"""All that a recommender needs to answer, to and from a file.

Dataclasses are walked field by field: arrays and tables go into the container under their path, and
the rest into its JSON manifest. Loading builds only the types that the annotations name, so a file
cannot run code. Field names are therefore part of the format.
"""

import dataclasses
import functools
import types
import typing
from dataclasses import dataclass
from typing import Any, BinaryIO, cast

import msgspec
import numpy as np
import polars as pl
from numpy.typing import NDArray

from penchant import models
from penchant.checkpoints import Position
from penchant.data.attribute_times import AttributeTimes
from penchant.data.features import Encoder
from penchant.data.kinds import Kind
from penchant.files import PathLike
from penchant.models.base import Fitted, Model
from penchant.ranking.exploration import Feedback
from penchant.ranking.ranker import Ranker, Repeats
from penchant.store import container


@dataclass(frozen=True, eq=False)
class Contents:
    ranker: Ranker
    users: pl.DataFrame
    """`user_id` and any attributes, in index order."""
    items: pl.DataFrame
    """`item_id` and any attributes, in index order."""
    repeats: Repeats
    seed: int
    item_kinds: dict[str, Kind]
    item_encoder: Encoder | None
    """What made the features that the model was fitted on, if it uses any."""
    user_encoder: Encoder | None
    read_options: str
    """A `ReadOptions` as JSON, for updates and the recipe."""
    unfitted_items: NDArray[np.bool_]
    """Those that the last full fit learnt nothing about from the log."""
    feedback: Feedback | None = None
    leaderboard: pl.DataFrame | None = None
    """What a search tried, if one chose the model."""
    verdict: str | None = None
    journal: Position | None = None
    """The entries of an event store that it holds."""
    tombstones: pl.DataFrame | None = None
    """Of the forgotten users, whose old rows an update refuses."""
    item_times: AttributeTimes | None = None
    update_hashes: tuple[str, ...] = ()
    """Of the latest updates' rows, if the model keeps no times to recognise them by."""

    def is_sound(self) -> bool:
        histories = self.ranker.histories
        tables = ((self.users, "user_id", histories.n_users), (self.items, "item_id", histories.n_items))
        encoded = [
            (column.name, table)
            for encoder, table in ((self.item_encoder, self.items), (self.user_encoder, self.users))
            if encoder
            for column in encoder.columns
        ]
        has_columns = all(
            name in table.columns
            for name, table in [*encoded, *((name, self.items) for name in self.item_kinds)]
        )
        return (
            has_columns
            and histories.n_items > 0
            and self.unfitted_items.shape == (histories.n_items,)
            and (self.feedback is None or self.feedback.suits(histories.n_items))
            and self.ranker.is_sound()
            and all(
                table.height == count
                and table.columns[0] == key
                and table[key].dtype in (pl.Int64, pl.String)
                and not table[key].has_nulls()
                for table, key, count in tables
            )
        )


def save(contents: Contents, path: PathLike) -> None:
    arrays: dict[str, Any] = {}
    manifest = msgspec.json.encode(_flattened(contents, "", arrays)).decode()
    container.write(path, manifest, arrays)


def load(path: PathLike, mapped: BinaryIO | None = None) -> Contents:
    manifest, arrays = container.read(path, mapped)
    try:
        contents: Contents = _rebuilt(Contents, msgspec.json.decode(manifest), arrays)
        sound = contents.is_sound()
    except (
        *(msgspec.MsgspecError, pl.exceptions.PolarsError, pl.exceptions.PanicException),
        *(LookupError, TypeError, ValueError, OSError, RecursionError),
    ) as error:
        raise container.damaged(path, "its parts are not those of a model") from error
    if not sound:
        raise container.damaged(path, "its arrays do not fit together")
    return contents


def _flattened(value: Any, path: str, arrays: dict[str, Any]) -> Any:
    if isinstance(value, pl.DataFrame):
        # The newer layout for text shares buffers, which still hold the text of rows that were removed.
        stream = value.write_ipc_stream(None, compat_level=pl.CompatLevel.oldest())
        value = np.frombuffer(stream.getbuffer(), np.uint8)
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
        fields["type"] = value.name if isinstance(value, Model) else type(value).__name__
    return fields


def _descendants(base: Any) -> dict[str, type]:
    return {
        name: kind
        for child in base.__subclasses__()
        for name, kind in {child.__name__: child, **_descendants(child)}.items()
    }


@functools.cache
def _field_types(kind: Any) -> dict[str, Any]:
    hints = typing.get_type_hints(kind)
    return {field.name: hints[field.name] for field in dataclasses.fields(kind)}


def _rebuilt(kind: Any, stored: Any, arrays: container.Arrays) -> Any:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin in (typing.Union, types.UnionType) and len(arguments) == 2 and stored is not None:
        return (
            _rebuilt(arguments[0], stored, arrays)
            if arguments[1] is type(None)
            else msgspec.convert(stored, kind)
        )
    if origin in (typing.Union, types.UnionType) and stored is None and type(None) in arguments:
        return None
    if kind is pl.DataFrame:
        return pl.read_ipc_stream(arrays[stored].tobytes()).rechunk()
    if origin is NDArray:
        if arrays[stored].dtype != arguments[0]:
            raise TypeError(stored)
        return arrays[stored]
    if origin is tuple:
        return tuple(_rebuilt(arguments[0], part, arrays) for part in stored)
    if kind is Model:
        kind = models.named(str(stored["type"]))
    elif kind is Fitted:
        kind = _descendants(Fitted)[stored["type"]]
    if not dataclasses.is_dataclass(kind):
        return msgspec.convert(stored, kind)
    # A field that an older file lacks takes its default.
    parts = {
        name: _rebuilt(part, stored[name], arrays)
        for name, part in _field_types(cast(type, kind)).items()
        if name in stored
    }
    return kind(**parts)  # type: ignore[operator]
