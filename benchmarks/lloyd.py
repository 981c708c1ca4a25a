"""Exact Lloyd in memory: the same start and the same number of iterations for all."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from benchmarks import peers
from benchmarks.datasets import SEED, Case, describe, mixture, public_cases, skewed
from benchmarks.harness import Table, above, error_of, mean_ratio, timed
from benchmarks.page import headline

_SHORT, _LONG = 20, 100  # iterations


def _cases() -> Iterator[Case]:
    yield from public_cases({"large/flights": 20, "fashion-mnist": 128})
    yield "mixture", mixture(4_000_000, 4, 8, "float64"), 8
    yield "mixture", mixture(2_000_000, 16, 32, "float64"), 32
    yield "skewed", skewed(1_000_000, 16, 32), 32
    yield "mixture", mixture(500_000, 64, 128), 128
    yield "mixture", mixture(200_000, 8, 1024), 1024


def start_of(X: np.ndarray, k: int) -> np.ndarray:
    return X[np.random.default_rng(SEED).choice(len(X), k, replace=False)]


def _timed(fit: peers.Lloyd, X: np.ndarray, k: int, iterations: int) -> tuple[float, np.ndarray]:
    start = start_of(X, k)
    return timed(partial(fit, X, start, iterations), partial(fit, X[:20_000], start, 3), budget=0.7)


def main() -> None:
    table = Table(
        f"Exact Lloyd in memory: seconds for {_SHORT} iterations",
        ["data", "ours", *peers.LLOYD, "ratio", "scikit-learn's error"],
    )
    ratios, long_rows = [], []
    for name, X, k in _cases():
        title = f"{name}, {describe(X, k)}"
        ours, centers = _timed(peers.our_lloyd, X, k, _SHORT)
        fits = {peer: _timed(fit, X, k, _SHORT) for peer, fit in peers.LLOYD.items()}
        gap = above(error_of(X, fits["scikit-learn"][1]), error_of(X, centers))
        theirs = {peer: seconds for peer, (seconds, _) in fits.items()}
        fastest = min(theirs, key=theirs.__getitem__)
        ratios.append(theirs[fastest] / ours)
        table.row(title, ours, *theirs.values(), ratios[-1], gap)

        # Only elkan's iterations get cheaper, so it alone can overtake the fastest peer.
        long = {fastest: _timed(peers.LLOYD[fastest], X, k, _LONG)[0]}
        if fastest != "elkan" and theirs["elkan"] < long[fastest]:
            long["elkan"] = _timed(peers.LLOYD["elkan"], X, k, _LONG)[0]
        ours, fastest = _timed(peers.our_lloyd, X, k, _LONG)[0], min(long, key=long.__getitem__)
        long_rows.append((title, ours, fastest, long[fastest], long[fastest] / ours))
    table.close(f"Mean ratio to the fastest peer of each case: {mean_ratio(ratios):.1f}.")
    headline(f"Exact Lloyd, {_SHORT} iterations: the fastest peer", mean_ratio(ratios))

    table = Table(
        f"The same for {_LONG} iterations", ["data", "ours", "fastest peer", "its seconds", "ratio"]
    )
    for row in long_rows:
        table.row(*row)
    mean = mean_ratio(row[-1] for row in long_rows)
    table.close(f"Mean ratio: {mean:.1f}.")
    headline(f"Exact Lloyd, {_LONG} iterations: the fastest peer", mean)
