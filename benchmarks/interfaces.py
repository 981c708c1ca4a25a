"""Every method through every interface, on a small and a large input, beside scikit-learn in memory."""

import os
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
from sklearn import cluster, preprocessing

from benchmarks.cluster import persisted
from benchmarks.command import COMMAND, as_frame, run
from benchmarks.datasets import SEED, describe, mixture
from benchmarks.harness import Table, local_cluster, timed
from daskcluster import BalancedKMeans, HierarchicalClustering, KMeans, choose_k

K = 16
SHAPES = [(2000, 6), (2_000_000, 20)]


class Work(NamedTuple):
    """A call on some rows that returns a value for each of them, in Python, as a command, and by the peer."""

    name: str
    ours: Callable[[Any], Any]
    arguments: str | None
    theirs: Callable[[np.ndarray], Any] | None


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
    return [
        Work("default fit", _ours(), fit, _theirs()),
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
            _theirs(cluster.MiniBatchKMeans),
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
            "choose_k, 2 to 12",
            lambda X: choose_k(X, random_state=0).model().labels_,
            f"{fit} -k auto",
            lambda X: [cluster.KMeans(k, random_state=0).fit(X) for k in range(2, 13)],
        ),
        Work("predict", model.predict, "predict model rows.parquet", peer.predict),
        Work("transform", model.transform, None, peer.transform),
    ]


def _seconds(work: Work, rows: Any, scheduler: Client | None = None) -> float:
    """Lazy results are computed, and stay where they are made."""

    def call() -> None:
        result = work.ours(rows)
        if dask.is_dask_collection(result):
            result = result.persist()
        if scheduler:
            wait(result)

    with dask.config.set(scheduler=scheduler or "threads"):
        return timed(call, budget=0.5)[0]


def _command(arguments: str) -> None:
    shutil.rmtree("out", ignore_errors=True)
    run(*COMMAND, *arguments.split(), "-o", "out")


def _table(X: np.ndarray, client: Client) -> None:
    columns = [
        "work",
        "scikit-learn",
        "NumPy",
        "pandas",
        "Dask array",
        "Dask frame",
        "two workers",
        "command",
    ]
    table = Table(f"Methods by interface on {describe(X, K)}: seconds", columns)
    frame = as_frame(X)
    frame.assign(weight=_weights(X)).to_parquet("rows.parquet")
    run(*COMMAND, "fit", "rows.parquet", "-k", K, "--exclude", "weight", "-o", "model", "--overwrite")
    n_chunks = len(X) // 250_000 + 1
    inputs = [X, frame, da.from_array(X, chunks=(250_000, -1)), dd.from_pandas(frame, npartitions=n_chunks)]
    with dask.config.set(scheduler=client):
        remote = persisted(X, n_chunks)
    warm_up = None if len(X) < 10**4 else lambda: None  # the small input has compiled the command's kernels
    for work in _works(X):
        table.row(
            work.name,
            work.theirs and timed(partial(work.theirs, X), partial(work.theirs, X[:2000]), budget=0.5)[0],
            *(_seconds(work, rows) for rows in inputs),
            _seconds(work, remote, client),
            work.arguments and timed(partial(_command, work.arguments), warm_up, budget=0)[0],
        )


def main() -> None:
    warnings.filterwarnings("ignore", "X has feature names")  # one model serves every interface
    with tempfile.TemporaryDirectory() as folder, local_cluster() as client:
        os.chdir(folder)
        for n_rows, n_features in SHAPES:
            _table(mixture(n_rows, n_features, 20, "float64", SEED + 200), client)
