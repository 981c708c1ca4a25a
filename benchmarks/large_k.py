"""The default fit with thousands of clusters: time and error together, memory, workers, and `nearest`."""

import math
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TypeVar

import dask
import dask.array as da
import faiss
import numpy as np
import psutil
import pyarrow.parquet as pq
from distributed import wait
from faiss.contrib.clustering import two_level_clustering
from faiss.contrib.e_means import NumpyEmeans
from superkmeans import SuperKMeans

from benchmarks.datasets import SEED, describe, mixture, public, shrunk, thinned
from benchmarks.harness import Table, error_of, local_cluster, once, timed
from daskcluster import KMeans

T = TypeVar("T")
Trained = tuple[np.ndarray, Callable[[np.ndarray], object]]  # centers, and the library's way to label rows
Shape = tuple[int, int, int]  # rows, features and clusters

_LARGEST: Shape = shrunk(2_000_000, 4800), 128, shrunk(100_000, 1024)
_SPREAD: Shape = shrunk(1_200_000, 4800), 128, shrunk(16_384, 1024)
_CHUNKS = 16
_HELD_OUT = shrunk(10_000, 500)
# Work is counted in rows x features x clusters. A sample of the rows stands in where all would take more.
_JUDGING_WORK, _LABELLING_WORK = 1.1e11, 4e11
_MOST_FLAT_WORK = 2e12  # beyond it, a peer without levels takes many minutes


def _e_means(X: np.ndarray, k: int) -> Trained:
    model = NumpyEmeans(X.shape[1], k, seed=SEED)
    return model.train(X)[0], model.assign


def _super_kmeans(hierarchical: bool, X: np.ndarray, k: int) -> Trained:
    model = SuperKMeans(k, X.shape[1], hierarchical=hierarchical, seed=SEED)
    centers = model.train(X)
    return centers, lambda rows: model.assign(rows, centers)


def _two_level(X: np.ndarray, k: int) -> Trained:
    centers = two_level_clustering(X, math.isqrt(k), k, seed=SEED, min_points_per_centroid=1)[0]
    return centers, lambda rows: faiss.knn(rows, centers, 1)


_FLAT = {"e-means": _e_means, "SuperKMeans, flat": partial(_super_kmeans, False)}
_PEERS = _FLAT | {"SuperKMeans, hierarchical": partial(_super_kmeans, True), "faiss, two levels": _two_level}


def _real_cases() -> Iterator[tuple[str, np.ndarray, int]]:
    """Their last rows are held out."""
    if (images := public("fashion-mnist")) is not None:
        yield "Fashion-MNIST", images, 1024
    if (folder := os.environ.get("DASKCLUSTER_TEXTS")) is not None:
        column = pq.read_table(Path(folder, "dictionary.parquet"), columns=["embedding"])[0].combine_chunks()
        texts = thinned(column.flatten().to_numpy().reshape(len(column), -1)).astype(np.float32)
        yield "dictionary", texts[: 100_000 + _HELD_OUT], 1024
        for k in (4096, 16_384):
            yield "dictionary", texts, shrunk(k, 1024)


def _chunk(shape: Shape, number: int) -> np.ndarray:
    n_rows, n_features, k = shape
    return mixture(n_rows // _CHUNKS, n_features, k // 5, part=number)


def _sample(X: np.ndarray, k: int, work: float) -> np.ndarray:
    return np.ascontiguousarray(X[:: math.ceil(X.size * k / work)])


def _labelling_seconds(label: Callable[[np.ndarray], object], X: np.ndarray, k: int) -> float:
    some = _sample(X, k, _LABELLING_WORK)
    return once(partial(label, some))[0] * len(X) / len(some)


def _with_memory(call: Callable[[], T]) -> tuple[T, float]:
    """The result, and the most megabytes that the call added to this process and its workers together."""
    processes, done = [psutil.Process(), *psutil.Process().children(recursive=True)], threading.Event()

    def resident() -> int:
        return sum(process.memory_info().rss for process in processes)

    def watch() -> None:
        while not done.wait(0.05):
            sizes.append(resident())

    sizes, watcher = [resident()], threading.Thread(target=watch, daemon=True)
    watcher.start()
    result = call()
    done.set()
    watcher.join()
    return result, (max(sizes) - sizes[0]) / 1e6


def _warm_up() -> None:
    """Compiles the kernels of both precisions."""
    with dask.config.set(scheduler="threads"):
        for n_features in (8, 128):
            X = mixture(20_000, n_features, 200)
            model = KMeans(1024, random_state=SEED).fit(X)
            model.nearest(X, 2)
            KMeans(1024, random_state=SEED, sample_size=10_000).fit(X)


def _against_peers(X: np.ndarray, held_out: np.ndarray, model: KMeans, seconds: float) -> list[object]:
    k = model.n_clusters
    judged = _sample(X, k, _JUDGING_WORK)

    def errors(centers: np.ndarray) -> np.ndarray:
        return np.array([error_of(judged, centers), error_of(held_out, centers)])

    def cell(name: str) -> str:
        if name in _FLAT and X.size * k > _MOST_FLAT_WORK:
            return "too slow to run"
        try:
            training, (centers, label) = once(partial(_PEERS[name], X, k))
        except RuntimeError:  # faiss's, where a cluster of its first level is too small to get a center
            return "fails"
        total = training + _labelling_seconds(label, X, k)
        return "{:.3g} ({:.1f}x), {:+.1%}, {:+.1%}".format(
            total, total / seconds, *errors(centers) / ours - 1
        )

    ours, labelled = errors(model.cluster_centers_), len(_sample(X, k, _LABELLING_WORK))
    samples = (f"{count:,}" if count < len(X) else "all" for count in (len(judged), labelled))
    return [seconds, *map(cell, _PEERS), "; ".join(samples)]


def _nearest(X: np.ndarray, model: KMeans) -> list[object]:
    some, centers = _sample(X, model.n_clusters, _JUDGING_WORK), model.cluster_centers_.astype(np.float32)
    ours, (_, labels) = timed(partial(model.nearest, some, 8), partial(model.nearest, some[:16], 8), 1)
    theirs, (_, others) = timed(partial(faiss.knn, some, centers, 8), lambda: None, 1)
    return [describe(some, model.n_clusters), ours, theirs, theirs / ours, f"{np.mean(labels == others):.2%}"]


@contextmanager
def _on_workers(shape: Shape, n_workers: int) -> Iterator[da.Array]:
    with local_cluster(n_workers, memory_limit="8GB") as client:
        client.run(_warm_up)
        chunks = (dask.delayed(_chunk)(shape, number) for number in range(_CHUNKS))
        size = shape[0] // _CHUNKS, shape[1]
        wait(rows := da.concatenate([da.from_delayed(each, size, np.float32) for each in chunks]).persist())
        yield rows


def _fit(rows: np.ndarray | da.Array, k: int) -> tuple[float, KMeans, float]:
    """Seconds, the model, and megabytes. The fit is too long to make again if something has to compile."""
    start = time.perf_counter()
    model, memory = _with_memory(partial(KMeans(k, random_state=SEED).fit, rows))
    return time.perf_counter() - start, model, memory


def _largest_case() -> tuple[list[object], list[object]]:
    """Prints its own table. Returns its rows of the two that it shares."""
    X, k = np.concatenate([_chunk(_LARGEST, number) for number in range(_CHUNKS)]), _LARGEST[2]
    seconds, model, memory = _fit(X, k)
    model.predict(X[:16_384])  # builds the model's index
    predict = _labelling_seconds(model.predict, X, k)
    columns = ["data", "where", "fit, s", "one predict, s", "ratio", "MB beyond the rows"]
    table = Table("The most clusters: a fit against one exact pass", columns)
    table.row(describe(X, k), "in memory", seconds, predict, seconds / predict, memory)
    with _on_workers(_LARGEST, 2) as rows:
        on_workers, other, memory = _fit(rows, k)
    assert np.array_equal(other.cluster_centers_, model.cluster_centers_)
    table.row(describe(X, k), "two workers", on_workers, predict, on_workers / predict, memory)
    compared = _against_peers(X, _chunk(_LARGEST, _CHUNKS)[:_HELD_OUT], model, seconds)
    return [f"mixture, {describe(X, k)}", *compared], _nearest(X, model)


def _one_worker_and_two() -> None:
    seconds = []
    for n_workers in (1, 2):
        with _on_workers(_SPREAD, n_workers) as rows:
            seconds.append(_fit(rows, _SPREAD[2])[0])
    table = Table("One worker against two: seconds to fit", ["data", "one", "two", "ratio"])
    table.row(describe(rows, _SPREAD[2]), *seconds, seconds[0] / seconds[1])


def main() -> None:
    _warm_up()
    largest, largest_nearest = _largest_case()  # first, while the allocator holds no memory to use again
    _one_worker_and_two()
    title = "Seconds to fit and label (times ours), and error above ours on fitted and on held-out rows"
    table, nearest = Table(title, ["data", "ours", *_PEERS, "rows judged; labelled by peers"]), []
    for name, rows, k in _real_cases():
        X, model = rows[:-_HELD_OUT], KMeans(k, random_state=SEED)
        seconds = timed(partial(model.fit, X), lambda: None)[0]
        table.row(f"{name}, {describe(X, k)}", *_against_peers(X, rows[-_HELD_OUT:], model, seconds))
        nearest.append(_nearest(X, model))
    table.row(*largest)
    table = Table("The 8 nearest centers: seconds", ["data", "ours", "faiss, flat", "ratio", "same labels"])
    for cells in [*nearest, largest_nearest]:
        table.row(*cells)
