import os
import subprocess
import sys
import types

import numba
import pytest
from numba.core import codegen

from daskcluster.kernels.jit import kernel

SEARCH = """
import numpy as np
from numba.core import caching
del caching.CacheImpl._locator_classes[1:]  # all but NUMBA_CACHE_DIR
from daskcluster.kernels import data, nearest, tiles
X = np.random.default_rng(0).normal(size=(99, 7))
labels = nearest.nearest(data.as_data(X), nearest.as_panel(X[:9]))
assert (labels == np.square(X[:, None] - X[:9]).sum(axis=2).argmin(axis=1)).all()
print(tiles.TILE, nearest._nearest.stats.cache_path)
"""


def test_kernels_work_on_a_baseline_processor_with_nowhere_to_cache(tmp_path):
    (tmp_path / "file").touch()
    environment = {
        "NUMBA_CPU_NAME": "generic",
        "NUMBA_CACHE_DIR": str(tmp_path / "file" / "no folder can be made here"),
    }
    printed = subprocess.check_output([sys.executable, "-c", SEARCH], env=os.environ | environment, text=True)
    assert printed.split() == ["12", "None"]


def halve(x):
    return x / 2


@pytest.fixture
def new_process(tmp_path, monkeypatch):
    """Gives the kernel as a new process would have it, with nothing but the folder to go by."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    return lambda: kernel(types.FunctionType(halve.__code__, globals()))


def from_cache(function, x):
    assert function(x) == x / 2
    return not function.stats.cache_misses


def flip_a_byte(content):
    middle = len(content) // 3
    return content[:middle] + bytes([content[middle] ^ 255]) + content[middle + 1 :]


@pytest.mark.parametrize("damage", [lambda _: b"", lambda content: content[:-40], flip_a_byte])
def test_a_damaged_cache_costs_one_compile(new_process, tmp_path, damage):
    assert not from_cache(new_process(), 3)
    for file in tmp_path.rglob("*.nb?"):
        file.write_bytes(damage(file.read_bytes()))
    assert not from_cache(new_process(), 3)
    assert from_cache(new_process(), 3)


def test_a_full_cache_costs_a_compile(new_process, tmp_path):
    resource = pytest.importorskip("resource")
    function, limits = new_process(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        half = function(3)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert half == 1.5
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


@pytest.mark.parametrize("other", ["processor", "argument type"])
def test_writers_that_race_touch_no_file_in_common(new_process, tmp_path, monkeypatch, other):
    def compile_in_an_empty_cache(x):
        new_process()(x)
        files = {path: path.read_bytes() for path in tmp_path.rglob("*.nb?")}
        for path in files:
            path.unlink()
        return files

    ours = compile_in_an_empty_cache(3)
    with monkeypatch.context() as patch:
        if other == "processor":
            patch.setattr(codegen.CPUCodegen, "magic_tuple", lambda _: ("another", "processor", "+avx512f"))
        theirs = compile_in_an_empty_cache(3 if other == "processor" else 3.0)
    assert ours and theirs and not ours.keys() & theirs.keys()
    for path, content in (ours | theirs).items():
        path.write_bytes(content)
    assert from_cache(new_process(), 3)
