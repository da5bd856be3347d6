"""The user's own ids, and their consecutive indices.

An id is its text: 17850 and "17850" are one id, "007" and "7" are two. A UUID is found in either
case, with or without hyphens, and a number in a fixed-point column by its value. No lookup depends on
Polars' thread pool, which does not survive a fork.
"""

import bisect
import functools
import itertools
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Any
from uuid import UUID

import numpy as np
import polars as pl
from numpy.typing import NDArray

from penchant.errors import PenchantError, quoted
from penchant.runtime.forking import has_polars_threads, require_polars_threads

IdList = int | str | Iterable[Any]
UNKNOWN = -1

PLAIN_NUMBER = r"(?:0|-?[1-9][0-9]{0,18})"
_WHOLE = re.compile(rf"({PLAIN_NUMBER})(?:\.0+)?")
_UUID = "^" + "-?".join(f"([0-9a-fA-F]{{{digits}}})" for digits in (8, 4, 4, 4, 12)) + "$"
_UUID_BYTES = 16
_UuidForm = tuple[bool, bool]  # whether it has hyphens, and whether it is in upper case
_UUID_FORMS = list(itertools.product((True, False), (False, True)))
_MAX_DIGITS = 100  # so that a Decimal such as 1E+999999999 is not written out
_FRACTIONAL = (float, np.floating, Decimal)
_EXACT_IN_FLOATS: dict[type, int] = {pl.Float16: 2**11, pl.Float32: 2**24, pl.Float64: 2**53}
_FEW = 200  # up to here, a search in Python for each id beats setting up a bulk one
_STRETCH = 32
_INT64 = range(-(2**63), 2**63)


@dataclass(frozen=True, eq=False)
class Ids:
    """Distinct ids in sorted order, as integers or as text. An id's position is its index."""

    values: pl.Series

    def __len__(self) -> int:
        return self._count

    @functools.cached_property
    def _count(self) -> int:
        return len(self.values)

    @functools.cached_property
    def numeric(self) -> bool:
        return self.values.dtype == pl.Int64

    @functools.cached_property
    def _numbers(self) -> NDArray[np.int64]:
        return self.values.to_numpy()

    @functools.cached_property
    def _choices(self) -> pl.Enum:
        return pl.Enum(self.values)

    @functools.cached_property
    def _landmarks(self) -> list[Any]:
        """The first id of each stretch. Fetching one id from Polars costs about as much as a stretch."""
        return self.values[np.arange(0, len(self), _STRETCH, dtype=np.uint32)].to_list()

    @functools.cached_property
    def _has_points(self) -> bool:
        return bool(self.values.str.contains(r"^-?\d+\.\d*0$").any())

    @functools.cached_property
    def _uuid_forms(self) -> list[_UuidForm]:
        if self.numeric:
            return []
        return _uuid_forms(self.values) if has_polars_threads() else _UUID_FORMS

    def _other_uuid_spellings(self, text: str) -> Iterator[str]:
        for hyphens, upper in self._uuid_forms if len(text) in (32, 36) else ():
            spelling = text.upper() if upper else text.lower()
            if (spelling != text or hyphens != (len(text) == 36)) and (
                match := re.fullmatch(_UUID, spelling)
            ):
                yield ("-" * hyphens).join(match.groups())

    def take(self, indices: NDArray[np.integer], name: str) -> pl.Series:
        """The ids at `indices`, as a column called `name`."""
        if self.numeric and len(indices) > 1:
            return pl.Series(name, self._numbers.take(indices))
        return gathered(self.values, indices).alias(name)

    def listed(self, indices: NDArray[np.integer]) -> list[Any]:
        """The same as a list."""
        return self._numbers.take(indices).tolist() if self.numeric else self.take(indices, "").to_list()

    def find(self, asked: IdList) -> tuple[NDArray[np.int32], pl.Series | None]:
        """The index of each id, or UNKNOWN. If any is unknown, also all the ids as they were asked."""
        given = asked if type(asked) is list else _sequence(asked)
        if isinstance(given, list) and len(given) <= _FEW:
            found = list(map(self._index, given))
            indices = np.array(found, np.int32)
            return indices, self._as_mine(given) if UNKNOWN in found else None
        if (
            isinstance(given, pl.Series)
            and given.dtype.base_type() in (pl.String, pl.Categorical)
            and not self.numeric
        ):
            indices = self._indices(given.cast(pl.String))
            if UNKNOWN not in indices:  # no cell needs tidying, which goes through Python
                return indices, None
        column = self._as_mine(given)
        indices = self._indices(column)
        if not self.numeric and (isinstance(given, list) or given.dtype != pl.String):
            missed = np.flatnonzero(indices == UNKNOWN).tolist()
            values = [given[row] for row in missed] if isinstance(given, list) else given[missed].to_list()
            for row, value in zip(missed, values, strict=True):
                if isinstance(value, _FRACTIONAL):  # as text, 1.5 no longer says that it equals 1.50
                    indices[row] = self._index(value)
        return indices, column if (indices == UNKNOWN).any() else None

    def index(self, asked: IdList) -> NDArray[np.int32]:
        """The index of each id, or UNKNOWN."""
        return self.find(asked)[0]

    def column(self, asked: IdList, name: str) -> tuple[NDArray[np.int32], pl.Series]:
        """The index of each id, or UNKNOWN, and the ids as an answer's column shows them."""
        indices, as_asked = self.find(asked)
        return indices, self.take(indices, name) if as_asked is None else as_asked.alias(name)

    def _index(self, value: object) -> int:
        if self.numeric:
            number = value if type(value) is int else whole_number(id_text(value) or "")
            numbers = self._numbers.data  # its entries are plain integers, and so quicker to search for one
            position = 0 if number is None else bisect.bisect_left(numbers, number)
            return position if position < len(numbers) and numbers[position] == number else UNKNOWN
        if (key := id_text(value)) is None:
            return UNKNOWN
        position, found = self._first_from(key)
        if found == key:
            return position
        for spelling in self._other_uuid_spellings(key):
            position, found = self._first_from(spelling)
            if found == spelling:
                return position
        # Beside a word such as "guest", ids such as 17850.0 stay text, and so does 2.00 beside 1.50.
        if key.removeprefix("-").isdecimal() or isinstance(value, _FRACTIONAL):
            stem = key if "." in key else f"{key}."
            position, found = self._first_from(f"{stem}0")
            if found.rstrip("0") == stem:
                return position
        return UNKNOWN

    def _first_from(self, text: str) -> tuple[int, str]:
        """The first id that does not sort before `text`, and its index. Past the end, the id is empty."""
        start = max(bisect.bisect_right(self._landmarks, text) - 1, 0) * _STRETCH
        stretch = self.values.slice(start, _STRETCH + 1).to_list()
        place = bisect.bisect_left(stretch, text)
        return start + place, stretch[place] if place < len(stretch) else ""

    def _as_mine(self, given: list[Any] | pl.Series) -> pl.Series:
        """The asked ids as a column: of this table's type where they all fit it, else text."""
        if isinstance(given, pl.Series) and given.dtype.is_integer():
            whole = given.cast(pl.Int64, strict=False)
            fits = self.numeric and whole.null_count() == given.null_count()
            return whole if fits else given.cast(pl.String)
        values = given.to_list() if isinstance(given, pl.Series) else given
        if self.numeric and all(type(value) is int and value in _INT64 for value in values):
            return pl.Series(values, dtype=pl.Int64)
        texts = [id_text(value) for value in values]
        if self.numeric:
            numbers = {text: whole_number(text) for text in set(texts) if text is not None}
            if None not in numbers.values():
                return pl.Series([text and numbers[text] for text in texts], dtype=pl.Int64)
        return pl.Series(texts, dtype=pl.String)

    def _indices(self, column: pl.Series) -> NDArray[np.int32]:
        if not self.numeric and has_polars_threads():
            indices = self._exact_indices(column)
            if len(missed := np.flatnonzero(indices == UNKNOWN)) and self._uuid_forms:
                indices[missed] = self._uuid_indices(column[missed])
            if len(missed := np.flatnonzero(indices == UNKNOWN)) and self._has_points:
                indices[missed] = [self._index(value) for value in column[missed].to_list()]
            return indices
        if not self.numeric or column.dtype != pl.Int64 or column.has_nulls() or not len(self):
            values = column.to_list()
            distinct = {value: self._index(value) for value in set(values)}
            return np.array([distinct[value] for value in values], np.int32)
        numbers = column.to_numpy()
        low, high = int(self._numbers[0]), int(self._numbers[-1])
        if high - low < 4 * len(numbers):  # a table over the range is no larger than the question
            table = np.full(high - low + 1, UNKNOWN, np.int32)
            table[self._numbers - low] = np.arange(len(self))
            positions = table.take(numbers.clip(low, high) - low)
        else:
            positions = self._numbers.searchsorted(numbers).clip(max=len(self) - 1).astype(np.int32)
        positions[self._numbers.take(positions) != numbers] = UNKNOWN
        return positions

    def _exact_indices(self, texts: pl.Series) -> NDArray[np.int32]:
        if len(texts) * _STRETCH < len(self) and not texts.has_nulls():  # an Enum costs by all the ids
            places = self.values.search_sorted(texts).to_numpy().clip(max=len(self) - 1)
            return np.where((self.values[places] == texts).to_numpy(), places.astype(np.int32), UNKNOWN)
        if texts.equals(self.values):
            return np.arange(len(self), dtype=np.int32)
        codes = texts.cast(self._choices, strict=False).to_physical().cast(pl.Float64)
        return np.nan_to_num(codes.to_numpy(), nan=UNKNOWN).astype(np.int32)

    def _uuid_indices(self, texts: pl.Series) -> NDArray[np.int32]:
        indices = np.full(len(texts), UNKNOWN, np.int32)
        if len(self._uuid_forms) == 1 and _uuid_forms(texts) == self._uuid_forms:
            return indices
        rows = texts.str.contains(_UUID).arg_true().to_numpy()
        digits = texts[rows].str.replace_all("-", "", literal=True)
        for hyphens, upper in self._uuid_forms:
            spelling = _hyphenated(digits) if hyphens else digits
            found = self._exact_indices(spelling.str.to_uppercase() if upper else spelling.str.to_lowercase())
            indices[rows] = np.where(indices[rows] == UNKNOWN, found, indices[rows])
        return indices

    def joined(self, other: Ids) -> Ids:
        """The ids of both. If either holds text, so does the result."""
        if not len(self) or not len(other):
            return self if len(self) else other
        require_polars_threads()
        kind = pl.Int64 if self.numeric and other.numeric else pl.String
        more = other.values
        if not self.numeric and (self._uuid_forms or self._has_points):  # a known id keeps its one spelling
            more = more.filter(self.index(more) == UNKNOWN)
        return Ids(pl.concat([self.values.cast(kind), more.cast(kind)]).unique().sort())


def _uuid_forms(texts: pl.Series) -> list[_UuidForm]:
    """The forms that UUIDs among these texts may have, judged by lengths and letters alone."""
    lengths = texts.str.len_bytes()
    hyphens = [length == 36 for length in (36, 32) if (lengths == length).any()]
    if not hyphens:
        return []
    cases = [upper for upper in (False, True) if texts.str.contains("[A-F]" if upper else "[a-f]").any()]
    return list(itertools.product(hyphens, cases or [False]))


def _hyphenated(digits: pl.Series) -> pl.Series:
    """Runs of 32 hexadecimal digits as UUIDs are written. Other text stays as it is."""
    cell = pl.first()
    groups = [cell.str.slice(*group) for group in ((0, 8), (8, 4), (12, 4), (16, 4), (20, 12))]
    uuid = pl.when(cell.str.len_bytes() == 2 * _UUID_BYTES).then(pl.concat_str(groups, separator="-"))
    return digits.to_frame().select(uuid.otherwise(cell)).to_series()


def binary_as_text(cells: pl.Series) -> pl.Series:
    """In hexadecimal. Sixteen bytes are a UUID, which is how Arrow, Parquet and some drivers give one."""
    return _hyphenated(cells.bin.encode("hex"))


def _sequence(asked: object) -> list[Any] | pl.Series:
    if type(asked) in (int, str):
        return [asked]
    if isinstance(asked, list | pl.Series):
        return asked
    if isinstance(asked, pl.DataFrame) or getattr(asked, "ndim", 0) > 1:
        raise PenchantError("Ids were given as a table. Give a list of ids, or one column.")
    if isinstance(asked, np.ndarray) and asked.dtype.kind in "iu":
        return pl.Series(asked.reshape(-1))
    if isinstance(asked, str | bytes | bytearray | memoryview) or not isinstance(asked, Iterable):
        return [asked]
    return list(asked)


def id_text(value: object) -> str | None:
    """An id's text, or None for a blank."""
    if isinstance(value, str):
        return value.strip() or None
    if isinstance(value, float | np.floating):
        return None if np.isnan(value) else str(int(value) if value.is_integer() else value)
    if isinstance(value, Decimal):
        digits = f"{value:f}" if abs(value.adjusted()) < _MAX_DIGITS else str(value)
        return None if value.is_nan() else re.sub(r"\.0*$|(\.\d*[1-9])0+$", r"\1", digits)
    if isinstance(value, bytes | bytearray | memoryview):
        return str(UUID(bytes=raw)) if len(raw := bytes(value)) == _UUID_BYTES else raw.hex()
    if isinstance(value, list | tuple | set | Mapping | np.ndarray):
        raise PenchantError(f"{quoted(value)} is not an id. An id is a number or a piece of text.")
    return None if value is None else str(value)


def whole_number(text: str) -> int | None:
    match = _WHOLE.fullmatch(text)
    return number if match and (number := int(match[1])) in _INT64 else None


def as_ids(labels: pl.Series, where: str) -> pl.Series:
    """A column's values as ids: integers if every one is a plain whole number, otherwise text."""
    if labels.dtype.is_float():
        labels = labels.fill_nan(None)
        if (labels == labels.round()).all():
            if (labels.abs() > _EXACT_IN_FLOATS[type(labels.dtype)]).any():
                raise PenchantError(
                    f"{where} holds ids as floating-point numbers too large to be exact, so "
                    "digits may be lost already. Load that column as text or as integers."
                )
            return labels.cast(pl.Int64)
    if labels.dtype.is_nested():
        raise PenchantError(f"{where} holds lists or records. Give one id in each row.")
    if labels.dtype == pl.Binary:
        labels = binary_as_text(labels)
    if not labels.dtype.is_integer():
        labels = labels.cast(pl.String).str.strip_chars().replace("", None)
        if labels.str.contains(rf"^{PLAIN_NUMBER}\.0+$").all():
            whole = labels.str.strip_chars_end("0").str.strip_suffix(".").cast(pl.Int64, strict=False)
            return whole if whole.null_count() == labels.null_count() else labels
        if not labels.str.contains(f"^{PLAIN_NUMBER}$").all():
            return labels
    whole = labels.cast(pl.Int64, strict=False)
    return whole if whole.null_count() == labels.null_count() else labels.cast(pl.String)


def gathered(column: pl.Series, indices: NDArray[np.integer]) -> pl.Series:
    """Unlike `Series.gather`, it leaves Polars' thread pool alone, and so works after a fork."""
    if len(indices) == 1:
        return column.slice(indices.item(), 1)
    return column[pl.Series(indices.astype(np.uint32, copy=False))]


def picked(column: pl.Series, rows: np.ndarray) -> pl.Series:
    """The cells at `rows`, with a blank for −1."""
    return column.gather(pl.Series(np.where(rows < 0, np.nan, rows), nan_to_null=True).cast(pl.UInt32))
