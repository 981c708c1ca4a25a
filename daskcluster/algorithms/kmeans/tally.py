"""The pass that all k-means methods share: give each row its nearest center, and add up the clusters."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, cast

import numpy as np

from daskcluster.algorithms.kmeans.settings import EmptyPolicy
from daskcluster.algorithms.model import Fit, Model, Step
from daskcluster.engine.blocks import Block, CenterIndex, as_block
from daskcluster.engine.blocks.base import Assignment
from daskcluster.engine.gather import Picked, pick
from daskcluster.engine.geometry import Geometry
from daskcluster.engine.rows import Rows
from daskcluster.kernels.sums import Sums, bins_of, total_of
from daskcluster.wording import counted

if TYPE_CHECKING:
    from daskcluster.engine.blocks.sparse import SparseBlock

_SMALL_CACHE_BYTES = 2**21
_ERROR_ROUNDING, _CENTER_ROUNDING = 1e-10, 2.0**-44  # relative


@contextmanager
def assigned(block: Block, index: CenterIndex, grid: np.ndarray) -> Iterator[Assignment]:
    """The block's rows at their nearest centers. The last round's bounds save most of the work.

    All blocks in a process share the `index`, so that keeping it costs each of them nothing.
    """
    k = index.centers.shape[0]
    assignment = block.cache.pop(k, None) or block.assignment(k, grid)
    block.cache.clear()  # of an assignment to another number of centers
    assignment.follow(index)
    yield assignment
    block.cache[k] = assignment


def tally(block: Block, index: CenterIndex, anchors: np.ndarray, grid: np.ndarray) -> Sums:
    # The sums of a very large model would outweigh the rows, unseen by Dask. The bounds stay in any case.
    keep = 8 * anchors.size * (len(grid) + 3) <= max(block.nbytes / 4, _SMALL_CACHE_BYTES)
    with assigned(block, index, grid) as assignment:
        return assignment.sums(anchors, keep)


def measure(rows: Rows, centers: np.ndarray, anchors: np.ndarray | None = None) -> Sums:
    """One pass, whose `error` is the exact sum of squared distances to `centers`, or to their `anchors`."""
    index = index_for(rows, centers)
    anchors = index.centers if anchors is None or anchors is centers else index_for(rows, anchors).centers
    return rows.map_reduce(tally, index, anchors, rows.grid).for_all_clusters()


def index_for(rows: Rows, centers: np.ndarray) -> CenterIndex:
    """Centers to send to the rows. Those of sparse rows are mostly zeros, which need not travel."""
    return CenterIndex(CenterIndex(centers).compressed if rows.is_sparse else centers)


def centers_of(sums: Sums, previous: np.ndarray, geometry: Geometry) -> np.ndarray:
    """The best center for each cluster, or its `previous` one if it has no rows."""
    return geometry.centers(sums.means(previous), previous)


def error_at(centers: np.ndarray, sums: Sums, anchors: np.ndarray) -> float:
    """The summed clusters' error around other centers than their anchors (the parallel axis theorem)."""
    return _error_around(centers, sums.means(centers), sums, anchors)


def move_centers(
    sums: Sums, previous: np.ndarray, anchors: np.ndarray, geometry: Geometry
) -> tuple[np.ndarray, float]:
    """`centers_of`, and the `error_at` them."""
    means = sums.means(previous)
    centers = geometry.centers(means, previous)
    return centers, _error_around(centers, means, sums, anchors)


def _error_around(centers: np.ndarray, means: np.ndarray, sums: Sums, anchors: np.ndarray) -> float:
    block, own = as_block(means), np.arange(means.shape[0])
    return sums.error + float(
        (sums.weights * (block.squares(centers, own) - block.squares(anchors, own))).sum()
    )


def in_metric(rows: Rows, squares: float) -> float:
    """A sum of squared distances as an inertia. Under cosine, each zero row adds its weight."""
    return rows.geometry.inertia(squares) + rows.survey.zero_rows_weight


def inertia_of(rows: Rows, model: Model) -> float:
    return in_metric(rows, total_of(rows.map_reduce(_bin_errors, model)))


def _bin_errors(block: Block, model: Model) -> np.ndarray:
    squares = block.squares(model.centers, model.predict(block.values))
    return bins_of(block.row_weights * squares * ~model.is_outlier(block.geometry.distances(squares)))


def farthest(rows: Rows, centers: np.ndarray, count: int) -> Block:
    """Up to `count` rows that lie farthest from their centers, and farther than rounding explains."""
    return rows.map_reduce(_pick_farthest, CenterIndex(centers), rows.grid, count).block


def _pick_farthest(block: Block, index: CenterIndex, grid: np.ndarray, count: int) -> Picked:
    with assigned(block, index, grid) as assignment:
        return pick_farthest(block, index.centers, assignment.labels, count)


def pick_farthest(block: Block, centers: np.ndarray, labels: np.ndarray, count: int) -> Picked:
    squares, rounding = block.squares(centers, labels), _square_norms(centers) * 2.0**-98
    return pick(block, np.where(squares > rounding[labels], -squares, 0), count, below=0)


def measure_filled(
    rows: Rows, centers: np.ndarray, empty: EmptyPolicy, means: bool = True
) -> tuple[np.ndarray, Sums]:
    """`measure`, once centers without rows are moved to the farthest rows, or dropped.

    Without `means`, the sums need only give the sizes, weights and error, which for sparse rows is faster.
    """
    one_pass = _measure_figures if rows.is_sparse and not means else measure
    if rows.geometry.unit_length:  # centers that differ by rounding alone must not share out a cluster
        firsts = rows.geometry.first_equal(centers)
        centers = centers if np.array_equal(firsts, np.arange(len(firsts))) else centers[firsts]
    sums = one_pass(rows, centers)
    while len(empties := np.flatnonzero(sums.weights == 0)):
        far_rows = farthest(rows, centers, len(empties)) if empty == "relocate" else None
        if far_rows:
            centers = centers.copy()
            centers[empties[: len(far_rows)]] = far_rows.points()
        else:
            centers = np.delete(centers, empties, axis=0)
        sums = one_pass(rows, centers)
    return centers, sums


def _measure_figures(rows: Rows, centers: np.ndarray) -> Sums:
    return rows.map_reduce(_figures, index_for(rows, centers), rows.grid)


def _figures(block: Block, index: CenterIndex, grid: np.ndarray) -> Sums:
    with assigned(block, index, grid) as assignment:
        return cast("SparseBlock", block).figures(assignment.labels, index, grid)


def as_fit(
    rows: Rows, centers: np.ndarray, sums: Sums, steps: Sequence[Step], n_iter: int, converged: bool
) -> Fit:
    """A fit from centers and their `measure`. The errors of `steps` are sums of squares."""
    steps = [*steps, Step("final", sums.error)]
    errors = _without_rounding([step.error for step in steps], centers, sums.weights)
    history = [Step(step.stage, in_metric(rows, error)) for step, error in zip(steps, errors, strict=True)]
    return Fit(
        Model(centers, rows.metric), history[-1].error, sums.sizes, sums.weights, n_iter, converged, history
    )


def _without_rounding(errors: list[float], centers: np.ndarray, weights: np.ndarray) -> list[float]:
    """Raise each error to the next, if only rounding makes it lower. All but the last come by subtraction."""
    # Far from the origin, the centers' own last digits matter too.
    center_noise = float((weights * _square_norms(centers)).sum()) * _CENTER_ROUNDING**2 if errors[1:] else 0
    smooth = [max(float(error), 0.0) for error in errors]
    for i in reversed(range(len(smooth) - 1)):
        later = smooth[i + 1]
        if 0 < later - smooth[i] <= _ERROR_ROUNDING * later + center_noise**0.5 * later**0.5:
            smooth[i] = later
    return smooth


def _square_norms(centers: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", centers, centers)  # not by BLAS, whose threads would compete with ours


def too_few_rows(found: int, asked: int) -> str:
    rows, clusters = counted(found, "distinct row"), counted(found, "cluster")
    return f"Found only {rows}, so the fit has {clusters}, not {asked:,}."


def labels_of(rows: Rows, centers: np.ndarray) -> np.ndarray:
    """Every row's nearest center, brought to this process; next to free after `measure`."""
    parts = rows.map_reduce(_label, index_for(rows, centers), rows.grid)
    labels = np.empty(rows.n_rows, np.int32)
    for starts, lengths, part in parts:
        for start, run in zip(starts, np.split(part, np.cumsum(lengths)[:-1]), strict=True):
            labels[start : start + len(run)] = run
    return labels


def _label(block: Block, index: CenterIndex, grid: np.ndarray) -> list[tuple[np.ndarray, ...]]:
    with assigned(block, index, grid) as assignment:
        labels = assignment.labels
    block.cache.clear()  # the labels are handed over, not copied
    return [(block.starts, block.lengths, labels)]
