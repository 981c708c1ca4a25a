import numpy as np
import pandas as pd
import pytest
import sklearn.cluster

from daskcluster import KMeans


@pytest.mark.parametrize("name", ["s1", "s2", "a1", "a3", "d31", "r15", "unbalance", "birch1"])
def test_finds_every_true_group(data_folder, squares, name):
    data = np.load(data_folder / "labelled" / f"{name}.npz")
    truth = pd.DataFrame(data["X"]).groupby(data["y"]).mean().to_numpy()
    found = 0
    for seed in range(20):
        apart = squares(truth, KMeans(len(truth), random_state=seed).fit(data["X"]).cluster_centers_)
        found += len(set(apart.argmin(axis=0))) == len(set(apart.argmin(axis=1))) == len(truth)
    assert found >= 19


def test_comes_close_to_the_published_optima(data_folder):
    excess = [
        KMeans(k, random_state=0).fit(np.load(data_folder / "optima" / f"{name}.npz")["X"]).inertia_ / best
        - 1
        for name, k, best in pd.read_csv(data_folder / "optima" / "best_known.csv").itertuples(index=False)
    ]
    assert np.mean(excess) < 0.001
    assert max(excess) < 0.01


def heavy_tails(random, n):
    return random.standard_t(1.5, (n, 3))


def skewed(random, n):
    return random.lognormal(sigma=2, size=(n, 4))


def sorted_by_group(random, n):
    return np.repeat(random.normal(scale=9, size=(12, 3)), n // 12, axis=0) + random.normal(
        size=(n // 12 * 12, 3)
    )


def small_far_groups(random, n):
    X = random.normal(size=(n, 3))
    for group in range(5):
        X[random.choice(n, 3 + group)] += random.normal(scale=10.0 ** (2 + group), size=3)
    return X


def mostly_zero(random, n):
    return random.normal(size=(n, 3)) * (random.random((n, 1)) < 0.0015)


@pytest.mark.parametrize("make", [heavy_tails, skewed, mostly_zero, sorted_by_group, small_far_groups])
@pytest.mark.parametrize("sample_size", ["auto", 4000])
def test_is_no_worse_than_scikit_learn_on_awkward_data(make, sample_size):
    ratios = []
    for seed in range(3):
        X = make(np.random.default_rng(seed), 60_000)
        ours = KMeans(12, sample_size=sample_size, random_state=seed).fit(X).inertia_
        ratios.append(
            ours / sklearn.cluster.KMeans(12, tol=1e-9, max_iter=30, random_state=seed).fit(X).inertia_
        )
    assert np.mean(ratios) < 1.005


def test_far_groups_at_many_scales_each_get_a_cluster():
    for seed in range(30):
        X = small_far_groups(np.random.default_rng(seed), 20_000)
        model = KMeans(12, sample_size=4000, random_state=seed).fit(X)
        assert model.transform(X).min(axis=1).max() < 10


@pytest.mark.parametrize("n_rows", [600, 80_000])
def test_keeps_the_order_of_given_centers_while_it_moves_a_spare_one(n_rows):
    truth = np.array([[0.0, 0], [10, 0], [0, 10], [10, 10], [30, 30], [30, 40]])
    X = truth[np.arange(n_rows) % 6] + np.random.default_rng(0).normal(size=(n_rows, 2))
    start = np.vstack([truth[:3], [[0.5, 0.5]], truth[3:5]])
    centers = KMeans(6, init=start, random_state=0).fit(X).cluster_centers_
    np.testing.assert_allclose(centers, truth[[0, 1, 2, 5, 3, 4]], atol=0.4)


def test_tol_zero_ends_at_the_means(blobs):
    X = blobs(30_000)
    model = KMeans(9, tol=0, sample_size=2000, random_state=0).fit(X)
    np.testing.assert_allclose(
        model.cluster_centers_, pd.DataFrame(X).groupby(model.labels_).mean(), rtol=1e-12
    )


def test_max_iter_counts_the_rounds_over_all_rows(blobs):
    for max_iter in (1, 2, 3):
        model = KMeans(9, tol=0, max_iter=max_iter, sample_size=2000, random_state=0).fit(blobs(30_000))
        assert (model.n_iter_, model.converged_) == (max_iter, False)


def test_every_seed_finds_the_best_partition_of_a_square():
    X = np.indices((120, 120)).reshape(2, -1).T.astype(float)
    X = np.vstack([X, X + np.array([500, 0])])
    quarters = len(X) * 2 * np.arange(60).var()
    assert max(KMeans(8, random_state=seed).fit(X).inertia_ for seed in range(5)) == pytest.approx(
        quarters, rel=1e-3
    )


@pytest.mark.parametrize("weighted", [False, True])
def test_seeds_agree_on_a_long_tail(weighted):
    random = np.random.default_rng(0)
    X, weights = random.lognormal(size=(100_000, 2)), random.uniform(0, 2, 100_000) if weighted else None
    errors = [KMeans(12, random_state=seed).fit(X, sample_weight=weights).inertia_ for seed in range(6)]
    assert max(errors) < 1.007 * min(errors)
