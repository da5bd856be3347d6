"""Reading a table of histories to list for, as the model's own log was read."""

from typing import Any

from penchant.data.column_names import given_names, plain
from penchant.data.dataset import Dataset
from penchant.data.read_options import Detected, ReadOptions
from penchant.io.parse.conditions import parse_rule
from penchant.io.read import log_hints, read_like
from penchant.io.sources.objects import is_sparse_matrix
from penchant.io.sources.open import open_table
from penchant.io.sources.table import Table


def read_histories(source: Any, earlier: ReadOptions) -> Dataset:
    """Only ids are required, so an option about a column that the table lacks does not apply."""
    if isinstance(source, Dataset):
        return source
    earlier = earlier.without(["item_features", "user_features"])
    if is_sparse_matrix(source):
        return read_like(source, earlier, {})
    table = open_table(source, log_hints(earlier, ReadOptions()))
    return read_like(table, earlier.without(_about_absent_columns(table, earlier)), {})


def _about_absent_columns(table: Table, earlier: ReadOptions) -> list[str]:
    if not table.has_header:
        return ["rating", "weight", "time", "prefer", "event", "event_weights"] * (len(table.columns) == 2)
    needs = {role: given_names(getattr(earlier, role)) for role in ("user", "rating", "weight", "time")}
    if earlier.user is False:  # the sessions or the baskets stood as the users
        needs["user"] = given_names(earlier.detected.get("log", Detected()).roles.get("user"))
    if earlier.prefer is not None:
        needs["prefer"] = list(parse_rule(earlier.prefer).columns)
    present = set(map(plain, table.columns))
    absent = [option for option, names in needs.items() if not present.issuperset(map(plain, names))]
    return [*absent, "event_weights"]  # the model itself weighs the types
