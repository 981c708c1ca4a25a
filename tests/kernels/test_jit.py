import os
import subprocess
import sys

SEARCH = """
import numpy as np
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
        "NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator",
        "NUMBA_CACHE_DIR": str(tmp_path / "file" / "no folder can be made here"),
    }
    printed = subprocess.check_output([sys.executable, "-c", SEARCH], env=os.environ | environment, text=True)
    assert printed.split() == ["12", "None"]
