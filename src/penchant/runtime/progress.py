"""Progress reports of long work. Silent unless a reporter is installed."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import Protocol

Advance = Callable[[int], None]


class Display(Protocol):
    def task(self, label: str, total: int | None) -> AbstractContextManager[Advance]: ...

    def note(self, text: str) -> None: ...

    def board(self, lines: Sequence[str]) -> None: ...


class OutOfTimeError(Exception):
    pass


_displays: list[Display] = []
_deadline: ContextVar[Callable[[], float] | None] = ContextVar("deadline", default=None)


def is_watched() -> bool:
    return bool(_displays)


@contextmanager
def limited(seconds_left: Callable[[], float]) -> Iterator[None]:
    """Stop any task with OutOfTimeError as soon as its pace shows that it would end too late."""
    token = _deadline.set(seconds_left)
    try:
        yield
    finally:
        _deadline.reset(token)


@contextmanager
def _timed(seconds_left: Callable[[], float], total: int) -> Iterator[Advance]:
    done, first = 0, None  # the pace counts from the first step, which may have compiled a kernel

    def advance(amount: int) -> None:
        nonlocal done, first
        done += amount
        first = first or (time.perf_counter(), done)
        elapsed, since = time.perf_counter() - first[0], done - first[1]
        pace = elapsed / since if since and elapsed > 0.2 else 0.0
        if done < total and pace * (total - done) > seconds_left():
            raise OutOfTimeError

    yield advance


@contextmanager
def shown_on(display: Display) -> Iterator[None]:
    _displays.append(display)
    try:
        yield
    finally:
        _displays.remove(display)


def task(label: str, total: int | None = None) -> AbstractContextManager[Advance]:
    """A piece of work of `total` units; yields the function to call with each amount done."""
    if seconds_left := _deadline.get():
        return _timed(seconds_left, total or 0)
    return _displays[-1].task(label, total) if _displays else unseen()


def unseen() -> AbstractContextManager[Advance]:
    """In place of a task that is too short to show."""
    return nullcontext(lambda _: None)


def steps(label: str, total: int) -> Iterator[int]:
    """`range(total)`, shown as a task."""
    with task(label, total) as advance:
        for step in range(total):
            yield step
            advance(1)


def board(lines: Sequence[str]) -> None:
    """Lines that stand under the running tasks until they are replaced."""
    if _displays:
        _displays[-1].board(lines)


def note(text: str) -> None:
    if _displays:
        _displays[-1].note(text)
