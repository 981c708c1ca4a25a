import numpy as np
import pytest
import sklearn.cluster
from hypothesis import given
from hypothesis import strategies as st

from daskcluster import KMeans
from daskcluster.algorithms.kmeans.tally import as_fit, measure
from daskcluster.algorithms.model import Step
from daskcluster.engine.inputs.source import as_source
from daskcluster.engine.rows import open_rows

INITS = ["k-means++", "k-means||", "random", "first", "random-partition"]


def lloyd(k, **options):
    return KMeans(k, algorithm="lloyd", random_state=options.pop("random_state", 0), **options)


def assert_same_fit(X, start, max_iter, weights=None):
    options = {"init": start, "n_init": 1, "max_iter": max_iter, "tol": 0}
    ours = lloyd(len(start), **options).fit(X, sample_weight=weights)
    theirs = sklearn.cluster.KMeans(len(start), **options).fit(X, sample_weight=weights)
    np.testing.assert_array_equal(ours.labels_, theirs.labels_)
    np.testing.assert_allclose(ours.cluster_centers_, theirs.cluster_centers_, atol=1e-10)
    assert ours.inertia_ == pytest.approx(theirs.inertia_, rel=1e-10)
    assert ours.n_iter_ == theirs.n_iter_


@given(
    st.integers(0, 999), st.integers(1, 20), st.integers(1, 15), st.sampled_from([1, 3, 300]), st.booleans()
)
def test_matches_scikit_learn(blobs, seed, d, k, max_iter, weighted):
    X = blobs(700, d, seed=seed)
    assert_same_fit(X, X[:k], max_iter, np.random.default_rng(seed).random(700) if weighted else None)


@pytest.mark.parametrize("max_iter", [1, 2, 300])
def test_relocates_an_empty_cluster_as_scikit_learn_does(blobs, max_iter):
    X = blobs()
    assert_same_fit(X, np.vstack([X[:3], [[500, 500, 500]]]), max_iter)


def test_can_drop_an_empty_cluster(blobs):
    X = blobs()
    model = lloyd(4, init=np.vstack([[[500, 500, 500]], X[:3]]), empty="drop", tol=0).fit(X)
    np.testing.assert_array_equal(model.labels_, lloyd(3, init=X[:3], tol=0).fit(X).labels_)
    assert model.transform(X).shape == (len(X), 3)


@pytest.mark.parametrize("offset", [0, 1e7])
def test_history_holds_each_rounds_true_error(blobs, squares, offset):
    X = blobs() + offset
    centers, errors = X[:6], []
    for _ in range(10):
        labels = squares(X, centers).argmin(axis=1)
        centers = np.array([X[labels == j].mean(axis=0) for j in range(6)])
        errors.append(np.square(X - centers[labels]).sum())
    history = lloyd(6, init=X[:6], max_iter=10, tol=0).fit(X).history_
    np.testing.assert_allclose(
        history["inertia"], [*errors, squares(X, centers).min(axis=1).sum()], rtol=1e-7
    )


def test_an_outlier_does_not_stop_it_early(blobs):
    X = blobs()
    plain = lloyd(6, init=X[:6]).fit(X)
    spoilt = lloyd(7, init=np.vstack([X[:6], [[9e11, 0, 0]]])).fit(np.vstack([X, [[1e12, 0, 0]]]))
    assert spoilt.n_iter_ == plain.n_iter_
    np.testing.assert_allclose(spoilt.history_["inertia"], plain.history_["inertia"], rtol=1e-9)


def test_stopping_rules(blobs):
    X = blobs(5000, n_groups=2)
    full = lloyd(12, tol=0).fit(X)
    loose, capped, hurried = (
        lloyd(12, **rule).fit(X) for rule in ({"tol": 0.01}, {"max_iter": 2}, {"max_time": 0})
    )
    assert full.converged_ and loose.converged_ and not capped.converged_ and not hurried.converged_
    assert (hurried.n_iter_, capped.n_iter_) == (1, 2)
    gains = -np.diff(full.history_["inertia"]) / full.history_["inertia"][1:]
    assert loose.n_iter_ == 2 + np.argmax(gains <= 0.01) < full.n_iter_


@pytest.mark.parametrize("init", INITS)
@pytest.mark.parametrize("sample_size", ["auto", 200])
def test_every_seeding_ends_near_the_best_error(blobs, init, sample_size):
    X = blobs(n_groups=3)
    best = sklearn.cluster.KMeans(3, n_init=10, random_state=0).fit(X).inertia_
    assert lloyd(3, init=init, n_init=5, sample_size=sample_size).fit(X).inertia_ < 1.001 * best


def test_greedy_seeds_are_no_worse_than_scikit_learns(blobs):
    X = blobs(3000, 2, 30, spread=0.15)
    ours = [lloyd(30, max_iter=1, random_state=seed).fit(X).inertia_ for seed in range(20)]
    theirs = [sklearn.cluster.KMeans(30, max_iter=1, random_state=seed).fit(X).inertia_ for seed in range(20)]
    assert np.mean(ours) <= np.mean(theirs)


def test_restarts_are_real(blobs):
    X = blobs(1000, 2, 20, spread=0.2)
    errors = [lloyd(20, init="random", n_init=n).fit(X).inertia_ for n in (1, 4, 30)]
    assert errors[0] >= errors[1] >= errors[2] and errors[0] > errors[2]


def test_random_seeds_are_distinct_rows():
    X = np.repeat([[0.0], [1], [2], [3]], [500, 1, 1, 1], axis=0)
    model = lloyd(4, init="random", n_init=1, empty="drop").fit(X)
    assert sorted(model.cluster_centers_.ravel()) == [0, 1, 2, 3]


def test_integer_weights_equal_repeated_rows(blobs):
    X, weights = blobs(500), np.random.default_rng(0).integers(4, size=500)
    weighted = lloyd(5, init=X[:5], tol=0).fit(X, sample_weight=weights)
    repeated = lloyd(5, init=X[:5], tol=0).fit(np.repeat(X, weights, axis=0))
    np.testing.assert_allclose(weighted.cluster_centers_, repeated.cluster_centers_, rtol=1e-13)
    np.testing.assert_array_equal(weighted.cluster_weights_, repeated.cluster_sizes_)
    assert weighted.inertia_ == pytest.approx(repeated.inertia_, rel=1e-13)


def test_history_smooths_rounding_but_shows_a_real_rise(blobs):
    X = blobs()
    with open_rows(as_source(X)) as rows:
        sums = measure(rows, X[:3])
        steps = [Step("lloyd", sums.error * share) for share in (0.999, 2, 1 - 1e-14)]
        errors = [step.error for step in as_fit(rows, X[:3], sums, steps, 3, True).history]
    assert errors == [sums.error * share for share in (0.999, 2, 1, 1)]
