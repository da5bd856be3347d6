"""Reading a table of histories to list for, as the model's own log was read."""

from typing import Any

from penchant.data.dataset import Dataset
from penchant.data.read_options import ReadOptions
from penchant.io.additions import read_addition


def read_histories(source: Any, earlier: ReadOptions) -> Dataset:
    return source if isinstance(source, Dataset) else read_addition(source, earlier, {})
