"""Timing, judging and printing, the same for us and for every peer."""

import os
import statistics
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np
import scipy.sparse
from distributed import Client
from numba.core.event import install_recorder
from threadpoolctl import threadpool_limits

from benchmarks.datasets import shrunk

T = TypeVar("T")

_MOST_CALLS = shrunk(7, 1)
_REST = 0.05  # seconds, in which the OpenMP threads of the call before stop spinning
_BLOCK_VALUES = 2**17  # of the float64 arrays in which errors are measured, so that they stay in the cache


def once(call: Callable[[], T]) -> tuple[float, T]:
    """The seconds and the result of one call. One in which this process had to compile is made again."""
    time.sleep(_REST)
    with install_recorder("numba:compile") as compiled:
        start = time.perf_counter()
        result = call()
        seconds = time.perf_counter() - start
    if compiled.buffer:
        start = time.perf_counter()
        result = call()
        seconds = time.perf_counter() - start
    return seconds, result


def timed(
    call: Callable[[], T], warm_up: Callable[[], Any] | None = None, budget: float = 2.0
) -> tuple[float, T]:
    """The median seconds of up to 7 calls, as many as start within `budget` seconds, and the last result."""
    (warm_up or call)()
    times: list[float] = []
    while len(times) < _MOST_CALLS and (not times or sum(times) + len(times) * _REST < budget):
        seconds, result = once(call)
        times.append(seconds)
    return statistics.median(times), result


def _summed_by_blocks(measure: Callable[[slice], T], n_rows: int, width: int) -> T:
    step = max(256, _BLOCK_VALUES // width)
    with threadpool_limits(1), ThreadPoolExecutor(os.cpu_count()) as pool:
        return sum(pool.map(measure, (slice(start, start + step) for start in range(0, n_rows, step))))


def error_of(X: np.ndarray, centers: np.ndarray) -> float:
    """The sum of squared distances to the nearest center, in float64, by no code under test."""
    middle = np.mean(centers, axis=0, dtype=np.float64)
    centers = centers - middle
    # A row with a 1 appended, times this, is its squared distance to each center less its own square.
    factors = np.vstack([-2 * centers.T, np.square(centers).sum(axis=1)])

    def measure(block: slice) -> float:
        rows = X[block] - middle
        rows -= centers[(np.column_stack([rows, np.ones(len(rows))]) @ factors).argmin(axis=1)]
        return float(np.vdot(rows, rows))

    return _summed_by_blocks(measure, len(X), max(centers.shape))


def error_of_labels(X: np.ndarray, labels: np.ndarray, standardize: bool = False) -> float:
    """The sum of squared distances to the mean of each row's cluster, in float64."""

    def by_feature(labels: np.ndarray) -> np.ndarray:
        sizes = np.maximum(np.bincount(labels), 1)

        def sums(block: slice) -> np.ndarray:
            n = len(labels[block])
            members = scipy.sparse.csc_array((np.ones(n), labels[block], np.arange(n + 1)), (len(sizes), n))
            return members @ X[block]

        def squares(block: slice) -> np.ndarray:
            gaps = X[block] - means[labels[block]]
            return np.einsum("ij,ij->j", gaps, gaps)

        means = _summed_by_blocks(sums, *X.shape) / sizes[:, None]
        return _summed_by_blocks(squares, *X.shape)

    variances = by_feature(np.zeros_like(labels)) / len(X) if standardize else 1
    return float(np.sum(by_feature(labels) / variances))


def above(error: float, ours: float) -> str:
    return f"{error / ours - 1:+.2%}"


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
    """A Markdown table under a heading, printed row by row. Floats get three significant digits.

    A table that gets no row, as when its data are not installed, prints nothing.
    """

    def __init__(self, title: str, columns: Sequence[str]) -> None:
        self._head = f"\n### {title}\n\n{_line(columns)}\n{_line(['---'] * len(columns))}\n"

    def row(self, *cells: Any) -> None:
        print(self._head + _line(cells), flush=True)
        self._head = ""

    def close(self, text: str) -> None:
        if not self._head:
            print(f"\n{text}", flush=True)


def _line(cells: Sequence[Any]) -> str:
    return "| " + " | ".join(map(_text, cells)) + " |"


def _text(cell: Any) -> str:
    if isinstance(cell, float):
        return f"{cell:,.0f}" if abs(cell) >= 1000 else f"{cell:.3g}"
    return "" if cell is None else str(cell)
