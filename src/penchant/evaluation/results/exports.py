"""Writing a result or a comparison as JSON or CSV."""

import functools
import io
from typing import Any

import msgspec
import polars as pl

from penchant.io.write import write_text
from penchant.runtime.files import PathLike, write_bytes


class Exports:
    @functools.cached_property
    def table(self) -> pl.DataFrame:
        raise NotImplementedError

    def to_dict(self) -> dict[str, Any]:
        raise NotImplementedError

    def to_json(self, path: PathLike | None = None) -> str:
        """All figures, settings and notes. With a `path`, they are also written there."""
        return exported(msgspec.json.format(msgspec.json.encode(self.to_dict())) + b"\n", path)

    def to_csv(self, path: PathLike | None = None) -> str:
        """`table`. With a `path`, it is also written there."""
        write_text([self.table], "csv", buffer := io.BytesIO())
        return exported(buffer.getvalue(), path)


def exported(content: bytes, path: PathLike | None) -> str:
    if path is not None:
        write_bytes(path, content)
    return content.decode()
