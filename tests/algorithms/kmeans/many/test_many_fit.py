import dask
import dask.array as da
import numpy as np
import pytest
from scipy.spatial import KDTree

from daskcluster import KMeans
from daskcluster.algorithms.kmeans.fit import fit_kmeans
from daskcluster.algorithms.kmeans.many import fit, regions
from daskcluster.algorithms.kmeans.settings import KMeansSettings
from daskcluster.algorithms.monitor import SILENT
from daskcluster.engine import placement
from daskcluster.engine.blocks import as_block
from daskcluster.engine.rows import Rows

K = fit.MANY_CLUSTERS


@pytest.fixture(scope="module")
def X(blobs):
    return blobs(12_000, 4, 50)


@pytest.fixture(params=["whole", "sample", "regions", "sampled regions"])
def route(request, monkeypatch):
    """Small rows take the route of large ones."""
    if "sample" in request.param:
        monkeypatch.setattr(fit, "_ROWS_PER_CENTER", 8)
    if "regions" in request.param:
        monkeypatch.setattr(fit, "HUGE_VALUES", 0)
        monkeypatch.setattr(fit, "_GATHERED_VALUES", 0)
    return request.param


def fitted(X, weights=None, **settings):
    return KMeans(K, random_state=0, **settings).fit(X, sample_weight=weights)


def test_labels_and_inertia_are_exact_and_beat_lloyds(X, route):
    model = fitted(X)
    distances, labels = KDTree(model.cluster_centers_).query(X)
    np.testing.assert_array_equal(model.labels_, labels)
    assert model.inertia_ == pytest.approx(np.square(distances).sum(), rel=1e-12)
    assert len(set(labels)) == K
    assert model.inertia_ < (1.1 if "sample" in route else 1) * fitted(X, algorithm="lloyd").inertia_


def test_chunks_threads_and_workers_change_nothing(X, route, client, monkeypatch):
    weights = np.arange(len(X)) % 7 * 1.0
    on_workers = fitted(da.from_array(X, (1700, -1)), weights, metric="cosine").cluster_centers_
    with dask.config.set(scheduler="sync"):
        np.testing.assert_array_equal(fitted(X, weights, metric="cosine").cluster_centers_, on_workers)


@pytest.mark.parametrize("route", ["regions"], indirect=True)
def test_regions_are_the_same_when_memory_holds_one_at_a_time(X, route, monkeypatch):
    expected = fitted(X).cluster_centers_
    monkeypatch.setattr(placement, "_MEMORY_SHARE", 0)
    monkeypatch.setattr(placement, "_COPIED_SHARE", 0)
    np.testing.assert_array_equal(fitted(da.from_array(X, (5000, -1))).cluster_centers_, expected)


def test_a_few_far_rows_get_centers(X, route):
    far = 1e4 * np.eye(4)
    assert KDTree(fitted(np.concatenate([X, far])).cluster_centers_).query(far)[0].max() == 0


@pytest.mark.parametrize("route", ["whole", "regions"], indirect=True)
def test_mostly_equal_rows_leave_the_centers_to_the_others(X, route):
    crowded = np.concatenate([X[:3000], X[[0] * 9000]])
    assert fitted(crowded).inertia_ < 1.15 * fitted(X[:3000]).inertia_


@pytest.mark.parametrize("route", ["whole", "regions"], indirect=True)
def test_too_few_distinct_rows_give_a_cluster_each(X, route):
    with pytest.warns(UserWarning, match="only 300 distinct"):
        assert fitted(np.tile(X[:300], (5, 1))).inertia_ == 0


def test_a_start_is_not_made_worse(X):
    first = fitted(X)
    assert fitted(X, init=first.cluster_centers_).inertia_ <= first.inertia_


def test_a_tolerance_of_zero_ends_at_the_means(X):
    model = fitted(X, tol=0)
    means = [X[model.labels_ == j].mean(axis=0) for j in range(K)]
    np.testing.assert_allclose(model.cluster_centers_, means, atol=1e-12)


def test_regions_hold_equally_many_centers(X):
    assert set(np.bincount(regions._cut(X[:700], 7, np.random.default_rng(0)))) == {100}


@pytest.mark.parametrize("route", ["regions"], indirect=True)
def test_an_interrupted_fit_resumes_to_the_same_centers(X, route, interrupted):
    def centers(monitor):
        return fit_kmeans(Rows.of(as_block(X[:5000])), KMeansSettings(n_clusters=K), monitor).model.centers

    np.testing.assert_array_equal(interrupted(centers), centers(SILENT))
