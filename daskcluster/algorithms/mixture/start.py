"""The mixture that the rounds over all rows begin with."""

from dataclasses import replace

import numpy as np

from daskcluster.algorithms.kmeans.fit import fit_kmeans
from daskcluster.algorithms.kmeans.run import Run
from daskcluster.algorithms.kmeans.seeding import seed_centers
from daskcluster.algorithms.kmeans.settings import KMeansSettings
from daskcluster.algorithms.kmeans.tally import measure_filled
from daskcluster.algorithms.mixture.em import EM, LEAST_RIDGE, Ridge
from daskcluster.algorithms.mixture.given import Given
from daskcluster.algorithms.mixture.model import MixtureModel
from daskcluster.algorithms.mixture.search import search
from daskcluster.algorithms.mixture.settings import MixtureSettings, n_parameters
from daskcluster.engine.blocks import Block
from daskcluster.engine.gather import Drawn, draw
from daskcluster.engine.rows import Rows
from daskcluster.kernels.gaussians import LEAST_BOUND

_RIDGE = 1e-6  # scikit-learn's, which suits features of about unit size
_SMALL = 1e-4  # a feature whose typical squared deviation is below this gets the ridge in its own units
_ROWS_FOR_RIDGE = 2048

_FEWEST_SAMPLED, _ROWS_PER_CENTER = 2**14, 512
_ROWS_PER_PARAMETER, _FEWEST_ROWS_PER_PARAMETER = 10, 4
_EVEN_PART = 0.3  # of the sample is dealt evenly among the clusters, so that it misses no small one
_FINER = 0.3  # the tolerance on the sample, as a share of that on all rows


def choose_ridge(rows: Rows, settings: MixtureSettings) -> Ridge:
    """The ridge that is asked for, or else the usual one, but less where it would blur a feature."""
    if not isinstance(settings.reg_covar, str):
        return Ridge(np.full(rows.n_features, settings.reg_covar), 0)
    size = min(_ROWS_FOR_RIDGE, settings.most_gathered(rows.n_features))
    points = (rows.whole() if rows.n_rows <= size else rows.gather(size, 0)).points()
    # Rows at the median are left out, or a column that is mostly 0 would count as constant.
    gaps = np.sort(np.abs(points - np.sort(points, axis=0)[len(points) // 2]), axis=0)
    middle = (np.count_nonzero(gaps == 0, axis=0) + len(gaps) - 1) // 2
    typical = gaps[np.maximum(middle, (gaps > 0).argmax(axis=0)), np.arange(rows.n_features)] ** 2
    typical[typical == 0] = typical.max() or 1
    return Ridge(_RIDGE * np.where(typical < _SMALL, np.maximum(typical, LEAST_BOUND**2), 1), LEAST_RIDGE)


def start_from(given: Given, em: EM, run: Run) -> MixtureModel:
    """What is given, and the rest from the rows nearest to each center. No round is run."""
    weights, centers, covariances, _ = given
    if weights is not None and centers is not None and covariances is not None:
        return MixtureModel(centers, covariance=em.covariance, weights=weights, covariances=covariances)
    centers = _centers(em.rows, run)[0] if centers is None else centers
    centers = np.resize(centers, (run.settings.n_clusters, em.rows.n_features))
    found = em.from_centers(centers).model
    return MixtureModel(
        found.centers if given.centers is None else given.centers,
        covariance=em.covariance,
        weights=found.weights if weights is None else weights,
        covariances=found.covariances if covariances is None else covariances,
    )


def find_start(em: EM, settings: MixtureSettings, tol: float, run: Run) -> MixtureModel:
    """The clusters of k-means as a mixture, taken as far as a sample can take it."""
    rows, (centers, weights) = em.rows, _centers(em.rows, run)
    parameters = n_parameters(em.covariance, *centers.shape)
    size = min(
        settings.most_gathered(rows.n_features), max(_FEWEST_SAMPLED, _ROWS_PER_PARAMETER * parameters)
    )
    # On fewer rows than this, the likeliest mixture is one that fits their noise.
    if len(centers) == 1 or min(size, rows.survey.n_weighted) < _FEWEST_ROWS_PER_PARAMETER * parameters:
        return em.from_centers(centers).model
    run.monitor.report("mixture on a sample")
    chances = size * ((1 - _EVEN_PART) / weights.sum() + _EVEN_PART / (len(weights) * weights))
    if rows.survey.n_weighted <= size:
        chances = np.full(len(weights), 1 / rows.survey.smallest[-1])
    sample = rows.map_reduce(_draw, centers, chances, size, run.seed("mixture")).block
    on_sample = replace(em, rows=Rows.of(sample))
    best = on_sample.settle(
        on_sample.from_centers(centers).model, _FINER * tol, settings.max_iter, run.deadline
    )
    return (search(on_sample, sample, best, _FINER * tol, run) if _is_auto(run) else best).model


def _is_auto(run: Run) -> bool:
    return isinstance(run.settings.init, str) and run.settings.init == "auto"


def _centers(rows: Rows, run: Run) -> tuple[np.ndarray, np.ndarray]:
    """Centers that each have rows, and the weight of those. Too few distinct rows give fewer centers."""
    if not _is_auto(run):
        centers, sums = measure_filled(rows, seed_centers(rows, run), "relocate")
        return centers, sums.weights
    k = run.settings.n_clusters
    settings = KMeansSettings(
        k,
        seed=run.seed("k-means"),
        max_iter=1,  # EM takes it from there
        max_time=run.settings.max_time,
        sample_size=min(
            run.settings.most_gathered(rows.n_features), max(_FEWEST_SAMPLED, _ROWS_PER_CENTER * k)
        ),
    )
    fit = fit_kmeans(rows, settings, run.monitor.within("k-means"))
    return fit.model.centers, fit.weights


def _draw(block: Block, centers: np.ndarray, chances: np.ndarray, size: int, seed: int) -> Drawn:
    return draw(block, chances[block.nearest(centers)] * block.row_weights, size, seed)
