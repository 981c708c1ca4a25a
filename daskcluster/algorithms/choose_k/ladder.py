"""K-means on a sample for many values of k, each started from its neighbours.

On the way down, the two clusters that cost least to merge become one. Since it sets out with centers to
spare, this misses no group. On the way up, a far row joins the centers. Each k keeps the better of the two.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from daskcluster.algorithms.hierarchy.agglomerative import agglomerate
from daskcluster.algorithms.hierarchy.merges import as_linkage, centers_of_unions, clusters_of
from daskcluster.algorithms.kmeans.lloyd import lloyd
from daskcluster.algorithms.kmeans.run import Run
from daskcluster.algorithms.kmeans.seeding import quick_seeds
from daskcluster.algorithms.kmeans.settings import KMeansSettings
from daskcluster.engine.blocks import Block
from daskcluster.engine.geometry import Geometry
from daskcluster.engine.rows import Rows

_TOLERANCE = 1e-4


class Rung(NamedTuple):
    centers: np.ndarray  # fewer than k if there are no more distinct rows
    weights: np.ndarray
    error: np.ndarray
    n_rounds: np.ndarray


def climb(sample: Block, ks: list[int], run: Run) -> dict[int, Rung]:
    """A fit for each of `ks`, which rise. The error never does."""
    rows = Rows.of(sample)

    def settle(name: str, start: np.ndarray) -> Rung:
        if (state := run.monitor.load(name)) is None:
            fit = lloyd(rows, start, Run(KMeansSettings(len(start), tol=_TOLERANCE)))
            figures = map(np.asarray, (fit.model.centers, fit.weights, fit.inertia, fit.n_iter))
            run.monitor.save(name, state := Rung(*figures)._asdict())
        run.monitor.report("search", len(start))
        return Rung(**state)

    rungs, above = {}, settle("top", quick_seeds(sample, ks[-1], run.random("seeds")))
    for k in reversed(ks):
        rungs[k] = above = settle(f"down{k}", _merged(above, k, sample.geometry))
    for below, k in pairwise(ks):
        risen = settle(f"up{k}", _extended(rungs[below], k, sample, run.random(f"up{k}")))
        rungs[k] = min(rungs[k], risen, key=lambda rung: rung.error)
    return rungs


def _merged(rung: Rung, k: int, geometry: Geometry) -> np.ndarray:
    """The centers of the k clusters that Ward's rule leaves."""
    if len(rung.centers) <= k:
        return rung.centers
    clusters = clusters_of(as_linkage(agglomerate(rung.centers, rung.weights, "ward")), k)
    return centers_of_unions(rung.centers, rung.weights, clusters, rung.centers, geometry)


def _extended(rung: Rung, k: int, sample: Block, random: np.random.Generator) -> np.ndarray:
    """The centers, and enough rows for k, each as likely as its error is large."""
    stakes = sample.assign(rung.centers)[1] * sample.row_weights
    if not stakes.any():
        return rung.centers
    rows = random.choice(len(sample), k - len(rung.centers), p=stakes / stakes.sum())
    return np.concatenate([rung.centers, sample.points(rows)])
