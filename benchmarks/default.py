"""The default fit: time and error together, and the error against published optima."""

import statistics
from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

from benchmarks import peers
from benchmarks.datasets import DATA, SEED, Case, describe, mixture, public_cases, shrunk, skewed
from benchmarks.harness import Table, above, error_of, mean_ratio, once
from benchmarks.page import headline

SEEDS = range(SEED, SEED + shrunk(3, 1))
_PATIENCE = 2  # seconds, after which a contender gets no further seed


def _cases() -> Iterator[Case]:
    yield from public_cases(
        {"large/flights": 20, "large/skin": 25, "labelled/birch1": 100, "fashion-mnist": 64}
    )
    yield "mixture", mixture(2_000_000, 16, 32), 32
    yield "skewed", skewed(500_000, 12, 24), 24
    yield "mixture", mixture(500_000, 64, 128), 128


def seconds_and_error(
    fit: peers.Default, X: np.ndarray, k: int, patience: float = _PATIENCE
) -> tuple[float, float]:
    """The median time and the mean error over the seeds."""
    fit(X[: max(5000, 2 * k)], min(k, 8), 0)
    times, errors = [], []
    for seed in SEEDS:
        if sum(times) < patience:
            seconds, centers = once(partial(fit, X, k, seed))
            times.append(seconds)
            errors.append(error_of(X, centers))
    return statistics.median(times), statistics.mean(errors)


def _against_peers() -> None:
    table = Table("Default fit: seconds, and error above ours", ["data", "ours", *peers.DEFAULT])
    ratios, excesses = [], []
    for name, X, k in _cases():
        ours, error = seconds_and_error(peers.our_default, X, k)
        theirs = [seconds_and_error(fit, X, k) for fit in peers.DEFAULT.values()]
        ratios.append([seconds / ours for seconds, _ in theirs])
        excesses.append([their_error / error for _, their_error in theirs])
        cells = [f"{seconds:.3g}, {above(their_error, error)}" for seconds, their_error in theirs]
        table.row(f"{name}, {describe(X, k)}", ours, *cells)
    means, errors = ([mean_ratio(column) for column in np.transpose(each)] for each in (ratios, excesses))
    table.row("Mean ratio", None, *means)
    table.row("Mean error above ours", None, *(above(error, 1) for error in errors))
    for peer, mean, error in zip(peers.DEFAULT, means, errors, strict=True):
        headline(f"Default fit: {peer} (error {error - 1:+.1%})", mean)


def _against_optima(best_known: pd.DataFrame) -> None:
    cases = [
        (np.load(DATA / "optima" / f"{name}.npz")["X"].astype(np.float64), k, best)
        for name, k, best in best_known.itertuples(index=False)
    ]
    table = Table(
        f"Error above the best known, on {len(cases)} small cases", ["", "mean", "worst", "seconds for all"]
    )
    fits = {
        "ours": peers.our_default,
        "scikit-learn, ten restarts": peers.ten_restarts,
        "scikit-learn, one start": peers.DEFAULT["scikit-learn"],
    }
    for label, fit in fits.items():
        fit(*cases[0][:2], 0)
        times, excess = [], []
        for seed in SEEDS:
            seconds, found = once(lambda fit=fit, seed=seed: [fit(X, k, seed) for X, k, _ in cases])
            times.append(seconds)
            excess += [error_of(X, each) / best - 1 for (X, _, best), each in zip(cases, found, strict=True)]
        table.row(label, f"{np.mean(excess):.2%}", f"{max(excess):.2%}", statistics.median(times))


def main() -> None:
    _against_peers()
    if DATA is not None:
        _against_optima(pd.read_csv(DATA / "optima" / "best_known.csv"))
