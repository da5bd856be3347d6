import contextlib
import glob
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import httpx2 as httpx
import polars as pl
import psutil
import pytest
from starlette.testclient import TestClient

import penchant as pc
from penchant.io.datasets.simulation import simulate_shop
from penchant.server.app import create_app
from penchant.server.settings import Settings


@pytest.fixture(scope="session")
def shop():
    shop = simulate_shop()
    return {"source": shop.orders, "items": shop.products.with_columns(in_stock=pl.lit(True))}


@pytest.fixture(scope="session")
def rec(shop):
    return pc.fit(pc.read(**shop), "ials")


@pytest.fixture
def model(rec, tmp_path):
    rec.save(path := tmp_path / "shop.penchant")
    return path


@pytest.fixture
def store(tmp_path):
    return str(tmp_path / "shop.events.db")


@pytest.fixture
def connect(model, store):
    """Each call starts a worker in this process, on the same model file and store."""
    with contextlib.ExitStack() as stack:

        def start(store=store, **options):
            settings = Settings(model, store, **options)
            return stack.enter_context(TestClient(create_app(settings), "http://127.0.0.1"))

        yield start


@pytest.fixture
def client(connect):
    return connect()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def eventually(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while True:
        with contextlib.suppress(httpx.TransportError):
            if result := condition():
                return result
        assert time.monotonic() < deadline, "It did not happen."
        time.sleep(0.05)


def listed(client, **query):
    response = client.get("/v1/recommend", params=query)
    assert response.status_code == 200, response.text
    return [item["item_id"] for item in response.json()["items"]]


def send(client, *events, **common):
    response = client.post("/v1/events", json={"events": [event | common for event in events or [{}]]})
    assert response.status_code == 200, response.text
    return response.json()


class Process:
    def __init__(self, folder, *arguments, **environment):
        self.port = free_port()
        self.url, self.log = f"http://127.0.0.1:{self.port}", folder / f"{self.port}.log"
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "penchant", *map(str, arguments), "--port", str(self.port)],
                stdout=log,
                stderr=log,
                env=os.environ | {"TMPDIR": str(folder)} | environment,
                start_new_session=True,
            )
        # No connection is kept, so that requests reach every worker.
        self.client = httpx.Client(
            base_url=self.url, headers={"connection": "close"}, timeout=30, trust_env=False
        )

    def is_ready(self):
        assert self.process.poll() is None, self.log.read_text()
        return self.client.get("/readyz").status_code == 200

    def workers(self):
        found = []
        for child in psutil.Process(self.process.pid).children():
            with contextlib.suppress(psutil.Error):
                found += [child] * ("spawn_main" in " ".join(child.cmdline()))
        return found

    def kill(self):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()


@pytest.fixture
def launch(tmp_path):
    """Start the real command."""
    if os.name == "nt":
        pytest.skip("these tests signal groups of processes")
    started = []

    def start(*arguments, **environment):
        started.append(Process(tmp_path, *arguments, **environment))
        eventually(started[-1].is_ready)
        return started[-1]

    yield start
    for server in started:
        server.kill()
        server.client.close()


class Postgres:
    def __init__(self, programs, folder):
        self.programs, self.folder, self.port = programs, folder, free_port()
        self.url = f"postgresql://postgres@127.0.0.1:{self.port}/postgres"
        self.owner = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
        if self.owner:
            shutil.chown(folder, self.owner)
        self.run("initdb", "-U", "postgres", "-A", "trust", "--no-sync")

    def run(self, program, *arguments, check=True):
        command = [self.programs / program, "-D", self.folder, *arguments]
        subprocess.run(command, check=check, user=self.owner, cwd=self.folder, stdout=subprocess.DEVNULL)

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 -k {self.folder}"
        self.run("pg_ctl", "start", "-w", "-l", self.folder / "log", "-o", options)

    @contextlib.contextmanager
    def frozen(self, backends_only=False):
        postmaster = psutil.Process(int((self.folder / "postmaster.pid").read_text().split()[0]))
        processes = [] if backends_only else [postmaster]
        for child in postmaster.children():
            with contextlib.suppress(psutil.NoSuchProcess):
                processes += [child] * (not backends_only or "127.0.0.1" in " ".join(child.cmdline()))
        try:
            for process in processes:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.suspend()
            yield
        finally:
            for process in processes:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.resume()

    def stop(self):
        self.run("pg_ctl", "stop", "-m", "immediate", check=False)


@pytest.fixture
def postgres():
    found = shutil.which("initdb") or max(glob.glob("/usr/lib/postgresql/*/bin/initdb"), default=None)  # noqa: PTH207
    if found is None or os.name == "nt":
        pytest.skip("PostgreSQL's initdb is not on PATH")
    with tempfile.TemporaryDirectory() as folder:
        database = Postgres(Path(found).parent, Path(folder))
        database.start()
        yield database
        database.stop()
