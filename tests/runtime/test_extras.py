import pytest

import penchant as pc
from penchant import cli
from penchant.runtime import extras
from tests.logs import random_log


@pytest.mark.parametrize(
    ("line", "missing", "extra"),
    [
        ("serve model", "granian", "serve"),
        ("demo --serve", "granian", "serve"),
        ("fit log.csv --store events.db -o model", "sqlalchemy", "serve"),
        ("fit log.csv --store postgresql://localhost/shop -o model", "psycopg", "postgres"),
        ("fit log.csv --index ann -o model", "faiss", "ann"),
        ("inspect .", "deltalake", "delta"),
        ("fit log.csv --model ials --spark local -o model", "pyspark", "spark"),
    ],
)
def test_a_missing_extra_is_named(line, missing, extra, monkeypatch, tmp_path, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(extras, "find_spec", lambda name: name != missing)
    pc.write(random_log(), "log.csv")
    (tmp_path / "_delta_log").mkdir()
    assert cli.run(line.split()) == 2
    assert f"pip install '.[{extra}]'" in capsys.readouterr().err
