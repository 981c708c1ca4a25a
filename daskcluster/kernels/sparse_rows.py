"""Single passes over sparse rows, for which NumPy and SciPy would take longer than a whole sweep."""

import numpy as np

from daskcluster.kernels.jit import kernel
from daskcluster.kernels.sparse import Csr
from daskcluster.kernels.sparse_simd import LANES, ROWS_AHEAD, count_lower, prefetch_sparse_row

_LONGEST_RANKED = 1024  # ranking takes the square of a row's length, so longer rows are left to SciPy


def column_order(starts: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Positions of the non-zeros that sort each row's columns, and those columns.

    Rows that are long or repeat a column keep their order.
    """
    keys = np.empty(len(columns) + LANES, np.int32)
    keys[: len(columns)] = columns
    order, ranks = np.empty(len(columns), np.intp), np.empty(_LONGEST_RANKED, np.uint32)
    _order_rows(starts.astype(np.int64), keys, ranks, order)
    return order, keys[order]


@kernel
def _order_rows(starts: np.ndarray, keys: np.ndarray, ranks: np.ndarray, order: np.ndarray) -> None:
    for i in range(starts.size - 1):
        first, count, total = starts[i], starts[i + 1] - starts[i], 0
        if count <= ranks.size:
            count_lower(keys, first, count, ranks)
            for p in range(np.uint64(count)):
                order[np.uint64(first) + ranks[p]] = first + np.int64(p)
                total += int(np.int64(ranks[p]))
        if total != count * (count - 1) // 2:
            for p in range(first, first + count):
                order[p] = p


@kernel
def column_magnitudes(rows: Csr, out: np.ndarray) -> None:
    """Update each column's largest and smallest absolute value. NaN counts as infinite."""
    for p in range(rows.values.size):
        column, size = rows.columns[p], abs(rows.values[p])
        size = size if size == size else np.inf
        out[column, 0], out[column, 1] = max(out[column, 0], size), min(out[column, 1], size)


@kernel
def column_totals(rows: Csr, weights: np.ndarray, totals: np.ndarray) -> float:
    """Add up the weighted rows. Returns the weighted sum of their squared norms."""
    squares = 0.0
    for i in range(weights.size):
        norm = 0.0
        for p in range(rows.starts[i], rows.starts[i + 1]):
            totals[rows.columns[p]] += weights[i] * rows.values[p]
            norm += rows.values[p] ** 2
        squares += weights[i] * norm
    return squares


@kernel
def rearrange(rows: Csr, order: np.ndarray, numbers: np.ndarray, out: Csr) -> int:
    """Copy the rows in this order, with their columns numbered as they first appear. Returns how many do.

    `numbers` is working memory, all -1.
    """
    count, place = 0, np.uint64(0)
    for n in range(order.size):
        prefetch_sparse_row(rows, order[min(n + ROWS_AHEAD, order.size - 1)])
        i = np.uint64(order[n])
        for p in range(rows.starts[i], rows.starts[i + 1]):
            out.columns[place], out.values[place] = rows.columns[p], rows.values[p]
            place += np.uint64(1)
        out.starts[n + 1] = place
    for p in range(out.columns.size):
        known = numbers[out.columns[p]]
        number = count if known < 0 else known
        numbers[out.columns[p]] = number
        out.columns[p] = number
        count += known < 0
    return count


@kernel
def add_to_centers(rows: Csr, factors: np.ndarray, labels: np.ndarray, centers: np.ndarray) -> None:
    for i in range(labels.size):
        center = centers[labels[i]]
        for p in range(rows.starts[i], rows.starts[i + 1]):
            center[rows.columns[p]] += factors[i] * rows.values[p]


@kernel
def count_columns(rows: Csr, counts: np.ndarray) -> None:
    for column in rows.columns:
        counts[column] += 1


@kernel
def transpose(centers: Csr, slots: np.ndarray, full: np.ndarray, ends: np.ndarray, lists: Csr) -> None:
    """Put each value into its column's row of `full`, or at the end of its list if that slot is 0."""
    for j in range(centers.starts.size - 1):
        for p in range(centers.starts[j], centers.starts[j + 1]):
            column = centers.columns[p]
            if slots[column]:
                full[slots[column], j] = centers.values[p]
            else:
                lists.columns[ends[column]], lists.values[ends[column]] = j, centers.values[p]
                ends[column] += np.uint64(1)
