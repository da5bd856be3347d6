import io
from dataclasses import dataclass

import polars as pl
import pytest

from penchant import cli


@dataclass
class Result:
    status: int
    out: str
    err: str

    @property
    def table(self):
        assert self.status == 0, self.err
        return pl.read_csv(io.StringIO(self.out), infer_schema_length=None)


@pytest.fixture
def penchant(capsys, tmp_path, monkeypatch):
    """Run a command line in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(line, *more):
        status = cli.run([*line.split(), *map(str, more)])
        return Result(status, *capsys.readouterr())

    return run
