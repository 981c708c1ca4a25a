"""The part of a balanced fit that runs on a sample.

Bounds tie each cluster to all others, so plain rounds creep, and stop in shallow minima. Rounds on small
batches shake the centers out of those, and momentum then carries them to the bottom.
"""

from dataclasses import replace
from functools import partial
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from daskcluster.algorithms.balanced.prices import Pricing, Problem
from daskcluster.algorithms.balanced.sample import Sample
from daskcluster.algorithms.kmeans.run import Run
from daskcluster.algorithms.kmeans.search import search
from daskcluster.algorithms.kmeans.seeding import gather_coreset, seed_centers
from daskcluster.engine.blocks import Block
from daskcluster.engine.gather import Picked, pick
from daskcluster.engine.rows import Rows
from daskcluster.engine.threads import in_parallel


class _Stage(NamedTuple):
    """Rounds on batches of one size. `Sample` explains the last two."""

    rounds: int
    rows: int  # per cluster
    singly: int
    leeway: float


_STAGES = _Stage(48, 40, 16, 0.1), _Stage(16, 160, 16, 0.025)
_SAMPLE, _SINGLY, _LEEWAY = 2048, 32, 0.005  # the same for the rounds on the whole sample
_BATCH_MOMENTUM, _MOMENTUM = 0.5, 0.8
# Rounds go on while the last so many lower the error by this share, below and from COSTLY_CLUSTERS on.
_FINE_STOP, _COARSE_STOP = (12, 1e-4), (5, 1e-3)
COSTLY_CLUSTERS = 512  # a round's flow then costs more than the last 0.1% of error is worth
_RESTARTS = 2
_CHEAP_WORK = 2**20  # clusters² x features; up to this, restarts are worth their gain
_FEWEST_BATCHED = 8  # rows per cluster; halves of fewer would scatter the centers
_THREADED_WORK = 2**25  # rows x clusters x features; below this, restarts on threads only wait for the GIL
_TIGHT = 1.1  # bounds within this ratio want centers as dense as the rows, which k-means does not give
_ENOUGH_SAMPLED = 16  # expected rows of the smallest allowed cluster in a uniform sample


def best_start(problem: Problem, run: Run) -> Pricing:
    """Centers and prices that balance a sample, from the best of `n_init` runs."""
    rows, (k, init, n_init) = problem.rows, (run.settings.n_clusters, run.settings.init, run.settings.n_init)
    run.monitor.report("seeding")
    size = min(run.settings.most_gathered(rows.width), max(_SAMPLE * k, 2**15))
    sample = _uniform_sample(rows, size, run.seed("sample"))
    searching = isinstance(init, str) and init == "auto"
    cheap = k * k * (rows.n_features + 32) <= _CHEAP_WORK
    if not isinstance(init, str) or init == "first":
        n_init = 1  # a fixed start leaves nothing to chance
    elif isinstance(n_init, str):
        n_init = _RESTARTS if cheap else 1
    runs = [replace(run, monitor=run.monitor.within(f"run{i}"), restart=i) for i in range(n_init)]
    spread = in_parallel if len(sample) * k * (rows.width + 8) >= _THREADED_WORK else map
    batched = searching and len(sample) >= _FEWEST_BATCHED * k and (cheap or not rows.is_sparse)
    if batched and problem.loads.most <= _TIGHT * problem.loads.least and not rows.is_sparse:
        odds = problem.loads.of(sample) / problem.loads.of(sample).sum()
        starts = [sample.points(each.random("seeds").choice(len(sample), k, False, odds)) for each in runs]
    elif searching:
        # Where the bounds allow a cluster too small for a uniform sample to meet, a far group may need one.
        uniform = size >= rows.n_rows or problem.loads.least * size >= _ENOUGH_SAMPLED * problem.loads.total
        points = sample if uniform else gather_coreset(rows, size, k, run)
        starts = list(spread(partial(search, points, None), runs))
    else:
        starts = [seed_centers(rows, each) for each in runs]

    def finish(i: int) -> tuple[float, Pricing]:
        pricing = _unpriced(starts[i], sample)
        if batched:
            pricing = _batch_rounds(problem, sample, pricing, runs[i])
        whole = Sample(sample, problem.loads, _SINGLY, _LEEWAY)
        return _momentum_rounds(
            whole, pricing, runs[i], *(_FINE_STOP if k < COSTLY_CLUSTERS else _COARSE_STOP)
        )

    return min(spread(finish, range(len(runs))), key=itemgetter(0))[1]


def _batch_rounds(problem: Problem, sample: Block, pricing: Pricing, run: Run) -> Pricing:
    velocity, random = np.zeros_like(pricing.centers), run.random("batches")
    for stage in (each for each in _STAGES for _ in range(each.rounds)):
        size = min(stage.rows * len(velocity), len(sample) // 2)
        batch = sample.part(start := int(random.integers(len(sample) - size)), start + size)
        done = Sample(batch, problem.loads, stage.singly, stage.leeway).round(pricing, 0)
        velocity = _BATCH_MOMENTUM * velocity + done.means - pricing.centers
        pricing = done.at(sample.geometry.centers(pricing.centers + velocity, done.means))
        if run.deadline.passed:
            break
    return done.at(done.means)


def _momentum_rounds(
    sample: Sample, pricing: Pricing, run: Run, window: int, tol: float
) -> tuple[float, Pricing]:
    """Rounds with momentum. The error may rise on the way, so this returns the best state met."""
    best, lowest, velocity = pricing, [np.inf], np.zeros_like(pricing.centers)
    tol, seed = run.settings.tolerance(tol), run.seed("border")
    for number in range(run.settings.max_iter):
        done = sample.round(pricing, seed)
        best = done.at(done.means) if done.error < lowest[-1] else best
        lowest.append(min(done.error, lowest[-1]))
        run.monitor.report("sample", number + 1)
        # The first steps are long, and would overshoot.
        velocity = _MOMENTUM * (number > 2) * velocity + done.means - pricing.centers
        if not velocity.any() or run.deadline.passed or lowest[-window:][0] <= (1 + tol) * lowest[-1]:
            break
        pricing = done.at(sample.block.geometry.centers(pricing.centers + velocity, done.means))
    return lowest[-1], best


def _uniform_sample(rows: Rows, size: int, seed: int) -> Block:
    """Shuffled rows, each as likely as any other whatever its weight, so that they keep their loads."""
    picked = rows.map_reduce(_pick_uniform, size, 2 * size / rows.n_rows, seed)
    if len(picked.keys) < min(size, rows.survey.n_weighted):  # most rows have no weight, and are not picked
        picked = rows.map_reduce(_pick_uniform, size, 1, seed)
    return picked.block


def _pick_uniform(block: Block, size: int, below: float, seed: int) -> Picked:
    return pick(block, block.uniforms(seed), size, below)


def _unpriced(centers: np.ndarray, sample: Block) -> Pricing:
    scale = sample.assign(centers)[1].mean() or centers.var(axis=0).sum() or 1
    return Pricing(centers, np.zeros(len(centers)), float(scale))
