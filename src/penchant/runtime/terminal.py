"""Notes, errors and progress bars, all on standard error."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

lazy from rich import progress
lazy from rich.console import Console
lazy from rich.progress import Progress
lazy from rich.text import Text

from penchant.errors import printable
from penchant.runtime.progress import Advance


class Terminal:
    def __init__(self) -> None:
        self._bars: Progress | None = None
        self._board: Sequence[str] = ()

    def board(self, lines: Sequence[str]) -> None:
        self._board = lines

    def note(self, text: str) -> None:
        if self._bars is None:
            print(printable(text), file=sys.stderr)
        else:
            self._bars.console.print(
                printable(text), markup=False, highlight=False, emoji=False, soft_wrap=True
            )

    def error(self, text: str) -> None:
        self.note("Error: " + " ".join(line.strip() for line in text.strip().splitlines()))

    @contextmanager
    def task(self, label: str, total: int | None) -> Iterator[Advance]:
        if not sys.stderr.isatty():
            yield lambda _: None
            return
        with self._shown_bars() as bars:
            task = bars.add_task(printable(label), total=total)
            try:
                yield lambda amount: bars.advance(task, amount)
            finally:
                bars.remove_task(task)

    @contextmanager
    def _shown_bars(self) -> Iterator[Progress]:
        if self._bars is not None:
            yield self._bars
            return

        def board() -> list[Text]:
            return [Text(printable(line), no_wrap=True, overflow="ellipsis") for line in self._board]

        class Bars(progress.Progress):
            def get_renderables(self) -> Iterator[Any]:
                yield from (*super().get_renderables(), *board())

        self._bars = Bars(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TaskProgressColumn(),
            progress.TimeElapsedColumn(),
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=False,
        )
        try:
            with self._bars:
                yield self._bars
        finally:
            self._bars = None
