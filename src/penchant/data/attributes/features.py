"""Rows of attributes as sparse vectors. An encoder is learnt once, and encodes any later row the same way.

A row has two forms. The *plain* one keeps numbers as given and marks labels with 1, so that weights on it
can be read. The *weighted* one is for comparing rows: rare terms count more, a number is a soft place among
its column's quantiles, each column has length 1, and so has the whole row.
"""

import functools
import itertools
import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from penchant.data.attributes.feature_types import Kind
from penchant.data.sparse import SparseRows, side_by_side, starts_of
from penchant.errors import PenchantError, quoted

_UNSPACED = "\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff"  # Chinese and Japanese put no spaces between words
_UNSPACED_RUN = re.compile(f"[{_UNSPACED}]+")
_WORD = re.compile(f"[{_UNSPACED}]+|[^\\s{_UNSPACED}!-/:-@\\[-`{{-~\u2000-\u206f\u3000-\u303f]+")
_VECTOR_ENTRY = re.compile(r"[^\s,|\[\]]+")
_MAX_TERMS = 50_000
_FEW_ROWS = 2_000  # in a larger table, a term that only one row has is dropped
_QUANTILES = 8
_NUMBER_WEIGHT = 0.5  # two rows near in price or year are less alike than two that share their words


def _words(text: str) -> list[str]:
    if text.isascii():
        return _WORD.findall(text.lower())
    words: list[str] = []
    for run in _WORD.findall(unicodedata.normalize("NFKC", text).casefold()):
        words += [*run, *(run[n : n + 2] for n in range(len(run) - 1))] if _UNSPACED_RUN.match(run) else [run]
    return words


def _terms(cell: Any, kind: Kind) -> list[str]:
    if isinstance(cell, list | tuple | set):
        parts = [str(part) for part in cell if part is not None]
    else:
        parts = [] if cell is None else [str(cell)]
    if kind == "text":
        return _words(" ".join(parts))
    pieces = [piece for part in parts for piece in part.split("|")] if kind == "labels" else parts
    return list(dict.fromkeys(term for piece in pieces if (term := piece.strip().casefold())))


def _terms_of_each(cells: Sequence[Any], kind: Kind) -> list[list[str]]:
    """In Python, since Polars' threads do not survive a fork. Equal texts are split once."""
    of_text = {cell: _terms(cell, kind) for cell in {cell for cell in cells if type(cell) is str}}
    return [of_text[cell] if type(cell) is str else _terms(cell, kind) for cell in cells]


def idf_of(counts: NDArray[np.number], n_rows: int) -> NDArray[np.float64]:
    """The inverse document frequency of terms that so many of the rows have."""
    return np.log((1 + n_rows) / (1 + counts)) + 1


def _cells(column: pl.Series, kind: Kind) -> list[Any]:
    return (column.to_physical() if kind == "number" else column).to_list()


def _numbers(cells: Sequence[Any], name: str, width: int | None = None) -> NDArray[np.float64]:
    """The cells as numbers, or as vectors of `width`, with NaN for blanks."""
    if (numbers := _as_numbers(cells, width)) is None:
        wrong = next(cell for cell in cells if _as_numbers([cell], width) is None)
        wanted = "a number" if width is None else f"{width} numbers"
        raise PenchantError(f"Each {name} has to be {wanted}, and {quoted(wrong)} is not.")
    return np.where(np.isfinite(numbers), numbers, np.nan)


def _as_numbers(cells: Sequence[Any], width: int | None) -> NDArray[np.float64] | None:
    shape = (len(cells),) if width is None else (len(cells), width)
    try:
        numbers = np.array(cells if width is None else [_vector(cell, width) for cell in cells], float)
    except TypeError, ValueError, OverflowError:
        return None
    return numbers.reshape(shape) if numbers.shape == shape or not cells else None


def _vector(cell: Any, width: int) -> Any:
    """The command line and query strings give a vector as text, such as `[0.1, 0.2]` or `0.1|0.2`."""
    if isinstance(cell, str):
        cell = _VECTOR_ENTRY.findall(cell)
    return [np.nan] * width if cell is None or not len(cell) else cell


def usual_width(column: pl.Series) -> int:
    if isinstance(column.dtype, pl.Array):
        return column.dtype.size
    return int(np.bincount(_lengths(column), minlength=2)[1:].argmax()) + 1


def _lengths(column: pl.Series) -> NDArray[np.int64]:
    return np.nan_to_num(column.list.len().to_numpy()).astype(np.int64)


def require_same_widths(old: pl.DataFrame, new: pl.DataFrame, kinds: Mapping[str, Kind]) -> None:
    """Refuse a changed table whose embeddings could not be encoded, even if no model reads them yet."""
    for name, kind in kinds.items():
        if kind == "embedding" and new is not old and new[name].dtype == pl.List:
            width, lengths = usual_width(old[name]), _lengths(new[name])
            for row in np.flatnonzero((lengths != width) & (lengths > 0))[:1]:
                _numbers(new[name].slice(int(row), 1).to_list(), name, width)


def _from_dense(values: NDArray[np.floating]) -> SparseRows:
    columns = np.broadcast_to(np.arange(values.shape[1], dtype=np.int32), values.shape)
    return SparseRows.from_places(columns, values, values != 0, values.shape[1])


@dataclass(frozen=True, eq=False)
class ColumnEncoder:
    name: str
    kind: Kind
    terms: pl.DataFrame
    """A row for each term, commonest first: `term`, and its inverse document frequency as `rarity`."""
    centre: NDArray[np.float64]
    """A number's mean, or an embedding's. It stands in for a blank."""
    knots: NDArray[np.float64]

    @classmethod
    def fit(cls, column: pl.Series, kind: Kind) -> ColumnEncoder:
        cells, centre, knots = _cells(column, kind), np.zeros(0), np.zeros(0)
        counts: list[tuple[str, int]] = []
        if kind in ("number", "embedding"):
            width = None if kind == "number" else usual_width(column)
            numbers = _numbers(cells, column.name, width).reshape(len(cells), -1)
            numbers = numbers[~np.isnan(numbers).any(axis=1)]
            centre = numbers.sum(axis=0) / max(len(numbers), 1)
            if kind == "number":
                knots = (
                    np.unique(np.quantile(numbers, np.linspace(0, 1, _QUANTILES), method="nearest"))
                    if len(numbers)
                    else centre
                )
        else:
            rows_with = Counter(itertools.chain.from_iterable(map(set, _terms_of_each(cells, kind))))
            least = 1 if len(cells) <= _FEW_ROWS else 2
            counts = sorted(
                (entry for entry in rows_with.items() if entry[1] >= least),
                key=lambda entry: (-entry[1], entry[0]),
            )[:_MAX_TERMS]
        rarity = idf_of(np.array([count for _, count in counts], float), len(cells))
        terms = pl.DataFrame(
            [pl.Series("term", [term for term, _ in counts], pl.String), pl.Series("rarity", rarity)]
        )
        return cls(column.name, kind, terms, centre, knots)

    @functools.cached_property
    def _position(self) -> dict[str, int]:
        return {term: position for position, term in enumerate(self.terms["term"].to_list())}

    def forgetting(self, kept: pl.Series, removed: pl.Series) -> ColumnEncoder:
        """With a number in place of each term that only the removed cells have. No cell can match it."""
        gone, others = (
            set(itertools.chain.from_iterable(_terms_of_each(cells.to_list(), self.kind)))
            for cells in (removed, kept)
        )
        is_gone = pl.col("term").is_in(list(gone - others))
        unnamed = pl.when(is_gone).then(pl.format(" {}", pl.int_range(pl.len()))).otherwise("term")
        return replace(self, terms=self.terms.with_columns(term=unnamed))

    def names(self) -> list[str]:
        """Of the plain form's features."""
        if self.kind in ("number", "embedding"):
            return (
                [self.name]
                if self.kind == "number"
                else [f"{self.name}[{n}]" for n in range(len(self.centre))]
            )
        return [f"{self.name}{':' if self.kind == 'text' else '='}{term}" for term in self._position]

    def encode(self, cells: Sequence[Any], weighted: bool) -> SparseRows:
        if self.kind == "number":
            numbers = _numbers(cells, self.name)
            if not weighted:
                return _from_dense(np.where(np.isnan(numbers), self.centre, numbers)[:, None])
            places = np.interp(numbers, self.knots, np.arange(len(self.knots)))
            nearness = np.nan_to_num((1 - np.abs(places[:, None] - np.arange(len(self.knots)))).clip(0))
            return (
                _from_dense(nearness * ~np.isnan(numbers)[:, None])
                .unit_rows()
                .scaled(rows=np.full(len(cells), _NUMBER_WEIGHT))
            )
        if self.kind == "embedding":
            vectors = _numbers(cells, self.name, len(self.centre))
            if not weighted:
                return _from_dense(np.where(np.isnan(vectors), self.centre, vectors))
            vectors[np.isnan(vectors)] = 0
            lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))  # in float32 it could overflow
            return _from_dense(vectors / np.where(lengths > 0, lengths, 1)[:, None])
        rows, width = _terms_of_each(cells, self.kind), len(self._position)
        found = map(self._position.get, itertools.chain.from_iterable(rows), itertools.repeat(-1))
        columns = np.fromiter(found, np.int64)
        keys = np.repeat(np.arange(len(rows)) * width, list(map(len, rows))) + columns
        keys, counts = np.unique(keys[columns >= 0], return_counts=True)
        owners, columns = np.divmod(keys, max(width, 1))
        marks = SparseRows(
            starts_of(np.bincount(owners, minlength=len(rows))),
            columns.astype(np.int32),
            1 + np.log(counts, dtype=np.float32),
            width,
        )
        return (
            marks.scaled(columns=self.terms["rarity"].to_numpy()).unit_rows()
            if weighted or self.kind == "text"
            else marks
        )


@dataclass(frozen=True, eq=False)
class Encoder:
    columns: tuple[ColumnEncoder, ...]

    @classmethod
    def fit(cls, table: pl.DataFrame, kinds: Mapping[str, Kind]) -> Encoder:
        columns = [ColumnEncoder.fit(table[name], kind) for name, kind in kinds.items() if kind != "filter"]
        return cls(tuple(column for column in columns if column.names()))

    def names(self) -> list[str]:
        return [name for column in self.columns for name in column.names()]


@dataclass(frozen=True, eq=False)
class Features:
    """Some rows, encoded when a model first asks. A column that they lack is blank."""

    encoder: Encoder
    rows: pl.DataFrame | Sequence[Mapping[str, Any]]

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, positions: NDArray[np.integer]) -> Features:
        """Position −1 is a blank row."""
        if not isinstance(self.rows, pl.DataFrame) or (positions < 0).any():
            return Features(self.encoder, [{} if at < 0 else self.row(at) for at in positions.tolist()])
        return Features(
            self.encoder, pl.DataFrame([column[positions.astype(np.uint32)] for column in self.rows])
        )

    def row(self, position: int) -> dict[str, Any]:
        if not isinstance(self.rows, pl.DataFrame):
            return dict(self.rows[position])
        return {
            each.name: _cells(self.rows[each.name].slice(position, 1), each.kind)[0]
            for each in self.encoder.columns
        }

    @functools.cached_property
    def plain(self) -> SparseRows:
        return self._encoded(weighted=False)

    @functools.cached_property
    def weighted(self) -> SparseRows:
        return self._encoded(weighted=True).unit_rows()

    def _encoded(self, weighted: bool) -> SparseRows:
        def cells(column: ColumnEncoder) -> list[Any]:
            if isinstance(self.rows, pl.DataFrame):
                return _cells(self.rows[column.name], column.kind)
            return [row.get(column.name) for row in self.rows]

        blocks = [column.encode(cells(column), weighted) for column in self.encoder.columns]
        return side_by_side(blocks) if blocks else SparseRows.empty(len(self), 0)


def features_of(encoder: Encoder | None, table: pl.DataFrame) -> Features | None:
    return None if encoder is None else Features(encoder, table)


def user_features_of(encoder: Encoder | None, users: pl.DataFrame, n_histories: int) -> Features | None:
    """With a blank row for each anonymous history."""
    if encoder is not None and n_histories > users.height:
        users = pl.DataFrame([column.extend_constant(None, n_histories - users.height) for column in users])
    return features_of(encoder, users)
