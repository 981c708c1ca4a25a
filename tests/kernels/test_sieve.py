import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from daskcluster import KMeans
from daskcluster.engine.blocks import CenterIndex, as_block
from daskcluster.kernels import lloyd, sieve
from daskcluster.kernels.data import as_data
from daskcluster.kernels.sieve import Sieve


def assert_exact(X, centers, n, in_bytes):
    labels, squares = Sieve.of(centers, in_bytes).nearest(as_data(X), np.arange(len(X)), n)
    exact = cdist(X, centers, "sqeuclidean")
    np.testing.assert_allclose(np.sort(squares), np.sort(exact)[:, :n], rtol=1e-13)
    np.testing.assert_allclose(np.take_along_axis(exact, labels, 1), squares, rtol=1e-13)
    return np.sort(labels), np.sort(np.argsort(exact, kind="stable")[:, :n])


@given(st.integers(0, 999), st.integers(1, 70), st.integers(1, 40), st.booleans())
def test_ties_go_to_the_first_centers(seed, n_features, n, in_bytes):
    random = np.random.default_rng(seed)
    X, centers = (random.integers(3, size=(size, n_features)) + 1e6 for size in (21, 77))
    np.testing.assert_array_equal(*assert_exact(X, centers, n, in_bytes))


@given(
    st.integers(0, 999),
    st.sampled_from([1e-100, 1, 1e100]),
    st.sampled_from([1e-9, 1e-4, 1e-2, 1]),
    st.sampled_from([1, 1e3, 1e7, 1e30]),
    st.booleans(),
)
def test_rounding_hides_no_center_at_any_scale(seed, scale, width, far, in_bytes):
    random = np.random.default_rng(seed)
    points = random.normal(size=(3, 35))[random.integers(3, size=130)] + width * random.normal(size=(130, 35))
    points[[0, -1]] *= far
    points[1] *= far**1.5
    assert_exact(points[:30] * scale, points[30:] * scale, 3, in_bytes)


@pytest.mark.parametrize("in_bytes", [False, True])
def test_centers_in_several_slabs_and_rows_in_several_batches(blobs, in_bytes):
    points = blobs(5000, 33)
    np.testing.assert_array_equal(*assert_exact(points[:600], points[600:], 5, in_bytes))


def test_bytes_are_declined_where_they_rule_out_little(blobs):
    def pays(points):
        return Sieve.of(points[:1000], True).pays(as_data(points), np.arange(1000, 2000), 1)

    assert pays(blobs(2000, 40, spread=1))
    assert not pays(blobs(2000, 40, spread=1e-3))


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_lloyd_and_predict_give_the_same_with_the_sieve_as_without(blobs, metric, monkeypatch):
    X = blobs(9000, 32, 200)
    X[7] = 0

    def results(in_bytes):
        monkeypatch.setattr(sieve, "BYTES_PAY", in_bytes)
        model = KMeans(520, algorithm="lloyd", init=X[8:528], metric=metric, max_iter=6).fit(X)
        return model.cluster_centers_, model.labels_, model.predict(X), *model.nearest(X, 3)

    np.testing.assert_equal(results(True), results(False))
    X[9, 3] = np.nan
    monkeypatch.setattr(sieve, "BYTES_PAY", True)
    with pytest.raises(ValueError, match="NaN in row 9"):
        KMeans.from_centers(X[10:600], metric).predict(X)


def test_a_center_that_jumps_leaves_most_rows_unread(blobs, monkeypatch):
    monkeypatch.setattr(sieve, "BYTES_PAY", True)
    X = blobs(3000, 32, 200)
    block, centers, searched = as_block(X), X[:600].copy(), []
    assignment = block.assignment(600, np.empty(0))
    assignment.follow(CenterIndex(centers))
    monkeypatch.setattr(lloyd, "sieve_if_faster", lambda make, data, rows, *_: searched.append(len(rows)))
    centers = np.vstack([X[-1], centers[1:]])
    assignment.follow(CenterIndex(centers))
    np.testing.assert_array_equal(assignment.labels, cdist(X, centers).argmin(axis=1))
    assert searched[0] < 100
