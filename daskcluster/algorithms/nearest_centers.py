"""Each row's n nearest centers, exactly, without the whole matrix of distances.

A matrix product ranks the centers, a slab of rows at a time. All that its rounding could have kept from the
first n are then measured one by one, as `predict` measures them.
"""

from collections.abc import Sequence

import numpy as np

from daskcluster.algorithms.model import Model
from daskcluster.engine.blocks import Block, CenterIndex, as_block
from daskcluster.engine.survey import survey_block

_SLAB_VALUES = 2**21  # of rows x centers
_FEWEST_SLAB_ROWS = 16  # with fewer, reading the centers takes longer than the product


def nearest_centers(
    model: Model, n: int, values: np.ndarray, start: int, names: Sequence[str] | None
) -> np.ndarray:
    """Per row, n distances and then their n labels, nearest first. Ties go to the lower label."""
    n_rows, centers = values.shape[0], model.centers
    out = np.empty((n_rows, 2 * n))
    if n == 1:
        labels = model.predict(values, start, names)
        out[:, 0], out[:, 1] = model.distances(values, labels), labels
    elif n_rows and not isinstance(values, np.ndarray):
        _rank_sparse(model, values, model.predict(values, start, names), out)
    elif n_rows:
        survey_block(as_block(values, start=start)).check_values(names)
        origin = centers.mean(axis=0, keepdims=True)  # far from it, the product would lose more digits
        offsets, step = centers - origin, max(_SLAB_VALUES // max(centers.shape), _FEWEST_SLAB_ROWS)
        for first in range(0, n_rows, step):
            slab = as_block(values[first : first + step], None, model.geometry)
            out[first : first + step] = _measure(slab, centers, _candidates(slab, origin, offsets, n), n)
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


def _candidates(slab: Block, origin: np.ndarray, offsets: np.ndarray, n: int) -> np.ndarray:
    """Rows x at least n centers, by rising label. `offsets` lead from `origin` to the centers."""
    lengths = np.einsum("ij,ij->i", offsets, offsets)
    scores = slab.values @ offsets.T
    scores *= -2 * slab.factors[:, None] if slab.factors.size else -2
    scores += lengths + 2 * offsets @ origin[0]  # the squared distances, less a constant per row
    radii, longest = np.sqrt(slab.squares(origin, np.zeros(len(slab), np.int32))), np.sqrt(lengths.max())
    reach = (radii + longest) ** 2 + 4 * np.linalg.norm(origin) * longest
    rounding = 4 * (slab.n_features + 4) * np.finfo(np.float64).eps * reach
    best = np.argpartition(scores, n - 1, axis=1)[:, :n]
    close = scores <= (np.take_along_axis(scores, best, 1).max(axis=1) + rounding)[:, None]
    close[slab.zero_rows] = False
    if (count := int(close.sum(axis=1).max())) > n:
        best = np.argpartition(scores, count - 1, axis=1)[:, :count]
    best[slab.zero_rows] = np.arange(best.shape[1])  # they are equally far from every center
    return np.sort(best, axis=1).astype(np.int32)


def _measure(slab: Block, centers: np.ndarray, labels: np.ndarray, n: int) -> np.ndarray:
    squares = np.column_stack([slab.squares(centers, np.ascontiguousarray(each)) for each in labels.T])
    squares[slab.zero_rows] = 2  # as between directions at a right angle
    order = np.argsort(squares, axis=1, kind="stable")[:, :n]
    distances = slab.geometry.distances(np.take_along_axis(squares, order, 1))
    return np.hstack([distances, np.take_along_axis(labels, order, 1)])
