from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from daskcluster.kernels.bisection import Bisector

seeds = st.integers(0, 2**32)


def gain_of(side, X, weights):
    def error(rows):
        return weights[rows] @ np.square(X[rows] - np.average(X[rows], 0, weights[rows])).sum(axis=1)

    return error(slice(None)) - error(side) - error(~side)


@given(seeds, st.integers(2, 6), st.integers(1, 9))
def test_a_few_points_get_the_best_of_all_splits(seed, n, d):
    random = np.random.default_rng(seed)
    X, weights = random.normal(size=(n, d)), random.lognormal(size=n)
    sides = list(product([False, True], repeat=n))[1:-1]
    gain, _ = Bisector(X, weights)(np.arange(n))
    assert gain == pytest.approx(max(gain_of(np.array(side), X, weights) for side in sides))


@given(seeds, st.integers(7, 200), st.integers(1, 9), st.sampled_from([1e-100, 1, 1e100]))
def test_a_split_has_its_stated_gain_and_each_point_with_the_nearer_mean(seed, n, d, scale):
    random = np.random.default_rng(seed)
    everyone, every_weight = random.standard_t(2, size=(2 * n, d)), random.lognormal(size=2 * n)
    members = random.choice(2 * n, n, replace=False)
    gain, side = Bisector((everyone + 1e4) * scale, every_weight / scale)(members)
    X, weights = everyone[members], every_weight[members]
    assert gain / scale == pytest.approx(gain_of(side, X, weights))
    own, other = (np.square(X - np.average(X[s], 0, weights[s])).sum(axis=1) for s in (side, ~side))
    np.testing.assert_array_equal(side, own < other)


@given(seeds, st.integers(2, 40), st.integers(1, 3))
def test_distinct_points_are_parted_however_unequal_their_weights(seed, n, d):
    random = np.random.default_rng(seed)
    X, weights = random.normal(size=(n, d)), np.append(1e30, random.random(n - 1))
    gain, side = Bisector(X, weights)(np.arange(n))
    assert gain > 0 and 0 < side.sum() < n


def test_equal_points_are_halved_for_no_gain():
    gain, side = Bisector(np.full((10, 3), 0.1), np.arange(1.0, 11))(np.arange(10))
    assert (gain, side.sum()) == (0, 5)
