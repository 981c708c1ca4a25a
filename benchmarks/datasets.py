"""The data that the benchmarks run on: generated mixtures, and public sets where they are installed."""

import gzip
import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np

FASHION = Path("/usr/share/datasets/fashion-mnist")  # Debian's dataset-fashion-mnist
DATA = Path(os.environ["DASKCLUSTER_DATA"]) if "DASKCLUSTER_DATA" in os.environ else None
SEED = int(os.environ.get("DASKCLUSTER_BENCHMARK_SEED", 0))
QUICK = bool(os.environ.get("DASKCLUSTER_BENCHMARK_QUICK"))

Case = tuple[str, np.ndarray, int]  # the data's name, its rows, and k


def shrunk(number: int, most: int = 5000) -> int:
    """A number of rows, clusters or workers: cut to `most` under `--quick`."""
    return min(number, most) if QUICK else number


def mixture(
    n_rows: int, n_features: int, n_groups: int, dtype: str = "float32", seed: int = SEED, part: int = 0
) -> np.ndarray:
    """Overlapping Gaussian groups of unequal sizes and spreads. Each `part` is a fresh draw from the same."""
    random = np.random.default_rng([seed, n_features, n_groups])
    centers = random.normal(scale=3 / n_features**0.25, size=(n_groups, n_features)).astype(np.float32)
    spreads = random.uniform(0.6, 1.6, n_groups).astype(np.float32)
    shares = random.dirichlet(np.full(n_groups, 2.0))
    random = np.random.default_rng([seed, part])
    n_rows = shrunk(n_rows)
    X = np.empty((n_rows, n_features), dtype)
    for start in range(0, n_rows, 2**14):
        rows = X[start : start + 2**14]
        groups = random.choice(n_groups, len(rows), p=shares)
        rows[:] = centers[groups] + spreads[groups, None] * random.standard_normal(rows.shape, np.float32)
    return X


def skewed(n_rows: int, n_features: int, n_groups: int, dtype: str = "float32") -> np.ndarray:
    """A mixture of log-normal groups, with the long tails of prices and counts."""
    return np.exp(mixture(n_rows, n_features, n_groups, dtype) / 3)


def public(name: str) -> np.ndarray | None:
    """A public data set such as "large/skin" or "fashion-mnist", or None where it is not installed."""
    if name == "fashion-mnist":
        if not (files := sorted(FASHION.glob("*-images-idx3-ubyte.gz"), reverse=True)):
            return None
        images = [np.frombuffer(gzip.decompress(file.read_bytes()), np.uint8, offset=16) for file in files]
        return thinned(np.concatenate(images).reshape(-1, 784)).astype(np.float32)
    if DATA is None:
        return None
    X = np.ascontiguousarray(thinned(np.load(DATA / f"{name}.npz")["X"]), np.float64)
    return (X - X.mean(axis=0)) / X.std(axis=0) if name == "large/flights" else X


def thinned(rows: np.ndarray) -> np.ndarray:
    """All rows, or under `--quick` evenly spaced ones."""
    return rows[:: len(rows) // shrunk(len(rows))]


def public_cases(ks: dict[str, int]) -> Iterator[Case]:
    """Those of the named public sets that are installed, each with its k."""
    for name, k in ks.items():
        if (X := public(name)) is not None:
            yield name.split("/")[-1], X, k


def describe(X: np.ndarray, k: int) -> str:
    n = len(X)
    rows = f"{n / 1e6:g}M" if n >= 10**6 else f"{n / 1e3:.0f}k" if n >= 10**4 else str(n)
    return f"{rows} x {X.shape[1]}, {X.dtype}, k={k}"
