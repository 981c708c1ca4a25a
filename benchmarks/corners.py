"""Balanced clusters on skewed rows and at large k, and the default fit on many rows of few features."""

import statistics
from collections.abc import Iterator
from functools import partial

import numpy as np
from k_means_constrained import KMeansConstrained
from sklearn.datasets import load_sample_image

from benchmarks import peers
from benchmarks.datasets import SEED, Case, describe, mixture, public, public_cases, shrunk, skewed, thinned
from benchmarks.harness import Table, above, error_of, error_of_labels, mean_ratio, once, timed
from daskcluster import BalancedKMeans, KMeans

_SEEDS = range(SEED, SEED + shrunk(10, 2))
_LONG_RUN = shrunk(30, 2)  # restarts


def _balanced(X: np.ndarray, k: int, n_seeds: int) -> tuple[float, float]:
    """The median seconds and the mean error."""
    fits = [once(partial(BalancedKMeans(k, random_state=seed).fit_predict, X)) for seed in _SEEDS[:n_seeds]]
    assert all(np.ptp(np.bincount(labels)) <= 1 for _, labels in fits)
    times, errors = zip(*((seconds, error_of_labels(X, labels)) for seconds, labels in fits), strict=True)
    return statistics.median(times), statistics.mean(errors)


def _constrained(X: np.ndarray, k: int) -> np.ndarray:
    sizes = {"size_min": len(X) // k, "size_max": -(-len(X) // k)}
    return KMeansConstrained(k, n_init=1, random_state=SEED, **sizes).fit_predict(X)


def equal_sizes_on_skewed_tables() -> None:
    columns = ["data", "ours", "k-means-constrained", "ratio", "its error above ours"]
    table, random = Table("Equal sizes on skewed tables: seconds", columns), np.random.default_rng(SEED)
    cases = [*public_cases({"large/flights": 20, "large/skin": 25})]
    for name, rows, k in [*cases, ("log-normal mixture", skewed(20_000, 8, 12, "float64"), 16)]:
        X = random.permutation(rows)[: shrunk(20_000, 500)]
        _balanced(X, k, 1), _constrained(X[:200], 2)
        (ours, error), (theirs, labels) = _balanced(X, k, 5), once(partial(_constrained, X, k))
        table.row(
            f"{name}, {describe(X, k)}", ours, theirs, theirs / ours, above(error_of_labels(X, labels), error)
        )


def equal_sizes_by_skew() -> None:
    columns = ["data", "Gaussian", "log-normal, sigma 1", "sigma 2", "slowdown"]
    table = Table("Equal sizes on Gaussian and log-normal rows: seconds", columns)
    for n_rows, n_features, k in (20_000, 8, 20), (100_000, 2, 100), (500_000, 8, 50):
        X, k = np.random.default_rng(SEED).normal(size=(shrunk(n_rows), n_features)), shrunk(k, 10)
        plain, *others = (_balanced(rows, k, 3)[0] for rows in (X, np.exp(X), np.exp(2 * X)))
        table.row(describe(X, k), plain, *others, max(others) / plain)


def equal_sizes_at_large_k() -> None:
    table = Table("Equal sizes beside our default fit: seconds", ["data", "balanced", "KMeans", "ratio"])
    X = mixture(1_000_000, 8, 50)
    _balanced(X[:2000], 2, 1)
    for k in shrunk(200, 10), shrunk(1000, 20):
        ours, plain = _balanced(X, k, 1)[0], timed(partial(peers.our_default, X, k, SEED))[0]
        table.row(describe(X, k), ours, plain, ours / plain)


def _few_features() -> Iterator[Case]:
    random = np.random.default_rng(SEED)
    yield from public_cases({"large/skin": 20, "labelled/birch1": 15})
    if (flights := public("large/flights")) is not None:
        yield "flights", flights[:, 3:5].copy(), 10
        yield "flights", flights[:, 5:].copy(), 25
    yield "a photo's pixels", thinned(load_sample_image("flower.jpg").reshape(-1, 3)).astype(np.float32), 16
    grid = np.indices((320, 320)).reshape(2, -1).T.astype(np.float64)
    for corner in random.uniform(0, 300, (12, 2)):
        grid = grid[~((corner < grid) & (grid < corner + random.uniform(10, 80, 2))).all(axis=1)]
    yield "a grid with holes", thinned(grid), 10
    yield "a grid with holes", thinned(grid), 25
    yield "uniform", random.random((shrunk(50_000), 3)), 20
    yield "mixture", mixture(500_000, 4, 40), 25
    yield "log-normal mixture", skewed(200_000, 5, 20), 6


def near_the_best_known() -> None:
    columns = ["data", "seconds", "mean", "worst", "scikit-learn: seconds", "mean", "worst", "ratio"]
    table, ratios, excesses = (
        Table("Default fit on few features: error above the best known", columns),
        [],
        [],
    )
    for name, X, k in _few_features():
        times, errors = [], []
        for fit in peers.our_default, peers.DEFAULT["scikit-learn"]:
            fit(X, k, 0)
            seconds, centers = zip(*(once(partial(fit, X, k, seed)) for seed in _SEEDS), strict=True)
            times.append(statistics.median(seconds))
            errors.append([error_of(X, each) for each in centers])
        long_run = KMeans(k, n_init=_LONG_RUN, random_state=_SEEDS.stop).fit(X).cluster_centers_
        converged = KMeans(k, algorithm="hartigan-wong", init=long_run).fit(X).cluster_centers_
        excesses.append(np.divide(errors, min(error_of(X, converged), np.min(errors))) - 1)
        ratios.append(times[1] / times[0])
        ours, theirs = map(_mean_and_worst, excesses[-1])
        table.row(f"{name}, {describe(X, k)}", times[0], *ours, times[1], *theirs, ratios[-1])
    ours, theirs = map(_mean_and_worst, np.hstack(excesses))
    table.row("All", None, *ours, None, *theirs, mean_ratio(ratios))


def _mean_and_worst(excesses: np.ndarray) -> tuple[str, str]:
    return f"{excesses.mean():.2%}", f"{excesses.max():.2%}"


def main() -> None:
    equal_sizes_on_skewed_tables()
    equal_sizes_by_skew()
    equal_sizes_at_large_k()
    near_the_best_known()
