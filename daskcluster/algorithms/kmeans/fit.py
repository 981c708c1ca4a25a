"""A k-means fit: the chosen algorithm, restarted as often as asked."""

from dataclasses import replace

from daskcluster.algorithms.kmeans.auto import auto
from daskcluster.algorithms.kmeans.hartigan_wong import hartigan_wong
from daskcluster.algorithms.kmeans.lloyd import lloyd
from daskcluster.algorithms.kmeans.macqueen import macqueen
from daskcluster.algorithms.kmeans.run import Run
from daskcluster.algorithms.kmeans.seeding import seed_centers
from daskcluster.algorithms.kmeans.settings import KMeansSettings
from daskcluster.algorithms.kmeans.tally import too_few_rows
from daskcluster.algorithms.kmeans.trimmed import trimmed
from daskcluster.algorithms.model import Fit
from daskcluster.algorithms.monitor import SILENT, Monitor
from daskcluster.algorithms.settings import Deadline, require_room
from daskcluster.engine.rows import Rows

_ALGORITHMS = {
    "auto": auto,
    "lloyd": lambda rows, run: lloyd(rows, seed_centers(rows, run), run),
    "macqueen": macqueen,
    "hartigan-wong": hartigan_wong,
}


def fit_kmeans(rows: Rows, settings: KMeansSettings, monitor: Monitor = SILENT) -> Fit:
    require_room(settings.n_clusters, rows.n_rows, rows.n_features)
    algorithm, deadline, best = _ALGORITHMS[settings.algorithm], Deadline(settings.max_time), None
    for restart in range(_n_restarts(settings)):
        run = Run(settings, monitor.within(f"run{restart}"), deadline, restart)
        fit = trimmed(rows, run, algorithm) if settings.outliers else algorithm(rows, run)
        best = fit if best is None or fit.inertia < best.inertia else best
        if deadline.passed:
            break
    assert best is not None
    if (found := best.model.n_clusters) < settings.n_clusters and settings.empty == "relocate":
        return replace(best, notes=[too_few_rows(found, settings.n_clusters)])
    return best


def _n_restarts(settings: KMeansSettings) -> int:
    init = settings.init if isinstance(settings.init, str) else "first"
    if init == "first" and settings.algorithm != "auto":
        return 1  # a fixed start leaves nothing to chance
    if isinstance(settings.n_init, str):
        return 10 if init.startswith("random") and settings.algorithm != "auto" else 1
    return settings.n_init
