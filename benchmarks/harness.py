"""Timing, judging and printing, the same for us and for every peer."""

import statistics
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import numpy as np
from distributed import Client

T = TypeVar("T")


def timed(
    call: Callable[[], T], warm_up: Callable[[], Any] | None = None, budget: float = 2.0
) -> tuple[float, T]:
    """The median seconds of up to 7 calls, as many as start within `budget` seconds, and the last result."""
    (warm_up or call)()
    times: list[float] = []
    while len(times) < 7 and (not times or sum(times) < budget):
        time.sleep(0.05)  # lets the OpenMP threads of the call before stop spinning
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
    return statistics.median(times), result


def error_of(X: np.ndarray, centers: np.ndarray) -> float:
    """The sum of squared distances to the nearest center, in float64, by no code under test."""
    middle = np.mean(centers, axis=0, dtype=np.float64)
    centers, total = centers - middle, 0.0
    norms = np.square(centers).sum(axis=1) / 2
    for start in range(0, len(X), 2048):
        rows = X[start : start + 2048] - middle
        total += np.square(rows - centers[(norms - rows @ centers.T).argmin(axis=1)]).sum()
    return float(total)


def mean_ratio(ratios: Iterable[float]) -> float:
    return statistics.geometric_mean(ratios)


def local_cluster(n_workers: int = 2, **options: Any) -> Client:
    """Single-threaded worker processes that listen on loopback only."""
    return Client(
        n_workers=n_workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        **options,
    )


class Table:
    """A Markdown table under a heading, printed row by row. Floats get three significant digits."""

    def __init__(self, title: str, columns: Sequence[str]) -> None:
        print(f"\n### {title}\n")
        self.row(*columns)
        self.row(*["---"] * len(columns))

    def row(self, *cells: Any) -> None:
        print("| " + " | ".join(map(_text, cells)) + " |", flush=True)

    def close(self, text: str) -> None:
        print(f"\n{text}", flush=True)


def _text(cell: Any) -> str:
    if isinstance(cell, float):
        return f"{cell:,.0f}" if abs(cell) >= 1000 else f"{cell:.3g}"
    return "" if cell is None else str(cell)
