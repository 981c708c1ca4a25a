"""The default fit."""

from daskcluster.algorithms.lloyd import lloyd
from daskcluster.algorithms.model import Fit
from daskcluster.algorithms.run import Run
from daskcluster.algorithms.seeding import seed_centers
from daskcluster.engine.rows import Rows


def auto(rows: Rows, run: Run) -> Fit:
    return lloyd(rows, seed_centers(rows, run), run)
