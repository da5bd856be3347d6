"""The caller's rules on what may be listed: one mask for the filters, and labels with caps."""

import functools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from penchant.data.attributes.tables import label_rows
from penchant.data.column_names import matching_column
from penchant.data.ids import UNKNOWN, IdList, Ids
from penchant.data.sparse import SparseRows, side_by_side
from penchant.errors import PenchantError, counted, in_field, listed, no_such, quoted, warn
from penchant.io.parse.conditions import Condition, parse_rule
from penchant.ranking.exclusions import Exclusions
from penchant.runtime.forking import require_polars_threads
from penchant.runtime.options import Count, checked

Where = str | Iterable[str]
MaxPer = Mapping[str, int]
Allowed = NDArray[np.bool_] | None
"""Which items, or users, may be listed. None allows all."""

_MAX_RULES = 100
_REMEMBERED = 64


def find_and_report(ids: Ids, asked: IdList, option: str) -> NDArray[np.int32]:
    """The index of each id, or UNKNOWN, with a warning that names the unknown ones."""
    indices, as_asked = ids.find(asked)
    if as_asked is not None:
        unknown = as_asked[np.flatnonzero(indices == UNKNOWN)].to_list()
        warn(f"Ignored {counted(len(unknown), 'unknown id')} in {option}: {listed(unknown, 5)}.")
    return indices


@dataclass(frozen=True, eq=False)
class Caps:
    """A list may hold up to `limits[label]` items that have a label."""

    labels: SparseRows
    limits: NDArray[np.int32]

    @functools.cached_property
    def _members(self) -> SparseRows:
        return self.labels.transposed()

    def closed(self, lists: SparseRows) -> Exclusions:
        """For each list, the items of the labels that it has no more room for."""
        used = SparseRows.from_scipy(lists.to_scipy() @ self.labels.to_scipy())
        full = used.where(used.values >= self.limits[used.columns])
        rows = np.full((len(full), int(full.row_counts.max(initial=0))), -1, np.int32)
        rows[np.arange(rows.shape[1]) < full.row_counts[:, None]] = full.columns
        return Exclusions(self._members, rows)


class Rules:
    """For one table of items or of users. It remembers the latest conditions and caps."""

    def __init__(self, table: pl.DataFrame, ids: Ids) -> None:
        self.table, self.ids = table, ids
        self._meeting = functools.lru_cache(_REMEMBERED)(self._meet)
        self._capping = functools.lru_cache(_REMEMBERED)(self._cap)

    def allowed(self, only: IdList | None, exclude: IdList | None, where: Where | None) -> Allowed:
        """Which ids pass every filter; None if there is none."""
        if only is None and exclude is None and where is None:
            return None
        allowed = np.full(len(self.ids), only is None)
        for option, asked in (("only", only), ("exclude", exclude)):
            if asked is not None:
                indices = find_and_report(self.ids, asked, option)
                allowed[indices[indices != UNKNOWN]] = option == "only"
        with in_field("where"):
            for met, notes in map(self._meeting, _conditions(where)):
                allowed &= met
                for note in notes:
                    warn(note)
        return allowed

    def caps(self, max_per: MaxPer | None) -> Caps | None:
        if max_per is None:
            return None
        with in_field("max_per"):
            if not isinstance(max_per, Mapping) or len(max_per) > _MAX_RULES:
                raise PenchantError(
                    f"max_per takes up to {_MAX_RULES} columns, as {{column: count}}, "
                    f"and not {quoted(max_per)}."
                )
            limits = tuple(
                (str(name), checked(f"max_per {name}", most, Count)) for name, most in max_per.items()
            )
            return self._capping(limits) if limits else None

    def _column(self, name: str) -> pl.Series:
        if (found := matching_column(name, self.table.columns)) is None:
            side = self.table.columns[0].removesuffix("_id")
            if self.table.width == 1:
                raise PenchantError(
                    f"There is no column {quoted(name)}: the model has no {side} table. "
                    f"Give one with --{side}s ({side}s= in Python) to fit or update."
                )
            raise no_such("column", name, self.table.columns, owner=f"The {side} table")
        return self.table[found]

    def _meet(self, text: str) -> tuple[NDArray[np.bool_], list[str]]:
        require_polars_threads()
        notes: list[str] = []

        def test(condition: Condition) -> NDArray[np.bool_]:
            cells = self._column(condition.column)
            notes.extend(condition.unmatched(cells))
            return condition.holds(cells)

        return parse_rule(text).holds(test), notes

    def _cap(self, limits: tuple[tuple[str, int], ...]) -> Caps:
        columns = [label_rows(self._column(name)) for name, _ in limits]
        most = np.repeat([min(most, len(self.ids)) for _, most in limits], [c.n_columns for c in columns])
        return Caps(side_by_side(columns), most.astype(np.int32))


def _conditions(where: Where | None) -> list[str]:
    several = isinstance(where, Iterable) and not isinstance(where, str | Mapping)
    texts = [] if where is None else list(where) if several else [where]
    if len(texts) > _MAX_RULES or not all(isinstance(text, str) for text in texts):
        raise PenchantError(
            f"where takes up to {_MAX_RULES} conditions, such as ['in_stock', "
            f"'price<20'], and not {quoted(where)}."
        )
    return texts  # type: ignore[return-value]
