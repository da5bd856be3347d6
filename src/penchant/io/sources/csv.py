"""Text tables: CSV and its relatives.

Polars reads the file. Where it would fail, as on a stray quote, the standard library's more lenient
reader is tried, and either reads the file or names the line at fault.
"""

import codecs
import csv
import io
import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from penchant.errors import PenchantError, quoted
from penchant.io.sources import limits
from penchant.io.sources.layout import Hints, Layout, find_layout, usual_width
from penchant.io.sources.limits import Content
from penchant.io.sources.table import OVERFLOW, Table
from penchant.runtime import parallel

_COLONS = "\x1f"  # stands in for "::", since readers take one character
_SEPARATORS = (_COLONS, "\t", ";", ",", "|")
_LONE_RETURN = re.compile(rb"\r(?=[^\n])")
_SAMPLE_LINES = 200
_ROWS_PER_BATCH = 100_000
_ROWS_IN_A_CELL = 5  # this many consecutive lines with the table's width are rows, not one quoted cell


def decoded(name: str, content: Content, encoding: str | None) -> str:
    try:
        return str(content, encoding or "utf-8").removeprefix("\ufeff")
    except LookupError:
        raise PenchantError(
            f"There is no encoding {quoted(encoding)}. Give one such as latin-1, cp1252 or utf-16."
        ) from None
    except UnicodeError as error:
        raise _not_text(name, content[: getattr(error, "start", 0)].count(b"\n") + 1, encoding) from None


def _not_text(name: str, line: int, encoding: str | None) -> PenchantError:
    return PenchantError(
        f"{name}, line {line} is not {encoding or 'UTF-8'} text. Name the file's encoding with "
        "--encoding (encoding= in Python), such as latin-1, cp1252 or utf-16."
    )


def _records(
    text: str, separator: str, *, quotes: bool = True, strict: bool = False
) -> Iterator[tuple[int, list[str]]]:
    """Each record, with the number of lines before it."""
    if csv.field_size_limit() < limits.LONGEST_LINE:
        csv.field_size_limit(limits.LONGEST_LINE)
    lines = (line.strip() + "\n" if separator == " " else line for line in io.StringIO(text, newline=""))
    quoting: Any = csv.QUOTE_MINIMAL if quotes and separator != _COLONS else csv.QUOTE_NONE
    reader = csv.reader(lines, delimiter=separator, quoting=quoting, skipinitialspace=True, strict=strict)
    before = 0
    for record in reader:
        yield before, record
        before = reader.line_num


def _sniff(sample: str, hints: Hints) -> tuple[str, Layout, int]:
    """The separator that gives the most regular table, its layout, and the lines before its data."""

    def attempt(separator: str) -> tuple[tuple[bool, bool, float, bool, int], str, Layout, int]:
        text = sample.replace("::", _COLONS) if separator == _COLONS else sample
        try:
            records = list(_records(text, separator))
        except csv.Error:
            records = list(_records(text, separator, quotes=False))
        rows = [[cell.strip() for cell in record] for _, record in records]
        width, share = usual_width(rows)
        layout = find_layout(rows, hints)
        starts = [before for before, _ in records] + [len(text.splitlines())]
        is_table = len(layout.columns) > 1 and (share >= 0.5 or layout.known_names > 1)
        return (
            (is_table, layout.known_names > 1, round(share, 1), layout.known_names > 0, width),
            separator,
            layout,
            starts[layout.first_row],
        )

    best = max(map(attempt, _SEPARATORS), key=lambda attempt: attempt[0])
    if not best[0][0]:  # spaces are inside many cells, so they separate only if nothing else does
        spaced = attempt(" ")
        best = spaced if spaced[0][0] and spaced[0][2] >= 0.8 else best if best[0][-1] > 1 else attempt(",")
    return best[1:]


def open_text(name: str, content: Content, path: Path | None, hints: Hints) -> Table:
    """`content` is UTF-8, and `path` is the file if Polars can map them from there itself."""
    if _LONE_RETURN.search(content[: limits.LONGEST_LINE]):
        content, path = _LONE_RETURN.sub(b"\n", content), None
    limits.check_lines(name, content)
    lines = content[: 2 * limits.LONGEST_LINE].split(b"\n", _SAMPLE_LINES)
    whole_lines = lines[:-1] if len(content) > 2 * limits.LONGEST_LINE else lines[:_SAMPLE_LINES]
    sample = decoded(name, b"\n".join(whole_lines), None)
    if lines[0].count(0) > len(lines[0]) / 3:  # as UTF-16 has, which passes for UTF-8
        raise _not_text(name, 1, None)
    limits.check_columns(name, max(sample.partition("\n")[0].count(mark) + 1 for mark in _SEPARATORS))
    # Excel's line that names the separator is a title like any other, once it cannot be split.
    separator, layout, skipped = _sniff(re.sub(r'^"?sep=."?', "sep", sample), hints)
    limits.check_columns(name, len(layout.columns))
    if not layout.columns:
        return Table(name, pl.LazyFrame())
    if separator == _COLONS:
        content, path = content[:].replace(b"::", _COLONS.encode()), None

    def leniently() -> pl.LazyFrame:
        return _read_leniently(name, decoded(name, content, None), separator, layout.columns, skipped).lazy()

    has_quotes = separator != _COLONS and content.find(b'"', 0) >= 0
    is_padded = separator == " " and re.search("  |^ ", sample, re.MULTILINE)
    if is_padded or (has_quotes and not _quotes_are_regular(name, content, separator, len(layout.columns))):
        rows = leniently()
    else:
        rows = pl.scan_csv(
            path or content[:],
            has_header=False,
            skip_lines=skipped,
            schema=dict.fromkeys([*layout.columns, OVERFLOW], pl.String),
            separator=separator,
            quote_char='"' if has_quotes else None,
            missing_columns="insert",
            extra_columns="ignore",
            truncate_ragged_lines=True,
            glob=False,
        )
    return Table(name, rows, layout.has_header, skipped + 1, separator, layout.notes(name), leniently)


def _read_leniently(name: str, text: str, separator: str, columns: list[str], skipped: int) -> pl.DataFrame:
    """With quotes as CSV has them or, if they do not pair up, as ordinary characters."""
    try:
        return _read_records(name, _records(text, separator, strict=True), columns, skipped)
    except csv.Error:
        frame = _read_records(name, _records(text, separator, quotes=False), columns, skipped)
        return frame.select(pl.all().str.replace(r'^"(.*)"$', "$1"))


def _read_records(
    name: str, records: Iterator[tuple[int, list[str]]], columns: list[str], skipped: int
) -> pl.DataFrame:
    width = len(columns)

    def rows() -> Iterator[list[str]]:
        for before, record in records:
            if before < skipped:
                continue
            if "".join(record[width:]).strip():
                raise PenchantError(
                    f"{name}, line {before + 1} has {len(record)} cells, and the table has {width} "
                    "columns. A cell that holds the separator needs a pair of quotes around it."
                )
            yield (record + [""] * width)[:width]

    remaining, schema = rows(), dict.fromkeys(columns, pl.String)
    batches = iter(lambda: list(itertools.islice(remaining, _ROWS_PER_BATCH)), [])
    frames = [pl.DataFrame(batch, schema, orient="row") for batch in batches]
    return pl.concat([pl.DataFrame(schema=schema), *frames]).select(pl.all().replace("", None))


def _quotes_are_regular(name: str, content: Content, separator: str, width: int) -> bool:
    """Whether quotes come in pairs around whole cells. A pair around whole rows is an error.

    A stray quote would otherwise make a reader lose rows silently.
    """
    skip = 3 if content[:3] == codecs.BOM_UTF8 else 0
    text = np.frombuffer(content, np.uint8, offset=skip)
    borders = np.zeros(256, bool)
    borders[list(f'{separator}\r\n"'.encode())] = True
    seen, inner_breaks = 0, []
    for start, stop in parallel.spans(len(text), 1 << 20):
        quotes = np.flatnonzero(text[start:stop] == ord('"')) + start
        opening, closing = quotes[seen % 2 :: 2], quotes[1 - seen % 2 :: 2]
        outside = np.concatenate([text.take(opening - 1, mode="clip"), text.take(closing + 1, mode="clip")])
        if not borders[outside].all():
            return False
        if len(quotes) or seen % 2:
            breaks = np.flatnonzero(text[start:stop] == ord("\n")) + start
            inner_breaks += (skip + breaks[(quotes.searchsorted(breaks) + seen) % 2 == 1]).tolist()
        seen += len(quotes)
    if seen % 2:
        return False
    run = 0
    for before, after in itertools.pairwise(inner_breaks):
        is_row = (
            content.find(b"\n", before + 1) == after
            and content[before:after].count(separator.encode()) == width - 1
        )
        run = run + 1 if is_row else 0
        if run == _ROWS_IN_A_CELL:
            line = content[:before].count(b"\n") + 2 - run
            raise PenchantError(
                f"{name}, line {line} opens a quote that takes in the rows after it. "
                "Close that quote, or remove it."
            )
    return True
