"""Every other feature and interface beside its fastest peer, on shapes that nothing was tuned to."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from importlib.util import find_spec
from typing import Any

import dask.array as da
import dask_ml.cluster
import faiss
import numpy as np
import sklearn.cluster
from sklearn.datasets import load_digits, load_sample_image

from benchmarks import peers
from benchmarks.command import as_frame, as_polars
from benchmarks.datasets import SEED, describe, mixture, public, shrunk, thinned
from benchmarks.harness import Table, above, error_of, timed
from daskcluster import KMeans

Fit = Callable[[Any], np.ndarray]  # from rows to centers
Judge = Callable[[np.ndarray], float]
Mixture = partial(mixture, seed=SEED + 100)

_WARM_UP_ROWS = 5000


class Race:
    """Rows of our time beside each peer's. All first run on the same part of the rows."""

    def __init__(self, title: str) -> None:
        self._table = Table(title, ["work", "ours", "peer", "its seconds", "ratio", "its error above ours"])

    def run(
        self, work: str, rows: Any, error: Judge | None, ours: Fit, theirs: dict[str, Fit], k: int = 1
    ) -> None:
        part = rows[: max(_WARM_UP_ROWS, 5 * k)]  # SuperKMeans refuses a sample of fewer than k rows
        (seconds, result), *others = (
            timed(partial(fit, rows), partial(fit, part), budget=0.5) for fit in (ours, *theirs.values())
        )
        our_error = error and error(result)
        for peer, (their_seconds, result) in zip(theirs, others, strict=True):
            excess = error and above(error(result), our_error)
            self._table.row(work, seconds, peer, their_seconds, their_seconds / seconds, excess)
            work = ""


def _centers(model: Any, weights: np.ndarray | None = None) -> Fit:
    def fit(rows: Any) -> np.ndarray:
        options = {} if weights is None else {"sample_weight": weights[: len(rows)]}
        np.asarray(model.fit(rows, **options).labels_)
        return model.cluster_centers_

    return fit


def _with_k(fit: peers.Default, k: int) -> Fit:
    return lambda X: fit(X, k, 0)


def _shapes() -> None:
    race = Race("Default fit on other shapes: seconds")
    pixels = thinned(load_sample_image("china.jpg").reshape(-1, 3)).astype(np.float32)
    few, usual, many = (
        ["scikit-learn", "ten restarts", "e-means"],
        ["scikit-learn", "e-means", "faiss"],
        ["SuperKMeans", "e-means"],
    )
    cases = [
        ("", lambda: Mixture(200, 2, 3, "float64"), 3, few),
        ("digits, ", lambda: load_digits().data, 10, few),
        ("", lambda: Mixture(50_000, 1, 4, "float64"), 2, usual),
        ("a photo's pixels, ", lambda: pixels, 64, usual),
        ("", lambda: Mixture(30_000, 1000, 20), 12, usual),
        ("", lambda: Mixture(10_000_000, 4, 12), 10, usual),
        ("", lambda: Mixture(300_000, 32, 1000), shrunk(4096, 1024), many),
        ("Fashion-MNIST, ", partial(public, "fashion-mnist"), shrunk(1000, 100), many),
    ]
    fits = peers.DEFAULT | {"SuperKMeans": peers.super_kmeans, "ten restarts": peers.ten_restarts}
    for name, make, k, rivals in cases:
        if (X := make()) is not None:
            theirs = {peer: _with_k(fits[peer], k) for peer in rivals}
            race.run(name + describe(X, k), X, partial(error_of, X), _with_k(peers.our_default, k), theirs, k)


def _unit(X: np.ndarray) -> np.ndarray:
    return X / np.linalg.norm(X, axis=1, keepdims=True)


def _faiss(k: int, rows: Any, weights: np.ndarray | None = None, spherical: bool = False) -> np.ndarray:
    X = np.ascontiguousarray(_unit(rows) if spherical else rows, np.float32)
    model = faiss.Kmeans(X.shape[1], k, spherical=spherical)
    model.train(X, None if weights is None else weights[: len(X)].astype(np.float32))
    model.assign(X)
    return model.centroids


def _streamed(make: Callable[[], Any], batch: int, X: np.ndarray) -> np.ndarray:
    model = make()
    for start in range(0, len(X), batch):
        model.partial_fit(X[start : start + batch])
    return model.cluster_centers_


def _features(X: np.ndarray, k: int) -> None:
    race, error = Race(f"Features and interfaces on {describe(X, k)}: seconds"), partial(error_of, X)
    ours = partial(KMeans, k, random_state=0)
    theirs = partial(sklearn.cluster.KMeans, k, random_state=0, n_init=1)
    with_dask_ml = partial(dask_ml.cluster.KMeans, k, random_state=0)
    chunked, unit = da.from_array(X, chunks=(50_000, -1)), _unit(X)
    weights = np.random.default_rng(SEED).integers(1, 4, len(X))

    for name, frame in [("pandas", as_frame(X)), ("Polars", as_polars(X))]:
        rivals = {"scikit-learn": _centers(theirs()), "faiss": partial(_faiss, k)}
        race.run(name, frame, error, _centers(ours()), rivals)
    race.run(
        "Dask array, on threads", chunked, error, _centers(ours()), {"dask-ml": _centers(with_dask_ml())}
    )
    race.run(
        "weights",
        X,
        partial(error_of, np.repeat(X, weights, axis=0)),
        _centers(ours(), weights),
        {"scikit-learn": _centers(theirs(), weights), "faiss": partial(_faiss, k, weights=weights)},
    )
    race.run(
        "cosine",
        X,
        lambda centers: error_of(unit, _unit(centers)),
        _centers(ours(metric="cosine")),
        {"scikit-learn": lambda X: _centers(theirs())(_unit(X)), "faiss": partial(_faiss, k, spherical=True)},
    )
    for init, rows, peer, make in [
        ("k-means++", X, "scikit-learn", theirs),
        ("random", X, "scikit-learn", theirs),
        ("k-means||", chunked, "dask-ml", with_dask_ml),
    ]:
        seeded = _centers(ours(algorithm="lloyd", n_init=1, init=init, max_iter=1))
        work = f"{init} and one round".replace("|", "\\|")
        race.run(work, rows, error, seeded, {peer: _centers(make(init=init, max_iter=1))})
    mini = partial(sklearn.cluster.MiniBatchKMeans, k, random_state=0)
    for batch in (1000, 100_000):
        rivals = {"MiniBatchKMeans": partial(_streamed, mini, batch)}
        race.run(f"partial_fit by {batch:,} rows", X, error, partial(_streamed, ours, batch), rivals)
    model, peer = (make().fit(X[:_WARM_UP_ROWS]) for make in (ours, theirs))
    race.run("transform", X, None, model.transform, {"scikit-learn": peer.transform})
    if find_spec("pyspark") and shutil.which("java"):
        with _spark_fit(X, k) as fit:
            race.run("NumPy, beside cached rows in Spark", X, error, _centers(ours()), {"Spark": fit})


@contextmanager
def _spark_fit(X: np.ndarray, k: int) -> Iterator[Fit]:
    """A fit of X or of its warm-up part, either of which Spark holds before the clock starts."""
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    from pyspark.ml.clustering import KMeans as SparkKMeans
    from pyspark.ml.feature import VectorAssembler
    from pyspark.sql import SparkSession

    settings = {"spark.ui.enabled": False, "spark.ui.showConsoleProgress": False, "spark.driver.memory": "3g"}
    session = SparkSession.builder.master("local[*]").config(map=settings)
    with tempfile.TemporaryDirectory() as folder, session.getOrCreate() as spark:
        spark.sparkContext.setLogLevel("ERROR")
        cached = {}
        for n_rows in {len(X), len(X[:_WARM_UP_ROWS])}:
            as_polars(X[:n_rows]).write_parquet(path := f"{folder}/{n_rows}.parquet", row_group_size=50_000)
            frame = spark.read.parquet(path)
            vectors = VectorAssembler(inputCols=frame.columns, outputCol="features").transform(frame)
            cached[n_rows] = vectors.select("features").cache()
            cached[n_rows].count()

        def fit(rows: np.ndarray) -> np.ndarray:
            model = SparkKMeans(k=k, seed=0).fit(cached[len(rows)])
            model.transform(cached[len(rows)]).agg({"prediction": "max"}).collect()  # labels every row
            return np.array(model.clusterCenters())

        yield fit


def main() -> None:
    _shapes()
    _features(Mixture(1_000_000, 24, 30), 20)
