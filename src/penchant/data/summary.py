"""What `summary()` and `penchant inspect` say about a data set."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

import msgspec

from penchant.data.profile import Profile, Spread, TypeCount
from penchant.data.provenance import Provenance
from penchant.errors import byte_size, counted, listed, printable

_MANY_REPEATS = 0.15
_MAX_TYPES_SHOWN = 10
_BAR_WIDTH = 36
_LEVELS = " ▁▂▃▄▅▆▇█"
_ORDERS = {
    "rows": "by row",
    "times": "by time, then by row",
    None: "unknown; if the rows are in the order of the events, use --ordered (ordered=True in Python)",
}


@dataclass(frozen=True, repr=False)
class Summary(Profile):
    """Prints as a report. Its fields hold the figures, and `account` says how the data was read."""

    account: Provenance
    item_columns: Mapping[str, str]
    user_columns: Mapping[str, str]

    def to_dict(self) -> dict[str, Any]:
        plain = asdict(replace(self, account=replace(self.account, from_store=None)))
        del plain["account"]["from_store"]
        plain["account"]["options"] = self.account.options.given()
        return msgspec.json.decode(msgspec.json.encode(plain))

    def __repr__(self) -> str:
        account = self.account
        sections = {
            "Source": [account.source],
            "Columns": [
                _roles(account),
                *([f"not used: {listed(account.unused)}"] if account.unused else []),
            ],
            "Rows": [f"{self.rows:,} kept of {account.rows_read:,}", *_dropped(account)],
            "Users": [
                f"{self.users:,}, {_each(self.rows_per_user)}" if self.users else "none",
                *_attributes(self.user_columns),
            ],
            "Anonymous": self._anonymous(),
            "Items": [self._items(), *_attributes(self.item_columns)],
            "Matrix": [
                f"{self.users:,} × {self.items:,} with {counted(self.pairs, 'pair')}: density "
                f"{percent(self.density)}, sparsity {percent(self.sparsity)}",
                f"{byte_size(self.sparse_bytes)} sparse, against {byte_size(self.dense_bytes)} dense",
            ]
            * bool(self.users),
            "Sessions": self._groups("session", self.sessions),
            "Baskets": self._groups("basket", self.baskets),
            "Types": self._types(),
            "Ratings": self._ratings(),
            "Times": self._times(),
            "Order": [_ORDERS[self.order]],
            "Long tail": [
                f"top {step:>3.0%} of items {_bar(share)} {share:.0%} of rows"
                for step, share in self.long_tail.items()
            ],
            "Repeats": []
            if self.ratings or not self.users
            else [f"{self.repeat_share:.0%} of {self._repeating} repeat a (user, item) pair"],
            "Notes": self._notes(),
        }
        if not self.rows:
            sections = {
                "Items": [f"{self.items:,}, and no log", *_attributes(self.item_columns)],
                "Notes": self._notes(),
            }
        return "\n".join(
            f"{heading if position == 0 else '':<11}{printable(line)}"
            for heading, lines in sections.items()
            for position, line in enumerate(lines)
        )

    def short(self) -> list[str]:
        """The lines that a command prints before it works on the data."""
        if not self.rows:
            return [f"Read {counted(self.items, 'item')}, and no log.", *self._notes()]
        account, kind = self.account, "rating" if self.ratings else "event"
        shape = (
            f"{counted(self.rows, kind)} by {users_and_anonymous(self.users, self.anonymous_histories)} on "
            f"{counted(self.items_with_rows, 'item')}"
        )
        lines = [f"Read {shape} from {account.source}: {_roles(account)}."]
        if account.dropped:
            lines.append(f"Of {counted(account.rows_read, 'row')}, {'; '.join(_dropped(account))}.")
        lines += self._short_meaning()
        if self.ratings:
            lines.append(
                f"Ratings of {self.liked:g} and above count as liked: {self.liked_share:.0%} of them."
            )
        return lines + self._notes()

    def _short_meaning(self) -> list[str]:
        """The sessions, baskets, anonymous rows, order and types. A log of plain pairs needs no such line."""
        groups = (("session", self.sessions), ("basket", self.baskets))
        parts = [counted(count, noun) for noun, count in groups if count is not None]
        parts += [f"{counted(self.anonymous_rows, 'row')} with no user"] * bool(self.anonymous_rows)
        lines = [f"It has {', '.join(parts)}."] if parts else []
        if parts or self.event_types or self.order == "rows":
            lines = [" ".join([*lines, f"The order is {_ORDERS[self.order]}."])]
        if self.event_types:
            shown = [
                f"{name or 'blank'} ({counted(each.rows, 'row')}{_weight(each)})"
                for name, each in self.event_types.items()
            ]
            lines.append(f"Event types: {listed(shown, _MAX_TYPES_SHOWN)}.")
        return lines

    @property
    def _repeating(self) -> str:
        return "purchases" if self.has_browsing else "events"

    def _anonymous(self) -> list[str]:
        rows, histories = counted(self.anonymous_rows, "row"), _histories(self.anonymous_histories)
        line = f"{rows} with no user, in {histories}: they teach the models, and get no lists"
        return [line] if self.anonymous_rows else []

    def _groups(self, role: str, count: int | None) -> list[str]:
        columns = self.account.columns
        are_users = role in columns and columns[role] == columns.get("user")
        return [] if count is None else [f"{count:,}" + ", which stand as the users" * are_users]

    def _types(self) -> list[str]:
        if not self.event_types:
            return []
        shown = {name or "(blank)": each for name, each in [*self.event_types.items()][:_MAX_TYPES_SHOWN]}
        width = max(len(name) + len(f"{each.rows:,}") for name, each in shown.items())
        lines = [
            f"{name:<{width - len(f'{each.rows:,}')}} {counted(each.rows, 'row')}{_weight(each)}"
            for name, each in shown.items()
        ]
        if more := len(self.event_types) - len(shown):
            lines.append(f"and {more:,} more")
        if self.ratings:
            return [*lines, "models learn from the ratings, whatever the type"]
        if column := self.account.columns.get("weight"):
            lines.append(f"an event's weight is its type's times its quantity, from the column {column}")
        if self.account.options.event_weights is None:
            lines.append("change the weights with --event-weights (event_weights= in Python)")
        return lines

    def _items(self) -> str:
        text = f"{self.items_with_rows:,}, {_each(self.rows_per_item)}"
        return text + (
            f"; {self.items - self.items_with_rows:,} more have no rows"
            if self.items > self.items_with_rows
            else ""
        )

    def _ratings(self) -> list[str]:
        if not self.ratings:
            return []
        most, width = max(self.ratings.values()), max(map(len, self.ratings))
        bars = [f"{label:>{width}} {_bar(count / most)} {count:,}" for label, count in self.ratings.items()]
        return [*bars, f"{self.liked:g} and above counts as liked: {self.liked_share:.0%} of them"]

    def _times(self) -> list[str]:
        if self.period is None:
            return []
        first, last, most = self.period.first, self.period.last, max(self.period.rows)
        line = "".join(_LEVELS[-(-count * 8 // most)] for count in self.period.rows)
        return [
            f"{first:%Y-%m-%d %H:%M} to {last:%Y-%m-%d %H:%M} UTC, {counted((last - first).days, 'day')}",
            line,
        ]

    def _notes(self) -> list[str]:
        notes = list(self.account.notes)
        if self.users >= 100 and self.rows_per_user.most > self.rows / 5:
            notes.append(
                f"One user has {self.rows_per_user.most / self.rows:.0%} of the rows. If "
                "that id stands for guests, blank it."
            )
        if self.period and self.period.outliers:
            notes.append(
                f"{counted(self.period.outliers, 'row')} dated far outside {self.period.first:%Y-%m-%d} to "
                f"{self.period.last:%Y-%m-%d}: kept, but left out of the log's time span."
            )
        if self.returns:
            notes.append(
                f"{counted(self.returns, 'row')} with a negative weight count as "
                "returns, and cancel earlier purchases."
            )
        if self.repeat_share >= _MANY_REPEATS:
            notes.append(
                f"{self.repeat_share:.0%} of {self._repeating} are repeats. To let lists offer an item "
                'again, use --repeats allow (repeats="allow" in Python).'
            )
        return notes


def users_and_anonymous(users: int, anonymous_histories: int) -> str:
    if not anonymous_histories:
        return counted(users, "user")
    anonymous = _histories(anonymous_histories, "anonymous ")
    return f"{counted(users, 'user')} and {anonymous}" if users else anonymous


def _histories(count: int, adjective: str = "") -> str:
    return f"{count:,} {adjective}{'history' if count == 1 else 'histories'}"


def _weight(count: TypeCount) -> str:
    return "" if count.weight is None else f", weight {count.weight:g}"


def _roles(account: Provenance) -> str:
    return ", ".join(f"{role} = {column}" for role, column in account.columns.items())


def _dropped(account: Provenance) -> list[str]:
    return [f"{rows:,} dropped ({reason})" for reason, rows in account.dropped.items()]


def _each(spread: Spread) -> str:
    return f"with {spread.least:,} to {spread.most:,} rows each (median {spread.median:,g})"


def _attributes(columns: Mapping[str, str]) -> list[str]:
    return [listed([f"{name} ({kind})" for name, kind in columns.items()])] if columns else []


def _bar(share: float) -> str:
    return ("█" * round(share * _BAR_WIDTH) or "▏" * (share > 0)).ljust(_BAR_WIDTH)


def percent(share: float) -> str:
    places = 4 if min(share, 1 - share) < 0.001 else 2
    return f"{100 * share:.{places}f}".rstrip("0").rstrip(".") + "%"
