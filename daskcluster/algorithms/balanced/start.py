"""The part of a balanced fit that runs on a sample.

Bounds tie each cluster to all others, so plain rounds creep, and stop in shallow minima. Rounds on small
batches shake the centers out of those, and momentum then carries them to the bottom.
"""

from dataclasses import replace
from functools import partial
from operator import itemgetter

import numpy as np

from daskcluster.algorithms.balanced.prices import Pricing, Problem
from daskcluster.algorithms.kmeans.run import Run
from daskcluster.algorithms.kmeans.search import search
from daskcluster.algorithms.kmeans.seeding import gather_coreset, seed_centers
from daskcluster.engine.blocks import Block
from daskcluster.engine.gather import Picked, pick
from daskcluster.engine.geometry import Geometry
from daskcluster.engine.rows import Rows
from daskcluster.engine.threads import in_parallel

_SAMPLE, _BORDER, _BATCH = 2048, 320, 40  # rows per cluster
_N_BATCHES = 80
_BATCH_MOMENTUM, _MOMENTUM = 0.5, 0.8
_TOLERANCE, _WINDOW = 1e-4, 12  # rounds go on while the last few lower the error by this share
_RESTARTS = 2
_CHEAP_BATCH_WORK = 2**25  # up to this, batches and restarts are worth their gain of about 0.2%
_ENOUGH_SAMPLED = 16  # expected rows of the smallest allowed cluster in a uniform sample


def best_start(problem: Problem, run: Run) -> Pricing:
    """Centers and prices that balance a sample, from the best of `n_init` runs."""
    rows, (k, init, n_init) = problem.rows, (run.settings.n_clusters, run.settings.init, run.settings.n_init)
    run.monitor.report("seeding")
    size = min(run.settings.most_gathered(rows.width), max(_SAMPLE * k, 2**15))
    sample = _uniform_sample(rows, size, run.seed("sample"))
    searching = isinstance(init, str) and init == "auto"
    cheap = _BATCH * k * k * (rows.n_features + 32) <= _CHEAP_BATCH_WORK
    if not isinstance(init, str) or init == "first":
        n_init = 1  # a fixed start leaves nothing to chance
    elif isinstance(n_init, str):
        n_init = _RESTARTS if cheap else 1
    runs = [replace(run, monitor=run.monitor.within(f"run{i}"), restart=i) for i in range(n_init)]
    if searching:
        # Where the bounds allow a cluster too small for a uniform sample to meet, a far group may need one.
        uniform = size >= rows.n_rows or problem.loads.least * size >= _ENOUGH_SAMPLED * problem.loads.total
        points = sample if uniform else gather_coreset(rows, size, k, run)
        starts = in_parallel(partial(search, points, None), runs)
    else:
        starts = [seed_centers(rows, each) for each in runs]

    def finish(i: int) -> tuple[float, Pricing]:
        pricing = _unpriced(starts[i], sample)
        if searching and cheap:
            pricing = _batch_rounds(problem, sample, pricing, runs[i])
        return _momentum_rounds(problem.on(sample, max(_BORDER * k, len(sample) // 16)), pricing, runs[i])

    return min(in_parallel(finish, range(len(runs))), key=itemgetter(0))[1]


def _batch_rounds(problem: Problem, sample: Block, pricing: Pricing, run: Run) -> Pricing:
    batch, velocity = min(_BATCH * len(pricing.centers), len(sample) // 2), np.zeros_like(pricing.centers)
    if batch < 4 * len(pricing.centers):
        return pricing  # so few rows per cluster would scatter the centers
    for start in run.random("batches").integers(len(sample) - batch, size=_N_BATCHES):
        _, moved = problem.on(sample.part(start, start + batch), batch).round(pricing, 0)
        velocity = _BATCH_MOMENTUM * velocity + moved.centers - pricing.centers
        pricing = _with_centers(moved, pricing.centers + velocity, sample.geometry)
        if run.deadline.passed:
            break
    return moved


def _momentum_rounds(problem: Problem, pricing: Pricing, run: Run) -> tuple[float, Pricing]:
    """Rounds with momentum. The error may rise on the way, so this returns the best state met."""
    best, lowest, velocity = pricing, [np.inf], np.zeros_like(pricing.centers)
    tol, seed = run.settings.tolerance(_TOLERANCE), run.seed("border")
    for number in range(run.settings.max_iter):
        error, moved = problem.round(pricing, seed)
        best = moved if error < lowest[-1] else best
        lowest.append(min(error, lowest[-1]))
        run.monitor.report("sample", number + 1)
        # The first steps are long, and would overshoot.
        velocity = _MOMENTUM * (number > 2) * velocity + moved.centers - pricing.centers
        if not velocity.any() or run.deadline.passed or lowest[-_WINDOW:][0] <= (1 + tol) * lowest[-1]:
            break
        pricing = _with_centers(moved, pricing.centers + velocity, problem.rows.geometry)
    return lowest[-1], best


def _with_centers(pricing: Pricing, centers: np.ndarray, geometry: Geometry) -> Pricing:
    return replace(pricing, centers=geometry.centers(centers, pricing.centers))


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
