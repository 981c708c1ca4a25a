import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logsumexp, softmax
from scipy.stats import multivariate_normal

from daskcluster.kernels.data import as_data
from daskcluster.kernels.gaussians import Frame, as_gaussians, judge, sum_moments


@given(st.integers(1, 300), st.integers(1, 9), st.integers(1, 4), st.booleans(), st.integers(-30, 30))
def test_densities_and_moments_are_the_naive_ones(n, d, k, full, power):
    random, scale = np.random.default_rng([n, d, k]), 2.0**power
    X, means = (scale * random.normal(size=(count, d)) for count in (n, k))
    shares, weights = random.dirichlet(np.ones(k)), random.random(n)
    factors = (np.eye(d) + full * np.triu(random.random((k, d, d))) / 3) / scale
    gaussians = as_gaussians(shares, means, factors if full else np.diagonal(factors, axis1=1, axis2=2))
    covariances = np.linalg.inv(factors @ factors.swapaxes(1, 2))
    each = [multivariate_normal(*pair).logpdf(X) for pair in zip(means, covariances, strict=True)]
    logs = np.log(shares) + np.reshape(each, (k, n)).T

    judged = judge(as_data(X), gaussians, every_component=True)
    np.testing.assert_array_equal(judged.labels, logs.argmax(axis=1))
    np.testing.assert_allclose(judged.log_densities, logsumexp(logs, axis=1), atol=1e-11)
    np.testing.assert_allclose(judged.probabilities, softmax(logs, axis=1), atol=1e-11)

    frame = Frame(means, np.tile([16 * scale] * d + [2], (k, 1)), full)
    masses, gaps, products = sum_moments(as_data(X, weights), gaussians, frame)[0].totals(frame)
    r, z = softmax(logs, axis=1) * weights[:, None], (X[:, None] - means) / scale
    np.testing.assert_allclose(masses, r.sum(axis=0), atol=1e-9)
    np.testing.assert_allclose(gaps / scale, np.einsum("nk,nkf->kf", r, z), atol=1e-9)
    naive = np.einsum("nk,nkf,nkg->kfg" if full else "nk,nkf,nkf->kf", r, z, z)
    np.testing.assert_allclose(products / scale**2, naive, atol=1e-9)


@pytest.mark.parametrize("full", [False, True])
def test_products_that_fall_midway_on_the_grid_add_up_alike_in_any_order(full):
    random = np.random.default_rng(0)
    # With bounds of 1 the grid's step is 2^-46, and these values' products are multiples of half of that.
    X = random.integers(1, 2**20, (70_000, 3)) * [2.0**-23, 2.0**-24, 2.0**-47]
    frame = Frame(np.zeros((1, 3)), np.ones((1, 4)), full)

    def moments(rows):
        return sum_moments(as_data(rows), np.zeros(len(rows), np.int32), frame)[0]

    shuffled = random.permutation(X)
    in_parts = moments(shuffled[:77]) + moments(shuffled[77:])
    for whole, parts in zip(moments(X).totals(frame), in_parts.totals(frame), strict=True):
        np.testing.assert_array_equal(whole, parts)
