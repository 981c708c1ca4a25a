"""Gaussian mixtures beside scikit-learn's: the default fit, and rounds of EM from one start."""

import warnings
from functools import partial

import numpy as np
import sklearn.mixture
from sklearn.exceptions import ConvergenceWarning

from benchmarks.datasets import SEED, describe, mixture, public
from benchmarks.harness import Table, mean_ratio, timed
from benchmarks.page import headline
from daskcluster import GaussianMixture

_KINDS = (GaussianMixture, sklearn.mixture.GaussianMixture)
_FEW_ROUNDS, _MORE_ROUNDS = 1, 5

Case = tuple[str, np.ndarray, int, str]  # name, rows, components, covariances


def _generated() -> list[Case]:
    return [
        ("mixture", mixture(500_000, 16, 16, "float64"), 16, "full"),
        ("mixture", mixture(500_000, 32, 16, "float64"), 16, "diag"),
    ]


def _others() -> list[Case]:
    cases = [
        ("log-normal mixture", np.exp(mixture(200_000, 8, 8, "float64") / 3), 8, "full"),
        ("skin", public("large/skin"), 8, "full"),
        ("flights", public("large/flights"), 8, "diag"),
    ]
    return [case for case in cases if case[1] is not None]


def _log_likelihood(X: np.ndarray, model: GaussianMixture | sklearn.mixture.GaussianMixture) -> float:
    """Per row, by scikit-learn's code for either model."""
    judge = sklearn.mixture.GaussianMixture(model.n_components, covariance_type=model.covariance_type)
    for name in ("weights_", "means_", "precisions_cholesky_"):
        setattr(judge, name, np.array(getattr(model, name)))
    return judge.score(X)


def _timed_fit(model: GaussianMixture | sklearn.mixture.GaussianMixture, X: np.ndarray) -> float:
    return timed(partial(model.fit, X), partial(model.fit, X[::20].copy()), budget=1.0)[0]


def default_fits(cases: list[Case]) -> list[float]:
    columns = ["data", "covariances", "daskcluster", "scikit-learn", "ratio", "our log-likelihood", "its"]
    table, ratios = Table("The default fit of a Gaussian mixture: seconds", columns), []
    for name, X, k, form in cases:
        models = [kind(k, covariance_type=form, random_state=SEED) for kind in _KINDS]
        ours, theirs = (_timed_fit(model, X) for model in models)
        likelihoods = (f"{_log_likelihood(X, model):.3f}" for model in models)
        table.row(f"{name}, {describe(X, k)}", form, ours, theirs, theirs / ours, *likelihoods)
        ratios.append(theirs / ours)
    table.close("Log-likelihoods are per row, and higher is better. Most of our rounds run on a sample.")
    return ratios


def rounds(cases: list[Case]) -> None:
    columns = ["data", "covariances", "daskcluster", "scikit-learn", "ratio", "largest gap in the means"]
    table = Table("A round of EM over all rows, from the same start: seconds", columns)
    for name, X, k, form in cases:
        d = X.shape[1]
        start = {
            "weights_init": np.full(k, 1 / k),
            "means_init": X[:k],
            "precisions_init": np.tile(np.eye(d), (k, 1, 1)) if form == "full" else np.ones((k, d)),
        }
        models, seconds = [kind(k, covariance_type=form, tol=0, **start) for kind in _KINDS], []
        for model in models:
            few, more = (_timed_fit(model.set_params(max_iter=n), X) for n in (_FEW_ROUNDS, _MORE_ROUNDS))
            seconds.append((more - few) / (_MORE_ROUNDS - _FEW_ROUNDS))
        gap = float(np.abs(models[0].means_ - models[1].means_).max())
        table.row(f"{name}, {describe(X, k)}", form, *seconds, seconds[1] / seconds[0], gap)
    table.close(f"The difference between fits of {_MORE_ROUNDS} rounds and of {_FEW_ROUNDS}, per round.")


def main() -> None:
    warnings.simplefilter("ignore", ConvergenceWarning)
    generated = _generated()
    ratios = default_fits(generated + _others())
    rounds(generated)
    headline("Gaussian mixture: scikit-learn", mean_ratio(ratios))
