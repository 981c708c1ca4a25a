"""The search for good centers on sparse rows: sweeps of Hartigan's moves.

Where rows share few columns, each is nearest to the center that it is part of, so Lloyd's rounds stall at
once. Hartigan's rule judges a row's cluster without it, and goes on.
"""

import numpy as np

from daskcluster.algorithms.kmeans.run import Run
from daskcluster.algorithms.kmeans.seeding import seed_rows
from daskcluster.engine.blocks import Block, as_block
from daskcluster.engine.blocks.sparse import SparseBlock, SparseTransfers
from daskcluster.engine.survey import survey_block

# docs/algorithms.md says what each of these trades. Work is counted in stored values x clusters.
_FREE_WORK, _MOST_STARTS = 2**22, 8  # small problems get several starts, each swept to a fine tolerance
_TOLERANCE, _FINE_TOLERANCE = 0.03, 1e-3  # a sweep's gain, as a share of all that the clusters explain
_MOST_SWEEPS = 50
# Without seeds: half as many clusters again compete for a few sweeps, from a random partition of some rows.
_MOST_SPARE_CLUSTERS, _TRIAL_SWEEPS, _DEALT_SHARE = 32, 2, 1 / 8
_PROBES, _ROWS_PER_CENTER = 64, 4  # to tell whether rows have close neighbours
_SEEDING_ROWS_PER_CENTER = 32


def sparse_search(sample: Block, k: int, start: np.ndarray | None, run: Run) -> np.ndarray:
    """Up to k centers, as sparse rows."""
    random = run.random("search")
    order = random.permutation(len(sample))
    rows = as_block(
        sample.take(order), sample.row_weights[order] if sample.is_weighted else None, sample.geometry
    )
    assert isinstance(rows, SparseBlock)
    free_starts = min(_FREE_WORK // ((rows.values.nnz + len(rows)) * (k + 16)), _MOST_STARTS)
    best, highest = np.zeros(len(rows), np.int32), -np.inf
    for _ in range(max(free_starts, 1) if start is None else 1):
        transfers = SparseTransfers.among(rows, k, _first_labels(rows, k, start, random))
        for sweep in range(_MOST_SWEEPS):
            gain = transfers.gain_by_sweep()
            run.monitor.report("search", sweep + 1)
            tolerance = _FINE_TOLERANCE if free_starts else _TOLERANCE
            if run.deadline.passed or gain <= tolerance * transfers.explained:
                break
        if transfers.explained > highest:
            best, highest = transfers.labels, transfers.explained
    means = rows.means(best, k, survey_block(rows).grid(len(rows), rows.geometry))
    return as_block(means, None, rows.geometry).scaled()


def _first_labels(
    rows: SparseBlock, k: int, start: np.ndarray | None, random: np.random.Generator
) -> np.ndarray:
    """Seeds help only where a single row is typical of its group. -1 means no cluster yet."""
    if start is not None:
        return rows.nearest(start)
    if not _has_close_neighbours(rows, k):
        return _strongest_of_more(rows, k, random)
    few = rows.part(0, _SEEDING_ROWS_PER_CENTER * k + 1024)
    return rows.nearest(few.scaled(seed_rows(few, k, random)))


def _strongest_of_more(rows: SparseBlock, k: int, random: np.random.Generator) -> np.ndarray:
    """Moves of single rows never replace a weak cluster. So begin with too many, and keep the best k."""
    count = k + min(k // 2 + 1, _MOST_SPARE_CLUSTERS)
    labels = random.integers(count, size=len(rows))
    labels[max(int(_DEALT_SHARE * len(rows)), count) :] = -1
    transfers = SparseTransfers.among(rows, count, labels)
    for _ in range(_TRIAL_SWEEPS):
        transfers.gain_by_sweep()
    numbers = np.full(count + 1, -1)  # the last for rows without weight, which have no cluster
    numbers[np.argsort(-transfers.between_squares(), kind="stable")[:k]] = np.arange(k)
    return numbers[transfers.labels]


def _has_close_neighbours(rows: Block, k: int) -> bool:
    """Whether a row's nearest among a few others is under half as far, squared, as an average one."""
    if len(rows) < 2 * _PROBES:
        return True
    others = as_block(rows.scaled(slice(_PROBES, 2 * _PROBES + _ROWS_PER_CENTER * k)))
    squares = others.all_distances(rows.scaled(slice(0, _PROBES))) ** 2
    return bool(squares.min(axis=0).mean() <= squares.mean() / 2)
