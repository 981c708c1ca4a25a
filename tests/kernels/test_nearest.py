import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from daskcluster.kernels import lloyd, panel
from daskcluster.kernels.data import as_data, magnitudes
from daskcluster.kernels.lloyd import Assignment
from daskcluster.kernels.nearest import NO_LABEL, _nearest, nearest, new_tile, two_nearest
from daskcluster.kernels.panel import as_panel
from daskcluster.kernels.sums import make_grid, sums_of
from daskcluster.kernels.tiles import TILE

seeds = st.integers(0, 2**32)
floats = st.sampled_from([np.float32, np.float64])


def grid_for(X):
    largest, smallest = magnitudes(as_data(X).values)
    return make_grid(np.append(largest, 1), np.append(smallest, 1), 53, len(X))


@given(
    seeds,
    st.integers(1, 70),
    st.integers(1, 40),
    floats,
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


@pytest.fixture(params=[False, True], ids=["float32", "pairs"])
def either_precision(request, monkeypatch):
    """Runs a test with each kind of fast pass, whichever this processor would choose."""
    monkeypatch.setattr(panel, "PAIRS_PAY", request.param)


@given(seeds, st.integers(32, 99), floats, st.sampled_from([0, 1e-12, 1e-7, 1e-4, 1e-2]), st.booleans())
def test_wide_rows_next_to_a_boundary(either_precision, squares, seed, d, dtype, nudge, cosine):
    random = np.random.default_rng(seed)
    centers = random.normal(size=(21, d)) * random.choice([1e-6, 1, 1, 1e5], (21, 1))
    centers *= random.random(d) ** random.choice([0, 30])
    if cosine:
        centers /= np.linalg.norm(centers, axis=1, keepdims=True)
    pairs = centers[random.integers(21, size=(2, 150))]
    X = (pairs.mean(axis=0) + nudge * random.normal(size=(150, 1)) * (pairs[0] - pairs[1])).astype(dtype)
    data = as_data(X, cosine=cosine)
    exact = squares(X * data.factors[:, None] if cosine else X, centers)
    found = exact[np.arange(150), nearest(data, as_panel(centers))]
    np.testing.assert_allclose(found, exact.min(axis=1), rtol=1e-14, atol=1e-30)


@given(seeds, st.integers(1, 3000), floats, st.sampled_from([0, 1e-3, 1]))
def test_every_score_is_within_its_bound(either_precision, squares, seed, d, dtype, noise):
    """Without noise nearly all features of a vector round the same way, which is the worst case."""
    random = np.random.default_rng(seed)
    vectors = random.uniform(-2, 2, (16 + TILE, 1)) + noise * random.normal(size=(16 + TILE, d))
    vectors[:, 0] *= random.random(16 + TILE) * d**0.5 / 4
    centers, X = np.split(vectors.astype(dtype), [16])
    laid_out = as_panel(np.vstack([centers, np.zeros((15, d))]))
    tile = new_tile(laid_out)
    _nearest(as_data(X), laid_out, tile, np.arange(TILE), np.empty(TILE, np.int32), np.empty(0))
    scores, exact = tile.scores[:16], squares(X, centers).T * laid_out.scale**2
    assert (
        np.abs(scores - exact) <= laid_out.of_score * np.abs(scores) + laid_out.of_norm * tile.norms
    ).all()


def test_prices_and_runners_up(blobs, squares):
    X, prices = blobs(500), np.array([3.0, 0, 1, 9, 2, 0.5])
    costs = squares(X, X[:6]) + prices
    labels, first, second = two_nearest(as_data(X), X[:6], prices)
    np.testing.assert_array_equal(labels, costs.argmin(axis=1))
    np.testing.assert_allclose(first + prices[labels], costs.min(axis=1))
    np.testing.assert_allclose(second, np.sort(costs)[:, 1], rtol=1e-3)


@pytest.mark.parametrize("cosine", [False, True])
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 1e200])
@pytest.mark.parametrize("k", [1, 5, 40])
def test_a_row_that_is_not_finite_gets_no_label(value, cosine, k):
    X = np.ones((3, 40))
    X[:, 0], X[1, 2] = 2, value
    labels = nearest(as_data(X, cosine=cosine), as_panel(np.eye(40)[:k]))
    assert list(labels) == [0, NO_LABEL, 0]


@given(seeds, st.integers(1, 12), st.sampled_from([1e-9, 1e-3, 0.3, 1e4]))
def test_pruning_changes_no_label_and_no_sum(blobs, seed, k, step):
    random = np.random.default_rng(seed)
    X = blobs(400, seed=seed).round(int(random.integers(3)))
    data, grid, centers, anchors = as_data(X), grid_for(X), X[:k].copy(), X[:k]
    assignment = Assignment(data, k, grid)
    for _ in range(8):
        assignment.move_to(as_panel(centers))
        labels = nearest(data, as_panel(centers))
        np.testing.assert_array_equal(assignment.labels, labels)
        np.testing.assert_equal(
            assignment.sums(anchors, random.random() < 0.7), sums_of(data, labels, anchors, grid)
        )
        centers = centers + step * random.normal(size=centers.shape) * random.integers(2, size=(k, 1))


@pytest.mark.parametrize("n_fast", [1, 2, 9])
def test_measuring_the_fast_centers_changes_no_label(either_precision, blobs, n_fast):
    random = np.random.default_rng(n_fast)
    X = blobs(3000, 200, 40, spread=2)
    data, centers = as_data(X), X[:100].copy()
    assignment = Assignment(data, 100, grid_for(X))
    for _ in range(12):
        assignment.move_to(as_panel(centers))
        np.testing.assert_array_equal(assignment.labels, nearest(data, as_panel(centers)))
        centers = centers + 0.01 * random.normal(size=centers.shape)
        fast = random.choice(100, n_fast)
        centers[fast] += random.random((n_fast, 1)) * (X[random.choice(3000, n_fast)] - centers[fast])


@given(seeds, st.integers(1, 5), st.integers(1, 90), st.sampled_from([1e-9, 1e-2, 1]), st.booleans())
def test_lists_of_neighbours_change_no_label(monkeypatch, blobs, seed, d, k, step, cosine):
    monkeypatch.setattr(lloyd, "lists_pay", lambda *_: True)
    random = np.random.default_rng(seed)
    X = blobs(900, d, seed=seed).round(int(random.integers(3)))  # with ties, and zero rows
    data, grid, centers = as_data(X, cosine=cosine), grid_for(X), X[:k] + 0.5
    assignment = Assignment(data, k, grid)
    for _ in range(6):
        if cosine:
            centers = centers / np.linalg.norm(centers, axis=1, keepdims=True).clip(1e-9)
        assignment.move_to(as_panel(centers))
        labels = nearest(data, as_panel(centers))
        np.testing.assert_array_equal(assignment.labels, labels)
        np.testing.assert_equal(assignment.sums(X[:k], True).sizes, np.bincount(labels, minlength=k))
        centers = centers + step * random.normal(size=centers.shape) * random.integers(2, size=(k, 1))


def test_lists_of_neighbours_are_for_few_dimensions():
    random = np.random.default_rng(0)
    for d, expected in ((2, True), (40, False)):
        X = random.normal(size=(20_000, d))
        labels = nearest(as_data(X), as_panel(X[:600]))
        assert lloyd.lists_pay(as_data(X), X[:600], np.arange(len(X)), labels) == expected
