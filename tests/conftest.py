import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings
from playwright.sync_api import sync_playwright

import penchant as pc

ROOT = Path(__file__).parent.parent

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("PENCHANT_TEST_DATA")
    if not folder:
        pytest.skip("set PENCHANT_TEST_DATA to the real data sets (see docs/development.md)")
    return Path(folder)


@pytest.fixture(scope="module")
def browser():
    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if path is None:
        pytest.skip("Chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=path, args=["--disable-background-networking", "--disable-component-update"]
        )


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("PENCHANT_TEST_NO_SKIPS"):
        report.outcome, report.longrepr = "failed", f"Nothing may skip here: {report.longrepr[2]}"
    return report


@pytest.fixture
def file(tmp_path):
    """Write text or bytes, exactly as given, and return the path."""

    def write(content, name="log.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


@pytest.fixture
def read_text(file):
    return lambda text, **options: pc.read(file(text), **options)
