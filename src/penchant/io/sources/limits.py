"""Limits on input, each far above real use, so that a wrong file is refused before it fills memory."""

import mmap

from penchant.errors import PenchantError

LONGEST_LINE = 1 << 20
MAX_COLUMNS = 10_000
MAX_SHEET_CELLS = 200_000_000
LARGEST_UNPACKED = 32 << 30
# Logs pack to between a third and a thirtieth of their size.
HIGHEST_PACKING = 200
ANY_PACKING_UP_TO = 128 << 20

Content = bytes | mmap.mmap


def check_lines(name: str, content: Content) -> None:
    """Look for the last line end in each stretch of the limit's length, which reads almost nothing."""
    start = 0
    while start + LONGEST_LINE < len(content):
        end = content.rfind(b"\n", start, start + LONGEST_LINE + 1)
        if end < 0:
            line = content[:start].count(b"\n") + 1
            raise PenchantError(
                f"{name}, line {line} is longer than the limit of {LONGEST_LINE >> 20} MB. "
                "Check that this is a table with one row on each line."
            )
        start = end + 1


def check_columns(name: str, count: int) -> None:
    if count > MAX_COLUMNS:
        raise PenchantError(
            f"{name} has {count:,} columns, above the limit of {MAX_COLUMNS:,}. "
            "A log has one row for each event, not one column for each item."
        )


def check_unpacked(name: str, packed: int, unpacked: int) -> None:
    if unpacked > min(LARGEST_UNPACKED, max(ANY_PACKING_UP_TO, HIGHEST_PACKING * packed)):
        raise PenchantError(
            f"{name} unpacks to more than the limit of {HIGHEST_PACKING} times its size, or "
            f"{LARGEST_UNPACKED >> 30} GB. If it is a real log, unpack it first."
        )
