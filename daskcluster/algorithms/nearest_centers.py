"""Each row's n nearest centers, exactly, without the whole matrix of distances.

Dense rows pass through a sieve of rounded centers, and what remains is measured as `predict` measures it.
"""

from collections.abc import Sequence

import numpy as np

from daskcluster.algorithms.model import Model
from daskcluster.engine.blocks import CenterIndex, as_block
from daskcluster.engine.blocks.dense import DenseBlock
from daskcluster.engine.survey import survey_block
from daskcluster.kernels.sieve import Sieve, sieve_if_faster

_SLAB_VALUES = 2**21  # of rows x centers
_SLAB_ROWS = 2**14


def nearest_centers(
    model: Model, n: int, values: np.ndarray, start: int, names: Sequence[str] | None
) -> np.ndarray:
    """Per row, n distances and then their n labels, nearest first. Ties go to the lower label."""
    n_rows = values.shape[0]
    out = np.empty((n_rows, 2 * n))
    if n == 1:
        labels = model.predict(values, start, names)
        out[:, 0], out[:, 1] = model.distances(values, labels), labels
    elif n_rows and not isinstance(values, np.ndarray):
        _rank_sparse(model, values, model.predict(values, start, names), out)
    elif n_rows:
        survey_block(as_block(values, start=start)).check_values(names)
        _rank_dense(model, values, out)
    return out


def _rank_sparse(model: Model, values: np.ndarray, labels: np.ndarray, out: np.ndarray) -> None:
    """For sparse rows, whose distances to all centers cost no more than a product would."""
    centers, step = CenterIndex(model.centers).compressed, max(_SLAB_VALUES // model.n_clusters, 1)
    for first in range(0, len(out), step):
        rows = slice(first, first + step)
        distances = as_block(values[rows], None, model.geometry).all_distances(centers)
        # Where rounding alone parts two centers, the first is that of `predict`.
        distances[np.arange(len(distances)), labels[rows]] = distances.min(axis=1)
        is_other = np.arange(model.n_clusters) != labels[rows, None]
        order = np.lexsort((is_other, distances))[:, : out.shape[1] // 2]
        out[rows] = np.hstack([np.take_along_axis(distances, order, 1), order])


def _rank_dense(model: Model, values: np.ndarray, out: np.ndarray) -> None:
    block, n, rows = as_block(values, None, model.geometry), out.shape[1] // 2, np.arange(len(out))
    assert isinstance(block, DenseBlock)
    sieve = sieve_if_faster(lambda: model.index.sieve, block.data, rows, model.n_clusters, n, fewest_rows=1)
    sieve = sieve or Sieve.of(model.centers, in_bytes=False)
    for some in np.array_split(rows, len(rows) // _SLAB_ROWS + 1):
        labels, squares = sieve.nearest(block.data, some, n)
        squares[np.isin(some, block.zero_rows)] = 2  # as between directions at a right angle
        order = np.lexsort((labels, squares))
        out[some, :n] = block.geometry.distances(np.take_along_axis(squares, order, 1))
        out[some, n:] = np.take_along_axis(labels, order, 1)
