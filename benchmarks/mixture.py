"""Gaussian mixtures beside scikit-learn's: the default fit, and rounds of EM from one start."""

import warnings
from collections.abc import Callable
from functools import partial

import numpy as np
import sklearn.mixture
from sklearn.exceptions import ConvergenceWarning

from benchmarks.datasets import SEED, describe, mixture, public, skewed
from benchmarks.harness import Table, mean_ratio, timed
from benchmarks.page import headline
from daskcluster import GaussianMixture

_KINDS = (GaussianMixture, sklearn.mixture.GaussianMixture)
_FEW_ROUNDS, _MORE_ROUNDS = 1, 11
_SAMPLE_ROWS = 16_384  # the least that ours takes
_WARM_UP_ROWS = 2000

Case = tuple[str, np.ndarray, int, str]  # name, rows, components, covariances


def _generated() -> list[Case]:
    return [
        ("mixture", mixture(500_000, 16, 16, "float64"), 16, "full"),
        ("mixture", mixture(500_000, 32, 16, "float64"), 16, "diag"),
    ]


def _others() -> list[Case]:
    cases = [
        ("skewed", skewed(100_000, 8, 8, "float64"), 8, "full"),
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


def _seconds(fit: Callable[[np.ndarray], object], X: np.ndarray) -> float:
    return timed(partial(fit, X), partial(fit, X[:: len(X) // _WARM_UP_ROWS].copy()), budget=0.5)[0]


def _fit_a_sample_and_label(model: sklearn.mixture.GaussianMixture, X: np.ndarray) -> None:
    sample = np.random.default_rng(SEED).choice(len(X), min(len(X), _SAMPLE_ROWS), replace=False)
    model.fit(X[sample]).predict(X)


def default_fits(cases: list[Case]) -> None:
    table = Table(
        "The default fit of a Gaussian mixture: seconds, and log-likelihood per row (higher is better)",
        ["data", "covariances", "ours", "scikit-learn", "ratio", "scikit-learn on a sample", "ratio"],
    )
    ratios = []
    for name, X, k, form in cases:
        models = [kind(k, covariance_type=form, random_state=SEED) for kind in (*_KINDS, _KINDS[1])]
        fits = [models[0].fit, models[1].fit, partial(_fit_a_sample_and_label, models[2])]
        times = [_seconds(fit, X) for fit in fits]
        ours, whole, sampled = (
            f"{seconds:.3g}, {_log_likelihood(X, model):.3f}"
            for seconds, model in zip(times, models, strict=True)
        )
        ratios.append(np.divide(times[1:], times[0]))
        table.row(f"{name}, {describe(X, k)}", form, ours, whole, ratios[-1][0], sampled, ratios[-1][1])
    whole, sampled = map(mean_ratio, np.transpose(ratios))
    table.close(f"Mean ratio: {whole:.1f}, and {sampled:.1f} to the sample.")
    headline("Gaussian mixture: scikit-learn", whole)
    headline("Gaussian mixture: scikit-learn on a sample", sampled)


def rounds(cases: list[Case]) -> None:
    columns = ["data", "covariances", "ours", "scikit-learn", "ratio", "largest gap in the means"]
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
            few, more = (_seconds(model.set_params(max_iter=n).fit, X) for n in (_FEW_ROUNDS, _MORE_ROUNDS))
            seconds.append((more - few) / (_MORE_ROUNDS - _FEW_ROUNDS))
        gap = float(np.abs(models[0].means_ - models[1].means_).max())
        table.row(f"{name}, {describe(X, k)}", form, *seconds, seconds[1] / seconds[0], gap)
    table.close(f"The difference between fits of {_MORE_ROUNDS} rounds and of {_FEW_ROUNDS}, per round.")


def main() -> None:
    warnings.simplefilter("ignore", ConvergenceWarning)
    generated = _generated()
    default_fits(generated + _others())
    rounds(generated)
