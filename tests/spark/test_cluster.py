"""A standalone cluster of real processes, on loopback."""

import contextlib
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyspark
import pytest

import penchant as pc
from tests.logs import dense_scores, random_log
from tests.server.conftest import eventually, free_port

# Fits twice. In the second fit, one worker and its executor are killed after the first iteration.
DRIVER = """
import contextlib, os, signal, sys
import penchant as pc
from penchant.runtime import progress
from pyspark.sql import SparkSession

master, victim = sys.argv[1], int(sys.argv[2])
options = {"spark.ui.enabled": "false", "spark.executor.memory": "600m", "spark.driver.host": "127.0.0.1",
           "spark.cores.max": "2", "spark.scheduler.minRegisteredResourcesRatio": "1",
           "spark.shuffle.io.maxRetries": "0", "spark.locality.wait": "0"}
session = SparkSession.builder.master(master).config(map=options).getOrCreate()
log, model = session.read.parquet("log.parquet"), pc.models.ImplicitALS(factors=3, iterations=3)
executors = lambda: session.sparkContext._jsc.sc().getExecutorMemoryStatus().size() - 1
pc.spark.fit(log, model, partitions=4).save("whole")
print("executors", executors())

class Killer:
    @contextlib.contextmanager
    def task(self, *_):
        yield self.kill
    def kill(self, _):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(victim, signal.SIGKILL)
    note = print

with progress.shown_on(Killer()):
    factors = pc.spark.fit(log, model, partitions=4)
factors.save("survivor")
print("executors", executors())
"""


@pytest.mark.timeout(400)
def test_a_fit_survives_the_loss_of_one_of_two_workers(tmp_path):
    home, port, started = Path(pyspark.__file__).parent, free_port(), []
    master, environment = f"spark://127.0.0.1:{port}", os.environ | {"SPARK_HOME": str(home)}

    def start(name, role, *arguments):
        command = [home / "bin/spark-class", f"org.apache.spark.deploy.{role}", "--host", "127.0.0.1"]
        with (log := tmp_path / f"{name}.log").open("w") as output:
            options = {"stdout": output, "stderr": output, "env": environment, "start_new_session": True}
            started.append(subprocess.Popen([*command, "--webui-port", "0", *map(str, arguments)], **options))
        return log

    random_log(200, 40).write_parquet(tmp_path / "log.parquet")
    try:
        log = start("master", "master.Master", "--port", port)
        eventually(lambda: "ALIVE" in log.read_text())
        for name in ("first", "second"):
            start(
                name, "worker.Worker", "--cores", 1, "--memory", "1g", "--work-dir", tmp_path / name, master
            )
        eventually(lambda: log.read_text().count("Registering worker") == 2)
        command = [sys.executable, "-c", DRIVER, master, str(started[1].pid)]
        result = subprocess.run(
            command, cwd=tmp_path, capture_output=True, text=True, timeout=300, check=False
        )
    finally:
        for process in started:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
    assert result.returncode == 0, result.stderr[-4_000:]
    assert [line for line in result.stdout.splitlines() if "executors" in line] == [
        "executors 2",
        "executors 1",
    ]
    whole, survivor = (dense_scores(pc.load(tmp_path / name)) for name in ("whole", "survivor"))
    np.testing.assert_allclose(survivor, whole, atol=1e-3)
