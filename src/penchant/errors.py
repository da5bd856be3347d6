"""What Penchant raises and warns, and the phrases that its messages share."""

import difflib
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

_LONGEST_QUOTE = 60
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")


class PenchantError(Exception):
    """A mistake in the input or the options. The message names the cause and the fix."""

    field: str | None = None
    """The option at fault, where that is known."""


@contextmanager
def in_field(name: str) -> Iterator[None]:
    """Set the `field` of a `PenchantError` that is raised inside."""
    try:
        yield
    except PenchantError as error:
        error.field = name
        raise


class NoRowsError(PenchantError):
    """A table was understood, and holds nothing to use."""


class PenchantWarning(UserWarning):
    """Part of a request was ignored, and the rest was answered; or an option would make it far faster."""


_collected: ContextVar[list[str] | None] = ContextVar("collected", default=None)


def warn(message: str) -> None:
    if (collected := _collected.get()) is None:
        warnings.warn(message, PenchantWarning, stacklevel=2)
    else:
        collected.append(message)


@contextmanager
def collected_warnings() -> Iterator[list[str]]:
    """For this thread or task alone, which the warnings module cannot offer."""
    collected: list[str] = []
    token = _collected.set(collected)
    try:
        yield collected
    finally:
        _collected.reset(token)


def printable(text: str) -> str:
    """Users' text without the characters that would steer a terminal."""
    return _CONTROL.sub(lambda match: " " if match[0].isspace() else "�", text)


def quoted(value: object) -> str:
    """A user's value as it appears in a message: on one line, and not too long."""
    text = repr(value)
    return text if len(text) <= _LONGEST_QUOTE else text[: _LONGEST_QUOTE - 1] + "…"


def listed(values: Sequence[object], most: int = 12) -> str:
    """'a, b, c', cut after `most` values."""
    shown = ", ".join(str(value)[:_LONGEST_QUOTE] for value in values[:most])
    return shown if len(values) <= most else f"{shown} and {len(values) - most:,} more"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def no_such(kind: str, name: object, choices: Iterable[str], owner: str = "There") -> PenchantError:
    """The error for a name that is not among `choices`, with the nearest one if any is near."""
    by_lower = {choice.lower(): choice for choice in choices}
    near = difflib.get_close_matches(str(name).lower(), by_lower, n=1)
    if near:
        fix = f"Did you mean {by_lower[near[0]]!r}?"
    else:
        fix = f"Choose from {listed(list(by_lower.values()), 24)}." if by_lower else "It has none."
    verb = "is" if owner == "There" else "has"
    return PenchantError(f"{owner} {verb} no {kind} {quoted(name)}. {fix}")


def byte_size(size: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if size < 999.5:
            return f"{size:.3g} {unit}"
        size /= 1_000
    return f"{size:,.1f} TB"
