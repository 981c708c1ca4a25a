"""The pass that all k-means methods share: give each row its nearest center, and add up the clusters."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from daskcluster.algorithms.model import Fit, Model, Step
from daskcluster.engine.block import Block
from daskcluster.engine.gather import Picked, pick
from daskcluster.engine.rows import Rows
from daskcluster.kernels.lloyd import Assignment
from daskcluster.kernels.nearest import distances_to
from daskcluster.kernels.sums import Sums, bins_of, total_of
from daskcluster.wording import counted

_SMALL_CACHE_BYTES = 2**21


@contextmanager
def assigned(
    block: Block, centers: np.ndarray, anchors: np.ndarray, grid: np.ndarray
) -> Iterator[Assignment]:
    """The block's rows at their nearest centers. The last round's bounds save most of the work."""
    assignment = block.cache.pop(Assignment, None)
    if assignment is None or assignment.n_clusters != len(centers):
        assignment = Assignment(block.data, anchors, grid)
    assignment.follow(centers, anchors)
    yield assignment
    # The sums and centers of a very large model would outweigh the rows, unseen by Dask.
    if centers.nbytes * (len(grid) + 3) <= max(block.values.nbytes / 4, _SMALL_CACHE_BYTES):
        block.cache[Assignment] = assignment


def tally(block: Block, centers: np.ndarray, anchors: np.ndarray, grid: np.ndarray) -> Sums:
    with assigned(block, centers, anchors, grid) as assignment:
        return assignment.sums


def measure(rows: Rows, centers: np.ndarray) -> Sums:
    """One pass, whose `error` is the exact sum of squared distances to `centers`."""
    return rows.map_reduce(tally, centers, centers, rows.grid)


def centers_of(sums: Sums, previous: np.ndarray, cosine: bool) -> np.ndarray:
    """The best center for each cluster: its mean, scaled to unit length under cosine."""
    means = sums.means(previous)
    return unit_rows(means, previous) if cosine else means


def unit_rows(vectors: np.ndarray, previous: np.ndarray) -> np.ndarray:
    """Vectors at unit length. `previous` stands where they have no direction."""
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    lengths[np.abs(lengths - 1) < 2.0**-50] = 1  # so that scaling twice changes nothing
    return np.divide(vectors, lengths, out=previous.copy(), where=lengths > 0)


def error_at(centers: np.ndarray, sums: Sums, anchors: np.ndarray) -> float:
    """The summed clusters' error around other centers than their anchors (the parallel axis theorem)."""
    means = sums.means(centers)
    change = np.square(means - centers).sum(axis=1) - np.square(means - anchors).sum(axis=1)
    return sums.error + float((sums.weights * change).sum())


def in_metric(rows: Rows, squares: float) -> float:
    """A sum of squared distances as an inertia. Between unit vectors, 1 - cosine is half the square."""
    return squares / 2 + rows.survey.zero_rows_weight if rows.cosine else squares


def inertia_of(rows: Rows, model: Model) -> float:
    return in_metric(rows, total_of(rows.map_reduce(_bin_errors, model)))


def _bin_errors(block: Block, model: Model) -> np.ndarray:
    return bins_of(block.row_weights * distances_to(block.data, model.centers, model.predict(block.values)))


def farthest(rows: Rows, centers: np.ndarray, count: int) -> Block:
    """Up to `count` rows that lie farthest from their centers, and farther than rounding explains."""
    return rows.map_reduce(_pick_farthest, centers, rows.grid, count).block


def _pick_farthest(block: Block, centers: np.ndarray, grid: np.ndarray, count: int) -> Picked:
    with assigned(block, centers, centers, grid) as assignment:
        squares = distances_to(block.data, centers, assignment.labels)
        rounding = np.square(2.0**-49 * centers).sum(axis=1)[assignment.labels]
    return pick(block, np.where(squares > rounding, -squares, 0), count, below=0)


def measure_filled(rows: Rows, centers: np.ndarray, empty: str) -> tuple[np.ndarray, Sums]:
    """`measure`, once centers without rows are moved to the farthest rows, or dropped."""
    if rows.cosine:  # rows of one direction differ in their last digit, which earns them no clusters apart
        _, firsts, alike = np.unique(centers.round(13) + 0.0, axis=0, return_index=True, return_inverse=True)
        centers = centers[firsts[alike]]
    sums = measure(rows, centers)
    while len(vacant := np.flatnonzero(sums.weights == 0)):
        homes = farthest(rows, centers, len(vacant)) if empty == "relocate" else None
        if homes:
            centers = centers.copy()
            centers[vacant[: len(homes)]] = homes.points(slice(None))
        else:
            centers = np.delete(centers, vacant, axis=0)
        sums = measure(rows, centers)
    return centers, sums


def as_fit(
    rows: Rows, centers: np.ndarray, sums: Sums, steps: Sequence[Step], n_iter: int, converged: bool
) -> Fit:
    """A fit from centers and their `measure`. The errors of `steps` are sums of squares."""
    steps = [*steps, Step("final", sums.error)]
    # The steps' errors come by subtraction, so late ones can fall short of the exact last one by rounding.
    errors = np.maximum.accumulate([step.error for step in reversed(steps)])[::-1]
    history = [
        Step(step.stage, in_metric(rows, float(error))) for step, error in zip(steps, errors, strict=True)
    ]
    return Fit(
        Model(centers, rows.metric), history[-1].error, sums.sizes, sums.weights, n_iter, converged, history
    )


def too_few_rows(found: int, asked: int) -> str:
    rows, clusters = counted(found, "distinct row"), counted(found, "cluster")
    return f"Found only {rows}, so the fit has {clusters}, not {asked:,}."


def labels_of(rows: Rows, centers: np.ndarray) -> np.ndarray:
    """Every row's nearest center, brought to this process; next to free after `measure`."""
    parts, labels = rows.map_reduce(_label, centers, rows.grid), np.empty(rows.n_rows, np.int32)
    for starts, lengths, part in parts:
        for start, run in zip(starts, np.split(part, np.cumsum(lengths)[:-1]), strict=True):
            labels[start : start + len(run)] = run
    return labels


def _label(block: Block, centers: np.ndarray, grid: np.ndarray) -> list[tuple[np.ndarray, ...]]:
    with assigned(block, centers, centers, grid) as assignment:
        labels = assignment.labels
    block.cache.pop(Assignment, None)  # the labels are handed over, not copied
    return [(block.starts, block.lengths, labels)]
