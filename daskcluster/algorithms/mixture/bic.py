"""The number of components, chosen by the Bayesian information criterion (Schwarz, 1978)."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from daskcluster.algorithms.choose_k.sweep import Sweep
from daskcluster.algorithms.mixture.fit import fit_mixture
from daskcluster.algorithms.mixture.model import MixtureModel
from daskcluster.algorithms.mixture.settings import MixtureSettings, n_parameters
from daskcluster.algorithms.model import Fit
from daskcluster.algorithms.monitor import Monitor
from daskcluster.engine.rows import Rows
from daskcluster.wording import counted


def criteria(model: MixtureModel, log_likelihood: float, n_rows: int) -> dict[str, float]:
    """BIC and AIC from the log-likelihood per row. Rows count once each, so that weights have no unit."""
    misfit, parameters = -2 * log_likelihood * n_rows, n_parameters(model.covariance, *model.centers.shape)
    return {"bic": misfit + parameters * math.log(n_rows), "aic": misfit + 2 * parameters}


def sweep_by_bic(rows: Rows, ks: Sequence[int], settings: MixtureSettings, monitor: Monitor) -> Sweep:
    """Fit each k as naming it would, and one component too: the answer for rows that have no groups."""
    replace(settings, n_clusters=ks[-1]).require_room(rows.n_features)
    fits: dict[int, Fit] = {}
    judged = {}
    for k in sorted({1, *ks}):
        monitor.report("sweep", k)
        fits[k] = fit = fit_mixture(rows, replace(settings, n_clusters=k), monitor.within(f"k{k}"))
        judged[k] = criteria(fit.model, fit.log_likelihood, rows.survey.n_weighted)
    table = {"k": np.array(ks)} | {name: np.array([judged[k][name] for k in ks]) for name in judged[1]}
    lowest, span = ks[int(table["bic"].argmin())], f"from {ks[0]} to {ks[-1]}"
    if judged[1]["bic"] < judged[lowest]["bic"]:
        doubt = "one Gaussian describes the rows better"
    elif lowest == ks[-1]:
        doubt = "the BIC is lowest at the end, so the range may be too short or the groups not Gaussian"
    elif lowest == ks[0] > 2:
        doubt = "the BIC is lowest at the start, so fewer may do"
    else:
        verdict = f"The BIC is lowest with {counted(lowest, 'component')}, of those {span}."
        return Sweep(table, None, lowest, lowest, verdict, fits)
    verdict = f"No clear k {span}: {doubt}. The best candidate is {lowest}, by the BIC."
    return Sweep(table, None, None, lowest, verdict, fits)
