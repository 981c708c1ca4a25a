"""The default fit: search on a sample, then finish on all rows in as few rounds as are worth their time."""

from dataclasses import replace

import numpy as np

from daskcluster.algorithms.kmeans.coreset import Coreset, Importance, assign_on_threads
from daskcluster.algorithms.kmeans.effort import round_work
from daskcluster.algorithms.kmeans.lloyd import lloyd
from daskcluster.algorithms.kmeans.many.fit import finish, has_many_centers, many_centers
from daskcluster.algorithms.kmeans.run import Run
from daskcluster.algorithms.kmeans.search import search
from daskcluster.algorithms.kmeans.seeding import gather_coreset, seed_centers
from daskcluster.algorithms.kmeans.settings import KMeansSettings
from daskcluster.algorithms.kmeans.swaps import search_by_swaps, suits_summary, swap_few_rows
from daskcluster.algorithms.kmeans.tally import (
    as_fit,
    assigned,
    in_metric,
    index_for,
    measure_filled,
    move_centers,
    tally,
)
from daskcluster.algorithms.model import Fit, Model, Step
from daskcluster.algorithms.settings import COARSE_TOLERANCE, FINE_TOLERANCE, HUGE_VALUES
from daskcluster.engine.blocks import Block, CenterIndex, as_block
from daskcluster.engine.rows import Rows
from daskcluster.kernels.sums import Sums

# docs/algorithms.md says what each of these trades.
_ROWS_PER_CENTER, _FEWEST_SAMPLED = 1024, 2**16
_MOST_WEIGHED_ROWS = 2**21  # up to here, a summary starts from a sample that favours far rows
_FEW_ROWS_PER_CENTER = 256  # with no more than this, any sample would cost over 1% in error
_AMPLE_ROWS_PER_CENTER = 100  # huge data then gets one round, as a second would gain about 0.01%
# Work is counted in rows x features x clusters.
_FINE_ROUND_WORK = 2**27  # rounds that cost no more go on to a fine tolerance
# The search is repeated if rows worse than any sampled hold this share of one cluster's error,
_MISSED_SHARE = 0.02
_FAR = 8  # or if an overweighted center lies this many mean squared distances from all others


def auto(rows: Rows, run: Run) -> Fit:
    settings, k = run.settings, run.settings.n_clusters
    start = None if isinstance(settings.init, str) and settings.init == "auto" else seed_centers(rows, run)
    if has_many_centers(rows, k):
        centers = run.remember("many", lambda: _in_order_of(start, many_centers(rows, start, run)))
        return finish(rows, centers, run)
    size = _sample_size(rows, settings)
    if (state := run.monitor.load("auto")) is None:
        state = _search_and_check(rows, start, size, run)
        run.monitor.save("auto", state)
    centers, steps = state["centers"], list(map(Step, ("search", "lloyd"), state["errors"]))

    tol = settings.tolerance(
        FINE_TOLERANCE if round_work(rows.n_rows, rows.width, k) <= _FINE_ROUND_WORK else COARSE_TOLERANCE
    )
    settled = bool(steps) and tol > 0 and steps[0].error - steps[1].error <= tol * steps[1].error
    huge = rows.n_rows * rows.width > HUGE_VALUES and size >= _AMPLE_ROWS_PER_CENTER * k
    # After Hartigan's sweeps over all rows, a round of Lloyd would move next to none.
    swept = rows.is_sparse and not steps and rows.n_rows <= size
    settled |= (huge or swept) and settings.tol == "auto"
    rounds_left = settings.max_iter - bool(steps)
    if settled and huge and rows.measured_later and "weights" in state and state["weights"].all():
        history = [
            Step(stage, in_metric(rows, error)) for stage, error in [*steps, ("final", steps[-1].error)]
        ]
        model, sizes, weights = Model(centers, rows.metric), state["sizes"], state["weights"]
        return Fit(model, history[-1].error, sizes, weights, 1, True, history, measured=False)
    if settled or not rounds_left:
        return as_fit(
            rows,
            *measure_filled(rows, centers, settings.empty, means=False),
            steps,
            len(steps[1:]) + swept,
            bool(settled),
        )
    rest = replace(settings, tol=tol, max_iter=rounds_left)
    return lloyd(rows, centers, replace(run, settings=rest), steps)


def _sample_size(rows: Rows, settings: KMeansSettings) -> int:
    k, d = settings.n_clusters, rows.width
    if settings.sample_size == "auto" and rows.n_rows <= min(_FEW_ROWS_PER_CENTER * k, HUGE_VALUES // d):
        return rows.n_rows
    if rows.is_sparse:  # any sample lacks rare columns, so it is as large as may be
        return settings.most_gathered(d)
    return min(settings.most_gathered(d, rows.dtype.itemsize), max(_FEWEST_SAMPLED, _ROWS_PER_CENTER * k))


def _search_and_check(rows: Rows, start: np.ndarray | None, size: int, run: Run) -> dict[str, np.ndarray]:
    """Centers, and the errors over all rows before and after their one round of Lloyd, if they had it."""
    run.monitor.report("sampling")
    k = run.settings.n_clusters
    if size < rows.n_rows <= _MOST_WEIGHED_ROWS and suits_summary(rows, k):
        # Swaps are so exact that a uniform sample's luck with far rows would decide between their results.
        return {
            "centers": _best_centers(gather_coreset(rows, size, k, run), start, run, rows.n_rows),
            "errors": np.empty(0),
        }
    sample = rows.whole() if rows.n_rows <= size else rows.gather(size, run.seed("sample"))
    centers = _best_centers(sample, start, run, rows.n_rows)
    if rows.n_rows <= 2 * size and rows.survey.n_weighted <= size:
        return {"centers": centers, "errors": np.empty(0)}
    labels, squares = assign_on_threads(sample, centers)
    importance = Importance.estimate(sample, labels, squares, len(centers))
    size = max(size // 2, len(centers))
    arguments = index_for(rows, centers), importance, size, run.seed("coreset")
    if rows.measured_later and rows.n_rows * rows.width > HUGE_VALUES:
        sums, drawn = rows.map_on_guessed_grid(sample, _tally_and_draw, *arguments)
    else:
        sums, drawn = rows.map_reduce(_tally_and_draw, rows.grid, *arguments)
    run.monitor.report("lloyd", 1, sums.error)
    if _sample_was_biased(sample, labels, squares, centers, sums) and (coreset := drawn.block):
        return {"centers": _best_centers(coreset, start, run, rows.n_rows), "errors": np.empty(0)}
    moved, error = move_centers(sums, centers, centers, rows.geometry)
    errors = np.array([sums.error, error])
    return {"centers": moved, "errors": errors, "sizes": sums.sizes, "weights": sums.weights}


def _sample_was_biased(
    sample: Block, labels: np.ndarray, squares: np.ndarray, centers: np.ndarray, sums: Sums
) -> bool:
    """Whether the sample missed far rows that deserve a center, or gave a few far rows too much weight."""
    worst_seen = (squares * sample.row_weights).max() * len(sample) / sums.sizes.sum()
    if sums.error_above(2 * worst_seen) > _MISSED_SHARE * sums.error / len(centers):
        return True
    overrated = np.bincount(labels, sample.row_weights, len(centers)) > 2 * sums.weights
    apart = as_block(centers[overrated]).two_nearest(centers)[2] if overrated.any() else np.empty(0)
    return bool((apart > _FAR * sums.error / sums.weights.sum()).any())


def _tally_and_draw(
    block: Block, grid: np.ndarray, index: CenterIndex, importance: Importance, size: int, seed: int
) -> tuple[Sums, Coreset]:
    sums = tally(block, index, index.centers, grid)
    with assigned(block, index, grid) as assignment:
        squares = block.squares(index.centers, assignment.labels)
        return sums, importance.draw(block, assignment.labels, squares, size, seed)


def _best_centers(sample: Block, start: np.ndarray | None, run: Run, n_rows: int) -> np.ndarray:
    if suits_summary(Rows.of(sample), run.settings.n_clusters):
        centers = search_by_swaps(sample, start, run)
    else:
        centers = search(sample, start, run, n_rows)
        centers = swap_few_rows(sample, centers, run) if len(sample) == n_rows else centers
    return _in_order_of(start, centers)


def _in_order_of(start: np.ndarray | None, centers: np.ndarray) -> np.ndarray:
    """The centers in the order of the starting ones nearest to them, which swaps may have mixed up."""
    if start is None:
        return centers
    successors = as_block(start).nearest(centers)
    mutual = as_block(centers).nearest(start)[successors] == np.arange(len(start))
    if not mutual.all():
        from scipy.optimize import linear_sum_assignment
        from scipy.spatial.distance import cdist

        free = np.setdiff1d(np.arange(len(start)), successors[mutual])
        successors[~mutual] = free[linear_sum_assignment(cdist(start[~mutual], centers[free]))[1]]
    return centers[successors]
