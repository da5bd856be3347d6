import hashlib
import os
from pathlib import Path

import pytest
from hypothesis import settings

ROOT = Path(__file__).parent.parent

# Numba's cache notices neither an edit to another kernel file nor a change of its settings.
_sources = [path.read_bytes() for path in sorted((ROOT / "src/penchant/kernels").glob("*.py"))]
_sources.append(os.environ.get("NUMBA_BOUNDSCHECK", "").encode())
os.environ["NUMBA_CACHE_DIR"] = str(
    ROOT / ".cache/numba" / hashlib.sha256(b"".join(_sources)).hexdigest()[:16]
)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("PENCHANT_TEST_DATA")
    if not folder:
        pytest.skip("set PENCHANT_TEST_DATA to the real data sets (see docs/development.md)")
    return Path(folder)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("PENCHANT_TEST_NO_SKIPS"):
        report.outcome, report.longrepr = "failed", f"Nothing may skip here: {report.longrepr[2]}"
    return report
