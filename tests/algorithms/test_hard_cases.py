"""Inputs of the kinds that break clustering tools, for every algorithm with its default seeding."""

import tracemalloc
from functools import partial

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import ConvergenceWarning

from daskcluster import InputError, KMeans


@pytest.fixture
def kmeans(algorithm):
    return lambda k, **options: KMeans(k, algorithm=algorithm, random_state=0, **options)


def test_tight_groups_far_from_zero(kmeans):
    groups = np.arange(1000) % 2
    X = (100_000 + groups[:, None] + np.random.default_rng(0).normal(0, 0.02, (1000, 2))).astype(np.float32)
    model = kmeans(2).fit(X)
    np.testing.assert_array_equal(model.labels_, kmeans(2).fit(X - 100_000).labels_)
    np.testing.assert_array_equal(model.predict(X), model.labels_)
    np.testing.assert_array_equal(model.labels_ != model.labels_[0], groups)


@pytest.mark.parametrize("scale", [1e-60, 1e-6, 1e6, 1e60])
def test_scale_changes_no_label(kmeans, blobs, scale):
    X = blobs()
    np.testing.assert_array_equal(kmeans(5).fit(X * scale).labels_, kmeans(5).fit(X).labels_)


def test_a_tiny_inertia_is_not_lost(kmeans):
    X = np.array([[-1.0001], [-0.9999], [0.9999], [1.0001]], np.float32)
    assert kmeans(2).fit(X).inertia_ == pytest.approx(4e-8, rel=0.01)


def test_a_cluster_too_large_for_float32_to_count(kmeans):
    X = np.full((2**24 + 3, 1), 0.1, np.float32)
    X[::2] = 0.3
    model = kmeans(1).fit(X)
    assert model.cluster_sizes_[0] == model.cluster_weights_[0] == len(X)
    assert model.cluster_centers_[0, 0] == pytest.approx(X.mean(dtype=np.float64), rel=1e-10)


@pytest.mark.parametrize(
    ("dtype", "values"),
    [
        ("float16", [60000, 60032, -60000, -60032]),
        ("uint8", [255, 254, 0, 1]),
        ("bool", [1, 1, 0, 0]),
        ("Int64", [2**40, 2**40 + 1, 2**40 + 10, 2**40 + 11]),
        ("int32", [2**24 + 1, 2**24 + 2, 2**24 + 11, 2**24 + 12]),
    ],
)
def test_no_overflow_and_no_lost_digits(kmeans, dtype, values):
    model = kmeans(2).fit(pd.DataFrame({"x": values}).astype(dtype))
    assert sorted(model.cluster_centers_.ravel()) == sorted([np.mean(values[:2]), np.mean(values[2:])])


@pytest.mark.parametrize("outlier", [1e12, 9.97e36, 1e99])
@pytest.mark.parametrize("sample_size", ["auto", 1000])
def test_one_huge_value_spoils_nothing(kmeans, outlier, sample_size):
    X = 1 + np.arange(6000)[:, None] % 3 * 0.01 + np.random.default_rng(0).normal(0, 0.001, (6000, 1))
    plain = kmeans(3, sample_size=sample_size).fit(X)
    model = kmeans(4, sample_size=sample_size).fit(np.insert(X, 3000, outlier, axis=0))
    assert model.cluster_sizes_[model.labels_[3000]] == 1
    assert model.inertia_ == pytest.approx(plain.inertia_, rel=1e-3)


def test_twelve_distant_rows_among_two_million(kmeans, blobs):
    X = blobs(2_000_000, 2).astype(np.float32)
    X[7::170_000] += 5000
    model = kmeans(6, max_iter=3).fit(X)
    assert list(model.cluster_sizes_[model.labels_[7::170_000]]) == [12] * 12


@pytest.mark.parametrize(("value", "shown"), [(np.nan, "NaN"), (np.inf, "infinity"), (-1e200, r"-1e\+200")])
def test_a_value_that_is_not_finite_is_pointed_at(kmeans, value, shown):
    clean = pd.DataFrame({"a": np.arange(20.0), "b": 1.0})
    X = clean.copy()
    X.loc[13, "b"] = value
    model = kmeans(2).fit(clean)
    for method in (kmeans(2).fit, model.predict, model.transform, model.score):
        with pytest.raises(InputError, match=f"Column 'b' holds {shown} in row 13"):
            method(X)
    with pytest.raises(InputError, match=f"Column 1 holds {shown} in row 13"):
        kmeans(2).fit(da.from_array(X.to_numpy(), chunks=3))


@pytest.mark.parametrize("init", ["auto", "first", "random", "random-partition", "k-means||"])
def test_fewer_distinct_rows_than_clusters(kmeans, init):
    X = np.random.default_rng(0).normal(size=(9, 2))[np.arange(17) % 9]
    with pytest.warns(ConvergenceWarning, match="only 9 distinct rows"):
        model = kmeans(10, init=init).fit(X)
    assert len(model.cluster_centers_) == len(set(model.labels_)) == 9
    assert model.inertia_ < 1e-28
    if init == "auto":
        assert (model.inertia_, model.n_iter_) == (0, 1)


@pytest.mark.parametrize("init", ["auto", "first", "random-partition"])
def test_no_cluster_stays_empty(kmeans, init):
    X = np.repeat(np.random.default_rng(0).normal(size=(16, 2)), 50, axis=0)
    assert len(set(kmeans(13, init=init).fit(X).labels_)) == 13


def test_edge_shapes(kmeans, blobs):
    X = blobs(30)
    np.testing.assert_allclose(kmeans(1).fit(X).cluster_centers_[0], X.mean(axis=0))
    assert kmeans(30).fit(X).inertia_ == kmeans(1).fit(X[:1]).inertia_ == 0
    with_constant = np.column_stack([X[:, 0], np.full(30, 1e9 / 3)])
    assert kmeans(3).fit(with_constant).inertia_ == pytest.approx(kmeans(3).fit(X[:, :1]).inertia_)


def test_too_few_rows(kmeans):
    with pytest.raises(InputError, match="n_clusters is 12 but the input has 9 rows"):
        kmeans(12).fit(np.eye(9))
    for empty in (np.empty((0, 2)), da.empty((0, 2))):
        with pytest.raises(InputError, match="has 0 rows"):
            kmeans(2).fit(empty)


@pytest.mark.parametrize(
    "chunked",
    [
        lambda X: da.from_array(X, chunks=((0, 5, 5), 3)),
        lambda X: da.from_array(X, chunks=(4, 1)),
        lambda X: da.from_array(X, chunks=(1, 3)),
        lambda X: (Y := da.from_array(np.repeat(X, 2, axis=0), chunks=(3, 3)))[
            da.arange(len(Y), chunks=3) % 2 == 0
        ],
    ],
    ids=["an empty chunk", "chunked columns", "single rows", "unknown lengths"],
)
def test_odd_chunks(kmeans, blobs, chunked):
    X = blobs(10)
    expected, model = kmeans(5).fit(X), kmeans(5).fit(chunked(X))
    labels, distances = dask.compute(model.labels_, model.transform(chunked(X)))
    np.testing.assert_array_equal(labels, expected.labels_)
    np.testing.assert_array_equal(distances, expected.transform(X))


def test_any_memory_layout_works_and_is_left_alone(kmeans, blobs):
    X, kmeans = blobs(2200, 500), partial(kmeans, max_iter=2)  # large enough not to be copied
    expected, read_only = kmeans(4).fit(X), X.copy()
    read_only.flags.writeable = False
    for Y in (
        read_only,
        np.asfortranarray(X),
        np.repeat(X, 2, axis=1)[:, ::2],
        X[::-1].copy()[::-1],
        X.astype(">f8"),
    ):
        np.testing.assert_array_equal(kmeans(4).fit(Y).cluster_centers_, expected.cluster_centers_)
        np.testing.assert_array_equal(Y, X)


def test_heavy_weights_decide(kmeans):
    X, weights = np.array([[1.0], [1], [5], [5], [100], [100]]), [1e8] * 4 + [1e-8] * 2
    np.testing.assert_allclose(
        np.sort(kmeans(2).fit(X, sample_weight=weights).cluster_centers_.ravel()), [1, 5]
    )


def test_a_few_heavy_rows_are_not_missed_by_the_sample(kmeans, blobs):
    X, weights = blobs(50_000), np.full(50_000, 1e-9)
    weights[[11, 22_222, 44_444]] = 1e3
    model = kmeans(3, sample_size=100).fit(X, sample_weight=weights)
    assert model.transform(X[weights > 1]).min(axis=1).max() < 1e-3


@pytest.mark.parametrize("init", ["auto", "first", "random", "k-means||"])
def test_a_row_of_no_weight_moves_nothing(kmeans, init):
    X = np.array([[1e6], [0], [1], [10], [11]])
    model = kmeans(2, init=init).fit(X, sample_weight=[0, 1, 1, 1, 1])
    assert model.cluster_centers_.max() <= 11
    assert (model.cluster_sizes_.sum(), model.cluster_weights_.sum()) == (5, 4)


@pytest.mark.parametrize("sample_size", ["auto", 500])
def test_doubling_the_weights_doubles_the_inertia(kmeans, blobs, sample_size):
    X = blobs()
    once, twice = (
        kmeans(5, sample_size=sample_size).fit(X, sample_weight=w) for w in (None, np.full(len(X), 2))
    )
    np.testing.assert_array_equal(once.cluster_centers_, twice.cluster_centers_)
    assert twice.inertia_ == 2 * once.inertia_


@pytest.mark.parametrize("weights", [[1, -1, 1], [1, np.nan, 1], [0, 0, 0], [1, 1]])
def test_bad_weights_are_refused(kmeans, weights):
    with pytest.raises(InputError, match="weight"):
        kmeans(1).fit(np.eye(3), sample_weight=weights)


def test_the_lightest_weights_count_beside_the_heaviest(kmeans):
    X, weights = np.array([[1.0]] * 5000 + [[100], [200]]), [1e50] * 5000 + [1e-50] * 2
    centers = kmeans(2, init=[[1.0], [100.0]]).fit(X, sample_weight=weights).cluster_centers_
    np.testing.assert_allclose(centers, [[1], [150]])


def test_many_clusters_need_no_rows_by_clusters_matrix():
    X = np.random.default_rng(0).random((250_000, 2))
    KMeans(70, max_iter=1).fit(X[:20_000])  # compiles
    tracemalloc.start()
    KMeans(6000, algorithm="lloyd", init="random", n_init=1, max_iter=1).fit(X).predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10 * X.nbytes


def test_too_many_features_are_refused_at_once(kmeans):
    with pytest.raises(InputError, match=r"200,000 features, above the limit of 100,000.*GB"):
        kmeans(2).fit(da.empty((10**6, 200_000), chunks=(10**4, -1)))
