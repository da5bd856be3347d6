import subprocess
import sys

import numpy as np
import pytest

import penchant as pc
from penchant.engine import container
from tests.logs import fitted, random_log

PROGRAM = """
import shutil, sys
import penchant as pc

rec = pc.load(sys.argv[1])
before = rec.recommend(), rec.similar(520)
shutil.copyfile(sys.argv[2], sys.argv[1])
assert rec.recommend().equals(before[0]) and rec.similar(520).equals(before[1])
"""


@pytest.mark.parametrize("other_size", [0, 1, 2])
def test_copying_over_a_loaded_file_changes_no_answer(other_size, tmp_path):
    fitted(random_log(), pc.models.named("ials")()).save(path := tmp_path / "m.penchant")
    (other := tmp_path / "other").write_bytes(bytes(other_size * path.stat().st_size))
    result = subprocess.run([sys.executable, "-c", PROGRAM, path, other], capture_output=True, check=False)
    assert result.returncode == 0, result.stderr


def test_a_file_that_is_renamed_over_while_it_is_read_is_read_whole(tmp_path, monkeypatch):
    path, run = tmp_path / "m", container.parallel.run
    container.write(path, "old", {"values": np.arange(1_000)})

    def renamed_first(*arguments):
        container.write(path, "new", {"values": -np.arange(1_000)})
        return run(*arguments)

    monkeypatch.setattr(container, "_READ_BYTES", 100)
    with monkeypatch.context() as patch:
        patch.setattr(container.parallel, "run", renamed_first)
        _, manifest, arrays = container.read(path)
    assert (manifest, arrays["values"].tolist()) == ("old", list(range(1_000)))
    assert container.read(path)[2]["values"].tolist() == list(range(0, -1_000, -1))
