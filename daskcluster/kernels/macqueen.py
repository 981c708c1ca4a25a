"""MacQueen's step: a row joins its nearest center, which moves to the running mean."""

from typing import NamedTuple

import numpy as np

from daskcluster.kernels.columns import as_columns
from daskcluster.kernels.data import Data, read_row, weight_of
from daskcluster.kernels.jit import kernel
from daskcluster.kernels.simd import COLUMN_BLOCK, squared_distances


class Stream(NamedTuple):
    """All that a stream remembers of the rows so far."""

    means: np.ndarray
    weights: np.ndarray
    idle: np.ndarray  # per cluster, the rows since it last took one: its weight has yet to fade by those

    def plain(self) -> "Stream":
        return self

    def centers(self, unit_length: bool) -> np.ndarray:
        """The means, scaled by the kernel's own arithmetic, so that the ends of blocks leave no trace."""
        if not unit_length:
            return self.means
        return self.means * np.array([unit_scale(self.means, j) for j in range(len(self.means))])[:, None]


def absorb(data: Data, stream: Stream, half_life: float) -> Stream:
    """The stream after these rows."""
    columns = as_columns(stream.centers(data.factors.size > 0))
    means, weights, last = stream.means.copy(), stream.weights.copy(), -1 - stream.idle
    point, squares = np.empty(means.shape[1]), np.empty(len(columns) * COLUMN_BLOCK)
    _absorb(data, means, weights, last, -np.log(2) / half_life, columns, point, squares)
    return Stream(means, weights, len(data.values) - 1 - last)


@kernel
def unit_scale(means: np.ndarray, j: int) -> float:
    """What scales a mean to unit length; 0 if it has none."""
    total = 0.0
    for f in range(means.shape[1]):
        total += means[j, f] ** 2
    return 1 / np.sqrt(total) if total > 0 else 0.0


@kernel
def _absorb(
    data: Data,
    means: np.ndarray,
    weights: np.ndarray,
    last: np.ndarray,
    fading: float,
    columns: np.ndarray,
    point: np.ndarray,
    squares: np.ndarray,
) -> None:
    for i in range(data.values.shape[0]):
        weight = weight_of(data, i)
        if weight == 0:
            continue
        read_row(data, i, point)
        j = np.uint64(squared_distances(point, columns, squares))
        if fading:
            weights[j] *= np.exp(fading * (i - last[j]))
        last[j] = i
        weights[j] += weight
        step = weight / weights[j]
        block, lane = j // np.uint64(COLUMN_BLOCK), j % np.uint64(COLUMN_BLOCK)
        for f in range(point.size):
            mean = means[j, f] + (point[f] - means[j, f]) * step
            means[j, f] = columns[block, f, lane] = mean
        if data.factors.size:
            scale = unit_scale(means, np.int64(j))
            for f in range(point.size):
                columns[block, f, lane] *= scale
