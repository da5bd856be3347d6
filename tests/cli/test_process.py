"""What only a real process shows: imports, signals, pipes and terminals."""

import os
import signal
import subprocess
import sys

import pytest

import penchant as pc
from penchant.cli import _COMMANDS
from tests.logs import random_log

PENCHANT = [sys.executable, "-m", "penchant"]
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs signals and pseudo-terminals")


def test_help_imports_neither_numba_nor_polars():
    program = (
        "import sys; from penchant.cli import run\n"
        f"for command in [[], *[[name] for name in {list(_COMMANDS)}]]:\n"
        "    assert run([*command, '--help']) == 0\n"
        "assert not {'numba', 'polars', 'numpy'} & set(sys.modules)"
    )
    assert "Usage: penchant fit" in subprocess.check_output([sys.executable, "-c", program], text=True)


def test_compiling_is_announced_once_and_then_cached(tmp_path):
    pc.fit(random_log(), "popular").save(tmp_path / "m")
    command = [*PENCHANT, "rank", tmp_path / "m", "--user", "101", "--item", "500"]
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    first, second = (
        subprocess.run(command, env=environment, capture_output=True, text=True, check=True) for _ in range(2)
    )
    assert (first.stderr.count("Compiling"), second.stderr) == (1, "")


@posix_only
def test_ctrl_c_during_a_fit_takes_the_bar_down_and_leaves_no_file(tmp_path):
    random_log(2_000, 200).write_csv(tmp_path / "log.csv")
    screen, terminal = os.openpty()
    command = [*PENCHANT, "fit", "log.csv", "--model", "ials", "--set", "iterations=10000000", "-o", "m"]
    with subprocess.Popen(
        command, cwd=tmp_path, stderr=terminal, env=os.environ | {"TERM": "xterm"}
    ) as process:
        try:
            shown = b""
            while b"Fitting ials" not in shown:
                shown += os.read(screen, 4096)
            process.send_signal(signal.SIGINT)
            while b"Interrupted." not in shown and b"Traceback" not in shown:
                shown += os.read(screen, 4096)
            assert process.wait(60) == 130
        finally:
            process.kill()
            os.close(screen), os.close(terminal)
    assert shown.rindex(b"\x1b[?25h") > shown.rindex(b"\x1b[?25l")  # the cursor is back
    assert [path.name for path in tmp_path.iterdir()] == ["log.csv"]


@posix_only
def test_a_reader_that_leaves_early_causes_no_traceback(tmp_path):
    pc.fit(random_log(3_000, 100), "popular").save(tmp_path / "m")
    command = [*PENCHANT, "recommend", tmp_path / "m", "--all"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert b"Error" not in process.stderr.read()
        assert process.wait() == 141
