"""The loops over every cell of a table: summing up a column, and scaling columns into rows."""

import numpy as np

from daskcluster.kernels.jit import kernel

_RUN = 256  # terms that are added up apart, which keeps the rounding error of a long sum small


@kernel
def scale_into_rows(columns: np.ndarray, centers: np.ndarray, divisors: np.ndarray, out: np.ndarray) -> None:
    """out[i, j] = (columns[j, i] - centers[j]) / divisors[j], for each row of `out`. Spoils `columns`."""
    n_rows, width = out.shape
    for j in range(width):
        column, center, divisor = columns[j], centers[j], divisors[j]
        for i in range(n_rows):
            column[i] = (column[i] - center) / divisor
    for i in range(n_rows):
        for j in range(width):
            out[i, j] = columns[j, i]


@kernel
def power_sums(values: np.ndarray, pivot: float) -> tuple[float, float]:
    """The sum of the values' deviations from `pivot`, and that of their squares."""
    total = squares = 0.0
    for start in range(0, len(values), _RUN):
        run_total = run_squares = 0.0
        for value in values[start : start + _RUN]:
            deviation = np.float64(value) - pivot
            run_total += deviation
            run_squares += deviation * deviation
        total += run_total
        squares += run_squares
    return total, squares


@kernel
def count_rounded(values: np.ndarray, counts: np.ndarray) -> None:
    """Count each value under the top 16 bits of its float64, rounded to the nearest."""
    for value in values:
        bits = np.float64(value).view(np.uint64)
        counts[(bits + np.uint64(2**47)) >> np.uint64(48)] += 1
