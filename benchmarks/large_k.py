"""The default fit with thousands of clusters: time and error together, on fitted and on held-out rows.

`python -m benchmarks.large_k CASE...` runs some cases alone, and `--peer` some peers.
"""

import argparse
import math
import os
import time
import tracemalloc
from collections.abc import Callable, Sequence
from functools import partial

import dask
import dask.array as da
import faiss
import numpy as np
import pyarrow.parquet as pq
from distributed import wait
from faiss.contrib.clustering import two_level_clustering
from superkmeans import SuperKMeans

from benchmarks import peers
from benchmarks.datasets import SEED, describe, mixture, public
from benchmarks.harness import Table, error_of, local_cluster
from daskcluster import KMeans

_HELD_OUT, _MOST_JUDGED = 10_000, 50_000  # rows; more than the second are judged by a sample
_MOST_FLAT_WORK = 4e12  # rows x features x clusters; beyond it a peer without levels would take an hour


def _embeddings() -> np.ndarray | None:
    """The column `embedding` of the Parquet file that DASKCLUSTER_EMBEDDINGS names, in shuffled rows."""
    if path := os.environ.get("DASKCLUSTER_EMBEDDINGS"):
        return np.stack(pq.read_table(path, columns=["embedding"])[0].to_numpy(), dtype=np.float32)
    return None


CASES: dict[str, tuple[Callable[[], np.ndarray | None], int]] = {
    "fashion-1024": (partial(public, "fashion-mnist"), 1024),
    "text-1024": (_embeddings, 1024),
    "text-4096": (_embeddings, 4096),
    "text-16384": (_embeddings, 16_384),
    "mixture-8192": (partial(mixture, 500_000 + _HELD_OUT, 64, 2000), 8192),
    "mixture-100000": (partial(mixture, 2_000_000 + _HELD_OUT, 128, 20_000), 100_000),
}


def _super_kmeans(hierarchical: bool, X: np.ndarray, k: int, seed: int) -> np.ndarray:
    model = SuperKMeans(k, X.shape[1], hierarchical=hierarchical, seed=seed)
    centers = model.train(X)
    model.assign(X, centers)
    return centers


def _two_level(X: np.ndarray, k: int, seed: int) -> np.ndarray:
    centers = two_level_clustering(X, math.isqrt(k), k, seed=seed, min_points_per_centroid=1)[0]
    faiss.knn(X, centers, 1)
    return centers


PEERS: dict[str, peers.Default] = {
    "e-means": peers.DEFAULT["e-means"],
    "superkmeans-flat": partial(_super_kmeans, False),
    "superkmeans-hierarchical": partial(_super_kmeans, True),
    "faiss-two-level": _two_level,
}
_FLAT = ("e-means", "superkmeans-flat")


def _seconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def _warm_up(X: np.ndarray) -> None:
    with dask.config.set(scheduler="threads"):
        KMeans(1024).fit(X[:8192]).predict(X[:8192])


def _compare(table: Table, name: str, peer_names: Sequence[str]) -> None:
    load, k = CASES[name]
    if (rows := load()) is None:
        return
    X, held_out = rows[:-_HELD_OUT], rows[-_HELD_OUT:]

    def errors(centers: np.ndarray) -> np.ndarray:
        return np.array([error_of(X[:: len(X) // _MOST_JUDGED + 1], centers), error_of(held_out, centers)])

    _warm_up(X)
    model = KMeans(k, random_state=SEED)
    cells, ours = (
        [_seconds(lambda: model.fit(X)), _seconds(lambda: model.predict(X))],
        errors(model.cluster_centers_),
    )
    for peer in peer_names:
        if peer in _FLAT and X.size * k > _MOST_FLAT_WORK:
            cells.append("not run")
            continue
        start = time.perf_counter()
        centers = PEERS[peer](X, k, SEED)
        seconds = time.perf_counter() - start
        cells.append("{:.3g}, {:+.1%}, {:+.1%}".format(seconds, *errors(centers) / ours - 1))
    table.row(f"{name.split('-')[0]}, {describe(X, k)}", *cells)


def _spread(name: str) -> None:
    """One case on one worker and on two, and what it adds to memory in one process."""
    load, k = CASES[name]
    X, model, seconds = load()[:-_HELD_OUT], KMeans(k, random_state=SEED), []
    for n_workers in (1, 2):
        with local_cluster(n_workers, memory_limit=6 * X.nbytes + 2**31) as client:
            client.run(_warm_up, X[:8192])
            wait(rows := da.from_array(X, (len(X) // 16, -1)).persist())
            seconds.append(_seconds(partial(model.fit, rows)))
    tracemalloc.start()
    model.fit(X)
    peak = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    table = Table(
        "Many clusters on workers",
        ["data", "1 worker, s", "2 workers, s", "ratio", "MB added in one process"],
    )
    table.row(describe(X, k), *seconds, seconds[0] / seconds[1], peak)


def main(cases: Sequence[str] = (*CASES, "workers"), peer_names: Sequence[str] = tuple(PEERS)) -> None:
    title = "Many clusters: seconds to fit and label, and error above ours on fitted and on held-out rows"
    table = Table(title, ["data", "ours", "our predict", *peer_names])
    for name in filter(CASES.__contains__, cases):
        _compare(table, name, peer_names)
    if "workers" in cases:
        _spread("mixture-100000")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.large_k", description=__doc__)
    parser.add_argument("cases", nargs="+", choices=[*CASES, "workers"])
    parser.add_argument("--peer", nargs="*", choices=list(PEERS), default=list(PEERS))
    arguments = parser.parse_args()
    main(arguments.cases, arguments.peer)
