import numpy as np
import pytest
import sklearn.mixture

from daskcluster.algorithms.methods import METHODS
from daskcluster.algorithms.mixture.em import EM, Ridge, likely_gain
from daskcluster.algorithms.mixture.fit import fit_mixture, mean_log_likelihood
from daskcluster.algorithms.mixture.settings import MixtureSettings
from daskcluster.algorithms.monitor import Monitor
from daskcluster.engine.inputs.source import as_source
from daskcluster.engine.rows import open_rows


def test_a_fit_that_is_cut_off_again_and_again_ends_like_an_unbroken_one(blobs, interrupted):
    X, settings = blobs(8000), MixtureSettings(4, n_init=2, max_iter=4, tol=1e-7, sample_size=1000)

    def fit(monitor):
        with open_rows(as_source(X)) as rows:
            return fit_mixture(rows, settings, monitor)

    expected, resumed = fit(Monitor()), interrupted(fit)
    np.testing.assert_array_equal(resumed.model.covariances, expected.model.covariances)
    assert (resumed.history, resumed.n_iter) == (expected.history, expected.n_iter)


@pytest.mark.parametrize("form", ["full", "tied", "diag", "spherical"])
def test_a_round_gains_between_half_and_all_of_its_likely_gain(blobs, form):
    X = blobs(1000, spread=2)
    with open_rows(as_source(X)) as rows:
        em = EM(rows, form, Ridge(np.zeros(3), 0))
        old = fit_mixture(rows, MixtureSettings(3, covariance=form, reg_covar=0)).model
        new, before, _ = em.round(old)
        assert 0.5 <= (mean_log_likelihood(rows, new) - before) / likely_gain(old, new) <= 1.05


@pytest.mark.parametrize(
    ("n_groups", "ks", "best", "words"),
    [
        (3, range(2, 6), 3, "lowest with 3 components"),
        (1, range(2, 4), None, "one Gaussian"),
        (6, range(2, 4), None, "too short"),
        (2, range(3, 5), None, "fewer may do"),
    ],
)
def test_the_bic_chooses_k(blobs, n_groups, ks, best, words):
    X = blobs(900, n_groups=n_groups, spread=0.4)
    with open_rows(as_source(X)) as rows:
        sweep = METHODS["gaussian-mixture"].sweep(rows, ks, MixtureSettings(), Monitor())
    assert sweep.best_k == best
    assert words in sweep.verdict
    if best:
        theirs = sklearn.mixture.GaussianMixture(best, tol=1e-6, random_state=0).fit(X)
        assert sweep.table["bic"].min() == pytest.approx(theirs.bic(X), abs=0.5)
