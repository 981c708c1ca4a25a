import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from daskcluster.kernels.data import as_data, magnitudes
from daskcluster.kernels.lloyd import Assignment
from daskcluster.kernels.nearest import NO_LABEL, as_panel, nearest, two_nearest
from daskcluster.kernels.sums import make_grid, sums_of

seeds = st.integers(0, 2**32)


def grid_for(X):
    largest, smallest = magnitudes(as_data(X).values)
    return make_grid(np.append(largest, 1), np.append(smallest, 1), 53, len(X))


@given(
    seeds,
    st.integers(1, 70),
    st.integers(1, 40),
    st.sampled_from([np.float32, np.float64]),
    st.sampled_from([0, 1e3, 1e6]),
    st.sampled_from([1e-25, 1e-6, 1, 1e25]),
)
def test_labels_are_those_of_direct_subtraction(squares, seed, d, k, dtype, offset, scale):
    random = np.random.default_rng(seed)
    X = ((random.normal(size=(131, d)) + offset) * scale).astype(dtype)
    centers = (random.normal(size=(k, d)) + offset) * scale
    np.testing.assert_array_equal(nearest(as_data(X), as_panel(centers)), squares(X, centers).argmin(axis=1))


@given(seeds, st.sampled_from([1e4, 1e9, 1e30, 1e90]))
def test_far_groups_do_not_blur_close_centers(squares, seed, far):
    random = np.random.default_rng(seed)
    X = random.normal(size=(200, 3)) * random.choice([1, far * 1e-9], (200, 1))
    X += random.choice([0, far], (200, 1))
    centers = X[:9] + 0.1
    np.testing.assert_array_equal(nearest(as_data(X), as_panel(centers)), squares(X, centers).argmin(axis=1))


@given(seeds)
def test_ties_go_to_the_lowest_index(squares, seed):
    random = np.random.default_rng(seed)
    X, centers = random.integers(4, size=(100, 2)) * 1.0, random.integers(4, size=(13, 2)) * 1.0
    np.testing.assert_array_equal(nearest(as_data(X), as_panel(centers)), squares(X, centers).argmin(axis=1))


def test_prices_and_runners_up(blobs, squares):
    X, prices = blobs(500), np.array([3.0, 0, 1, 9, 2, 0.5])
    costs = squares(X, X[:6]) + prices
    labels, first, second = two_nearest(as_data(X), as_panel(X[:6], prices))
    np.testing.assert_array_equal(labels, costs.argmin(axis=1))
    np.testing.assert_allclose(first + prices[labels], costs.min(axis=1))
    np.testing.assert_allclose(second, np.sort(costs)[:, 1], rtol=1e-3)


@pytest.mark.parametrize("cosine", [False, True])
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 1e200])
@pytest.mark.parametrize("k", [1, 5])
def test_a_row_that_is_not_finite_gets_no_label(value, cosine, k):
    X = np.ones((3, 5))
    X[1, 2] = value
    labels = nearest(as_data(X, cosine=cosine), as_panel(np.eye(5)[:k]))
    assert list(labels) == [0, NO_LABEL, 0]


@given(seeds, st.integers(1, 12), st.sampled_from([1e-9, 1e-3, 0.3, 1e4]))
def test_pruning_changes_no_label_and_no_sum(blobs, seed, k, step):
    random = np.random.default_rng(seed)
    X = blobs(400, seed=seed).round(int(random.integers(3)))
    data, grid, centers, anchors = as_data(X), grid_for(X), X[:k].copy(), X[:k]
    assignment = Assignment(data, anchors, grid)
    for _ in range(8):
        assignment.follow(centers, anchors)
        labels = nearest(data, as_panel(centers))
        np.testing.assert_array_equal(assignment.labels, labels)
        np.testing.assert_equal(assignment.sums, sums_of(data, labels, anchors, grid))
        centers = centers + step * random.normal(size=centers.shape) * random.integers(2, size=(k, 1))


@pytest.mark.parametrize("n_fast", [1, 2, 9])
def test_screening_the_fast_centers_changes_no_label(blobs, n_fast):
    random = np.random.default_rng(n_fast)
    X = blobs(3000, 200, 40, spread=2)
    data, centers = as_data(X), X[:100].copy()
    assignment = Assignment(data, centers, grid_for(X))
    for _ in range(12):
        assignment.follow(centers, X[:100])
        np.testing.assert_array_equal(assignment.labels, nearest(data, as_panel(centers)))
        centers = centers + 0.01 * random.normal(size=centers.shape)
        fast = random.choice(100, n_fast)
        centers[fast] += random.random((n_fast, 1)) * (X[random.choice(3000, n_fast)] - centers[fast])
