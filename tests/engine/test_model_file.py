import json
import os
import subprocess
import sys

import numpy as np
import pytest
import safetensors.numpy

import penchant as pc
from penchant.engine import container
from tests.logs import random_log, rows


@pytest.fixture
def path(tmp_path):
    pc.fit(random_log(6, 5, 0.9), pc.models.MatrixFactorization(factors=2)).save(tmp_path / "m.penchant")
    return tmp_path / "m.penchant"


def test_the_file_is_plain_safetensors_and_is_read_only(path):
    ours = container.read(path)[2]
    for name, array in safetensors.numpy.load_file(path).items():
        np.testing.assert_array_equal(ours[name], array)
        assert not ours[name].flags.writeable
        assert not ours[name].flags.owndata


def test_awkward_ids_survive(tmp_path):
    ids = ["007", "7", "NA", str(2**53 + 1), str(2**64 + 1), "Heat, the film", "日本", "a\0b"]
    pc.fit(rows([(one, other) for one, other in zip(ids, reversed(ids), strict=True)])).save(tmp_path / "m")
    lists = pc.load(tmp_path / "m").recommend(ids, repeats="only")
    assert lists.select("user_id", "item_id").rows() == list(zip(ids, reversed(ids), strict=True))


def test_any_cut_or_altered_byte_is_a_clear_error(path):
    whole, rng = path.read_bytes(), np.random.default_rng(0)
    for position in [0, 3, 8, 9, len(whole) - 1, *rng.integers(len(whole), size=300)]:
        altered = (
            whole[:position] + bytes([whole[position] ^ int(rng.integers(64, 256))]) + whole[position + 1 :]
        )
        for spoilt in (whole[:position], altered, whole + b"\0"):
            other = path.with_name("spoilt")
            other.unlink(missing_ok=True)
            other.write_bytes(spoilt)
            with pytest.raises(pc.PenchantError, match=r"damaged|not a Penchant model file"):
                pc.load(other)


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("ranker.histories.events.columns", lambda array: array + 1_000),
        ("ranker.histories.events.columns", lambda array: -1 - array),
        ("ranker.histories.events.columns", lambda array: array.astype(np.int64)),
        ("ranker.histories.events.row_start", lambda array: array[::-1]),
        ("ranker.histories.times", lambda array: array[1:]),
        ("ranker.fitted.items.factors", lambda array: array[1:]),
        ("ranker.fitted.items.factors", lambda array: array[:, 0]),
        ("ranker.fitted.users.factors", lambda array: array[:, :1]),
        ("ranker.fallback.popular.items.known", lambda array: array[1:]),
        ("items", lambda array: array[:50]),
    ],
)
def test_arrays_that_kernels_would_overrun_are_refused_despite_a_right_checksum(path, name, change):
    _, manifest, arrays = container.read(path)
    container.write(path.with_name("forged"), manifest, {**arrays, name: change(arrays[name])})
    with pytest.raises(pc.PenchantError, match="damaged"):
        pc.load(path.with_name("forged"))


@pytest.mark.parametrize(
    ("place", "value", "said"),
    [
        ("ranker.fitted.type", "Popen", "the model 'Popen'"),
        ("ranker.model.type", "transformer", "the model 'transformer'"),
        ("ranker.model.dropout", 0.5, "the field 'dropout'"),
        ("ranker.histories.events.moods", None, "the field 'moods'"),
        ("read_options.sheet", "Orders", "the field 'sheet'"),
        ("repeats", "sometimes", "the setting 'sometimes'"),
    ],
)
def test_unknown_content_asks_for_an_upgrade(path, place, value, said):
    _, manifest, arrays = container.read(path)
    node = newer = json.loads(manifest)
    *parents, name = place.split(".")
    for parent in parents:
        node = node[parent]
    node[name] = value
    container.write(path.with_name("newer"), json.dumps(newer), arrays)
    with pytest.raises(pc.PenchantError, match=f"holds {said}.*Upgrade Penchant"):
        pc.load(path.with_name("newer"))


def test_an_unknown_array_asks_for_an_upgrade(path):
    _, manifest, arrays = container.read(path)
    container.write(path.with_name("newer"), manifest, {**arrays, "extra": np.zeros(2)})
    with pytest.raises(pc.PenchantError, match=r"holds the array 'extra'.*Upgrade Penchant"):
        pc.load(path.with_name("newer"))


def test_a_newer_format_asks_for_an_upgrade(path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(container, "FORMAT_VERSION", container.FORMAT_VERSION + 1)
        pc.load(path).save(path.with_name("newer"))
    with pytest.raises(pc.PenchantError, match="Upgrade Penchant"):
        pc.load(path.with_name("newer"))


def test_missing_files_and_folders_are_named(path):
    with pytest.raises(pc.PenchantError, match=r"Cannot open .*nothing"):
        pc.load(path.with_name("nothing"))
    with pytest.raises(pc.PenchantError, match="its folder does not exist"):
        pc.load(path).save(path.parent / "nowhere" / "m")


@pytest.mark.skipif(os.name != "posix", reason="needs file size limits")
@pytest.mark.parametrize(
    ("reaction", "said"), [("SIG_IGN", "Cannot write"), ("SIG_DFL", "")], ids=["full disk", "killed"]
)
def test_a_failed_save_leaves_the_old_file(path, reaction, said):
    before = path.read_bytes()
    program = (
        "import resource, signal, sys, penchant as pc; rec = pc.load(sys.argv[1]); import safetensors.numpy;"
        f"signal.signal(signal.SIGXFSZ, signal.{reaction}); resource.setrlimit(resource.RLIMIT_CORE, (0, 0));"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500)); rec.save(sys.argv[1])"
    )
    result = subprocess.run([sys.executable, "-c", program, path], capture_output=True, text=True)
    assert result.returncode == (1 if said else -25)
    assert said in result.stderr
    assert path.read_bytes() == before
    if said:  # a killed process cannot remove its draft
        assert list(path.parent.iterdir()) == [path]


@pytest.mark.skipif(os.name != "posix", reason="needs permission bits")
def test_saving_keeps_the_files_permissions(path):
    ordinary = path.with_name("ordinary")
    ordinary.touch()
    assert path.stat().st_mode == ordinary.stat().st_mode
    path.chmod(0o600)
    pc.load(path).save(path)
    assert path.stat().st_mode & 0o777 == 0o600
