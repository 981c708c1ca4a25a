"""The search for good centers on sparse rows: sweeps of Hartigan's moves.

Where rows share few columns, each is nearest to the center that it is part of, so Lloyd's rounds stall at
once. Hartigan's rule judges a row's cluster without it, and goes on.
"""

from typing import NamedTuple

import numpy as np

from daskcluster.algorithms.kmeans.run import Run
from daskcluster.algorithms.kmeans.seeding import seed_rows
from daskcluster.engine.blocks import Block, as_block
from daskcluster.engine.blocks.sparse import SparseBlock
from daskcluster.engine.blocks.sparse_transfers import Shuffled, between_squares
from daskcluster.engine.survey import survey_block

# docs/algorithms.md says what each of these trades. Work is counted in stored values x clusters.
_FREE_WORK, _MOST_STARTS = 2**22, 8  # small problems get several starts, each swept to a fine tolerance
_TOLERANCE, _FINE_TOLERANCE = 0.03, 1e-3  # a sweep's gain, as a share of all that the clusters explain
# And as a share of the error. Seeds explain most of it at once, and the rest comes slowly.
_ERROR_TOLERANCE, _SEEDED_ERROR_TOLERANCE = 2e-3, 1e-4
_MOST_SWEEPS = 50
_SEEDED_STARTS, _FEW_CENTERS = 4, 64  # among so few, one badly placed seed costs a percent of the error
# Without seeds: half as many clusters again compete for a few sweeps, from a random partition of some rows.
_MOST_SPARE_CLUSTERS, _TRIAL_SWEEPS, _DEALT_SHARE = 32, 2, 1 / 8
_PROBES, _ROWS_PER_CENTER = 64, 4  # to tell whether rows have close neighbours
_SEEDING_ROWS_PER_CENTER = 32
_CLOSE = 0.4  # of the mean squared distance. An empty row lies at 0.5 from rows of unit length.


class Partition(NamedTuple):
    rows: SparseBlock
    labels: np.ndarray
    k: int
    may_repeat: bool  # whether a cluster may consist of equal rows, whose mean must then be exact

    def sparse_centers(self) -> np.ndarray:
        """Those of the clusters that have rows."""
        grid = survey_block(self.rows).grid(len(self.rows), self.rows.geometry)
        return as_block(self.rows.means(self.labels, self.k, grid), None, self.rows.geometry).scaled()

    def centers(self) -> np.ndarray:
        """k dense ones, some of them equal if fewer clusters have rows."""
        if self.may_repeat:
            centers = as_block(self.sparse_centers()).points()
        else:
            centers = self.rows.rounded_means(self.labels, self.k)
            # In place, as they are large.
            for center in centers[:, None] if self.rows.geometry.unit_length else ():
                center[:] = self.rows.geometry.centers(center, center)
        return centers if len(centers) == self.k else np.resize(centers, (self.k, centers.shape[1]))


def sparse_search(
    sample: Block, k: int, start: np.ndarray | None, run: Run, most_sweeps: int = _MOST_SWEEPS
) -> Partition:
    assert isinstance(sample, SparseBlock)
    random = run.random("search")
    order = random.permutation(len(sample))
    rows, few = sample.shuffled(order), order[: _SEEDING_ROWS_PER_CENTER * k + 1024]
    seeded = start is not None or _has_close_neighbours(sample, order, k)
    free_starts = min(_FREE_WORK // ((sample.n_stored + len(sample)) * (k + 16)), _MOST_STARTS)
    starts = max(free_starts, _SEEDED_STARTS if seeded and k <= _FEW_CENTERS else 1) if start is None else 1
    best, lowest = np.zeros(len(sample), np.int32), np.inf
    for _ in range(starts):
        if seeded:  # seeds help only where a single row is typical of its group
            seeds = _seeds(sample, few, k, random) if start is None else start
            transfers = rows.partition(k, sample.nearest(seeds)[order])
        else:
            transfers = rows.partition(k, _strongest_of_more(rows, k, random))
        for sweep in range(most_sweeps):
            gain, error = transfers.gain_by_sweep(), rows.error(transfers.totals)
            run.monitor.report("search", sweep + 1)
            enough = (_FINE_TOLERANCE if free_starts else _TOLERANCE) * (rows.spread - error)
            enough = min(enough, (_SEEDED_ERROR_TOLERANCE if seeded else _ERROR_TOLERANCE) * error)
            if run.deadline.passed or gain <= max(enough, 0):
                break
        if error < lowest:
            best[order], lowest = transfers.labels.clip(0), error
    return Partition(sample, best, k, seeded or free_starts > 0)


def _seeds(sample: Block, rows: np.ndarray, k: int, random: np.random.Generator) -> np.ndarray:
    few = as_block(sample.take(rows), sample.row_weights[rows], sample.geometry)
    return few.scaled(seed_rows(few, k, random))


def _strongest_of_more(rows: Shuffled, k: int, random: np.random.Generator) -> np.ndarray:
    """Moves of single rows never replace a weak cluster. So begin with too many, and keep the best k."""
    count, n_rows = k + min(k // 2 + 1, _MOST_SPARE_CLUSTERS), len(rows.weights)
    labels = np.full(n_rows, -1)
    dealt = min(max(int(_DEALT_SHARE * n_rows), count), n_rows)
    labels[:dealt] = random.integers(count, size=dealt)
    transfers = rows.partition(count, labels)
    for _ in range(_TRIAL_SWEEPS):
        transfers.gain_by_sweep()
    numbers = np.full(count + 1, -1)  # the last for rows without weight, which have no cluster
    numbers[np.argsort(-between_squares(transfers.totals), kind="stable")[:k]] = np.arange(k)
    return numbers[transfers.labels]


def _has_close_neighbours(rows: Block, order: np.ndarray, k: int) -> bool:
    """Whether a row's nearest among a few others is far nearer than an average one."""
    if len(rows) < 2 * _PROBES:
        return True
    others = as_block(rows.scaled(order[_PROBES : 2 * _PROBES + _ROWS_PER_CENTER * k]))
    squares = others.all_distances(rows.scaled(order[:_PROBES])) ** 2
    return bool(squares.min(axis=0).mean() <= _CLOSE * squares.mean())
