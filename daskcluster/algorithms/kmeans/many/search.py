"""The search for many centers on rows in one process.

Each row keeps a short list of clusters and moves among them by Hartigan's rule. Now and then it probes the
nearest groups of centers for better ones, and the centers of least use go to split the widest clusters.
All of that is approximate, on rounded rows. The centers returned are the exact means of the final clusters.
"""

import numpy as np

from daskcluster.algorithms.kmeans.many.groups import probe_budget
from daskcluster.algorithms.kmeans.many.partition import Partition
from daskcluster.algorithms.kmeans.run import Run
from daskcluster.algorithms.kmeans.search import search
from daskcluster.engine.blocks import Block, as_block
from daskcluster.engine.blocks.dense import DenseBlock
from daskcluster.kernels.frame import NONE, Frame

_SEED_ROWS = 0.5  # what a random seed counts as, beside the rows that join it
_FIRST_PROBE = 0.25  # of the budget: centers that will still move far are not worth a close look
# Nor are they worth all rows: these shares take part in the first sweep and cycle, if a cluster gets enough.
_EARLY_SHARES, _EARLY_ROWS = (0.25, 0.5), 24
_DARING = 1.5  # a swap may cost this many times its gain, as the neighbours then make up for it
SETTLED = 0.008  # a cycle that gains a smaller share of the error is the last
_MOST_CYCLES = 12
_LAST_SWEEPS, _LAST_GAIN = 8, 5e-4  # sweeps without swaps, until one gains less than this share
# Float32 blurs a cluster whose variance is below this share of its mean's square, or below the floor.
_BLUR, _BLUR_FLOOR = 2.0**-36, 2.0**-100
_TOLERATED_BLUR = 1e-3  # share of the error


def search_many(
    sample: Block,
    start: np.ndarray | None,
    run: Run,
    threads: int,
    labels: np.ndarray | None = None,
    settled: float = SETTLED,
) -> tuple[np.ndarray, np.ndarray]:
    """Centers for a sample, from those of `start` or from random rows, and a near one for each row.

    `labels` are near centers of `start`, where they are known.
    """
    k, random = run.settings.n_clusters if start is None else len(start), run.random("search")
    if len(sample) <= k:
        return np.resize(sample.points(), (k, sample.n_features)), np.arange(len(sample))
    if not sample.values.flags.c_contiguous:
        sample = as_block(np.ascontiguousarray(sample.values), sample.weights, sample.geometry)
    seeds = _random_rows(sample, k, random) if start is None else start
    assert isinstance(sample, DenseBlock)
    frame = Frame.around(sample.data, seeds, sample.magnitudes()[0].max())
    seed_rows = _SEED_ROWS if start is None else len(sample) / k
    partition = Partition(frame, sample.row_weights, seeds, seed_rows, random, threads)
    if labels is not None:
        partition.suggest(labels)
    budget, enough = probe_budget(k), _EARLY_ROWS * k / len(sample) if start is None else 1.0
    first, early = (max(share, enough) for share in _EARLY_SHARES)
    partition.sweep(int(budget * (1 if start is not None and labels is None else _FIRST_PROBE)), first)
    _improve(partition, budget, early, settled, run)
    if partition.labels.min() == NONE:  # time ran out
        partition.sweep(budget)
    means = partition.means()
    if _blurred(sample, frame, partition, means):
        centers = search(sample, start, run)
        return centers, sample.nearest(centers)
    return sample.geometry.centers(means, seeds), partition.labels


def _random_rows(sample: Block, k: int, random: np.random.Generator) -> np.ndarray:
    with np.errstate(over="ignore"):
        keys = random.exponential(size=len(sample)) / sample.row_weights
    return sample.points(np.argsort(keys, kind="stable")[:k])


def _improve(partition: Partition, budget: int, share: float, settled: float, run: Run) -> None:
    for cycle in range(_MOST_CYCLES):
        run.monitor.report("search", cycle + 1)
        if run.deadline.passed:
            return
        before = partition.error
        partition.swap(_DARING)
        partition.sweep(budget, share)
        partition.swap(1.0)
        partition.sweep(0, share)
        if share >= 1 and abs(before - partition.error) <= settled * partition.error:
            break
        share = 1.0
    for _ in range(_LAST_SWEEPS):
        if run.deadline.passed or partition.sweep() <= _LAST_GAIN * partition.error:
            break


def _blurred(sample: Block, frame: Frame, partition: Partition, means: np.ndarray) -> bool:
    """Whether clusters too fine for float32 hold enough of the error to need the search in float64."""
    labels, clusters = partition.labels, partition.clusters
    errors = np.bincount(labels, sample.squares(means, labels) * sample.row_weights, len(means))
    finest = np.maximum(_BLUR * np.vecdot(clusters.means, clusters.means).astype(np.float64), _BLUR_FLOOR)
    too_fine = errors * frame.scale * frame.scale < finest * clusters.weights
    return bool(errors[too_fine].sum() > _TOLERATED_BLUR * errors.sum())
