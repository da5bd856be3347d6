"""Checking a text table's quotes, since a stray one makes a reader lose rows without a word."""

import codecs
import itertools

import numpy as np

from penchant.errors import PenchantError
from penchant.io.sources.limits import Content
from penchant.runtime import parallel

_ROWS_IN_A_CELL = 5  # so many lines in a row with the table's own shape are no cell's text


def quotes_are_regular(name: str, content: Content, separator: str, width: int) -> bool:
    """Whether quotes come in pairs around whole cells. A pair around whole rows is an error."""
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
