"""The default fit: time and error together, and the error against published optima."""

import time
from collections.abc import Iterator

import numpy as np
import pandas as pd

from benchmarks import peers
from benchmarks.datasets import DATA, SEED, describe, mixture, public
from benchmarks.harness import Table, error_of, mean_ratio
from benchmarks.page import headline

SEEDS = range(SEED, SEED + 3)
_PATIENCE = 25  # seconds, after which a slow peer gets no further seed
PEERS = ("scikit-learn", "e-means", "faiss")


def _cases() -> Iterator[tuple[str, np.ndarray, int]]:
    for name, k in [
        ("large/flights", 20),
        ("large/skin", 25),
        ("labelled/birch1", 100),
        ("fashion-mnist", 64),
    ]:
        if (X := public(name)) is not None:
            yield name.split("/")[-1], X, k
    yield "mixture", mixture(2_000_000, 16, 32), 32
    yield "mixture", mixture(1_000_000, 64, 128), 128


def seconds_and_error(
    fit: peers.Default, X: np.ndarray, k: int, patience: float = _PATIENCE
) -> tuple[float, float]:
    """The median time and the mean error over the seeds."""
    fit(X[: max(5000, 2 * k)], min(k, 8), 0)
    times, errors = [], []
    for seed in SEEDS:
        if sum(times) < patience:
            time.sleep(0.05)
            start = time.perf_counter()
            centers = fit(X, k, seed)
            times.append(time.perf_counter() - start)
            errors.append(error_of(X, centers))
    return float(np.median(times)), float(np.mean(errors))


def _against_peers() -> None:
    columns = ["data", "ours", *PEERS, "ratio to scikit-learn", "to e-means"]
    table, ratios = Table("Default fit: seconds, and error above ours", columns), []
    for name, X, k in _cases():
        peers.our_default(X, k, 0)
        ours, error = seconds_and_error(peers.our_default, X, k)
        theirs = [seconds_and_error(peers.DEFAULT[peer], X, k) for peer in PEERS]
        ratios.append((theirs[0][0] / ours, theirs[1][0] / ours))
        cells = [f"{seconds:.3g}, {their_error / error - 1:+.2%}" for seconds, their_error in theirs]
        table.row(f"{name}, {describe(X, k)}", ours, *cells, *ratios[-1])
    means = [mean_ratio(column) for column in zip(*ratios, strict=True)]
    table.close(f"Mean ratio: {means[0]:.1f} to scikit-learn, {means[1]:.1f} to e-means.")
    headline("Default fit: scikit-learn", means[0])
    headline("Default fit: faiss e-means", means[1])


def _against_optima(best_known: pd.DataFrame) -> None:
    table = Table(f"Error above the best known, on {len(best_known)} small cases", ["", "mean", "worst"])
    for label, fit in [("ours", peers.our_default), ("scikit-learn", peers.DEFAULT["scikit-learn"])]:
        excess = [
            error_of(X, fit(X, k, seed)) / best - 1
            for name, k, best in best_known.itertuples(index=False)
            if (X := public(f"optima/{name}")) is not None
            for seed in SEEDS
        ]
        table.row(label, f"{np.mean(excess):.2%}", f"{max(excess):.2%}")


def main() -> None:
    _against_peers()
    if DATA is not None:
        _against_optima(pd.read_csv(DATA / "optima" / "best_known.csv"))
