"""How long work tells whoever is watching. Nobody watches unless a door installs a display."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Protocol

Advance = Callable[[int], None]


class Display(Protocol):
    def task(self, label: str, total: int | None) -> AbstractContextManager[Advance]: ...

    def note(self, text: str) -> None: ...


_displays: list[Display] = []


@contextmanager
def shown_on(display: Display) -> Iterator[None]:
    _displays.append(display)
    try:
        yield
    finally:
        _displays.remove(display)


def task(label: str, total: int | None = None) -> AbstractContextManager[Advance]:
    """A piece of work of `total` units; yields the function to call with each amount done."""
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


def note(text: str) -> None:
    if _displays:
        _displays[-1].note(text)
