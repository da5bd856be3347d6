"""Conditions on columns, such as `watch_time>60 or completed=1`. Nothing in one is run as code.

    COLUMN             true, non-zero or not blank
    COLUMN OP VALUE    with = != < <= > >=; `a|b` is either value; on lists, = means "has"

`and` binds tighter than `or`. Quotes keep spaces, bars and those words inside a name or a value.
"""

import operator
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from penchant.data.cells import TRUTH
from penchant.errors import PenchantError, quoted

_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_LONGEST = 10_000
_TOKEN = re.compile(
    r"""(?<![^\s=<>|])(?P<quote>["'])(?P<quoted>.*?)(?P=quote)|(?P<sign>[<>!=]=|[<>=|])|"""
    r"""(?<!\S)(?P<joint>and|or)(?!\S)|(?P<text>.)""",
    re.IGNORECASE | re.DOTALL,
)


@dataclass(frozen=True)
class Condition:
    column: str
    sign: str | None
    values: tuple[str, ...]

    def holds(self, cells: pl.Series) -> NDArray[np.bool_]:
        """Which cells meet the condition. A blank meets only `!=`."""
        if isinstance(cells.dtype, pl.Array):
            cells = cells.arr.to_list()
        if isinstance(cells.dtype, pl.List):
            lengths = cells.list.len().fill_null(0).to_numpy()
            if self.sign is None:
                return np.asarray(lengths > 0)
            pieces = Condition(self.column, "=" if self.sign == "!=" else self.sign, self.values)
            has = np.zeros(len(cells), bool)
            has[np.repeat(np.arange(len(cells)), lengths)[pieces.holds(cells.explode(keep_nulls=False))]] = (
                True
            )
            return has != (self.sign == "!=")
        if self.sign is None:
            is_flag = cells.dtype == pl.Boolean or cells.dtype.is_numeric()
            return (cells.cast(pl.Boolean) if is_flag else cells.is_not_null()).fill_null(False).to_numpy()
        cells, values = self._comparable(cells)
        compare = _ORDERINGS.get(self.sign, operator.eq)
        met = np.logical_or.reduce([compare(cells, value).fill_null(False).to_numpy() for value in values])
        return np.asarray(met != (self.sign == "!="))

    def _comparable(self, cells: pl.Series) -> tuple[pl.Series, list[Any]]:
        if cells.dtype == pl.Boolean:
            truth = TRUTH | {"1": True, "0": False}
            return cells.cast(pl.Int8), self._converted(
                lambda value: int(truth[value.lower()]), "true or false"
            )
        if cells.dtype.is_numeric():
            exact = cells if cells.dtype == pl.Float32 else cells.cast(pl.Float64)
            return exact, self._converted(_finite, "numbers")
        cells = cells.cast(pl.String)
        if self.sign in _ORDERINGS and not all(re.match(r"\d{4}-\d\d", value) for value in self.values):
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

    def _converted(self, convert: Callable[[str], Any], kind: str) -> list[Any]:
        try:
            return [convert(value) for value in self.values]
        except (KeyError, ValueError):
            raise PenchantError(
                f"{self.column} holds {kind}, and cannot be compared with {quoted('|'.join(self.values))}."
            ) from None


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
        "joined by and or or, as in 'watch_time>60 or completed=1'."
    )
    if not isinstance(text, str) or len(text) > _LONGEST:
        raise unreadable
    groups: list[list[Condition]] = [[]]
    words, signs = [""], []
    for token in _TOKEN.finditer(text + " or "):
        if token["sign"]:
            words.append("")
            signs.append("=" if token["sign"] == "==" else token["sign"])
        elif not token["joint"]:
            words[-1] += token["text"] or token["quoted"]
        else:
            words = [word.strip() for word in words]
            if not all(words) or signs[:1] == ["|"] or set(signs[1:]) - {"|"}:
                raise unreadable
            groups[-1].append(Condition(words[0], signs[0] if signs else None, tuple(words[1:])))
            groups += [[]] * (token["joint"].lower() == "or")
            words, signs = [""], []
    return Rule(tuple(tuple(group) for group in groups if group))
