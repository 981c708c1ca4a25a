import dask
import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans

from daskcluster.algorithms.kmeans.many.groups import Groups, probe
from daskcluster.algorithms.kmeans.many.partition import Partition
from daskcluster.algorithms.kmeans.many.search import search_many
from daskcluster.algorithms.kmeans.run import Run
from daskcluster.algorithms.kmeans.settings import KMeansSettings
from daskcluster.algorithms.settings import Deadline
from daskcluster.engine.blocks import as_block
from daskcluster.engine.geometry import GEOMETRIES
from daskcluster.kernels.frame import Frame
from daskcluster.kernels.points import Points


def centers_for(X, k, weights=None, start=None, threads=1):
    return search_many(as_block(X, weights), start, Run(KMeansSettings(n_clusters=k)), threads)[0]


def error(X, centers, weights=1):
    return (cdist(X, centers, "sqeuclidean").min(axis=1) * weights).sum()


def partition_of(X, k, weights=None, metric="euclidean"):
    block = as_block(X, weights, GEOMETRIES[metric])
    frame = Frame.around(block.data, block.points(np.arange(k)), np.abs(X).max())
    return frame, Partition(
        frame, block.row_weights, block.points(np.arange(k)), 1, np.random.default_rng(0), 1
    )


@pytest.mark.parametrize("n_features", [2, 19, 70])
def test_error_is_below_scikit_learns(blobs, n_features):
    X = blobs(4000, n_features, 60)
    assert error(X, centers_for(X, 200)) < KMeans(200, random_state=0).fit(X).inertia_


@pytest.mark.parametrize(("n_features", "in_bytes"), [(1, False), (16, False), (37, False), (37, True)])
def test_a_probe_of_every_group_finds_the_nearest_center(blobs, n_features, in_bytes):
    X, rows = blobs(701, n_features, spread=1), np.arange(701)
    frame, partition = partition_of(X, 150)
    points, centers = (Points.of_rows(frame, some, in_bytes) for some in (rows, rows[:150]))
    index = Groups(frame, partition.clusters, centers, 1.0, np.random.default_rng(0)).index(centers)
    distances, found = cdist(X, X[:150]), probe(points, rows, index, 10_000)[:, 0]
    rounding = 0.01 if in_bytes else 1e-4
    np.testing.assert_allclose(distances[rows, found], distances.min(axis=1), rtol=rounding, atol=1e-5)


@pytest.mark.parametrize("metric", GEOMETRIES)
def test_the_gain_of_a_sweep_is_the_fall_in_the_true_error(blobs, metric):
    X, weights = blobs(1500, 5, spread=3), np.random.default_rng(0).uniform(0.2, 3, 1500)
    frame, partition = partition_of(X, 40, weights, metric)
    block = as_block(X, weights, GEOMETRIES[metric])

    def true_error():
        means = partition.means()
        return np.square(block.points() - block.geometry.centers(means, means)[partition.labels]).T @ weights

    partition.sweep(64)
    partition.swap(0.0)  # swaps nothing, and drops the seeds' own weight
    before, gain = true_error().sum(), partition.sweep(64) / frame.scale**2
    assert gain > 0
    assert gain == pytest.approx(before - true_error().sum(), rel=1e-3)


def test_threads_and_layout_change_nothing(blobs):
    X = blobs(5000, 7, 40)
    alone = centers_for(X, 300)
    with dask.config.set(num_workers=3):
        np.testing.assert_array_equal(centers_for(np.asfortranarray(X), 300, threads=3), alone)


def test_every_separate_group_gets_a_center_however_small():
    random = np.random.default_rng(0)
    means = np.stack(np.divmod(np.arange(144), 12), axis=1) * 100.0
    X = np.repeat(means, random.choice([2, 60], 144), axis=0)
    X += random.normal(size=X.shape)
    assert cdist(means, centers_for(X, 144)).min(axis=1).max() < 5


@pytest.mark.parametrize(("scale", "offset"), [(1e-60, 0), (1e60, 0), (1, 1e9)])
def test_units_do_not_matter(blobs, scale, offset):
    X = blobs(2000, 4)
    moved = (centers_for(X * scale + offset, 100) - offset) / scale
    assert error(X, moved) == pytest.approx(error(X, centers_for(X, 100)), rel=0.03)


@pytest.mark.parametrize(("count", "distance"), [(1, 1e8), (1, 1e60), (1000, 1e10)])
def test_far_rows_do_not_blur_the_others(blobs, count, distance):
    X = blobs(2000, 4)
    Y = X.copy()
    Y[:count] += distance
    assert error(Y, centers_for(Y, 100)) < 1.5 * error(X, centers_for(X, 100))


@pytest.mark.parametrize("n_distinct", [1, 30, 100])
def test_repeated_rows_are_fitted_exactly(n_distinct):
    distinct = np.random.default_rng(0).normal(size=(n_distinct, 3))
    X = np.concatenate([distinct, distinct[[0] * 2000]])
    assert error(X, centers_for(X, 100)) == 0


@pytest.mark.parametrize("n_groups", [3, 70])
def test_groups_too_tight_for_bytes_are_still_told_apart_within(n_groups):
    """With 3 groups the seeds show that at once; with 70, only the error does."""
    random = np.random.default_rng(0)
    X = np.repeat(random.normal(size=(n_groups, 40)), 2100 // n_groups, axis=0)
    X[:, :2] += 1e-3 * random.normal(size=(len(X), 2))
    k = 140 if n_groups == 3 else 90
    assert error(X, centers_for(X, k)) < 1.02 * KMeans(k, random_state=0).fit(X).inertia_


def test_out_of_time_every_row_still_has_a_cluster(blobs):
    X = blobs(4000)
    run = Run(KMeansSettings(n_clusters=30), deadline=Deadline(1e-9))
    centers, labels = search_many(as_block(X), None, run, 1)
    np.testing.assert_allclose(centers, [X[labels == j].mean(axis=0) for j in range(30)])
    assert labels.min() == 0


def test_a_far_row_gets_a_center_though_the_first_cycle_may_leave_it_out(blobs):
    X = blobs(6000)
    X[::1000] += 1e3 * np.random.default_rng(0).normal(size=(6, 3))
    assert cdist(X[::1000], centers_for(X, 40)).min(axis=1).max() == 0


def test_weights_count_as_repeats(blobs):
    X = blobs(2000, 3)
    weights = np.where(X[:, 0] > 0, 9, 1)
    repeated = centers_for(np.repeat(X, weights, axis=0), 60)
    assert error(X, centers_for(X, 60, weights * 1.0), weights) < 1.03 * error(X, repeated, weights)


def test_a_hopeless_start_is_left_behind(blobs):
    X = blobs(1500, 3)
    good, bad = centers_for(X, 80), np.full((80, 3), 1e3)
    assert error(X, centers_for(X, 80, start=bad)) < 1.1 * error(X, good)
