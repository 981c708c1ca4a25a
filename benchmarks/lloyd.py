"""Exact Lloyd in memory: the same start and the same number of iterations for all."""

from functools import partial

import numpy as np

from benchmarks import peers
from benchmarks.datasets import SEED, describe, mixture
from benchmarks.harness import Table, error_of, mean_ratio, timed
from benchmarks.page import headline

CASES = [
    (4_000_000, 4, 8, "float64"),
    (2_000_000, 16, 32, "float64"),
    (2_000_000, 16, 32, "float32"),
    (1_000_000, 64, 128, "float32"),
    (200_000, 384, 256, "float32"),
    (500_000, 8, 1024, "float32"),
]


def start_of(X: np.ndarray, k: int) -> np.ndarray:
    return X[np.random.default_rng(SEED).choice(len(X), k, replace=False)]


def seconds_and_error(fit: peers.Lloyd, X: np.ndarray, k: int, iterations: int) -> tuple[float, float]:
    start = start_of(X, k)
    seconds, centers = timed(partial(fit, X, start, iterations), partial(fit, X[:50_000], start, 10))
    return seconds, error_of(X[:100_000], centers)


def main() -> None:
    columns = ["data", "ours", *peers.LLOYD, "ratio", "ours, 100", "fastest peer, 100", "ratio, 100"]
    table = Table("Exact Lloyd in memory: seconds for 20 iterations, and for 100", columns)
    ratios = []
    for n, d, k, dtype in CASES:
        X = mixture(n, d, k, dtype)
        ours, error = seconds_and_error(peers.our_lloyd, X, k, 20)
        theirs = {name: seconds_and_error(fit, X, k, 20) for name, fit in peers.LLOYD.items()}
        assert abs(error / theirs["scikit-learn"][1] - 1) < 1e-3, (
            "the fits differ, so their times do not compare"
        )
        fastest = min(theirs, key=theirs.__getitem__)
        ours_long, their_long = (
            seconds_and_error(fit, X, k, 100)[0] for fit in (peers.our_lloyd, peers.LLOYD[fastest])
        )
        ratios.append((theirs[fastest][0] / ours, their_long / ours_long))
        times = [seconds for seconds, _ in theirs.values()]
        table.row(describe(X, k), ours, *times, ratios[-1][0], ours_long, their_long, ratios[-1][1])
    short, long = (mean_ratio(column) for column in zip(*ratios, strict=True))
    table.close(
        f"Mean ratio to the fastest peer of each case: {short:.2f} at 20 iterations, {long:.2f} at 100."
    )
    headline("Exact Lloyd, 20 iterations: the fastest peer", short)
    headline("Exact Lloyd, 100 iterations: the fastest peer", long)
