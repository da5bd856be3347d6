"""Writing tables, one batch at a time, so that memory does not grow with the output."""

import gzip
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any, Literal

import polars as pl

from penchant.data.dataset import Dataset
from penchant.errors import PenchantError
from penchant.io.parse.escaping import escaped
from penchant.io.sources.objects import as_frame
from penchant.runtime.files import PathLike, replacing, writable_path
from penchant.runtime.forking import require_polars_threads
from penchant.runtime.options import public

TextFormat = Literal["csv", "tsv", "json", "jsonl"]

_FORMATS: dict[str, TextFormat | Literal["parquet"]] = {
    ".csv": "csv",
    ".tsv": "tsv",
    ".json": "json",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".parquet": "parquet",
}
_ROWS_PER_BATCH = 500_000
EXACT_IN_JSON = 2**53  # JavaScript and jq round larger numbers


def format_of(path: PathLike) -> TextFormat | Literal["parquet"]:
    """The format that a file's name asks for. Call it before long work, to fail early."""
    writable_path(path)
    name = Path(path).name.lower()
    suffix = Path(name.removesuffix(".gz")).suffix
    if suffix not in _FORMATS or name.endswith(".parquet.gz"):
        raise PenchantError(
            f"Cannot tell which format {path} should have. End its name with {', '.join(_FORMATS)}."
        )
    return _FORMATS[suffix]


@public
def write(table: Any, path: PathLike) -> int:
    """Write a frame, a data set, or batches such as `recommend_batches` gives, and return the number of rows.

    The name's ending sets the format: .csv, .tsv, .json, .jsonl (each may add .gz) or .parquet. An
    old file stays whole until the new one is complete. A data set's rows keep their order, so read an
    `ordered` one again with `ordered=True`.
    """
    require_polars_threads()
    kind = format_of(path)
    if isinstance(table, Dataset):
        table = table.to_frame(attributes=True).iter_slices(_ROWS_PER_BATCH)
    is_batches = isinstance(table, Iterator) or (
        isinstance(table, list) and all(isinstance(part, pl.DataFrame) for part in table)
    )
    batches = map(as_frame, table if is_batches else [table])
    with replacing(path) as draft:
        try:
            if kind == "parquet":
                return _write_parquet(batches, draft)
            with draft.open("wb") as file:
                if not Path(path).name.lower().endswith(".gz"):
                    return write_text(batches, kind, file)
                with gzip.GzipFile("", "wb", 3, file) as packed:
                    return write_text(batches, kind, packed)  # type: ignore[arg-type]
        except pl.exceptions.PolarsError as error:
            raise OSError(str(error).splitlines()[0]) from error


def _write_parquet(batches: Iterable[pl.DataFrame], path: Path) -> int:
    """Polars cannot append to a Parquet file, but it can stream several files into one."""
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=path.name) as folder:
        parts, rows = [], 0
        for number, batch in enumerate(batches):
            parts.append(Path(folder, f"{number}.arrow"))
            batch.write_ipc(parts[-1])
            rows += batch.height
        pl.scan_ipc(parts, glob=False).sink_parquet(path)
    return rows


def write_text(batches: Iterable[pl.DataFrame], kind: TextFormat, out: IO[bytes]) -> int:
    rows = 0
    for number, batch in enumerate(batches):
        if kind in ("csv", "tsv"):
            cells = pl.DataFrame([_as_cells(column) for column in batch])
            cells.columns = escaped(pl.Series(cells.columns), is_id=False).to_list()
            text = cells.write_csv(include_header=number == 0, separator="," if kind == "csv" else "\t")
        else:
            text = pl.DataFrame([_exact_in_json(column) for column in batch]).write_ndjson()
            if kind == "json" and text:
                text = (",\n" if rows else "[\n") + text[:-1].replace("\n", ",\n")
        out.write(text.encode())
        rows += batch.height
    if kind == "json":
        out.write(b"\n]\n" if rows else b"[]\n")
    return rows


def _is_id(column: pl.Series) -> bool:
    return column.name in ("user_id", "item_id", "query_id", "session_id", "basket_id", "event_type")


def flat(column: pl.Series) -> pl.Series:
    """A column of lists or records as text: `Comedy|Drama`, or JSON."""
    if column.dtype == pl.Array:
        column = column.arr.to_list()
    if isinstance(column.dtype, pl.List) and not column.dtype.inner.is_nested():
        return column.cast(pl.List(pl.String)).list.join("|")
    if column.dtype.is_nested():
        return column.to_frame("value").to_struct(column.name).struct.json_encode().str.slice(9).str.head(-1)
    if column.dtype == pl.Binary:
        return column.bin.encode("hex")
    if column.dtype == pl.Duration:
        return column.dt.to_string()
    return column.cast(pl.String) if column.dtype.base_type() in (pl.Categorical, pl.Enum) else column


def _as_cells(column: pl.Series) -> pl.Series:
    if isinstance(column.dtype, pl.Datetime) and column.dtype.time_zone is None:
        return column.dt.to_string("%Y-%m-%d %H:%M:%S%.f")
    column = flat(column)
    return escaped(column, _is_id(column)) if column.dtype == pl.String else column


def _exact_in_json(column: pl.Series) -> pl.Series:
    if (
        _is_id(column)
        and column.dtype.is_integer()
        and not column.cast(pl.Int128).is_between(-EXACT_IN_JSON, EXACT_IN_JSON).all()
    ):
        return column.cast(pl.String)
    return flat(column) if column.dtype == pl.Binary else column
