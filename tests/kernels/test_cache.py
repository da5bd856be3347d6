"""Each test edits its own copy of the package, and runs a kernel from it in new processes."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import penchant

KERNEL = """
from penchant.kernels.jit import Longs, kernel
from penchant.kernels.scaling import scaled

@kernel()
def scaled_entry(values: Longs, position: int) -> int:
    return scaled(values[position])
"""
HELPER = """
from penchant.kernels.jit import helper

@helper
def scaled(value):
    return {factor} * value
"""
PROGRAM = """
import numpy as np
from penchant.kernels import example, jit
try:
    print(example.scaled_entry(np.array([5, 7])[:1], 1), end=" ")
except IndexError:
    print("IndexError", end=" ")
print("compiled" if jit.seconds_compiling() else "cached", end="")
"""


@pytest.fixture
def kernels(tmp_path):
    package = Path(penchant.__file__).parent
    shutil.copytree(package, tmp_path / "penchant", ignore=shutil.ignore_patterns("__pycache__"))
    folder = tmp_path / "penchant/kernels"
    (folder / "example.py").write_text(KERNEL)
    (folder / "scaling.py").write_text(HELPER.format(factor=2))
    return folder


def run(kernels, before="", **settings):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
    command = [sys.executable, "-B", "-c", before + PROGRAM]
    return subprocess.check_output(command, cwd=kernels.parent.parent, env=inherited | settings, text=True)


def test_an_edit_to_a_helper_in_another_file_replaces_the_cached_kernel(kernels):
    assert run(kernels) == "14 compiled"
    old = set(kernels.rglob("*.nb?"))
    (kernels / "scaling.py").write_text(HELPER.format(factor=3))
    assert [run(kernels), run(kernels)] == ["21 compiled", "21 cached"]
    new = set(kernels.rglob("*.nb?"))
    assert (len(old), len(new), old & new) == (2, 2, set())


def test_bounds_checking_has_entries_of_its_own(kernels):
    answers = [run(kernels), run(kernels, NUMBA_BOUNDSCHECK="1"), run(kernels)]
    assert answers == ["14 compiled", "IndexError compiled", "14 cached"]


@pytest.mark.skipif(os.name != "posix", reason="needs a limit on the size of files")
def test_a_kernel_runs_when_its_cache_cannot_be_written(kernels):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))"
    assert run(kernels, before=limit) == "14 compiled"
