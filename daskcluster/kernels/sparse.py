"""Distances from sparse rows to centers, at a cost that follows the non-zeros of both.

The centers are stored by column, so each non-zero of a row adds to its dot products with all of them. Close
calls are then measured by the very operations of the dense kernel, so both give the same labels.
"""

from typing import NamedTuple

import numpy as np

from daskcluster.kernels.jit import helper, kernel
from daskcluster.kernels.sparse_simd import (
    ROWS_AHEAD,
    expand_squares,
    lowest,
    prefetch_sparse_row,
    row_times_slots,
)

_ROUNDING = 2.0**-50  # of a sum, for each of its terms
_CANCELLATION = 2.0**-16  # an expanded square below this share of its terms is measured directly


class Csr(NamedTuple):
    """Compressed sparse rows, each with rising columns."""

    starts: np.ndarray  # uint64, as the columns are uint32: unsigned indices spare a check
    columns: np.ndarray
    values: np.ndarray
    width: int


class Postings(NamedTuple):
    """Centers by row and by column. A column that many centers use is stored in full, which is faster."""

    by_center: Csr
    by_column: Csr  # of the other columns; its `columns` are centers
    slots: np.ndarray  # per column, its row of `full`; row 0 is all 0
    full: np.ndarray  # its rows are `padded`, like `norms` and the `scores` that kernels work in
    norms: np.ndarray  # squared


@kernel
def square_norms(rows: Csr, out: np.ndarray) -> None:
    for i in range(out.size):
        total = 0.0
        for p in range(rows.starts[i], rows.starts[i + 1]):
            total += rows.values[p] ** 2
        out[i] = total


@kernel
def nearest(
    rows: Csr,
    centers: Postings,
    prices: np.ndarray,
    scores: np.ndarray,
    labels: np.ndarray,
    seconds: np.ndarray,
    tied: np.ndarray,
) -> None:
    """Each row's cheapest center or -1, and the squared distance plus price of the second cheapest.

    Under cosine, rows that are empty or hold only unknown columns tie with every center, and are costly to
    measure. `tied` is working memory for the last few such rows, whose equals take over their results.
    """
    k, longest, n_tied = centers.by_center.starts.size - 1, 0, 0
    for j in range(k):
        longest = max(longest, _length(centers.by_center, j))
    for i in range(labels.size):
        norm = _expanded_squares(rows, i, centers, prices, scores)
        label, best, second = _two_lowest(scores, k)
        doubt = best + _ROUNDING * (longest + _length(rows, i) + 8) * (3 * norm + 2 * abs(best))
        if label >= 0 and second <= doubt:
            for known in tied[:n_tied]:
                if _are_equal(rows, i, known):
                    label, second = labels[known], seconds[known]
                    break
            else:
                tied[n_tied % tied.size], n_tied = i, n_tied + 1
                for j in range(k):
                    if scores[j] <= doubt:
                        scores[j] = _direct_square(rows, i, centers.by_center, j) + prices[j]
                label, _, second = _two_lowest(scores, k)
        labels[i], seconds[i] = label, second


@kernel
def all_squares(rows: Csr, centers: Postings, zeros: np.ndarray, scores: np.ndarray, out: np.ndarray) -> None:
    """The squared distance from each row to every center, to 10 digits or so; 0 only where they are equal."""
    for i in range(out.shape[0]):
        norm = _expanded_squares(rows, i, centers, zeros, scores)
        for j in range(out.shape[1]):
            inexact = scores[j] < _CANCELLATION * (norm + centers.norms[j])
            out[i, j] = _direct_square(rows, i, centers.by_center, j) if inexact else scores[j]


@kernel
def squares_to(
    rows: Csr, centers: Csr, labels: np.ndarray, by_label: np.ndarray, center: np.ndarray, out: np.ndarray
) -> None:
    """The squared distance from each row to the center of its label. `center` is working memory, all 0.

    The center's squares outside the row's columns are its total less those inside. Both sums carry their
    rounding errors along, so that difference is exact enough at any offset.
    """
    held, total, total_error = -1, 0.0, 0.0
    for n, i in enumerate(by_label):
        prefetch_sparse_row(rows, by_label[min(n + ROWS_AHEAD, by_label.size - 1)])
        if labels[i] != held:
            if held >= 0:
                for p in range(centers.starts[held], centers.starts[held + 1]):
                    center[centers.columns[p]] = 0
            held, total, total_error = labels[i], 0.0, 0.0
            for p in range(centers.starts[held], centers.starts[held + 1]):
                center[centers.columns[p]] = centers.values[p]
                total, total_error = _add(total, total_error, centers.values[p] ** 2)
        gaps, inside, inside_error = 0.0, 0.0, 0.0
        for p in range(rows.starts[i], rows.starts[i + 1]):
            value = center[rows.columns[p]]
            gaps += (rows.values[p] - value) ** 2
            inside, inside_error = _add(inside, inside_error, value**2)
        out[i] = gaps + max((total - inside) + (total_error - inside_error), 0.0)


@kernel
def sum_in_limbs(
    rows: Csr,
    factors: np.ndarray,
    weights: np.ndarray,
    by_label: np.ndarray,
    ends: np.ndarray,
    grid: np.ndarray,
    places: np.ndarray,
    sums: Csr,
) -> None:
    """Each cluster's exact sums of `factors` x rows and, in a last column, of `weights` (see `kernels.sums`).

    `by_label` lists the rows, each cluster's up to its entry of `ends`. `grid` is columns x limbs, and
    `sums.values` non-zeros x limbs, all 0. `places` is working memory, all -1. Columns come unsorted.
    """
    count = 0
    for j in range(ends.size):
        first = count
        for n in range(ends[j - 1] if j else 0, ends[j]):
            prefetch_sparse_row(rows, by_label[min(n + ROWS_AHEAD, by_label.size - 1)])
            i = by_label[n]
            end = np.int64(rows.starts[i + 1])
            for p in range(np.int64(rows.starts[i]), end + 1):
                column = np.uint64(rows.columns[p]) if p < end else np.uint64(rows.width)
                rest = rows.values[p] * factors[i] if p < end else weights[i]
                if places[column] < first:
                    places[column], sums.columns[count] = count, column
                    count += 1
                place = np.uint64(places[column])
                for limb in range(grid.shape[1]):
                    part = (rest + grid[column, limb]) - grid[column, limb]
                    sums.values[place, limb] += part
                    rest -= part
        sums.starts[j + 1] = count


@helper
def _add(total: float, error: float, term: float) -> tuple[float, float]:
    """Knuth's two-sum: the new total, and the rounding errors so far."""
    new = total + term
    taken = new - total
    return new, error + ((total - (new - taken)) + (term - taken))


@helper
def _length(rows: Csr, i: int) -> int:
    return int(np.int64(rows.starts[i + 1] - rows.starts[i]))


@helper
def _are_equal(rows: Csr, i: int, other: int) -> bool:
    if _length(rows, i) != _length(rows, other):
        return False
    for n in range(_length(rows, i)):
        p, q = np.int64(rows.starts[i]) + n, np.int64(rows.starts[other]) + n
        if rows.columns[p] != rows.columns[q] or rows.values[p] != rows.values[q]:
            return False
    return True


@helper
def _two_lowest(scores: np.ndarray, k: int) -> tuple[int, float, float]:
    label = lowest(scores, k, np.int64(-1))
    other = lowest(scores, k, label)
    return label, scores[label], scores[other] if other >= 0 else np.inf


@helper
def _expanded_squares(rows: Csr, i: int, centers: Postings, prices: np.ndarray, scores: np.ndarray) -> float:
    """Set `scores` to |x|^2 - 2 x.c + |c|^2 + price for every center. Returns |x|^2."""
    lists, norm = centers.by_column, 0.0
    row_times_slots(rows, i, centers.slots, centers.full, scores)
    for p in range(rows.starts[i], rows.starts[i + 1]):
        column, value = rows.columns[p], rows.values[p]
        norm += value**2
        if lists.values.size:
            for q in range(lists.starts[column], lists.starts[column + 1]):
                scores[lists.columns[q]] += value * lists.values[q]
    expand_squares(norm, centers.norms, prices, scores)
    return norm


@helper
def _direct_square(rows: Csr, i: int, centers: Csr, j: int) -> float:
    """`simd.squared_distance`, in its order of addition: four lanes, and the last columns apart."""
    p, p_end = np.int64(rows.starts[i]), np.int64(rows.starts[i + 1])
    q, q_end = np.int64(centers.starts[j]), np.int64(centers.starts[j + 1])
    a = b = c = d = rest = 0.0
    while p < p_end or q < q_end:
        ours = np.int64(rows.columns[p]) if p < p_end else np.int64(rows.width)
        theirs = np.int64(centers.columns[q]) if q < q_end else np.int64(rows.width)
        column = min(ours, theirs)
        square = (
            (rows.values[p] if ours == column else 0) - (centers.values[q] if theirs == column else 0)
        ) ** 2
        p, q = p + (ours == column), q + (theirs == column)
        lane = column & 3 if column < (rows.width & -4) else 4
        a, b = a + (square if lane == 0 else 0), b + (square if lane == 1 else 0)
        c, d = c + (square if lane == 2 else 0), d + (square if lane == 3 else 0)
        rest += square if lane == 4 else 0
    return ((a + c) + (b + d)) + rest
