"""The default fit for many centers: where to search, and how many exact rounds follow."""

import numpy as np

from daskcluster.algorithms.kmeans.many.regions import search_regions
from daskcluster.algorithms.kmeans.many.search import SETTLED, search_many
from daskcluster.algorithms.kmeans.run import Rounds, Run
from daskcluster.algorithms.kmeans.seeding import gather_coreset
from daskcluster.algorithms.kmeans.tally import as_fit, measure_filled, move_centers
from daskcluster.algorithms.model import Fit
from daskcluster.algorithms.settings import HUGE_VALUES
from daskcluster.engine.rows import Rows
from daskcluster.engine.threads import n_threads

# docs/embeddings.md says what each of these trades.
MANY_CLUSTERS = 1024
_FEWEST_CLUSTERS, _MANY_CENTER_VALUES = 256, 100_000  # wide rows gain from this search sooner
_ROWS_PER_CENTER = 384
_FEWEST_ROWS_PER_CENTER, _SAMPLE_VALUES = 32, 2**31  # a sample of more values is cut, but not below the first
_GATHERED_VALUES = 2**26  # a larger sample is searched in regions, unless it is all rows and fits
_ROUGH_CENTERS = 64
_MOST_PATIENT = 0.5  # of the gain at which the search ends for the fewest clusters
_TOLERANCE = 3e-3


def has_many_centers(rows: Rows, k: int) -> bool:
    is_wide = k >= _FEWEST_CLUSTERS and k * rows.n_features >= _MANY_CENTER_VALUES
    return (k >= MANY_CLUSTERS or is_wide) and not rows.is_sparse


def many_centers(rows: Rows, start: np.ndarray | None, run: Run) -> np.ndarray:
    """Where to search follows from the data's shape alone, so that workers change no result."""
    k, d, size = run.settings.n_clusters, rows.n_features, run.settings.sample_size
    run.monitor.report("sampling")
    if size == "auto":
        size = min(rows.n_rows, _ROWS_PER_CENTER * k, max(_SAMPLE_VALUES // d, _FEWEST_ROWS_PER_CENTER * k))
        if size * d > (HUGE_VALUES if size == rows.n_rows else _GATHERED_VALUES):
            return search_regions(rows, size, start, run)
    sample = rows.whole() if rows.n_rows <= size else gather_coreset(rows, size, _ROUGH_CENTERS, run)
    # Beside the exact pass, which grows with k, a further cycle costs less and less.
    settled = SETTLED * max((MANY_CLUSTERS / k) ** 0.5, _MOST_PATIENT)
    centers, _ = search_many(sample, start, run, n_threads(), settled=settled)
    return centers if start is None else min(start, centers, key=sample.error)


def finish(rows: Rows, centers: np.ndarray, run: Run) -> Fit:
    """Lloyd's rounds, each of which tells what its move would gain. A small one is not worth another pass."""
    tol, rounds = run.settings.tolerance(_TOLERANCE), Rounds(run, "lloyd", 0, centers=centers)
    while True:
        centers, sums = measure_filled(rows, rounds.state["centers"], run.settings.empty)
        moved, error = move_centers(sums, centers, centers, rows.geometry)
        error = max(error, 0.0)
        settled = sums.error - error <= tol * error
        if settled or not rounds.go_on:
            return as_fit(rows, centers, sums, rounds.steps, max(len(rounds.errors), 1), settled)
        rounds.record(error, False, centers=moved)
        del sums  # as large as several copies of the centers
