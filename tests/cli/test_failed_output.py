"""Output that cannot be written ends a command with one line and a status, and leaves no part of a file."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import penchant as pc
from tests.logs import described, random_log

pytestmark = pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")

PRINTING = [
    "--help",
    "--version",
    "models",
    "inspect log.csv",
    "inspect log.csv --format json",
    "recommend m --all",
    "recommend m --user 101 --format table",
    "evaluate m test.csv --format json",
]
WRITING = [
    "prepare log.csv -o out.csv",
    "split log.csv -o .",
    "fit log.csv --model popular -o out",
    "update m test.csv -o out",
    "observe m --impressions test.csv -o out",
    *(f"recommend m --all -o out.{ending}" for ending in ("csv", "json", "jsonl.gz", "parquet")),
    "evaluate m test.csv -o out.json",
    "compare log.csv --models popular --report out.html",
]


@pytest.fixture(autouse=True)
def files(penchant):
    log = random_log()
    log.gather_every(2).write_csv("log.csv")
    log.gather_every(2, offset=1).write_csv("test.csv")
    pc.fit(described(log.gather_every(2)), "popular").save("m")


def run(line, redirection="", **options):
    command = ["sh", "-c", f'"$0" -m penchant {line} {redirection}', sys.executable]
    return subprocess.run(command, **{"stdout": subprocess.PIPE} | options, stderr=subprocess.PIPE, text=True)


@pytest.mark.parametrize("line", PRINTING)
def test_a_full_disk_behind_standard_output(line):
    result = run(line, "> /dev/full")
    assert "Traceback" not in result.stderr
    assert result.stderr.endswith("Error: Cannot write the output: No space left on device.\n")
    assert result.returncode == 2


@pytest.mark.parametrize("line", ["--help", "models", "recommend m --user 101 --format table"])
def test_a_pipe_with_no_reader(line):
    reader, writer = os.pipe()
    os.close(reader)
    result = run(line, stdout=writer)
    os.close(writer)
    assert (result.returncode, result.stderr) == (141, "")


def test_a_closed_standard_output_fails_only_a_command_that_prints():
    result = run("models", ">&-")
    assert (result.returncode, result.stderr) == (2, "Error: Cannot write the output: Bad file descriptor.\n")
    assert run("recommend m --all -o out.csv", ">&-").returncode == 0


@pytest.mark.parametrize("redirection", ["2> /dev/full", "2>&-"])
def test_lost_notes_change_neither_the_output_nor_the_status(penchant, redirection):
    result = run("evaluate m test.csv", redirection)
    assert (result.returncode, result.stdout) == (0, penchant("evaluate m test.csv").out)
    assert run("recommend nothing --all", redirection).returncode == 2


@pytest.mark.parametrize("line", WRITING)
def test_a_full_disk_leaves_the_old_file(penchant, monkeypatch, line):
    import resource

    assert penchant(line).status == 0  # it also fills the libraries' caches, which the limit would cut short
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    before, limits = (
        {path: path.read_bytes() for path in Path().iterdir()},
        resource.getrlimit(resource.RLIMIT_FSIZE),
    )
    resource.setrlimit(resource.RLIMIT_FSIZE, (40, limits[1]))
    try:
        result = penchant(line)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert result.status == 2
    assert result.err.splitlines()[-1].startswith("Error: Cannot write ")
    assert "File too large" in result.err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_recipe_that_cannot_be_written(penchant):
    result = penchant("fit log.csv --model popular -o out --save-recipe /dev/full")
    assert (result.status, result.err) == (
        2,
        "Error: Cannot write /dev/full: it is not a regular file. Name a file.\n",
    )
