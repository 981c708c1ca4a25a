"""The centers worth trying for a cluster's rows, where centers are many and dimensions few.

A row at distance r from its center is no nearer to one that lies over 2r from that center (Phillips,
"Acceleration of k-means and related clustering algorithms", 2002). Rows are sorted by cluster and by r, so
that a tile of them shares a short list.
"""

from typing import NamedTuple

import numpy as np

from daskcluster.kernels.columns import all_distances, as_columns
from daskcluster.kernels.data import Data, as_data, as_numbers, square_to
from daskcluster.kernels.jit import helper, kernel
from daskcluster.kernels.simd import COLUMN_BLOCK, bits_of, squared_distances
from daskcluster.kernels.tiles import CENTER_BLOCK

_REACH = 2.2  # times r; what is above 2 leaves the row a gap for the next rounds
_ROW_BITS, _RADIUS_BITS = 24, 16  # of a key to sort by
_KEY_ROUNDING = 1.032  # rows of one key differ by less in their squared distances
_PROBES = 32


class Neighbours(NamedTuple):
    """Working memory for the list of one cluster at a time."""

    columns: np.ndarray
    chosen: np.ndarray
    squares: np.ndarray  # from the cluster's center to those chosen

    @classmethod
    def among(cls, centers: np.ndarray) -> "Neighbours":
        size = len(centers) + COLUMN_BLOCK
        return cls(as_columns(centers), np.empty(size, np.int64), np.empty(size))


def lists_pay(data: Data, centers: np.ndarray, rows: np.ndarray, labels: np.ndarray) -> bool:
    """Whether `rows` have few enough neighbours to make up for their sorting."""
    if len(centers) < 512 or len(rows) < 16 * len(centers) or len(labels) > 2**_ROW_BITS:
        return False
    probes = rows[:: len(rows) // _PROBES]
    own, apart = centers[labels[probes]], np.empty((len(probes), len(centers)))
    all_distances(as_data(own), centers, apart)
    points = as_numbers(data.values)[probes] * (data.factors[probes, None] if data.factors.size else 1)
    return bool(np.mean(apart < _REACH * np.linalg.norm(points - own, axis=1, keepdims=True)) < 0.1)


def sort_rows(data: Data, centers: np.ndarray, rows: np.ndarray, labels: np.ndarray) -> None:
    """Put `rows` in the order of their clusters, and each cluster's farthest first."""
    _add_keys(data, centers, rows, labels)
    rows.sort()
    rows &= 2**_ROW_BITS - 1


@kernel
def _add_keys(data: Data, centers: np.ndarray, rows: np.ndarray, labels: np.ndarray) -> None:
    for t in range(rows.size):
        j = np.int64(labels[np.uint64(rows[t])])
        radius = bits_of(square_to(data, rows[t], centers, j)) >> (63 - _RADIUS_BITS)
        rows[t] += (((j + 1) << _RADIUS_BITS) - 1 - radius) << _ROW_BITS


@helper
def list_all(centers: np.ndarray, j: int, neighbours: Neighbours) -> None:
    """Begin cluster j's list, with every center."""
    squared_distances(centers[j], neighbours.columns, neighbours.squares)
    for other in range(len(centers)):
        neighbours.chosen[other] = other


@helper
def cut_list(
    neighbours: Neighbours, length: int, k: int, square: float, beyond: float
) -> tuple[int, float, float]:
    """Cut the list for rows about as far out as `square`, or nearer.

    Returns its length, the squared distance to the nearest center left out, and the gap which that leaves.
    """
    square = square * _KEY_ROUNDING + 1e-300
    chosen, squares, kept = neighbours.chosen, neighbours.squares, np.uint64(0)
    for place in range(length):
        apart = squares[place]
        near = apart <= _REACH**2 * square
        chosen[kept], squares[kept] = chosen[place], apart
        beyond = min(beyond, np.inf if near else apart)
        kept += np.uint64(near)
    for place in range(CENTER_BLOCK - 1):
        chosen[np.int64(kept) + place] = k
    return int(np.int64(kept)), beyond, np.sqrt(beyond) * (1 - 1e-6) - 2 * np.sqrt(square)
