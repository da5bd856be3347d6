"""Conditions on columns, such as `watch_time>60 or completed=1`. Nothing in one is run as code.

    COLUMN             true, non-zero or not blank
    COLUMN OP VALUE    with = != < <= > >=; `a|b` is either value; on lists, = means "has"
    !CONDITION         every row that the condition leaves out; `!` may also stand before OP

`and` binds tighter than `or`. Quotes keep spaces, bars and those words inside a name or a value.
"""

import operator
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from penchant.data.durations import DAY
from penchant.errors import PenchantError, no_such, quoted
from penchant.io.parse.cells import TRUTH
from penchant.io.parse.times import parse_times

_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_LONGEST = 10_000
_MAX_SUGGESTED = 2_000
_TOKEN = re.compile(
    r"""(?<![^\s=<>|!])(?P<quote>["'])(?P<quoted>.*?)(?P=quote)|(?P<sign>!?(?:[<>=]=?)|\|)|"""
    r"""(?<!\S)(?P<joint>and|or)(?!\S)|(?P<foreign>&&)|(?P<text>.)""",
    re.IGNORECASE | re.DOTALL,
)


@dataclass(frozen=True)
class Condition:
    column: str
    sign: str | None
    values: tuple[str, ...]
    negated: bool = False

    def holds(self, cells: pl.Series) -> NDArray[np.bool_]:
        """Which cells meet the condition. A blank meets only a negated one."""
        if self.negated:
            return ~replace(self, negated=False).holds(cells)
        if isinstance(cells.dtype, pl.Array):
            cells = cells.arr.to_list()
        if isinstance(cells.dtype, pl.List):
            lengths = cells.list.len().fill_null(0).to_numpy()
            if self.sign is None:
                return np.asarray(lengths > 0)
            has = np.zeros(len(cells), bool)
            has[np.repeat(np.arange(len(cells)), lengths)[self.holds(cells.explode(keep_nulls=False))]] = True
            return has
        if self.sign is None:
            return _truth(cells).fill_null(False).to_numpy()
        cells, values = self._comparable(cells)
        compare = _ORDERINGS.get(self.sign, operator.eq)
        met = [compare(cells, value).fill_null(False).to_numpy() for value in values]
        return np.asarray(np.logical_or.reduce(met))

    def _comparable(self, cells: pl.Series) -> tuple[pl.Series, list[Any]]:
        if cells.dtype == pl.Boolean:
            truth = TRUTH | {"1": True, "0": False}
            return cells.cast(pl.Int8), self._converted(
                lambda value: int(truth[value.lower()]), "true or false"
            )
        if cells.dtype.is_numeric():
            if cells.dtype.is_integer() and all(re.fullmatch(r"-?\d{1,18}", value) for value in self.values):
                return cells.cast(pl.Int128), [int(value) for value in self.values]
            exact = cells if cells.dtype == pl.Float32 else cells.cast(pl.Float64)
            return exact, self._converted(_finite, "numbers")
        if cells.dtype in (pl.Date, pl.Datetime) or (
            self.sign in _ORDERINGS and all(re.match(r"\d{4}-\d\d", value) for value in self.values)
        ):
            return self._as_times(cells)
        cells = cells.cast(pl.String)
        if self.sign in _ORDERINGS:
            example = next(
                iter(cells.drop_nulls().filter(cells.drop_nulls().cast(pl.Float64, strict=False).is_null())),
                None,
            )
            if example is not None:
                raise PenchantError(
                    f"{self.sign} needs numbers or dates like 2024-01-31, and "
                    f"{self.column} holds {quoted(example)}."
                )
            return self._comparable(cells.cast(pl.Float64))
        return cells.str.to_lowercase(), [value.lower() for value in self.values]

    def _as_times(self, cells: pl.Series) -> tuple[pl.Series, list[int]]:
        """Against a bare date, a cell counts by its day."""
        moments = self._converted(_moment, "dates like 2024-01-31")
        unit = DAY if all(len(value) <= len("2024-01-31") for value in self.values) else 1
        times = parse_times(cells, np.ones(len(cells), bool), lambda _: "In a condition").nanoseconds
        return times // unit, [moment // unit for moment in moments]

    def unmatched(self, cells: pl.Series) -> list[str]:
        """A note for each asked label that no cell has, since it is likely misspelt."""
        labels = cells.explode() if cells.dtype == pl.List(pl.String) else cells
        if self.sign != "=" or labels.dtype != pl.String:
            return []
        known = labels.drop_nulls().unique(maintain_order=True)
        lowered = known.str.to_lowercase()
        missing = [value for value in self.values if value.lower() not in lowered]
        return [str(no_such(cells.name, value, known.head(_MAX_SUGGESTED))) for value in missing[:3]]

    def _converted(self, convert: Callable[[str], Any], kind: str) -> list[Any]:
        try:
            return [convert(value) for value in self.values]
        except KeyError, ValueError:
            raise PenchantError(
                f"{self.column} holds {kind}, and cannot be compared with {quoted('|'.join(self.values))}."
            ) from None


def _truth(cells: pl.Series) -> pl.Series:
    if cells.dtype == pl.Boolean or cells.dtype.is_numeric():
        return cells.cast(pl.Boolean)
    # A third answer, such as "soon", leaves a column of yes and no as text.
    if cells.dtype == pl.String and (words := cells.str.to_lowercase()).is_in(["true", "yes"]).any():
        return ~words.is_in(["false", "no"])
    return cells.is_not_null()


def _moment(text: str) -> int:
    """In nanoseconds. A month stands for its first day."""
    text = re.sub(r" ?(Z|UTC|GMT)$", "Z", text.upper())
    moment = datetime.fromisoformat(text + "-01" * bool(re.fullmatch(r"\d{4}-\d\d", text)))
    since = moment.replace(tzinfo=moment.tzinfo or UTC) - datetime(1970, 1, 1, tzinfo=UTC)
    return min(max(since // timedelta(microseconds=1) * 1_000, -(2**63)), 2**63 - 1)


def _finite(text: str) -> float:
    if not np.isfinite(number := float(text)):
        raise ValueError(text)
    return number


@dataclass(frozen=True)
class Rule:
    """Holds where all the conditions of any one group hold."""

    groups: tuple[tuple[Condition, ...], ...]

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(condition.column for group in self.groups for condition in group))

    def holds(self, test: Callable[[Condition], NDArray[np.bool_]]) -> NDArray[np.bool_]:
        return np.asarray(
            np.logical_or.reduce(
                [np.logical_and.reduce([test(one) for one in group]) for group in self.groups]
            )
        )


def parse_rule(text: str) -> Rule:
    unreadable = PenchantError(
        f"Cannot read the condition {quoted(text)}. Write COLUMN or COLUMN OP VALUE with = != < <= > >=, "
        "joined by and or or, as in 'watch_time>60 or completed=1'. A ! in front negates one, and "
        "quotes keep punctuation in a name or a value."
    )
    if not isinstance(text, str) or len(text) > _LONGEST:
        raise unreadable
    groups: list[list[Condition]] = [[]]
    signs: list[str] = []
    words, negated = [""], False
    for token in _TOKEN.finditer(text + " or "):
        is_leading_not = token["text"] == "!" and not words[-1].strip()
        if token["foreign"] or (is_leading_not and signs):
            raise unreadable
        if is_leading_not:
            negated = not negated
        elif sign := token["sign"]:
            words.append("")
            signs.append(sign.removeprefix("!").replace("==", "="))
            negated ^= sign.startswith("!")
        elif not token["joint"]:
            words[-1] += token["text"] or token["quoted"]
        else:
            words = [word.strip() for word in words]
            if not all(words) or signs[:1] == ["|"] or set(signs[1:]) - {"|"}:
                raise unreadable
            groups[-1].append(Condition(words[0], signs[0] if signs else None, tuple(words[1:]), negated))
            groups += [[]] * (token["joint"].lower() == "or")
            words, signs, negated = [""], [], False
    return Rule(tuple(tuple(group) for group in groups if group))
