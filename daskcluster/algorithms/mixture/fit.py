"""The fit of a Gaussian mixture: a start, rounds of EM over all rows, and a last pass that measures it."""

from dataclasses import replace

import numpy as np

from daskcluster.algorithms.kmeans.run import Rounds, Run
from daskcluster.algorithms.kmeans.tally import too_few_rows
from daskcluster.algorithms.mixture.em import EM, likely_gain, signed_bins
from daskcluster.algorithms.mixture.given import Given
from daskcluster.algorithms.mixture.model import MixtureFit, MixtureModel, dense
from daskcluster.algorithms.mixture.settings import Covariance, MixtureSettings
from daskcluster.algorithms.mixture.start import choose_ridge, find_start, start_from
from daskcluster.algorithms.model import Step
from daskcluster.algorithms.monitor import SILENT, Monitor, State
from daskcluster.algorithms.settings import Deadline, require_room
from daskcluster.engine.blocks import Block
from daskcluster.engine.rows import Rows
from daskcluster.kernels.gaussians import Gaussians, judge
from daskcluster.kernels.sums import Sums, total_of

STAGE = "EM"
_TOLERANCE = 1e-3  # in log-likelihood per row


def fit_mixture(
    rows: Rows, settings: MixtureSettings, monitor: Monitor = SILENT, given: Given | None = None
) -> MixtureFit:
    """From a `given` start, every round is over all rows."""
    require_room(settings.n_clusters, rows.n_rows, rows.n_features)
    settings.require_room(rows.n_features)
    em = EM(rows, settings.covariance, choose_ridge(rows, settings))
    deadline = Deadline(settings.max_time)
    fits: list[MixtureFit] = []
    by_chance = isinstance(settings.init, str) and (given is None or given.centers is None)
    for restart in range(settings.n_init if by_chance and settings.n_init != "auto" else 1):
        run = Run(settings.as_kmeans(), monitor.within(f"run{restart}"), deadline, restart)
        fits.append(_fit_once(em, settings, run, given))
        fits = [max(fits, key=lambda fit: fit.log_likelihood)]
        if deadline.passed:
            break
    found = fits[0].model.n_clusters
    return replace(fits[0], notes=[too_few_rows(found, settings.n_clusters)] * (found < settings.n_clusters))


def mean_log_likelihood(rows: Rows, model: MixtureModel) -> float:
    return total_of(rows.map_reduce(_bin_densities, model.gaussians)) / rows.survey.weight


def _fit_once(em: EM, settings: MixtureSettings, run: Run, given: Given | None) -> MixtureFit:
    tol, given = settings.tolerance(_TOLERANCE), Given() if settings.start_only and not given else given
    if (state := run.monitor.load("start")) is None:
        model = start_from(given, em, run) if given else find_start(em, settings, tol or _TOLERANCE, run)
        run.monitor.save("start", state := _as_state(model, em.likely_bounds(model)))
    rounds = Rounds(run, STAGE, 0, True, **state)
    while rounds.go_on and not settings.start_only:
        old = _as_model(rounds.state, em.covariance)
        model, likelihood, bounds = em.round(old, rounds.state["bounds"])
        # The last round's gain is scikit-learn's measure. Judging this round's saves a pass.
        gain = abs(likelihood - (-rounds.errors[-1] if rounds.errors else (given or Given()).log_likelihood))
        settled = gain < tol or (given is None and likely_gain(old, model) < tol)
        rounds.record(-likelihood, settled, **_as_state(model, bounds))
    model = _as_model(rounds.state, em.covariance)
    sums, bins = em.rows.map_reduce(_measure, model.gaussians, model.centers, em.rows.grid)
    steps = [*rounds.steps, Step("final", -total_of(bins) / em.rows.survey.weight)]
    return MixtureFit(
        model=model,
        inertia=sums.error,
        sizes=sums.sizes,
        weights=sums.weights,
        n_iter=len(rounds.errors),
        converged=rounds.converged,
        history=[Step(stage, float(error)) for stage, error in steps],
    )


def _as_state(model: MixtureModel, bounds: np.ndarray) -> State:
    return {
        "means": model.centers,
        "weights": model.weights,
        "covariances": model.covariances,
        "bounds": bounds,
    }


def _as_model(state: State, covariance: Covariance) -> MixtureModel:
    return MixtureModel(
        state["means"], covariance=covariance, weights=state["weights"], covariances=state["covariances"]
    )


def _bin_densities(block: Block, gaussians: Gaussians) -> np.ndarray:
    return signed_bins(block, judge(dense(block), gaussians).log_densities)


def _measure(
    block: Block, gaussians: Gaussians, means: np.ndarray, grid: np.ndarray
) -> tuple[Sums, np.ndarray]:
    judged = judge(dense(block), gaussians)
    return block.sums(judged.labels, means, grid), signed_bins(block, judged.log_densities)
