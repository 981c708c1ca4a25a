from pathlib import Path

import dask
import numpy as np
import pytest

from daskcluster.errors import DaskClusterError
from daskcluster.storage.paths import locate
from daskcluster.tables.labels import joining


def write_parts(url, sizes):
    fs, root = locate(url)
    random = np.random.default_rng(0)
    parts = {f"{root}/part {i}": random.bytes(size) for i, size in enumerate(sizes)}
    for path, content in parts.items():
        fs.pipe_file(path, content)
    return fs, parts, f"{root}/whole"


@pytest.mark.parametrize("threads", [1, 3, 50])
def test_threads_join_files_in_order(tmp_path, threads):
    fs, parts, target = write_parts(tmp_path, [1, 5000, 17, 0, 4096, 9000, 3])
    with dask.config.set(num_workers=threads):
        joining.join_files(fs, list(parts), target)
    assert Path(target).read_bytes() == b"".join(parts.values())


def test_a_failed_copy_leaves_no_file(tmp_path, monkeypatch):
    fs, parts, target = write_parts(tmp_path, [10, 10])
    sizes = fs.sizes(list(parts))
    monkeypatch.setattr(type(fs), "sizes", lambda *_: sizes)
    fs.rm_file(max(parts))
    with pytest.raises(DaskClusterError, match="every worker must reach it"):
        joining.join_files(fs, list(parts), target)
    assert [path.name for path in tmp_path.iterdir()] == ["part 0"]
