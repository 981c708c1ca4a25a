"""The step of the default fit's search: each cluster's totals over a batch of rows."""

import numpy as np

from daskcluster.kernels.data import Data, factor_of, square_to, value_of, weight_of
from daskcluster.kernels.jit import kernel
from daskcluster.kernels.nearest import Tile, search_next
from daskcluster.kernels.panel import Panel
from daskcluster.kernels.tiles import TILE

# The columns of a cluster's totals, after its weighted sums of the features.
WEIGHT, UTILITY, ERROR = -3, -2, -1


@kernel
def sum_batch(
    data: Data, rows: np.ndarray, panel: Panel, tile: Tile, halves: np.ndarray, totals: np.ndarray
) -> None:
    """Add `rows` to `totals`, which has two rows per cluster: one for each of its halves.

    UTILITY is the rise in error if the center were removed. If `halves` is empty, every row goes to its
    cluster's first half.
    """
    d, unscale = data.values.shape[1], 1 / panel.scale**2
    for first in range(0, rows.size, TILE):
        count = search_next(data, panel, panel.everyone, tile, rows[first:], TILE)
        for t in range(count):  # apart from the loop below, whose stores would wait for these results
            i, half = tile.rows[t], 2 * np.int64(tile.labels[t])
            if halves.size:
                half += square_to(data, i, halves, half + 1) < square_to(data, i, halves, half)
            tile.labels[t] = half
        for t in range(count):
            row, to = np.uint64(tile.rows[t]), np.uint64(tile.labels[t])
            weight = weight_of(data, row)
            factor = weight * factor_of(data, row)
            for f in range(d):
                totals[to, f] += factor * value_of(data.values, row, f)
            totals[to, WEIGHT] += weight
            totals[to, UTILITY] += weight * unscale * (tile.lowest[1, t] - tile.lowest[0, t])
            totals[to, ERROR] += weight * (unscale * tile.lowest[0, t] - panel.prices[tile.labels[t] // 2])
