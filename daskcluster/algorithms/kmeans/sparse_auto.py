"""The default fit on sparse rows. If they fit the sample, it is the search and one light pass."""

import numpy as np

from daskcluster.algorithms.kmeans.auto import auto
from daskcluster.algorithms.kmeans.run import Run
from daskcluster.algorithms.kmeans.sparse_search import sparse_search
from daskcluster.algorithms.kmeans.tally import as_fit, assigned, index_for, measure_filled
from daskcluster.algorithms.model import Fit
from daskcluster.engine.blocks import Block, CenterIndex
from daskcluster.engine.blocks.sparse import SparseBlock
from daskcluster.engine.rows import Rows
from daskcluster.kernels.sums import Sums


def sparse_auto(rows: Rows, run: Run) -> Fit:
    settings = run.settings
    free_start = isinstance(settings.init, str) and settings.init == "auto"
    if not free_start or settings.tol != "auto" or rows.n_rows > settings.most_gathered(rows.width):
        return auto(rows, run)
    # After Hartigan's sweeps over all rows, a round of Lloyd would move next to none.
    centers = run.remember(
        "swept", lambda: sparse_search(rows.whole(), settings.n_clusters, None, run).centers()
    )
    if rows.geometry.unit_length:
        centers = centers[rows.geometry.first_equal(centers)]
    sums = rows.map_reduce(_figures, index_for(rows, centers), rows.grid)
    if not sums.weights.all():
        centers, sums = measure_filled(rows, centers, settings.empty)
    return as_fit(rows, centers, sums, [], 1, not run.deadline.passed)


def _figures(block: Block, index: CenterIndex, grid: np.ndarray) -> Sums:
    assert isinstance(block, SparseBlock)
    with assigned(block, index, grid) as assignment:
        return block.figures(assignment.labels, index, grid)
