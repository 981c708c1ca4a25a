import dask.array as da
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment
from sklearn.datasets import load_digits, make_blobs
from sklearn.metrics import adjusted_rand_score

from daskcluster import BalancedKMeans, InputError, KMeans, load_model


def balanced(k, **parameters):
    return BalancedKMeans(k, **{"n_init": 1, "random_state": 0} | parameters)


def sizes_of(model):
    sizes = np.bincount(np.asarray(model.labels_), minlength=model.n_clusters)
    np.testing.assert_array_equal(sizes, model.cluster_sizes_)
    return sizes


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_labels_are_the_best_assignment_to_the_centers(blobs, squares, metric):
    X = blobs(300)
    model = balanced(6, metric=metric).fit(X)
    costs = squares(X, model.cluster_centers_)
    if metric == "cosine":
        costs = 1 - X @ model.cluster_centers_.T / np.linalg.norm(X, axis=1, keepdims=True)
    seats = np.repeat(costs, 50, axis=1)
    assert sizes_of(model).tolist() == [50] * 6
    assert model.inertia_ == pytest.approx(costs[np.arange(300), model.labels_].sum())
    assert model.inertia_ == pytest.approx(seats[linear_sum_assignment(seats)].sum())
    np.testing.assert_array_equal(model.predict(X), model.labels_)


@settings(max_examples=25)
@given(st.integers(0, 2**32), st.integers(1, 9), st.sampled_from([0, 1, 3, 100]), st.sampled_from("eblh"))
def test_bounds_hold_whatever_the_rows(seed, k, distinct, given_bounds):
    random = np.random.default_rng(seed)
    n = int(random.choice([k, 3 * k + 1, 4000]))
    X = (random.normal(size=(n, 2)) * distinct / 3).round()
    least = int(random.integers(n // k + 1)) if given_bounds in "bl" else None
    most = int(-(-n // k) + random.integers(n // k)) if given_bounds in "bh" else None
    model = balanced(k, size_min=least, size_max=most, sample_size=256 * k, init="k-means++", max_iter=3)
    sizes = sizes_of(model.fit(X))
    assert max(least or 1, 1) <= sizes.min() <= sizes.max() <= (most or n)
    assert given_bounds != "e" or np.ptp(sizes) <= 1


def test_a_small_border_finds_the_assignment_that_all_rows_give(blobs):
    X = blobs(60_000)
    model = balanced(5, sample_size=1500).fit(X)
    assert np.ptp(sizes_of(model)) == 0
    # Prices under which nearly every row is in its cheapest cluster prove the assignment optimal.
    assert (model.predict(X) != model.labels_).sum() < 100
    assert model.inertia_ < 1.002 * balanced(5).fit(X).inertia_


@pytest.mark.parametrize("seed", range(3))
def test_duplicates_are_split_by_prices_not_by_a_list_of_rows(blobs, seed):
    X = blobs(100_003, seed=seed)
    X[np.arange(len(X)) % 10 > 0] = X[0]
    model = balanced(8, sample_size=4096).fit(X)
    assert np.ptp(sizes_of(model)) == 1
    assert len(model._fit.exceptions[0]) <= 4096


def test_skin_is_balanced_alike_for_any_chunking(data_folder):
    X = np.load(data_folder / "large/skin.npz")["X"].astype(np.float32)
    model = balanced(12).fit(X)
    assert np.ptp(sizes_of(model)) == 1
    np.testing.assert_array_equal(
        balanced(12).fit(da.from_array(X, chunks=(17_001, -1))).labels_, model.labels_
    )


def test_equal_sizes_find_the_digits_better_than_plain_k_means():
    X, digits = load_digits(return_X_y=True)
    ours, plain = (
        np.mean(
            [adjusted_rand_score(digits, kind(10, random_state=seed).fit_predict(X)) for seed in range(3)]
        )
        for kind in (BalancedKMeans, KMeans)
    )
    assert ours > plain


def test_bounds_that_do_not_bind_give_k_means(blobs):
    X = blobs()
    model = balanced(5, size_min=2, size_max=1900).fit(X)
    assert not model.cluster_prices_.any()
    assert model.inertia_ == pytest.approx(KMeans(5, random_state=0).fit(X).inertia_, rel=1e-3)


def test_far_rows_get_a_cluster_if_the_bounds_allow_one(blobs):
    X = blobs(200_000, n_groups=3)
    X[::20_000] += 1e4
    assert sizes_of(balanced(4, size_max=100_000, sample_size=4096).fit(X)).min() == 10


def test_bounds_hold_when_one_value_drowns_the_others(blobs):
    X = blobs(30_000)
    X[5, 0] = 1e12
    assert np.ptp(sizes_of(balanced(4, sample_size=1024).fit(X))) == 0


def test_boundaries_lie_between_separate_groups_not_at_their_edges():
    X, groups = make_blobs(3030, centers=[[0, 0], [20, 0], [0, 20]], random_state=0)
    known = np.concatenate([np.flatnonzero(groups == group)[:10] for group in range(3)])
    assert adjusted_rand_score(groups, balanced(3).fit(X[known]).predict(X)) == 1


@pytest.mark.parametrize("change", [lambda X: X * 1e-6, lambda X: X * 1e6, lambda X: X + 1e5])
def test_scale_and_offset_change_no_label(blobs, change):
    X = blobs(500)
    assert adjusted_rand_score(balanced(4).fit_predict(X), balanced(4).fit_predict(change(X))) == 1


def test_weights_move_the_centers_and_bounds_count_rows(blobs):
    X, weights = blobs(600), np.random.default_rng(0).integers(0, 4, 600)
    model = balanced(4, tol=0).fit(X, sample_weight=weights)
    assert sizes_of(model).tolist() == [150] * 4
    np.testing.assert_array_equal(model.cluster_weights_, np.bincount(model.labels_, weights))
    means = [np.average(X, 0, weights * (model.labels_ == cluster)) for cluster in range(4)]
    np.testing.assert_allclose(model.cluster_centers_, means)
    assert balanced(4, tol=0).fit(X, sample_weight=2 * weights).inertia_ == pytest.approx(2 * model.inertia_)


def test_zero_rows_count_under_cosine(blobs):
    X = blobs(400)
    X[:250] = 0
    assert sizes_of(balanced(4, metric="cosine").fit(X)).tolist() == [100] * 4


def test_given_centers_keep_their_order_and_a_deadline_keeps_the_bounds():
    X, _ = make_blobs([300, 100, 200], centers=(centers := [[9, 0], [0, 0], [0, 9]]), random_state=0)
    model = balanced(3, init=centers, max_time=0).fit(X)
    assert model.predict(centers).tolist() == [0, 1, 2]
    assert sizes_of(model).tolist() == [200] * 3


def test_new_rows_are_labelled_one_by_one_and_alike_after_loading(blobs, squares, tmp_path):
    X, new = blobs(500), blobs(500) + 0.1
    model = balanced(4, size_max=130).fit(X)
    model.save(tmp_path / "model.npz")
    loaded = load_model(tmp_path / "model.npz")
    expected = (squares(new, model.cluster_centers_) + model.cluster_prices_).argmin(axis=1)
    np.testing.assert_array_equal(loaded.predict(new), expected)
    np.testing.assert_array_equal(model.predict(new[:3]), expected[:3])
    assert (loaded.get_params(), loaded.inertia_) == (model.get_params(), model.inertia_)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"size_min": 26}, "need 104 rows, but the input has 100; set size_min to 25"),
        ({"size_max": 24}, "hold 96 rows, but the input has 100; set size_max to 25"),
        ({"size_min": 20, "size_max": 10}, "size_max is 10, but it must be 20 or more"),
        ({"size_min": 0.1}, "size_min is 0.1"),
        ({"sample_size": 50}, "set it to 100 or more"),
        ({"n_clusters": 101}, "100 rows"),
        ({"n_clusters": 50_000}, "would need 80.0 GB"),
    ],
)
def test_impossible_requests_are_refused(blobs, parameters, message):
    with pytest.raises(InputError, match=message):
        balanced(4).set_params(**parameters).fit(blobs(100))


def test_no_row_is_left_on_a_boundary(blobs):
    for seed in range(12):
        model = balanced(6, random_state=seed).fit(X := blobs(300, seed=seed))
        costs = np.sort(np.square(X[:, None] - model.cluster_centers_).sum(axis=2) + model.cluster_prices_)
        assert (costs[:, 1] - costs[:, 0]).min() > 1e-5 * costs[:, 0].std()


@pytest.mark.parametrize("k", [8, 70])
def test_a_long_tail_gets_the_best_assignment(squares, k):
    X = np.random.default_rng(k).lognormal(0, 2, (560, 3))
    model = balanced(k).fit(X)
    seats = np.repeat(squares(X, model.cluster_centers_), 560 // k, axis=1)
    assert model.inertia_ == pytest.approx(seats[linear_sum_assignment(seats)].sum())
