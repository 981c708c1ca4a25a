"""Hartigan and Wong's algorithm: move single rows, while a move lowers the error.

Rows that fit `sample_size` are gathered, and moved until no move helps. Of more rows, each round gathers
those nearest a boundary and moves them against the sums of all rows, so every move lowers the true error.
"""

import numpy as np

from daskcluster.algorithms.kmeans.run import Rounds, Run
from daskcluster.algorithms.kmeans.seeding import deal, seed_centers
from daskcluster.algorithms.kmeans.tally import as_fit, centers_of, error_at, labels_of, measure_filled
from daskcluster.algorithms.model import Fit
from daskcluster.engine.blocks import Block
from daskcluster.engine.gather import Picked, pick
from daskcluster.engine.rows import Rows
from daskcluster.kernels.sums import Sums

_TOLERANCE = 1e-5  # on rows that do not fit the sample
_LOCAL_CYCLES = 3  # sweeps over the gathered rows in each round
_BOUNDARY_SHARE = 0.1  # of the rows, at most, are gathered in each round


def hartigan_wong(rows: Rows, run: Run) -> Fit:
    size = run.settings.most_gathered(rows.width)
    if rows.n_rows <= size:
        rounds = _on_all_rows(rows.whole(), run)
    else:
        rounds = _on_boundaries(rows, seed_centers(rows, run), size, run)
    centers, sums = measure_filled(rows, rounds.state["centers"], run.settings.empty)
    return as_fit(rows, centers, sums, rounds.steps, len(rounds.errors), rounds.converged)


def _on_all_rows(block: Block, run: Run) -> Rounds:
    rows = Rows.of(block)
    centers = seed_centers(rows, run)
    labels = deal(block, len(centers), run.seed("partition"))
    dealt = isinstance(run.settings.init, str) and run.settings.init == "random-partition"
    if not (dealt and len(np.unique(labels)) == len(centers) < len(block.distinct(np.arange(len(block))))):
        centers, _ = measure_filled(rows, centers, run.settings.empty)
        labels = labels_of(rows, centers)
    sums = block.sums(labels, centers, rows.grid)
    partition = block.transfers(labels, sums, centers)
    # The live sets are not worth a checkpoint: a resumed fit repeats this, which is bounded by the sample.
    rounds = Rounds(run, "hartigan-wong", run.settings.tolerance(0), resumable=False, centers=centers)
    while rounds.go_on:
        moves = partition.sweep()
        anchors = partition.means.copy()
        sums = rows.map_reduce(_sum_labelled, partition.labels, anchors, rows.grid)
        corrected = partition.renew(sums, anchors)
        centers = centers_of(sums, centers, rows.geometry)
        rounds.record(error_at(centers, sums, anchors), not (moves or corrected), centers=centers)
    return rounds


def _sum_labelled(block: Block, labels: np.ndarray, anchors: np.ndarray, grid: np.ndarray) -> Sums:
    return block.sums(labels[block.starts[0] :][: len(block)], anchors, grid)


def _on_boundaries(rows: Rows, centers: np.ndarray, size: int, run: Run) -> Rounds:
    size = min(size // 2 + 1, max(int(_BOUNDARY_SHARE * rows.n_rows), 2**12))
    probe = rows.gather(min(size, 2**14), run.seed("probe"))
    rounds = Rounds(run, "hartigan-wong", run.settings.tolerance(_TOLERANCE), centers=centers)
    while rounds.go_on:
        centers, sums = measure_filled(rows, rounds.state["centers"], run.settings.empty)
        widest = np.quantile(
            _margins(probe, centers), min(0.8 * size / rows.survey.n_weighted, 1), method="higher"
        )
        boundary = rows.map_reduce(_pick_boundary, centers, size, np.nextafter(widest, np.inf)).block
        labels = boundary.nearest(centers)
        sums = refine(boundary, labels, sums, centers, rows.grid, _LOCAL_CYCLES)
        moved = centers_of(sums, centers, rows.geometry)
        rounds.record(error_at(moved, sums, centers), np.array_equal(moved, centers), centers=moved)
    return rounds


def refine(
    block: Block, labels: np.ndarray, sums: Sums, anchors: np.ndarray, grid: np.ndarray, cycles: int
) -> Sums:
    """The `sums` of all rows after up to `cycles` sweeps over those in `block`, which have `labels`."""
    partition = block.transfers(labels, sums, anchors)
    for _ in range(cycles):
        if not partition.sweep():
            break
    return sums.after_move(*(block.sums(each, anchors, grid) for each in (labels, partition.labels)))


def _margins(block: Block, centers: np.ndarray) -> np.ndarray:
    """How much farther each row's second center is than its first."""
    _, first, second = block.two_nearest(centers)
    return np.sqrt(np.maximum(second, first)) - np.sqrt(first)


def _pick_boundary(block: Block, centers: np.ndarray, size: int, below: float) -> Picked:
    return pick(block, _margins(block, centers), size, below)
