"""Exact distances from one row to many centers at a time, for `transform` and greedy k-means++."""

import numpy as np

from daskcluster.kernels.data import Data, read_row, weight_of
from daskcluster.kernels.jit import kernel
from daskcluster.kernels.simd import COLUMN_BLOCK, squared_distances


def as_columns(centers: np.ndarray) -> np.ndarray:
    """Centers as blocks x features x COLUMN_BLOCK, padded with centers at infinity."""
    k, d = centers.shape
    padded = np.full((k + -k % COLUMN_BLOCK, d), np.inf)
    padded[:k] = centers
    return padded.reshape(-1, COLUMN_BLOCK, d).transpose(0, 2, 1).copy()


def all_distances(data: Data, centers: np.ndarray, out: np.ndarray) -> None:
    """Fill `out` with the distance from every row to every center."""
    columns = as_columns(centers)
    _all_distances(data, columns, np.empty(centers.shape[1]), np.empty(len(columns) * COLUMN_BLOCK), out)


@kernel
def _all_distances(
    data: Data, columns: np.ndarray, point: np.ndarray, squares: np.ndarray, out: np.ndarray
) -> None:
    for i in range(out.shape[0]):
        read_row(data, i, point)
        squared_distances(point, columns, squares)
        for j in range(out.shape[1]):
            out[i, j] = np.sqrt(squares[j])


@kernel
def try_candidates(
    data: Data,
    columns: np.ndarray,
    distances: np.ndarray,
    point: np.ndarray,
    trials: np.ndarray,
    errors: np.ndarray,
) -> None:
    """For each candidate center: the rows' squared distances if it joined the seeds, and the error then."""
    for i in range(distances.size):
        read_row(data, i, point)
        squared_distances(point, columns, trials[i])
        weight, distance = weight_of(data, i), distances[i]
        for c in range(COLUMN_BLOCK):
            trials[i, c] = trials[i, c] if trials[i, c] < distance else distance
            errors[c] += weight * trials[i, c]
