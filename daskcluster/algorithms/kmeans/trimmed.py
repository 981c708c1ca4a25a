"""Trimmed k-means (Cuesta-Albertos, Gordaliza and Matrán, 1997): the farthest rows move no center.

Its rounds are Lloyd's without those rows. But rounds cannot free a center that sits on an outlier, which is
then at distance 0. So the start comes from a sample whose outliers were set aside first.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from daskcluster.algorithms.kmeans.cutoff import find_cutoff
from daskcluster.algorithms.kmeans.run import Rounds, Run
from daskcluster.algorithms.kmeans.seeding import seed_centers, seed_rows
from daskcluster.algorithms.kmeans.tally import as_fit, centers_of, error_at, pick_farthest
from daskcluster.algorithms.model import Fit
from daskcluster.algorithms.monitor import SILENT
from daskcluster.algorithms.settings import COARSE_TOLERANCE, FINE_TOLERANCE, HUGE_VALUES
from daskcluster.engine.blocks import Block, as_block
from daskcluster.engine.gather import Picked
from daskcluster.engine.rows import Rows
from daskcluster.kernels.sums import Sums

Algorithm = Callable[[Rows, Run], Fit]

_ROWS_PER_CENTER, _FEWEST_SAMPLED = 1024, 2**15
_EXTRA_SEEDS = 16  # beyond k, so that outliers and groups alike get rough centers
_MOST_ROUGH_CENTERS = 1024
_ATTEMPTS = 3  # each fits the rows that the one before kept


def trimmed(rows: Rows, run: Run, algorithm: Algorithm) -> Fit:
    if isinstance(run.settings.init, str) or run.settings.algorithm == "auto":
        centers = run.remember("start", lambda: _start(rows, run, algorithm))
    else:
        centers = seed_centers(rows, run)
    return _iterate(rows, centers, run)


def _start(rows: Rows, run: Run, algorithm: Algorithm) -> np.ndarray:
    settings, k = run.settings, run.settings.n_clusters
    run.monitor.report("sampling")
    size = min(settings.most_gathered(rows.width), max(_ROWS_PER_CENTER * k, _FEWEST_SAMPLED))
    sample = rows.whole() if rows.n_rows <= size else rows.gather(size, run.seed("sample"))
    sampled, quiet = Rows.of(sample), replace(run, monitor=SILENT)
    centers, fits = _rough_centers(sample, run), []
    for attempt in range(_ATTEMPTS):
        run.monitor.report("search", attempt + 1)
        inliers = _kept(sample, centers, find_cutoff(sampled, centers, settings.outliers))[0]
        found = algorithm(Rows.of(inliers), quiet).model.centers
        fits.append(_iterate(sampled, np.resize(found, (k, rows.n_features)), quiet))
        centers = fits[-1].model.centers
        if run.deadline.passed:
            break
    return min(fits, key=lambda fit: fit.inertia).model.centers


def _rough_centers(sample: Block, run: Run) -> np.ndarray:
    """Seeds all over the sample, without the most isolated: as many as could be outliers altogether."""
    count = min(run.settings.n_clusters + _EXTRA_SEEDS, _MOST_ROUGH_CENTERS)
    rows = seed_rows(sample, count, run.random("rough seeds"))
    seeds = sample.scaled(rows)
    weights = np.bincount(sample.nearest(seeds), sample.row_weights, len(rows))
    allowed = run.settings.outliers * weights.sum() * (1 + 1e-12)
    # A seed's isolation is how far one must go from it to find more weight than outliers can have.
    apart = as_block(seeds).all_distances(seeds)
    by_distance = np.argsort(apart, axis=1, kind="stable")
    enough = (np.cumsum(weights[by_distance], axis=1) > allowed).argmax(axis=1)
    order = np.argsort(-np.sort(apart, axis=1)[np.arange(len(rows)), enough], kind="stable")
    return sample.scaled(rows[order[np.cumsum(weights[order]) > allowed]])


def _iterate(rows: Rows, centers: np.ndarray, run: Run) -> Fit:
    huge = rows.n_rows * rows.width > HUGE_VALUES
    tol = run.settings.tolerance(COARSE_TOLERANCE if huge else FINE_TOLERANCE)
    rounds = Rounds(run, "trimmed", tol, centers=centers)
    while rounds.go_on:
        centers, _, sums = _measure(rows, rounds.state["centers"], run)
        moved = centers_of(sums, centers, rows.geometry)
        if not rounds.errors:
            rounds.before = sums.error
        rounds.record(error_at(moved, sums, centers), np.array_equal(moved, centers), centers=moved)
    centers, cutoff, sums = _measure(rows, rounds.state["centers"], run)
    fit = as_fit(rows, centers, sums, rounds.steps, len(rounds.errors), rounds.converged)
    return replace(fit, model=replace(fit.model, cutoff=cutoff))


def _measure(rows: Rows, centers: np.ndarray, run: Run) -> tuple[np.ndarray, float, Sums]:
    """The cutoff and the sums within it, once centers without rows are moved to kept rows, or dropped."""
    while True:
        cutoff = find_cutoff(rows, centers, run.settings.outliers)
        sums = rows.map_reduce(_sum_kept, centers, cutoff, rows.grid)
        if not len(empties := np.flatnonzero(sums.weights == 0)):
            return centers, cutoff, sums
        relocating = run.settings.empty == "relocate"
        if far_rows := relocating and rows.map_reduce(_pick_farthest, centers, cutoff, len(empties)).block:
            centers = centers.copy()
            centers[empties[: len(far_rows)]] = far_rows.points()
        else:
            centers = np.delete(centers, empties, axis=0)


def _kept(block: Block, centers: np.ndarray, cutoff: float) -> tuple[Block, np.ndarray]:
    """The block with no weight on its outliers, and its labels."""
    labels = block.nearest(centers)
    return block.reweighted(block.row_weights * (block.distances(centers, labels) <= cutoff)), labels


def _sum_kept(block: Block, centers: np.ndarray, cutoff: float, grid: np.ndarray) -> Sums:
    kept, labels = _kept(block, centers, cutoff)
    return kept.sums(labels, centers, grid)


def _pick_farthest(block: Block, centers: np.ndarray, cutoff: float, count: int) -> Picked:
    kept, labels = _kept(block, centers, cutoff)
    return pick_farthest(kept, centers, labels, count)
