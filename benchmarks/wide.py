"""Every other feature and interface beside its fastest peer, on shapes that nothing was tuned to."""

import os
import shutil
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from typing import Any

import dask.array as da
import dask.dataframe as dd
import dask_ml.cluster
import faiss
import numpy as np
import sklearn.cluster
from sklearn.datasets import load_digits, load_sample_image

from benchmarks import peers
from benchmarks.command import as_frame
from benchmarks.datasets import SEED, describe, mixture, public
from benchmarks.harness import Table, error_of, timed
from daskcluster import KMeans

Call = Callable[[], np.ndarray]
Mixture = partial(mixture, seed=SEED + 100)


class Race:
    """Rows of our time beside a peer's. Each call returns centers, which `error` judges."""

    def __init__(self, title: str) -> None:
        self._table = Table(title, ["work", "ours", "peer", "its seconds", "ratio", "its error above ours"])

    def run(self, work: str, error: Callable[[np.ndarray], float] | None, ours: Call, **theirs: Call) -> None:
        seconds, result = timed(ours, budget=1)
        our_error = error and error(result)
        for peer, call in theirs.items():
            their_seconds, result = timed(call, lambda: None, budget=1)
            excess = f"{error(result) / our_error - 1:+.2%}" if error and our_error else None
            self._table.row(work, seconds, peer, their_seconds, their_seconds / seconds, excess)
            work = ""


def _centers(model: Any, X: Any, **options: Any) -> Call:
    def call() -> np.ndarray:
        np.asarray(model.fit(X, **options).labels_)
        return model.cluster_centers_

    return call


def _shapes() -> None:
    race = Race("Default fit on other shapes: seconds")
    pixels = load_sample_image("china.jpg").reshape(-1, 3).astype(np.float32)
    cases = [
        ("", lambda: Mixture(200, 2, 3, "float64"), 3, "scikit-learn ten-restarts e-means"),
        ("digits, ", lambda: load_digits().data, 10, "scikit-learn ten-restarts e-means"),
        ("", lambda: Mixture(50_000, 1, 4, "float64"), 2, "scikit-learn e-means"),
        ("a photo's pixels, ", lambda: pixels, 64, "scikit-learn e-means"),
        ("", lambda: Mixture(30_000, 1000, 20), 12, "scikit-learn e-means"),
        ("", lambda: Mixture(20_000_000, 4, 12), 10, "scikit-learn e-means"),
        ("", lambda: Mixture(300_000, 32, 1000), 4096, "faiss e-means"),
        ("", lambda: Mixture(100_000, 512, 300), 1024, "SuperKMeans e-means"),
        ("Fashion-MNIST, ", partial(public, "fashion-mnist"), 1000, "SuperKMeans e-means"),
    ]
    fits = peers.DEFAULT | {"SuperKMeans": peers.super_kmeans, "ten-restarts": peers.ten_restarts}
    for name, make, k, rivals in cases:
        if (X := make()) is None:
            continue
        theirs = {peer: partial(fits[peer], X, k, 0) for peer in rivals.split()}
        race.run(
            name + describe(X, k),
            partial(error_of, X[:1_000_000]),
            partial(peers.our_default, X, k, 0),
            **theirs,
        )


def _spherical(X: np.ndarray, k: int) -> np.ndarray:
    X = X / np.linalg.norm(X, axis=1, keepdims=True)
    model = faiss.Kmeans(X.shape[1], k, spherical=True, max_points_per_centroid=len(X))
    model.train(X)
    model.assign(X)
    return model.centroids


def _streamed(make: Callable[[], Any], X: np.ndarray, batch: int) -> np.ndarray:
    model = make()
    for start in range(0, len(X), batch):
        model.partial_fit(X[start : start + batch])
    return model.cluster_centers_


def _features(X: np.ndarray, k: int) -> None:
    race, error = Race(f"Features and interfaces on {describe(X, k)}: seconds"), partial(error_of, X)
    ours, theirs = (
        partial(KMeans, k, random_state=0),
        partial(sklearn.cluster.KMeans, k, random_state=0, n_init=1),
    )
    frame, chunked = as_frame(X), da.from_array(X, chunks=(50_000, -1))

    def beside(work: str, judge: Any, our_call: Call, their_call: Call) -> None:
        race.run(work, judge, our_call, **{"scikit-learn": their_call})

    beside("pandas", error, _centers(ours(), frame), _centers(theirs(), frame))
    for name, rows in [("Dask array", chunked), ("Dask DataFrame", dd.from_pandas(frame, npartitions=20))]:
        peer = dask_ml.cluster.KMeans(k, random_state=0)
        race.run(f"{name}, on threads", error, _centers(ours(), rows), **{"dask-ml": _centers(peer, rows)})
    weights = np.random.default_rng(SEED).integers(1, 4, len(X))
    weighted = (_centers(model(), X, sample_weight=weights) for model in (ours, theirs))
    beside("weights", partial(error_of, np.repeat(X, weights, axis=0)), *weighted)
    on_sphere = partial(error_of, X / np.linalg.norm(X, axis=1, keepdims=True))
    race.run("cosine", on_sphere, _centers(ours(metric="cosine"), X), faiss=partial(_spherical, X, k))
    for init in ("k-means++", "random"):
        options = {"init": init, "max_iter": 1}
        seeded = _centers(ours(algorithm="lloyd", n_init=1, **options), X), _centers(theirs(**options), X)
        beside(f"{init} and one round", error, *seeded)
    options = {"init": "k-means||", "max_iter": 1}
    peer = _centers(dask_ml.cluster.KMeans(k, random_state=0, **options), chunked)
    race.run(
        "k-means\\|\\| and one round",
        error,
        _centers(ours(algorithm="lloyd", **options), chunked),
        **{"dask-ml": peer},
    )
    for batch in (1000, 100_000):
        mini = partial(sklearn.cluster.MiniBatchKMeans, k, random_state=0)
        beside(
            f"partial_fit by {batch} rows",
            error,
            *(partial(_streamed, each, X, batch) for each in (ours, mini)),
        )
    beside("transform", None, *(partial(model().fit(X[:9999]).transform, X) for model in (ours, theirs)))
    if find_spec("pyspark") and shutil.which("java"):
        _spark(race, X, k, _centers(ours(), frame))


def _spark(race: Race, X: np.ndarray, k: int, ours: Call) -> None:
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    from pyspark.ml.clustering import KMeans as SparkKMeans
    from pyspark.ml.feature import VectorAssembler
    from pyspark.sql import SparkSession

    settings = {"spark.ui.enabled": False, "spark.ui.showConsoleProgress": False, "spark.driver.memory": "4g"}
    with SparkSession.builder.master("local[*]").config(map=settings).getOrCreate() as spark:
        spark.sparkContext.setLogLevel("ERROR")
        frame = spark.createDataFrame(as_frame(X))
        rows = (
            VectorAssembler(inputCols=frame.columns, outputCol="features")
            .transform(frame)
            .select("features")
            .cache()
        )
        SparkKMeans(k=k, maxIter=2).fit(rows)

        def fit() -> np.ndarray:
            return np.array(SparkKMeans(k=k, seed=0).fit(rows).clusterCenters())

        race.run("pandas, beside cached rows in Spark", partial(error_of, X), ours, Spark=fit)


def main() -> None:
    _shapes()
    _features(Mixture(1_000_000, 24, 30), 20)
