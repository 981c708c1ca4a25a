"""Tasks of the input run where its `dask.annotate` sends them."""

import dask
import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster, get_worker

from daskcluster import KMeans
from daskcluster.engine import placement


@pytest.fixture(scope="module")
def one_licensed_worker():
    options = {"processes": False, "threads_per_worker": 1, "dashboard_address": None}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        worker = cluster.workers[0]
        client.sync(worker.set_resources, licence=1)
        yield


def licensed(chunk):
    if "licence" not in get_worker().state.total_resources:
        raise RuntimeError("This worker has no licence.")
    return chunk


@pytest.mark.parametrize("memory_share", [0.3, 0])
@pytest.mark.parametrize("algorithm", ["lloyd", "macqueen"])
def test_resources_hold(one_licensed_worker, blobs, monkeypatch, algorithm, memory_share):
    monkeypatch.setattr(placement, "_MEMORY_SHARE", memory_share)
    X = da.from_array(blobs(400), chunks=(40, 3))
    with dask.annotate(resources={"licence": 1}):
        X = X.map_blocks(licensed, meta=np.empty((0, 3)))
    model = KMeans(3, algorithm=algorithm, init="first", max_iter=1).fit(X + 1)
    assert list(np.bincount(model.labels_.compute())) == list(model.cluster_sizes_)
