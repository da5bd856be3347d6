import os
import shutil
import sys

import pytest


@pytest.fixture(scope="session", autouse=True)
def java():
    if not shutil.which("java") or os.name == "nt":
        pytest.skip("Java is not on PATH")
    os.environ |= {"PYSPARK_PYTHON": sys.executable, "SPARK_LOCAL_IP": "127.0.0.1"}
