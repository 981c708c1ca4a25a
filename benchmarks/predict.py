"""Labelling rows by the centers of a fitted model."""

from collections.abc import Callable
from functools import partial

import faiss
import numpy as np

import daskcluster
from benchmarks import peers
from benchmarks.datasets import describe, mixture
from benchmarks.harness import Table, mean_ratio, timed
from benchmarks.page import headline

Predict = Callable[[np.ndarray], object]

CASES = [
    (4, 8, "float64"),
    (16, 32, "float64"),
    (16, 32, "float32"),
    (64, 128, "float32"),
    (8, 1024, "float32"),
]
_SINGLE_ROWS = 200


def _contenders(centers: np.ndarray) -> list[Predict]:
    """Ours first. A fit to the centers themselves leaves them where they are."""
    index = faiss.IndexFlatL2(centers.shape[1])
    index.add(centers.astype(np.float32))
    return [
        daskcluster.KMeans.from_centers(centers).predict,
        *(
            cls(len(centers), init=centers).fit(centers.repeat(2, axis=0)).predict
            for cls in peers.ESTIMATORS.values()
        ),
        lambda X: index.search(np.asarray(X, np.float32), 1),
    ]


def _row_by_row(predict: Predict, X: np.ndarray) -> None:
    for i in range(_SINGLE_ROWS):
        predict(X[i : i + 1])


def _table(title: str, rows: dict[str, list[float]]) -> float:
    table = Table(title, ["data", "ours", *peers.ESTIMATORS, "faiss", "ratio"])
    ratios = [min(theirs) / ours for ours, *theirs in rows.values()]
    for (name, times), ratio in zip(rows.items(), ratios, strict=True):
        table.row(name, *times, ratio)
    table.close(f"Mean ratio to the fastest peer of each case: {mean_ratio(ratios):.2g}.")
    return mean_ratio(ratios)


def main() -> None:
    many, one = {}, {}
    for d, k, dtype in CASES:
        X = mixture(1_000_000, d, k, dtype)
        name, calls = describe(X, k), _contenders(X[:k])
        many[name] = [1e3 * timed(partial(call, X), partial(call, X[:100_000]), 0.35)[0] for call in calls]
        one[name.partition(" x ")[2]] = [
            1e6 * timed(partial(_row_by_row, call, X), budget=0.15)[0] / _SINGLE_ROWS for call in calls
        ]
    headline("predict: the fastest peer", _table("predict: milliseconds", many))
    _table("predict for one row: microseconds", {f"1 x {name}": times for name, times in one.items()})
