"""Small stand-ins for all the rows: a weighted sample, and k-means centers with their clusters' figures."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from daskcluster.algorithms.coreset import Importance, assign, draw_important
from daskcluster.algorithms.lloyd import lloyd
from daskcluster.algorithms.monitor import SILENT
from daskcluster.algorithms.run import Run
from daskcluster.algorithms.tally import error_at, in_metric, measure
from daskcluster.engine.block import Block
from daskcluster.engine.rows import Rows
from daskcluster.kernels.nearest import as_panel, nearest

_ROWS_PER_LEAF = 24
_ROUGH_CENTERS = 64
_ROUNDS = 4  # leaves need only be small, which the first rounds achieve


class Summary(NamedTuple):
    """The leaves of a tree, with all that it takes to measure any union of them."""

    centers: np.ndarray  # a row's leaf is that of the nearest one
    sizes: np.ndarray
    weights: np.ndarray
    means: np.ndarray
    inertia: np.ndarray  # one number: of all rows around their leaves' means
    # Equal rows that are leaves themselves have one nearest center. These are the positions of all but the
    # first of them, above their own leaves.
    twins: np.ndarray


def summarize(rows: Rows, size: int, run: Run) -> Summary:
    """At most `size` leaves, in at most three passes. Rows that are no more than that are the leaves."""
    run.monitor.report("summary")
    if rows.n_rows > size:
        n_gathered = max(min(_ROWS_PER_LEAF * size, run.settings.most_gathered(rows.n_features)), 2**15)
        centers = run.remember(
            "leaves", lambda: _leaves(coreset(rows, n_gathered, _ROUGH_CENTERS, run), size, run)
        )
    if rows.n_rows <= size or rows.survey.n_weighted <= size:
        return _of_themselves(rows, size)
    run.monitor.report("summary", 1)
    sums = measure(rows, centers)
    means = sums.means(centers)
    inertia = in_metric(rows, max(error_at(means, sums, centers), 0))
    return Summary(centers, sums.sizes, sums.weights, means, np.array(inertia), np.empty((2, 0), np.int64))


def _of_themselves(rows: Rows, size: int) -> Summary:
    leaves = rows.first(size)
    block = leaves.block
    centers, sizes = block.points(slice(None)), np.ones(len(block), np.int64)
    firsts = nearest(block.data, as_panel(centers))
    if len(block) < rows.n_rows:  # rows of no weight are no leaves, but count in the sizes
        sizes += measure(rows, centers).sizes - np.bincount(firsts, minlength=len(block))
    later = np.flatnonzero(firsts != np.arange(len(block)))
    twins = np.array([leaves.positions[later], later])
    return Summary(
        centers, sizes, np.array(block.row_weights), centers, np.array(in_metric(rows, 0.0)), twins
    )


def _leaves(sample: Block, size: int, run: Run) -> np.ndarray:
    seeds = spread_seeds(sample, size, run.random("leaves"))
    brief = Run(replace(run.settings, max_iter=_ROUNDS), SILENT)
    return lloyd(Rows.of(sample), seeds, brief).model.centers


def coreset(rows: Rows, size: int, n_rough: int, run: Run) -> Block:
    """All rows if they fit `size`, else a sample that holds even a tiny far group, in two passes."""
    sample = rows.gather(size, run.seed("sample"))
    if rows.survey.n_weighted <= size:
        return sample
    rough = spread_seeds(sample.part(0, max(size // 8, n_rough)), n_rough, run.random("rough seeds"))
    importance = Importance.estimate(sample, *assign(sample, rough), len(rough))
    return rows.map_reduce(draw_important, rough, importance, size, run.seed("coreset")).block or sample


def spread_seeds(
    sample: Block, count: int, random: np.random.Generator, seeds: np.ndarray | None = None
) -> np.ndarray:
    """`seeds` and more, drawn as by k-means++ but in growing batches, so that thousands take a moment."""
    if seeds is None:
        seeds, squares = np.empty((0, sample.values.shape[1])), np.full(len(sample), np.inf)
    else:
        _, squares = assign(sample, seeds)
    stakes = sample.row_weights * (squares if len(seeds) else 1)
    while len(seeds) < count and len(wanted := np.flatnonzero(stakes)):
        batch = min(len(seeds) // 2 + 1, count - len(seeds), len(wanted))
        with np.errstate(over="ignore"):
            keys = random.exponential(size=len(wanted)) / stakes[wanted]
        new = np.unique(sample.points(wanted[np.argpartition(keys, batch - 1)[:batch]]), axis=0)
        seeds, squares = np.concatenate([seeds, new]), np.minimum(squares, assign(sample, new)[1])
        stakes = squares * sample.row_weights
    return seeds
