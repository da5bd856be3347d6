"""Which columns of a log are read, and in which roles."""

from dataclasses import dataclass

from penchant.data.column_names import OPTIONAL_ROLES, ROLES, candidates, optional_candidates, plain
from penchant.data.events import TYPE_WEIGHT
from penchant.data.read_options import Detected, ReadOptions
from penchant.errors import PenchantError, listed
from penchant.io.columns import assign, missing_column, named, option_for
from penchant.io.event_weights import has_written_weights, rule_columns
from penchant.io.optional_columns import ValuesOf, recognised
from penchant.io.sources.table import Table


@dataclass(frozen=True)
class LogColumns:
    roles: dict[str, str]
    """Sessions or baskets that stand as the users have both roles."""
    others: list[str]
    """Those that the rule reads, and the types' written weights."""
    notes: list[str]
    keeps_anonymous: bool = True
    """Whether a session or a basket keeps a row that has no user."""


def find_columns(
    table: Table, options: ReadOptions, values_of: ValuesOf, fit: Detected | None = None
) -> LogColumns:
    """A column that the `fit` had keeps the optional role that it had there, or its lack of one."""
    in_rule, optional = rule_columns(table, options.prefer), _named_optional(table, options)
    asked = {role: getattr(options, role) for role in ROLES}
    taken = [*in_rule, *optional.values(), *_passed_over(table)]
    roles, notes = assign(table, asked, taken, required=()), []
    for role in ("session", "basket"):
        if role in optional and optional[role] in (roles[other] for other in roles.keys() - {"user"}):
            raise PenchantError(f"The column {optional[role]} of {table.name} was named for two roles.")
    in_fit = set(map(plain, fit.columns)) if fit and fit.has_header else set()
    for role in OPTIONAL_ROLES if table.has_header else ():
        if role in optional or getattr(options, role) is False:
            continue
        used = {*in_rule, *optional.values(), *roles.values()}
        if role == "session":
            used.discard(roles.get("user", ""))
        free = [name for name in table.columns if name not in used]
        if fit and (as_in_fit := [name for name in free if plain(name) == plain(fit.roles.get(role, "?"))]):
            optional[role] = as_in_fit[0]
            continue
        found, remarks = recognised(role, [name for name in free if plain(name) not in in_fit], values_of)
        optional |= {role: found} if found else {}
        notes += remarks
    if "user" not in roles:
        roles = {"user": _standing_as_user(table, options, optional), **roles}
    if "item" not in roles:
        raise missing_column(table, "item")
    roles |= {role: optional[role] for role in OPTIONAL_ROLES if role in optional}
    return LogColumns(roles, in_rule + [TYPE_WEIGHT] * has_written_weights(table, roles), notes)


def _named_optional(table: Table, options: ReadOptions) -> dict[str, str]:
    columns = {
        role: named(table, role if column is True else column)
        for role in OPTIONAL_ROLES
        if (column := getattr(options, role)) is not None and column is not False
    }
    if options.event_weights is not None and "event" not in columns:
        tiers = optional_candidates("event", table.columns)
        if options.event is False or not tiers or len(tiers[0]) > 1:
            raise PenchantError(
                f"Cannot tell which column of {table.name} holds the event type. Its columns are "
                f"{listed(table.columns)}. Name one with {option_for('event')}."
            )
        columns["event"] = tiers[0][0]
    return columns


def _standing_as_user(table: Table, options: ReadOptions, optional: dict[str, str]) -> str:
    """Baskets do only when asked to, since a log of orders usually has its customers under some name."""
    if "session" in optional:
        return optional["session"]
    if "basket" not in optional:
        raise missing_column(table, "user")
    if options.user is False or options.basket is not None:
        return optional["basket"]
    raise PenchantError(
        f"{missing_column(table, 'user')} If there is none, --user-col none (user=False) takes each "
        f"{optional['basket']} as a user."
    )


def _passed_over(table: Table) -> list[str]:
    """The partition columns that no role takes unless they are named, such as a date beside a timestamp."""
    keys = table.partition_columns
    if not table.has_header:
        return list(keys)
    in_files = [name for name in table.columns if name not in keys and plain(name) != "day"]
    passed = [key for key in keys if plain(key) == "day" and "month" in map(plain, keys)]
    for role in ROLES:
        if (own := candidates(role, in_files)) and (
            role == "time" or set(own) & set(candidates(role, table.columns))
        ):
            passed += [key for key in keys if candidates(role, [key])]
    return passed
