"""Where a command's result goes: a table on a terminal, text on a pipe, or a file."""

import math
import sys
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter
lazy import msgspec
lazy import polars as pl
lazy from rich import box
lazy from rich.console import Console
lazy from rich.table import Table

from penchant.errors import PenchantError, counted, printable
from penchant.runtime import progress
lazy from penchant.evaluation.results.comparison import Comparison
lazy from penchant.evaluation.results.result import Result
lazy from penchant.io import write
lazy from penchant.io.write import flat, format_of

_MAX_TABLE_ROWS = 1_000


@Parameter(name="*", group="Output")
@dataclass(frozen=True, kw_only=True)
class Output:
    output: Annotated[Path | None, Parameter(alias="-o")] = None
    """Write to this .csv, .tsv, .json, .jsonl or .parquet file."""
    format: Literal["table", "csv", "tsv", "json", "jsonl"] | None = None
    """For standard output. The default is a table on a terminal, and otherwise CSV."""

    def check(self) -> None:
        """Refuse a file that cannot be written. Call it before long work."""

        if self.output is not None and self.format not in (format_of(self.output), None):
            raise PenchantError(f"--format {self.format} does not match {self.output}. Leave --format out.")

    def report(self, outcome: Result | Comparison) -> None:
        """Write a result or a comparison: as text to read, in full as JSON, or as its table."""

        is_json = self.format == "json" or (self.output is not None and self.output.suffix.lower() == ".json")
        if self.output is None and (self.format == "table" or (self.format is None and sys.stdout.isatty())):
            print_text(str(outcome), wrap=False)
            return
        if not is_json:
            self.write([outcome.table])
        elif self.output is None:
            print_json(outcome.to_dict())
        else:
            outcome.to_json(self.output)
        progress.note(_caption(outcome))

    def write(self, batches: Iterable[pl.DataFrame]) -> None:

        self.check()
        source = (batch for batch in batches)
        with closing(source):  # takes the progress bar down, however the writing ends
            if self.output is not None:
                progress.note(f"Wrote {counted(write.write(source, self.output), 'row')} to {self.output}.")
                return
            kind = self.format or ("table" if sys.stdout.isatty() else "csv")
            if kind != "table":
                write.write_text(source, kind, sys.stdout.buffer)
                sys.stdout.buffer.flush()
                return
            first = next(source)
        print_table(first.head(_MAX_TABLE_ROWS).drop("because", strict=False))  # the reason says it in words
        if first.height > _MAX_TABLE_ROWS:
            progress.note(
                f"These are the first {_MAX_TABLE_ROWS:,} rows. Get all with -o FILE or --format csv."
            )


def print_json(value: Any) -> None:

    sys.stdout.buffer.write(msgspec.json.format(msgspec.json.encode(value)) + b"\n")


def print_text(renderable: Any, wrap: bool = True) -> None:
    """Print Rich's objects, or plain text that is taken for nothing but text."""

    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="replace")  # for a terminal that cannot show every title
    width = None if sys.stdout.isatty() else 120
    Console(markup=False, highlight=False, emoji=False, width=width).print(renderable, soft_wrap=not wrap)


def print_table(frame: pl.DataFrame) -> None:

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for name, kind in frame.schema.items():
        table.add_column(printable(name), justify="right" if kind.is_numeric() else "left", overflow="fold")
    for row in zip(*(_cells(flat(column).to_list()) for column in frame), strict=True):
        table.add_row(*row)
    print_text(table)


def _cells(values: list[Any]) -> list[str]:
    """A column as text, its numbers with as few decimals as they need, up to about three digits' worth."""
    numbers = [value for value in values if isinstance(value, float) and math.isfinite(value)]
    most = 3 if max(map(abs, numbers), default=1) >= 0.1 else 5
    places = next(
        (n for n in range(most) if all(abs(round(x, n) - x) <= 1e-7 * abs(x) for x in numbers)), most
    )
    return [
        "" if value is None else f"{value:.{places}f}" if isinstance(value, float) else printable(str(value))
        for value in values
    ]


def _caption(outcome: Result | Comparison) -> str:
    """The summary, method and notes that belong with the table."""
    return " ".join([getattr(outcome, "summary", ""), *outcome.settings.describe(), *outcome.notes]).strip()
