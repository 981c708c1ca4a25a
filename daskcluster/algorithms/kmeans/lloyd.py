"""Lloyd's algorithm: each row to its nearest center, each center to its rows' mean, and again."""

from collections.abc import Sequence

import numpy as np

from daskcluster.algorithms.kmeans.run import Rounds, Run
from daskcluster.algorithms.kmeans.tally import (
    as_fit,
    centers_of,
    farthest,
    measure,
    measure_filled,
    move_centers,
)
from daskcluster.algorithms.model import Fit, Step
from daskcluster.engine.blocks import Block
from daskcluster.engine.rows import Rows
from daskcluster.kernels.sums import Sums

_TOLERANCE = 1e-5
_CANCELLATION = 1e-4  # an error below this share of that around the anchors has lost too many digits


def lloyd(rows: Rows, centers: np.ndarray, run: Run, earlier: Sequence[Step] = ()) -> Fit:
    """Iterate from `centers`, to which the `earlier` steps have led."""
    # Squared distances are summed around anchors that stay put, so that a round need not revisit the rows
    # which keep their cluster. The error around the moving centers follows by subtraction.
    rounds = Rounds(run, "lloyd", run.settings.tolerance(_TOLERANCE), centers=centers, anchors=centers)
    while rounds.go_on:
        centers, anchors = rounds.state["centers"], rounds.state["anchors"]
        sums = measure(rows, centers, anchors)
        moved, error = move_centers(sums, centers, anchors, rows.geometry)
        if error < _CANCELLATION * sums.error:
            anchors = moved
            error = measure(rows, centers, anchors).error
        if len(empties := np.flatnonzero(sums.weights == 0)):
            far_rows = farthest(rows, centers, len(empties)) if run.settings.empty == "relocate" else None
            if far_rows:
                moved = centers_of(
                    _relocated(sums, far_rows, centers, empties, rows.grid), centers, rows.geometry
                )
            else:
                centers, moved, anchors = (
                    np.delete(array, empties, axis=0) for array in (centers, moved, anchors)
                )
        if not rounds.errors:
            rounds.before = earlier[-1].error if earlier else sums.error
        rounds.record(error, np.array_equal(moved, centers), centers=moved, anchors=anchors)
    centers, sums = measure_filled(rows, rounds.state["centers"], run.settings.empty)
    steps = [*earlier, *rounds.steps]
    return as_fit(rows, centers, sums, steps, sum(step.stage == "lloyd" for step in steps), rounds.converged)


def _relocated(
    sums: Sums, far_rows: Block, centers: np.ndarray, empties: np.ndarray, grid: np.ndarray
) -> Sums:
    """The sums once the rows of `far_rows` have left their clusters, each for an empty one."""
    left = far_rows.sums(far_rows.nearest(centers), centers, grid)
    joined = far_rows.sums(empties[: len(far_rows)], centers, grid)
    return sums.after_move(left, joined)
