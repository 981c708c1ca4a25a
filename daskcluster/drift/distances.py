"""Distances between points and many centers, dense or sparse, in bounded memory."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from daskcluster.engine.blocks import CenterIndex, as_block
from daskcluster.engine.inputs.sparse import columns_in_use
from daskcluster.profiles.matrices import Matrix, is_sparse, lengths, squared_lengths

if TYPE_CHECKING:
    from scipy.sparse import csr_array

MANY_CENTERS = 1024  # from here the engine's search, which is quicker than a product, is worth setting up
_PAIRS_PER_SLAB, _FEWEST_SLAB_ROWS = 1 << 20, 128
_ORIGIN_CENTERS = 256

# Given points: for each center a score, which falls as the distance rises.
Scorer = Callable[[Matrix], np.ndarray]


def closest_centers(points: Matrix, centers: Matrix, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Each point's `count` nearest centers and the distances to them, nearest first."""
    n, k = points.shape[0], centers.shape[0]
    if count == 1 and k > MANY_CENTERS and not is_sparse(points):
        block = as_block(points)
        labels = block.nearest(CenterIndex(centers)).clip(0)
        return labels[:, None], block.distances(centers, labels)[:, None]
    score = _sparse_scorer(centers) if is_sparse(centers) else _dense_scorer(centers)
    found, distances = np.empty((n, count), np.int64), np.empty((n, count))
    step = max(_PAIRS_PER_SLAB // k, _FEWEST_SLAB_ROWS)
    for start in range(0, n, step):
        rows = slice(start, start + step)
        scores = score(slab := points[rows])
        for rank in range(count):
            found[rows, rank] = best = scores.argmax(axis=1)
            chosen = np.arange(len(best)), best
            if is_sparse(centers):  # whose differences from the points would not be sparse
                distances[rows, rank] = np.sqrt(np.maximum(squared_lengths(slab) - 2 * scores[chosen], 0))
            else:
                distances[rows, rank] = lengths(slab - centers[best])
            scores[chosen] = -np.inf
    return found, distances


def _dense_scorer(centers: np.ndarray) -> Scorer:
    # The dot-product form of the distance is accurate only near the origin.
    origin = np.median(centers[:: len(centers) // _ORIGIN_CENTERS + 1], axis=0)
    offsets = centers - origin
    half_squares = squared_lengths(offsets) / 2
    return lambda points: (points - origin) @ offsets.T - half_squares


def _sparse_scorer(centers: "csr_array") -> Scorer:
    used = columns_in_use(centers)
    table, half_squares = centers[:, used].T.toarray(order="C"), squared_lengths(centers) / 2
    return lambda points: points[:, used] @ table - half_squares
