"""On two worker processes, beside dask-ml. The rows are persisted before the clock starts."""

import warnings
from functools import partial
from typing import Any

import dask.array as da
import dask_ml.cluster
import numpy as np
import sklearn.cluster
from distributed import wait

import daskcluster
from benchmarks.datasets import SEED, describe, mixture
from benchmarks.harness import Table, above, error_of, local_cluster, mean_ratio, timed
from benchmarks.lloyd import start_of
from benchmarks.page import headline

CASES = [(2_000_000, 16, 32, "float64"), (2_000_000, 16, 32, "float32"), (1_000_000, 64, 128, "float32")]
_SAMPLE_ROWS = 50_000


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


def _fit_a_sample_and_label(k: int, rows: da.Array) -> np.ndarray:
    sample = rows[:: len(rows) // _SAMPLE_ROWS + 1].compute()
    model = sklearn.cluster.KMeans(k, random_state=SEED).fit(sample)
    wait(rows.map_blocks(model.predict, drop_axis=1, dtype="int32").persist())
    return model.cluster_centers_


def _lloyd() -> None:
    columns = ["data", "ours", "dask-ml", "ratio", "its error", "our fit, 8 chunks", "512 chunks", "slowdown"]
    table, ratios = Table("Exact Lloyd on two workers: seconds for 20 iterations and the labels", columns), []
    for n, d, k, dtype in CASES:
        X = mixture(n, d, k, dtype)
        options = {"init": start_of(X, k), "max_iter": 20, "tol": 0}
        model = daskcluster.KMeans(k, algorithm="lloyd", **options)
        rows, small = persisted(X, 8), persisted(X[:20_000], 2)
        (ours, our_centers), (theirs, centers) = (
            timed(partial(fit_and_label, each, rows), partial(fit_and_label, each, small))
            for each in (model, dask_ml.cluster.KMeans(k, **options))
        )
        coarse, fine = (
            timed(partial(fit_only, model, chunks), partial(fit_only, model, small), budget=1.5)[0]
            for chunks in (rows, persisted(X, 512))
        )
        ratios.append(theirs / ours)
        excess = above(error_of(X, centers), error_of(X, our_centers))
        table.row(describe(X, k), ours, theirs, ratios[-1], excess, coarse, fine, fine / coarse)
    table.close(f"Mean ratio: {mean_ratio(ratios):.1f}.")
    headline("Exact Lloyd on two workers: dask-ml", mean_ratio(ratios))


def _default() -> None:
    X, k = mixture(500_000, 16, 32), 32
    table = Table(
        f"Default fit and labels on two workers, {describe(X, k)}",
        ["tool", "seconds", "ratio", "error above ours"],
    )
    rows, small = persisted(X, 4), persisted(X[:1000], 2)
    fits = {
        "ours": partial(fit_and_label, daskcluster.KMeans(k, random_state=SEED)),
        "dask-ml": partial(fit_and_label, dask_ml.cluster.KMeans(k, random_state=SEED)),
        "scikit-learn on a sample, then map_blocks": partial(_fit_a_sample_and_label, k),
    }
    results = {tool: timed(partial(fit, rows), partial(fit, small)) for tool, fit in fits.items()}
    ours, error = results["ours"][0], error_of(X, results["ours"][1])
    for tool, (seconds, centers) in results.items():
        table.row(tool, seconds, seconds / ours, above(error_of(X, centers), error))


def main() -> None:
    with local_cluster():
        _lloyd()
        _default()
