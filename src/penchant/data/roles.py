"""Which column holds the user, the item, the rating, the weight and the time."""

import re
from collections.abc import Collection, Iterable, Mapping

import polars as pl

from penchant.data.table import Table
from penchant.errors import PenchantError, listed, no_such

Column = str | int | bool | None
"""A column's name, or its position from 1. None recognises it by name, and False takes none."""

_ID = "(id|ids|uuid|guid|no|nr|num|number|code|key|idx|index|hash)"
_USER = "(user|customer|cust|client|member|visitor|reviewer|reader|listener|viewer|player|subscriber)"
_ITEM = (
    "(item|lineitem|product|movie|film|book|article|artist|song|track|album|video|game|recipe|anime|show|"
    "business|course|post|news|content|listing|joke|venue|place|stock|sku|isbn|asin|ean|upc)"
)
_EVENT = (
    "(event|invoice|order|purchase|transaction|review|rating|click|view|visit|interaction|sale|"
    "unix|unixreview|created|creation)"
)

# For each role, the usual names in falling order of certainty. The first pattern to match decides.
_NAMES = {
    "user": (
        f"({_USER}|account|buyer|shopper|person|profile|household){_ID}|uid|user",
        _USER,
        f"{_USER}(name|email)|email",
        f"session{_ID}?",
    ),
    "item": (f"{_ITEM}{_ID}|iid|item|sku|isbn(10|13)?|asin", _ITEM, f"{_ITEM}(name|title)|title"),
    "rating": (f"({_ITEM}|user|star|review)?ratings?|stars", "(review)?score|overall|grade"),
    "weight": (
        "weight|(order|item|lineitem)?(quantity|qty)|units|strength|confidence|count|"
        "(num|n)?(play|listen|click|view|purchase)(s|count)",
    ),
    "time": (
        f"{_EVENT}?(timestamp|datetime|date|time|ts)(utc|ms)?|"
        "(created|rated|ordered|purchased|viewed|clicked|watched|played|occurred)(at|on)",
        "when|day|epoch",
    ),
}
ROLES = tuple(_NAMES)
_NO_HEADER = " If those are data, use --no-header (header=False)."

_TITLE = f"{_ITEM}?(title|name|description)"
_ATTRIBUTE = (
    f"{_TITLE}|{_ITEM}?(category|categories|subcategory|genres?|brand|department|author|director|"
    "publisher|artist|colou?r)|(unit|item|product)?price"
)


def plain(name: str) -> str:
    """A name without its case, spacing and punctuation."""
    return re.sub(r"[\W_]+", "", name.casefold())


def _without_separators(name: str) -> str:
    return re.sub(r"[\s_]+|(?<=\w)[-.](?=\w)", "", name.casefold())


def matching_column(name: str, columns: Collection[str]) -> str | None:
    """The one column that a user's name for it can mean.

    Case and word separators may differ, and the column's punctuation may be left out. Punctuation that the
    column lacks is never dropped: `~in_stock` or `(price` means something else to whoever wrote it.
    """
    if name in columns:
        return name
    wanted = _without_separators(name)
    for form in (_without_separators, plain):
        if alike := [column for column in columns if form(column) == wanted]:
            return alike[0] if len(alike) == 1 else None
    return None


_KNOWN = re.compile(
    "|".join([_ATTRIBUTE, "id", *(pattern for tiers in _NAMES.values() for pattern in tiers)])
)


def is_known_name(name: str) -> bool:
    """Whether a cell reads like the header of a log, or of an item or user table."""
    return bool(_KNOWN.fullmatch(plain(name)))


def is_item_attribute(name: str) -> bool:
    return bool(re.fullmatch(_ATTRIBUTE, plain(name)))


def given_names(*columns: Column) -> list[str]:
    """Those that are names, and not positions."""
    return [name for name in columns if isinstance(name, str) and not name.isdecimal()]


def title_column(columns: Iterable[str]) -> str | None:
    """The column that best names an item to a person."""
    titles = [name for name in columns if re.fullmatch(_TITLE, plain(name))]
    return min(titles, key=lambda name: plain(name).endswith("description"), default=None)


def named(table: Table, column: str | int) -> str:
    """The column that the user means by a name, in any case or spacing, or by a position."""
    if column in table.columns:
        return str(column)
    if isinstance(column, int) or str(column).isdecimal():
        if not 1 <= int(column) <= len(table.columns):
            raise PenchantError(
                f"{table.name} has no column {column}: positions run from 1 to {len(table.columns)}."
            )
        return table.columns[int(column) - 1]
    if (found := matching_column(str(column), table.columns)) is None:
        raise no_such("column", column, table.columns, owner=table.name)
    return found


def candidates(role: str, columns: Iterable[str]) -> list[str]:
    """The columns whose names suggest `role` most strongly."""
    # A reader renames the second of two equal names; both are candidates.
    names = {name: plain(re.sub(r"_duplicated_\d+$", "", name)) for name in columns}
    for pattern in _NAMES[role]:
        if found := [name for name, bare in names.items() if re.fullmatch(pattern, bare)]:
            if any(re.fullmatch(role + _ID, names[name]) for name in found):
                found = [name for name in found if names[name] != role]
            return found
    return []


def _option(role: str) -> str:
    return f"--{role}-col ({role}= in Python)"


def assign(table: Table, asked: Mapping[str, Column], taken: Collection[str] = ()) -> dict[str, str]:
    """The column for each role that has one. Only `asked` roles are looked for, and not among `taken`."""
    roles: dict[str, str] = {}
    for role, column in asked.items():
        if column is None or column is False:
            continue
        name = named(table, role if column is True else column)
        if name in roles.values():
            raise PenchantError(f"The column {name} of {table.name} was named for two roles.")
        roles[role] = name
    open_roles = [role for role, column in asked.items() if column is None]
    if roles.keys() & {"rating", "weight"}:  # naming one says which kind of feedback this is
        open_roles = [role for role in open_roles if role not in ("rating", "weight")]
    for role in open_roles:
        free = [name for name in table.columns if name not in (*roles.values(), *taken)]
        found = candidates(role, free) if table.has_header else _next_in_order(role, table, free)
        if len(found) > 1:
            raise PenchantError(
                f"In {table.name}, the {role} column could be {' or '.join(found)}. "
                f"Name one with {_option(role)}."
            )
        if found:
            roles[role] = found[0]
    for role in ("user", "item"):
        if role in asked and role not in roles:
            raise PenchantError(
                f"{table.name} has no {role} column. Its columns are {listed(table.columns)}. "
                f"Name one with {_option(role)}."
                + _NO_HEADER
                * (table.first_line is not None and not any(map(is_known_name, table.columns)))
            )
    return {role: roles[role] for role in ROLES if role in roles}


def _next_in_order(role: str, table: Table, free: list[str]) -> list[str]:
    """With no header: user, item, rating, time, where a time is never taken for the rating."""
    free = [name for name in free if table.head[name].null_count() < table.head.height]
    if role == "weight" or not free:
        return []
    if role in ("user", "item"):
        return free[:1]
    cells = table.head[free[0]].cast(pl.String).drop_nulls()
    is_time = cells.str.contains(r"^\s*\d{8}|\d[-/.]\d+[-/.]\d|\d:\d\d|[a-zA-Z]{3}.*\d{4}").all()
    return free[:1] if role == "time" or not is_time else []


def key_column(table: Table, role: str, in_log: str | None) -> str:
    """The column of an item or user table that holds its ids."""
    if not table.has_header:
        return table.columns[0]
    like_log = [name for name in table.columns if in_log and plain(name) == plain(in_log)]
    bare_id = [name for name in table.columns if re.fullmatch(_ID, plain(name))]
    usual = candidates(role, table.columns)
    sure = [name for name in usual if re.fullmatch(_NAMES[role][0], plain(name))]
    exact = [name for name in sure if plain(name) == f"{role}id"]
    for found in (like_log, exact, bare_id, sure, usual):
        if len(found) == 1:
            return found[0]
    raise PenchantError(
        f"Cannot tell which column of {table.name} holds the {role} ids. Its columns are "
        f"{listed(table.columns)}. Call that one {role}_id, or what the log calls it."
    )
