import tracemalloc

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from daskcluster import BalancedKMeans, InputError, KMeans, load_model


@given(st.integers(0, 999), st.integers(1, 12), st.sampled_from([0.0, 1e5, 1e12]), st.booleans())
def test_nearest_is_a_stable_sort_of_all_distances(seed, n, offset, one_far_center):
    """Whole numbers make ties, and the offsets defeat a plain matrix product."""
    random = np.random.default_rng(seed)
    X, centers = (random.integers(4, size=(size, 3)) + offset for size in (50, 12))
    centers[-1] += 1e15 * one_far_center
    model = KMeans.from_centers(centers)
    (distances, labels), exact = model.nearest(X, n), cdist(X, centers)
    np.testing.assert_array_equal(labels, np.argsort(exact, axis=1, kind="stable")[:, :n])
    np.testing.assert_allclose(distances, np.sort(exact, axis=1)[:, :n], rtol=1e-14)
    np.testing.assert_array_equal(labels[:, 0], model.predict(X))


def test_under_cosine_centers_are_directions(blobs):
    X, centers = blobs(200).astype("f4"), blobs(9, seed=1)
    X[3] = 0
    model = KMeans.from_centers(centers, metric="cosine")
    np.testing.assert_allclose(np.linalg.norm(model.cluster_centers_, axis=1), 1)
    (distances, labels), exact = model.nearest(X, 4), np.nan_to_num(cdist(X, centers, "cosine"), nan=1)
    np.testing.assert_array_equal(labels, np.argsort(exact, axis=1, kind="stable")[:, :4])
    np.testing.assert_allclose(distances, np.sort(exact, axis=1)[:, :4], atol=1e-12)


@pytest.mark.parametrize("n", [1, 3])
def test_nearest_is_lazy_for_dask_and_ignores_prices(blobs, n):
    X = blobs(300)
    model = BalancedKMeans(4, n_init=1).fit(X)
    exact = cdist(X, model.cluster_centers_)
    frame = dd.from_pandas(pd.DataFrame(X, index=np.arange(300) * 2), 3)
    for lazy in (da.from_array(X, (70, 2)), frame):
        results = model.nearest(lazy, n)
        assert all(map(dask.is_dask_collection, results))
        distances, labels = dask.compute(*results)
        np.testing.assert_array_equal(labels, np.argsort(exact)[:, :n].astype(np.int32), strict=True)
        np.testing.assert_allclose(distances, np.sort(exact)[:, :n])
    assert labels.index[-1] == 598 and list(labels) == list(distances) == list(range(n))


def test_no_matrix_of_rows_by_centers_is_held(blobs):
    X, model = blobs(5000), KMeans.from_centers(blobs(1000, seed=1))
    model.nearest(X[:9], 2)
    tracemalloc.start()
    labels = model.nearest(X, 2)[1]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5000 * 1000
    np.testing.assert_array_equal(labels[:, 0], model.predict(X))


def test_given_centers_are_copied_named_and_saved(blobs, tmp_path):
    frame = pd.DataFrame(blobs(50), columns=list("abc"))
    centers = frame[:4].copy()
    model = KMeans.from_centers(centers)
    centers.iloc[:] = 0
    model.save(tmp_path / "model")
    loaded = load_model(tmp_path / "model")
    assert loaded.n_clusters == 4 and loaded.predict(frame[:4]).tolist() == [0, 1, 2, 3]
    with pytest.raises(ValueError, match="feature names"):
        loaded.nearest(frame[list("cba")])
    assert loaded.partial_fit(frame).cluster_sizes_.sum() == 50


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: KMeans.from_centers([[0, np.nan]]), "finite values"),
        (lambda: KMeans.from_centers(np.empty((0, 2))), "at least one row"),
        (lambda: KMeans.from_centers([[0, 0]], "cosine"), "no direction"),
        (lambda: KMeans.from_centers([[0, 0]], "manhattan"), "metric is 'manhattan'"),
        (lambda: KMeans.from_centers([[0], [1]]).nearest([[0]], 3), "from 1 to 2"),
        (lambda: KMeans.from_centers([[0], [1]]).nearest([[0], [np.nan]], 2), "NaN in row 1"),
    ],
)
def test_what_is_wrong_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()
