"""On two worker processes, beside dask-ml. The rows are persisted before the clock starts."""

import warnings
from functools import partial
from typing import Any

import dask.array as da
import dask_ml.cluster
import numpy as np
from distributed import wait

import daskcluster
from benchmarks.datasets import describe, mixture
from benchmarks.harness import Table, error_of, local_cluster, mean_ratio, timed
from benchmarks.lloyd import CASES, start_of
from benchmarks.page import headline


def persisted(X: np.ndarray, n_chunks: int, **options: Any) -> da.Array:
    with warnings.catch_warnings(action="ignore"):  # that the graph is large
        rows = da.from_array(X, chunks=(-(-len(X) // n_chunks), -1), name=False).persist(**options)
    wait(rows)
    return rows


def fit_and_label(model: Any, rows: da.Array) -> np.ndarray:
    wait(model.fit(rows).labels_.persist())
    return model.cluster_centers_


def fit_only(model: Any, rows: da.Array) -> np.ndarray:
    return model.fit(rows).cluster_centers_


def _lloyd() -> None:
    columns = ["data", "ours", "dask-ml", "ratio", "our fit, 8 chunks", "512 chunks", "slowdown"]
    table, ratios = Table("Exact Lloyd on two workers: seconds for 20 iterations and the labels", columns), []
    for n, d, k, dtype in CASES[1:4]:
        X = mixture(n, d, k, dtype)
        options = {"init": start_of(X, k), "max_iter": 20, "tol": 0}
        model, peer = (
            daskcluster.KMeans(k, algorithm="lloyd", **options),
            dask_ml.cluster.KMeans(k, **options),
        )
        rows, small = persisted(X, 8), persisted(X[:20_000], 2)
        ours = timed(partial(fit_and_label, model, rows), budget=4)[0]
        theirs = timed(partial(fit_and_label, peer, rows), partial(fit_and_label, peer, small))[0]
        coarse = timed(partial(fit_only, model, rows), budget=4)[0]
        rows = persisted(X, 512)
        fine = timed(partial(fit_only, model, rows), budget=4)[0]
        ratios.append(theirs / ours)
        table.row(describe(X, k), ours, theirs, ratios[-1], coarse, fine, fine / coarse)
    table.close(f"Mean ratio: {mean_ratio(ratios):.1f}.")
    headline("Exact Lloyd on two workers: dask-ml", mean_ratio(ratios))


def _default() -> None:
    table = Table(
        "Default fit on two workers: seconds", ["data", "ours", "dask-ml", "ratio", "dask-ml's error"]
    )
    X = mixture(2_000_000, 16, 32)
    rows = persisted(X, 8)
    model, peer = daskcluster.KMeans(32, random_state=0), dask_ml.cluster.KMeans(32, random_state=0)
    ours, our_centers = timed(partial(fit_and_label, model, rows))
    theirs, centers = timed(partial(fit_and_label, peer, rows), warm_up=lambda: None)  # warm from Lloyd
    table.row(
        describe(X, 32),
        ours,
        theirs,
        theirs / ours,
        f"{error_of(X, centers) / error_of(X, our_centers) - 1:+.2%}",
    )


def main() -> None:
    with local_cluster():
        _lloyd()
        _default()
