"""A small stand-in for all the rows: k-means centers, with their clusters' figures."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from daskcluster.algorithms.kmeans.lloyd import lloyd
from daskcluster.algorithms.kmeans.run import Run
from daskcluster.algorithms.kmeans.seeding import gather_coreset, quick_seeds
from daskcluster.algorithms.kmeans.tally import error_at, in_metric, measure
from daskcluster.engine.rows import Rows

_ROWS_PER_LEAF, _FEWEST_ROWS = 100, 2**14  # with fewer, the sample's noise shows in the leaves' shapes
_ROUGH_CENTERS = 64
_ROUNDS = 8  # leaves need only be small, which the first rounds achieve


class Leaves(NamedTuple):
    """The leaves of a tree, with the figures needed to measure any union of them."""

    centers: np.ndarray  # a row's leaf is that of the nearest one; sparse if the rows are, like `means`
    sizes: np.ndarray
    weights: np.ndarray
    means: np.ndarray
    inertia: np.ndarray  # one number: of all rows around their leaves' means
    # Where each row is a leaf, equal rows all find the first of them nearest. For the later ones, this holds
    # their positions (row 0) and their own leaves (row 1).
    twins: np.ndarray


def summarize(rows: Rows, size: int, run: Run) -> Leaves:
    """At most `size` leaves, in at most three passes. Rows that are no more than that are the leaves."""
    run.monitor.report("summary")
    if rows.n_rows > size:
        find = partial(_leaves, rows, size, run)
        centers = find() if rows.is_sparse else run.remember("leaves", find)  # checkpoints hold dense arrays
    if rows.n_rows <= size or rows.survey.n_weighted <= size:
        return _of_themselves(rows, size)
    run.monitor.report("summary", 1)
    sums = measure(rows, centers)
    means = sums.means(centers)
    inertia = in_metric(rows, max(error_at(means, sums, centers), 0))
    return Leaves(centers, sums.sizes, sums.weights, means, np.array(inertia), np.empty((2, 0), np.int64))


def _of_themselves(rows: Rows, size: int) -> Leaves:
    leaves = rows.first(size)
    block = leaves.block
    centers, sizes = block.scaled(), np.ones(len(block), np.int64)
    firsts = block.nearest(centers)
    if len(block) < rows.n_rows:  # rows of no weight are no leaves, but count in the sizes
        sizes += measure(rows, centers).sizes - np.bincount(firsts, minlength=len(block))
    later = np.flatnonzero(firsts != np.arange(len(block)))
    twins = np.array([leaves.positions[later], later])
    return Leaves(centers, sizes, np.array(block.row_weights), centers, np.array(in_metric(rows, 0.0)), twins)


def _leaves(rows: Rows, size: int, run: Run) -> np.ndarray:
    n_gathered = max(min(_ROWS_PER_LEAF * size, run.settings.most_gathered(rows.width)), _FEWEST_ROWS)
    sample = gather_coreset(rows, n_gathered, _ROUGH_CENTERS, run)
    if sample.n_stored is not None:
        from daskcluster.algorithms.kmeans.sparse_search import sparse_search

        centers = sparse_search(sample, size, None, run, _ROUNDS).sparse_centers()
        return centers[np.unique(sample.nearest(centers)[sample.row_weights > 0])]
    seeds = quick_seeds(sample, size, run.random("leaves"))
    return lloyd(Rows.of(sample), seeds, Run(replace(run.settings, max_iter=_ROUNDS))).model.centers
