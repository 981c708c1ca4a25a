"""Random swaps, on a few rows or on a weighted summary of many rows that have few features."""

from functools import partial
from operator import itemgetter

import numpy as np

from daskcluster.algorithms.kmeans.coreset import assign_on_threads
from daskcluster.algorithms.kmeans.effort import round_work
from daskcluster.algorithms.kmeans.hartigan_wong import refine
from daskcluster.algorithms.kmeans.run import Run
from daskcluster.algorithms.kmeans.seeding import quick_seeds
from daskcluster.algorithms.kmeans.tally import centers_of
from daskcluster.engine.blocks import Block, as_block
from daskcluster.engine.blocks.dense import DenseBlock
from daskcluster.engine.rows import Rows
from daskcluster.engine.threads import in_parallel
from daskcluster.kernels.swaps import Points, settle, try_swaps
from daskcluster.kernels.thinning import add_rows

# docs/algorithms.md says what each of these trades.
_FEW_FEATURES, _FEW_CENTERS = 6, 32
_CELLS_PER_CENTER, _FEWEST_CELLS = 48, 768
_HEAVY_CELL, _SPLITS = 0.05, 4  # a cell with this share of the cells' error gets so many more seeds
_CHAINS, _TRIALS = 4, 90  # of each chain
# The same on few rows, where all chains start from the search's result.
_ROW_CHAINS, _MOST_ROW_TRIALS = 2, 160
# For swaps on the rows themselves. Work is rows x features x clusters.
_MOST_ROWS, _WORK_BUDGET = 2**14, 2**23
_TRIAL_ROUNDS, _JUDGING_ROUNDS, _LAST_SWEEPS = 30, 2, 20


def suits_summary(rows: Rows, k: int) -> bool:
    """In few dimensions a thousand cells show all that matters to a few clusters."""
    return not rows.is_sparse and rows.n_features <= _FEW_FEATURES and 1 < k <= _FEW_CENTERS


def search_by_swaps(sample: Block, start: np.ndarray | None, run: Run) -> np.ndarray:
    """The best of a few chains of swaps on a summary of the sample, judged on the sample itself."""
    k, random = run.settings.n_clusters if start is None else len(start), run.random("swaps")
    n_cells = max(_CELLS_PER_CENTER * k, _FEWEST_CELLS)
    cells = _summary(sample, n_cells, k, random) if len(sample) > 2 * n_cells else sample
    starts = [
        np.resize(quick_seeds(cells, k, random), (k, sample.n_features)) if start is None else start
        for _ in range(_CHAINS)
    ]
    found = _chains(cells, starts, _TRIALS, run)
    if cells is sample:
        return _finished(sample, found[0])
    judge = partial(_settled, Points.of(sample.points(), sample.row_weights, k))
    _, best = min(in_parallel(judge, found if start is None else [start, *found]), key=itemgetter(0))
    return _in_geometry(sample, best)


def swap_few_rows(block: Block, centers: np.ndarray, run: Run) -> np.ndarray:
    """Centers as good or better, by as many swaps as take next to no time."""
    k = len(centers)
    n_trials = _WORK_BUDGET // round_work(len(block), block.n_features, k)
    if not n_trials or len(block) > _MOST_ROWS or block.n_stored is not None:
        return centers
    swapped = _chains(block, [centers] * _ROW_CHAINS, min(n_trials, _MOST_ROW_TRIALS), run)[0]
    return min(_finished(block, swapped), centers, key=block.error)


def _summary(sample: Block, n_cells: int, k: int, random: np.random.Generator) -> Block:
    """The weighted means of the rows around seeds. Half of those are drawn by error, for far rows' sake."""
    assert isinstance(sample, DenseBlock)
    seeds = sample.points(random.choice(len(sample), n_cells // 2, replace=False))
    labels, squares = assign_on_threads(sample, seeds)

    def with_more(rows: np.ndarray, block: Block, count: int) -> np.ndarray:
        if not (odds := np.cumsum(squares[rows] * block.row_weights))[-1]:
            return seeds
        new = block.points(np.unique(np.searchsorted(odds, (np.arange(count) + 0.5) / count * odds[-1])))
        new_labels, new_squares = assign_on_threads(block, new)
        nearer = np.flatnonzero(new_squares < squares[rows])
        labels[rows[nearer]], squares[rows[nearer]] = len(seeds) + new_labels[nearer], new_squares[nearer]
        return np.vstack([seeds, new])

    for _ in range(2 * k):  # the farthest rows would hide all others from a single draw
        errors = np.bincount(labels, squares * sample.row_weights)
        if not (heavy := errors > _HEAVY_CELL * errors.sum()).any():
            break
        rows = np.flatnonzero(heavy[labels])
        block = as_block(sample.take(rows), sample.row_weights[rows], sample.geometry)
        seeds = with_more(rows, block, _SPLITS * int(heavy.sum()))
    seeds = with_more(np.arange(len(sample)), sample, n_cells // 2)
    totals = np.zeros((len(seeds), sample.n_features + 2))
    add_rows(sample.data, labels, seeds, totals)
    used = totals[:, -1] > 0
    return as_block(seeds[used] + totals[used, :-2] / totals[used, -1:], totals[used, -1])


def _chains(block: Block, starts: list[np.ndarray], n_trials: int, run: Run) -> list[np.ndarray]:
    """The distinct centers to which swaps lead from each start, the best first."""
    k = len(starts[0])
    points = Points.of(block.points(), block.row_weights, k)
    n_trials = 0 if run.deadline.passed else min(n_trials, 2 * k * (k - 1))
    draws = run.random("trials").random((len(starts), n_trials, 3))

    def follow(i: int) -> tuple[float, np.ndarray]:
        best = np.array(starts[i], np.float64, order="C")
        return try_swaps(points.twin(), best, best.copy(), draws[i], _TRIAL_ROUNDS), best

    found = sorted(in_parallel(follow, range(len(starts))), key=itemgetter(0))
    run.monitor.report("search", n_trials)
    return [centers for error, centers in found if centers is found[0][1] or error > found[0][0] * (1 + 1e-9)]


def _settled(points: Points, centers: np.ndarray) -> tuple[float, np.ndarray]:
    centers = np.array(centers, np.float64, order="C")
    return settle(points.twin(), centers, _JUDGING_ROUNDS, np.inf), centers


def _finished(block: Block, centers: np.ndarray) -> np.ndarray:
    """Exact means from which no single move gains, in the block's own metric."""
    centers, grid = _in_geometry(block, centers), Rows.of(block).grid
    labels = block.nearest(centers)
    sums = refine(block, labels, block.sums(labels, centers, grid), centers, grid, _LAST_SWEEPS)
    return centers_of(sums, centers, block.geometry)


def _in_geometry(block: Block, means: np.ndarray) -> np.ndarray:
    return block.geometry.centers(means, block.points(np.zeros(len(means), np.int64)))
