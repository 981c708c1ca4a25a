"""What a fit adds to the memory that its input takes."""

import tracemalloc

import numpy as np

from benchmarks.datasets import describe, mixture, shrunk
from benchmarks.harness import Table
from daskcluster import KMeans

ALGORITHMS = ["auto", "lloyd", "macqueen", "hartigan-wong"]


def _peak(model: KMeans, X: np.ndarray) -> float:
    """Megabytes. Kernels allocate nothing, so NumPy's own accounting sees it all."""
    model.fit(X[: 2 * model.n_clusters])
    tracemalloc.start()
    model.fit(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def main() -> None:
    table = Table("Peak memory added by a fit: MB", ["data", "input", "16 B a row + 200", *ALGORITHMS])
    cases = [
        (lambda: mixture(20_000_000, 8, 16), 16, {"euclidean": "", "cosine": ", cosine"}),
        (lambda: np.asfortranarray(mixture(4_000_000, 16, 32, "float64")), 32, {"euclidean": ", by columns"}),
        (lambda: mixture(200_000, 384, 64, "float64"), 64, {"euclidean": ""}),
        (lambda: mixture(250_000, 2, 50, "float64"), shrunk(6000, 1024), {"euclidean": ""}),
    ]
    for make, k, remarks in cases:
        X = make()
        for metric, remark in remarks.items():
            peaks = [
                _peak(KMeans(k, algorithm=name, metric=metric, max_iter=2, random_state=0), X)
                for name in ALGORITHMS
            ]
            table.row(describe(X, k) + remark, X.nbytes / 1e6, 16 * len(X) / 1e6 + 200, *peaks)
