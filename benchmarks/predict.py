"""Using a fitted model, beside scikit-learn."""

from collections.abc import Callable
from functools import partial

import numpy as np
import sklearn.cluster

import daskcluster
from benchmarks.datasets import describe, mixture
from benchmarks.harness import Table, mean_ratio, timed
from benchmarks.page import headline

CASES = [
    (4, 8, "float64"),
    (16, 32, "float64"),
    (16, 32, "float32"),
    (64, 128, "float32"),
    (8, 1024, "float32"),
]


def _row_by_row(predict: Callable[[np.ndarray], np.ndarray], X: np.ndarray) -> None:
    for i in range(1000):
        predict(X[i : i + 1])


def main() -> None:
    columns = ["data", "ours", "scikit-learn", "ratio", "one row: ours", "scikit-learn", "ratio"]
    table, ratios = Table("predict: milliseconds", columns), []
    for d, k, dtype in CASES:
        X = mixture(1_000_000, d, k, dtype)
        models = [cls(k, max_iter=2).fit(X[:20_000]) for cls in (daskcluster.KMeans, sklearn.cluster.KMeans)]
        many = [1000 * timed(partial(model.predict, X), budget=1)[0] for model in models]
        one = [timed(partial(_row_by_row, model.predict, X), budget=0.5)[0] for model in models]
        ratios.append((many[1] / many[0], one[1] / one[0]))
        table.row(describe(X, k), *many, ratios[-1][0], *one, ratios[-1][1])
    means = [mean_ratio(column) for column in zip(*ratios, strict=True)]
    table.close(f"Mean ratio: {means[0]:.1f}, and {means[1]:.1f} for one row.")
    headline("predict: scikit-learn", means[0])
