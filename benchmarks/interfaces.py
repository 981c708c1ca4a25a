"""Every method through every interface, on a small and a large input, beside scikit-learn in memory."""

import contextlib
import shutil
import tempfile
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
from distributed import Client, wait
from sklearn import cluster, neighbors, preprocessing
from sklearn.mixture import GaussianMixture as SklearnMixture

from benchmarks.cluster import persisted
from benchmarks.command import COMMAND, as_frame, as_polars, run
from benchmarks.datasets import SEED, describe, mixture, shrunk
from benchmarks.harness import Table, local_cluster, timed
from daskcluster import BalancedKMeans, GaussianMixture, HierarchicalClustering, KMeans, choose_k, fit_table

K = 16
_SMALL, _LARGE = (shrunk(2000, 500), 6), (1_000_000, 20)
_BUDGET = 0.15  # seconds for the repeats of one cell


class Work(NamedTuple):
    """A call on some rows that returns a value for each of them, in Python, as a command, and by the peer."""

    name: str
    ours: Callable[[Any], Any]
    arguments: str | None
    theirs: Callable[[np.ndarray], Any] | None
    takes_dask_array: bool = True


def _ours(cls: type = KMeans, **options: Any) -> Callable[[Any], Any]:
    return lambda X: cls(K, random_state=0, **options).fit(X).labels_


def _theirs(cls: type = cluster.KMeans, **options: Any) -> Callable[[np.ndarray], Any]:
    return cls(K, random_state=0, **options).fit_predict


def _weights(X: Any) -> Any:
    return abs(X["x0"] if hasattr(X, "columns") else X[:, 0])


def _works(X: np.ndarray) -> list[Work]:
    fit, rounds = (
        f"fit rows.parquet -k {K} --columns " + ",".join(as_frame(X[:0])),
        {"max_iter": 20, "tol": 0},
    )
    model, peer = (cls(K, random_state=0).fit(X[:2000]) for cls in (KMeans, cluster.KMeans))
    ward = cluster.AgglomerativeClustering(K).fit_predict if len(X) < 10**4 else None
    finder = neighbors.NearestNeighbors(n_neighbors=3, algorithm="brute").fit(model.cluster_centers_)
    return [
        Work("default fit", _ours(), fit, _theirs()),
        Work(
            "fit_table",
            lambda X: fit_table(X, n_clusters=K, scale="standard").labels,
            None,
            lambda X: _theirs()(preprocessing.scale(X)),
            takes_dask_array=False,
        ),
        Work("1% outliers", _ours(outliers=0.01), f"{fit} --outliers 0.01", None),
        Work(
            "weights",
            lambda X: KMeans(K, random_state=0).fit(X, sample_weight=_weights(X)).labels_,
            f"{fit} --weight-column weight",
            lambda X: cluster.KMeans(K, random_state=0).fit(X, sample_weight=_weights(X)),
        ),
        Work(
            "cosine",
            _ours(metric="cosine"),
            f"{fit} --metric cosine",
            lambda X: _theirs()(preprocessing.normalize(X)),
        ),
        *(
            Work(
                f"Lloyd from {init}, 20 rounds".replace("|", "\\|"),
                _ours(algorithm="lloyd", init=init, n_init=1, **rounds),
                f"{fit} --algorithm lloyd --init {init} --n-init 1 --max-iter 20 --tol 0",
                _theirs(init="random" if init.startswith("random") else "k-means++", n_init=1, **rounds),
            )
            for init in ("k-means++", "k-means||", "random", "random-partition")
        ),
        Work(
            "MacQueen",
            _ours(algorithm="macqueen"),
            f"{fit} --algorithm macqueen",
            _theirs(cluster.MiniBatchKMeans, max_iter=1),
        ),
        Work(
            "Hartigan-Wong", _ours(algorithm="hartigan-wong"), f"{fit} --algorithm hartigan-wong", _theirs()
        ),
        Work("Ward", _ours(HierarchicalClustering), f"{fit} --algorithm agglomerative", ward),
        Work(
            "divisive",
            _ours(HierarchicalClustering, method="divisive"),
            f"{fit} --algorithm divisive",
            _theirs(cluster.BisectingKMeans),
        ),
        Work("balanced", _ours(BalancedKMeans), f"{fit} --algorithm balanced", None),
        Work(
            "mixture, diagonal",
            _ours(GaussianMixture, covariance_type="diag"),
            f"{fit} --algorithm gaussian-mixture --covariance diag",
            _theirs(SklearnMixture, covariance_type="diag"),
        ),
        Work(
            "choose_k, 2 to 12",
            lambda X: choose_k(X, random_state=0).model().labels_,
            f"{fit} -k auto",
            lambda X: [cluster.KMeans(k, random_state=0).fit(X) for k in range(2, 13)],
        ),
        Work("predict", model.predict, "predict model rows.parquet", peer.predict),
        Work("transform", model.transform, None, peer.transform),
        Work("nearest 3", partial(model.nearest, n=3), None, finder.kneighbors),
    ]


def _on(scheduler: Client | str, work: Work, rows: Any) -> None:
    """Lazy results are computed, and stay where they are made."""
    with dask.config.set(scheduler=scheduler):
        results = work.ours(rows)
        results = results if isinstance(results, tuple) else [results]
        results = dask.persist(*filter(dask.is_dask_collection, results))
        if isinstance(scheduler, Client):
            wait(results)


def _command(arguments: str) -> None:
    shutil.rmtree("out", ignore_errors=True)
    run(*COMMAND, *arguments.split(), "-o", "out")


def _table(X: np.ndarray, client: Client, warm: bool) -> None:
    def seconds(call: Callable[..., Any], *arguments: Any) -> float:
        return timed(partial(call, *arguments), (lambda: None) if warm else None, _BUDGET)[0]

    def ours(scheduler: Client | str, work: Work, rows: Any) -> float | None:
        refused = isinstance(rows, da.Array) and not work.takes_dask_array
        return None if refused else seconds(_on, scheduler, work, rows)

    frame, n_chunks = as_frame(X), -(-len(X) // 250_000)
    inputs = {
        "NumPy": X,
        "pandas": frame,
        "Polars": as_polars(X),
        "Dask array": da.from_array(X, chunks=(250_000, -1)),
        "Dask frame": dd.from_pandas(frame, npartitions=n_chunks),
    }
    table = Table(
        f"Methods by interface on {describe(X, K)}: seconds",
        ["work", "scikit-learn", *inputs, "two workers", "command"],
    )
    frame.assign(weight=_weights(X)).to_parquet("rows.parquet")
    run(*COMMAND, "fit", "rows.parquet", "-k", K, "--exclude", "weight", "-o", "model", "--overwrite")
    with dask.config.set(scheduler=client):
        remote = persisted(X, n_chunks)
    for work in _works(X):
        table.row(
            work.name,
            work.theirs and seconds(work.theirs, X),
            *(ours("threads", work, rows) for rows in inputs.values()),
            ours(client, work, remote),
            work.arguments and seconds(_command, work.arguments),
        )


def main() -> None:
    warnings.filterwarnings("ignore", "X has feature names")  # one model serves every interface
    with tempfile.TemporaryDirectory() as folder, local_cluster() as client, contextlib.chdir(folder):
        for shape in (_SMALL, _LARGE):  # the first table is the warm-up of the second
            _table(mixture(*shape, 20, "float64", SEED + 200), client, warm=shape is _LARGE)
