"""The options of `penchant.read`, which updates, recipes, the model file and the command line share."""

import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal

import msgspec

from penchant.errors import no_such
from penchant.runtime.options import checked

DecimalMark = Literal[".", ","]


@dataclass(frozen=True)
class Detected:
    """What reading found out about one table. A later, smaller one may not show as much."""

    columns: tuple[str, ...] = ()
    has_header: bool = True
    separator: str | None = None
    decimal: DecimalMark | None = None
    roles: dict[str, str] = field(default_factory=dict)
    """The column taken for each role."""
    day_first: bool | None = None
    epoch_unit: str | None = None
    year: int | None = None
    """Of a typical row. It tells whether later numbers are in the same unit."""


@dataclass(frozen=True)
class ReadOptions:
    """`penchant.read` describes each. None leaves an option to the data."""

    user: str | int | bool | None = None
    item: str | int | bool | None = None
    rating: str | int | bool | None = None
    weight: str | int | bool | None = None
    time: str | int | bool | None = None
    session: str | int | bool | None = None
    basket: str | int | bool | None = None
    ordered: bool | None = None
    item_features: dict[str, str] | None = None
    user_features: dict[str, str] | None = None
    encoding: str | None = None
    table_encoding: str | None = None
    header: bool | None = None
    decimal: DecimalMark | None = None
    day_first: bool | None = None
    time_format: str | None = None
    liked: float | None = None
    prefer: str | None = None
    event: str | int | bool | None = None
    event_weights: dict[str, float] | None = None
    detected: dict[Literal["log", "item", "user"], Detected] = field(default_factory=dict)
    """Not an option: what was found in the log and in each table."""

    @classmethod
    def of(cls, values: Mapping[str, Any], owner: str = "read") -> ReadOptions:
        """From a caller's keywords or from `to_dict`, checked."""
        values, declared = dict(values), {option.name: option.type for option in fields(cls)}
        for name in values.keys() - declared.keys():
            raise no_such("option", name, OPTION_NAMES, owner=owner)
        if isinstance(weights := values.get("event_weights"), Mapping):
            values["event_weights"] = {
                str(kind): checked(f"The weight of {kind}", value, float) for kind, value in weights.items()
            }
        return cls(**{name: checked(name, value, declared[name]) for name, value in values.items()})

    def given(self) -> dict[str, Any]:
        """The options that are set, as `read` takes them."""
        return {name: value for name in OPTION_NAMES if (value := getattr(self, name)) is not None}

    def to_dict(self) -> dict[str, Any]:
        """With what was detected, in JSON's types."""
        plain = json.loads(msgspec.json.encode(self))
        plain["detected"] = {
            table: _without_none(found) for table, found in plain["detected"].items()
        } or None
        return _without_none(plain)

    def without(self, names: Collection[str]) -> ReadOptions:
        cleared: dict[str, Any] = {name: None for name in OPTION_NAMES if name in names}
        return replace(self, **cleared)

    def user_role(self) -> Literal["user", "session", "basket"]:
        """What the log's users are. With no user column, its sessions or baskets stand for them."""
        roles = self.detected.get("log", Detected()).roles
        if "user" in roles and roles["user"] == roles.get("session"):
            return "session"
        return "basket" if "user" in roles and roles["user"] == roles.get("basket") else "user"

    def feature_kinds(self) -> dict[str, dict[str, str]]:
        return {"item": self.item_features or {}, "user": self.user_features or {}}


OPTION_NAMES = tuple(option.name for option in fields(ReadOptions) if option.name != "detected")


def _without_none(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}
