"""Lloyd's algorithm: each row to its nearest center, each center to its rows' mean, and again."""

from collections.abc import Sequence

import numpy as np

from daskcluster.algorithms.kmeans.run import Rounds, Run
from daskcluster.algorithms.kmeans.tally import as_fit, centers_of, error_at, farthest, measure_filled, tally
from daskcluster.algorithms.model import Fit, Step
from daskcluster.engine.block import Block
from daskcluster.engine.rows import Rows
from daskcluster.kernels.nearest import nearest
from daskcluster.kernels.panel import as_panel
from daskcluster.kernels.sums import Sums, sums_of

_TOLERANCE = 1e-5
_CANCELLATION = 1e-4


def lloyd(rows: Rows, centers: np.ndarray, run: Run, earlier: Sequence[Step] = ()) -> Fit:
    """Iterate from `centers`, to which the `earlier` steps have led."""
    # Squared distances are summed around anchors that stay put, so that a round need not revisit the rows
    # which keep their cluster. The error around the moving centers follows by subtraction.
    rounds = Rounds(run, "lloyd", run.settings.tolerance(_TOLERANCE), centers=centers, anchors=centers)
    while rounds.go_on:
        centers, anchors = rounds.state["centers"], rounds.state["anchors"]
        sums = rows.map_reduce(tally, centers, anchors, rows.grid)
        moved = centers_of(sums, centers, rows.cosine)
        error = error_at(moved, sums, anchors)
        if error < _CANCELLATION * sums.error:
            anchors = moved
            error = rows.map_reduce(tally, centers, anchors, rows.grid).error
        if len(vacant := np.flatnonzero(sums.weights == 0)):
            homes = farthest(rows, centers, len(vacant)) if run.settings.empty == "relocate" else None
            if homes:
                moved = centers_of(_relocated(sums, homes, centers, vacant, rows.grid), centers, rows.cosine)
            else:
                centers, moved, anchors = (
                    np.delete(array, vacant, axis=0) for array in (centers, moved, anchors)
                )
        if not rounds.errors:
            rounds.before = earlier[-1].error if earlier else sums.error
        rounds.record(error, np.array_equal(moved, centers), centers=moved, anchors=anchors)
    centers, sums = measure_filled(rows, rounds.state["centers"], run.settings.empty)
    steps = [*earlier, *rounds.steps]
    return as_fit(rows, centers, sums, steps, sum(step.stage == "lloyd" for step in steps), rounds.converged)


def _relocated(sums: Sums, homes: Block, centers: np.ndarray, vacant: np.ndarray, grid: np.ndarray) -> Sums:
    """The sums once the rows of `homes` have left their clusters, each for a vacant one."""
    left = sums_of(homes.data, nearest(homes.data, as_panel(centers)), centers, grid)
    joined = sums_of(homes.data, vacant[: len(homes)], centers, grid)
    return sums.after_move(left, joined)
