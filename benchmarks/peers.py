"""Each contender as one call that fits, labels every row, and returns the centers."""

from collections.abc import Callable
from importlib.util import find_spec

import faiss
import numpy as np
import sklearn.cluster
from faiss.contrib.e_means import NumpyEmeans
from superkmeans import SuperKMeans

import daskcluster

Lloyd = Callable[[np.ndarray, np.ndarray, int], np.ndarray]
Default = Callable[[np.ndarray, int, int], np.ndarray]

ROWS_PER_CENTER = 256  # the sample that faiss takes by default


def _lloyd_of(cls: type, **options: object) -> Lloyd:
    def fit(X: np.ndarray, start: np.ndarray, iterations: int) -> np.ndarray:
        return (
            cls(len(start), init=start, n_init=1, max_iter=iterations, tol=0, **options)
            .fit(X)
            .cluster_centers_
        )

    return fit


def _default_of(cls: type, **options: object) -> Default:
    return lambda X, k, seed: cls(k, random_state=seed, **options).fit(X).cluster_centers_


def _faiss_lloyd(X: np.ndarray, start: np.ndarray, iterations: int) -> np.ndarray:
    X = np.ascontiguousarray(X, np.float32)
    model = faiss.Kmeans(X.shape[1], len(start), niter=iterations, max_points_per_centroid=len(X))
    model.train(X, init_centroids=start.astype(np.float32))
    model.assign(X)
    return model.centroids


def _faiss_default_of(cls: type, **options: object) -> Default:
    def fit(X: np.ndarray, k: int, seed: int) -> np.ndarray:
        X = np.ascontiguousarray(X, np.float32)
        model = cls(X.shape[1], k, seed=seed, **options)
        trained = model.train(X)
        model.assign(X)
        return trained[0] if cls is NumpyEmeans else model.centroids

    return fit


def super_kmeans(X: np.ndarray, k: int, seed: int) -> np.ndarray:
    X = np.ascontiguousarray(X, np.float32)
    model = SuperKMeans(k, X.shape[1], seed=seed)
    centers = model.train(X)
    model.assign(X, centers)
    return centers


ESTIMATORS = {"scikit-learn": sklearn.cluster.KMeans}
if find_spec("sklearnex"):
    import sklearnex.cluster

    ESTIMATORS["intelex"] = sklearnex.cluster.KMeans

our_lloyd = _lloyd_of(daskcluster.KMeans, algorithm="lloyd")
our_default = _default_of(daskcluster.KMeans)
ten_restarts = _default_of(sklearn.cluster.KMeans, n_init=10)

LLOYD = {name: _lloyd_of(cls) for name, cls in ESTIMATORS.items()} | {
    "elkan": _lloyd_of(sklearn.cluster.KMeans, algorithm="elkan"),
    "faiss": _faiss_lloyd,
}
DEFAULT = {name: _default_of(cls) for name, cls in ESTIMATORS.items()} | {
    "e-means": _faiss_default_of(NumpyEmeans),
    "sampled e-means": _faiss_default_of(NumpyEmeans, max_points_per_centroid=ROWS_PER_CENTER),
    "faiss": _faiss_default_of(faiss.Kmeans),
}
