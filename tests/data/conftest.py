import pytest

import penchant as pc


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
