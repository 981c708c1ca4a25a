import sys

import numpy as np
import pandas as pd
import pytest
from sklearn import cluster, metrics
from sklearn.datasets import make_blobs

from daskcluster import InputError, KMeans, choose_k, load_model
from daskcluster.algorithms.choose_k.recommendation import advise
from daskcluster.algorithms.choose_k.sweep import sweep
from daskcluster.algorithms.kmeans.settings import KMeansSettings
from daskcluster.engine.blocks import as_block
from daskcluster.engine.rows import Rows


def choose(X, ks=range(2, 9), **parameters):
    return choose_k(X, ks, random_state=0, **parameters)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_criteria_are_scikit_learns(blobs, metric):
    X = blobs(600)
    result = choose(X, [2, 5, 9], metric=metric)
    points = X / np.linalg.norm(X, axis=1, keepdims=True) if metric == "cosine" else X
    for k, row in result.table.iterrows():
        model = result.model(k)
        assert row.inertia == model.inertia_ == pytest.approx(-model.score(X))
        assert row.silhouette == pytest.approx(metrics.silhouette_score(X, model.labels_, metric=metric))
        assert row.calinski_harabasz == pytest.approx(metrics.calinski_harabasz_score(points, model.labels_))
        if metric == "euclidean":
            assert row.davies_bouldin == pytest.approx(
                metrics.davies_bouldin_score(X, model.labels_), rel=0.01
            )


def test_fits_from_a_sample_are_exact_in_their_error_and_nearly_the_best(blobs, squares):
    X = blobs(20_000, n_groups=6)
    result = choose(X, [3, 6], sample_size=3000)
    for k, inertia in result.table.inertia.items():
        assert inertia == pytest.approx(squares(X, result.model(k).cluster_centers_).min(axis=1).sum())
        assert inertia < 1.005 * cluster.KMeans(k, n_init=3, random_state=0).fit(X).inertia_


@pytest.mark.parametrize("seed", range(3))
def test_the_error_never_rises_even_from_a_poor_sample(seed):
    X = np.random.default_rng(seed).standard_t(2, size=(3000, 4))
    result = choose(X, range(1, 16), sample_size=30)
    assert result.table.inertia.is_monotonic_decreasing
    assert [len(result.model(k).cluster_centers_) for k in range(1, 16)] == list(range(1, 16))


@pytest.mark.parametrize("name", ["s1", "s2", "a1", "r15", "unbalance"])
def test_the_true_k_of_public_sets_is_found(data_folder, name):
    data = np.load(data_folder / f"labelled/{name}.npz")
    assert choose(data["X"], range(2, 31)).best_k == len(set(data["y"]))


@pytest.mark.parametrize(
    ("k", "n_features", "rows_each"), [(2, 1, 40), (2, 50, 200), (5, 3, 15), (8, 10, 100)]
)
def test_the_true_k_of_unequal_groups_is_found_even_at_the_ranges_ends(k, n_features, rows_each):
    random = np.random.default_rng(k)
    centers = 9 * np.array([[i >> bit & 1 for bit in range(n_features)] for i in range(k)])
    sizes, spreads = rows_each * random.integers(1, 4, k), random.uniform(0.7, 1.2, k)
    result = choose(make_blobs(sizes, centers=centers, cluster_std=spreads, random_state=0)[0])
    assert result.best_k == result.candidate == result.elbow == k


@pytest.mark.parametrize(
    "shape", [(60, [1, 1]), (800, [1]), (800, [1, 1]), (800, [1, 1, 1]), (800, [8] + 9 * [1])]
)
@pytest.mark.parametrize("distribution", ["uniform", "normal"])
def test_data_without_groups_has_no_clear_k(distribution, shape):
    n_rows, scales = shape
    result = choose(getattr(np.random.default_rng(0), distribution)(size=(n_rows, len(scales))) * scales)
    assert result.best_k is None and result.verdict.startswith("No clear k from 2 to 8")
    assert result.candidate > 2


@pytest.mark.parametrize(
    ("noise", "largest_k"),
    [
        (lambda random: random.random((20_000, 5)), 16),
        (lambda random: random.dirichlet(np.ones(7), 3000), 7),
        (lambda random: random.exponential(size=(6000, 3)), 4),
    ],
    ids=["cube", "simplex", "exponential"],
)
def test_the_corners_of_noise_are_no_clusters(noise, largest_k):
    result = choose(noise(np.random.default_rng(0)), [largest_k - 2, largest_k - 1, largest_k])
    assert result.elbow is not None and result.best_k is None


def test_the_candidate_is_the_same_in_any_order_of_the_rows():
    random = np.random.default_rng(0)
    X = random.normal(size=(200, 4))
    results = [choose(random.permutation(X), range(2, 7)) for _ in range(3)]
    assert len({result.verdict.split(". ")[1] for result in results}) == 1
    assert "change from one sample" in results[0].verdict


def test_the_candidate_passes_over_a_split_that_chance_decides():
    """Three clusters can be cut from a square in four ways, and four in one."""
    result = choose(np.random.default_rng(0).random((1500, 2)), [2, 3, 4])
    assert (result.best_k, result.candidate) == (None, 4) and "found again" in result.verdict


def test_the_candidate_has_no_cluster_too_small_to_use():
    X = np.random.default_rng(0).lognormal(sigma=0.7, size=(3000, 1))
    result = choose(X, range(2, 13))
    shares = result.model().cluster_sizes_ / len(X)
    assert result.best_k is None and len(shares) > 2 and 0.02 < shares.min() < shares.max() < 0.8


@pytest.mark.parametrize("n_features", [2, 8])
def test_a_range_that_ends_too_soon_is_called_too_short(n_features):
    result = choose(make_blobs(600, n_features, centers=12, center_box=(-60, 60), random_state=0)[0])
    assert result.best_k is None and "too short" in result.verdict


def test_weights_decide_what_counts_as_a_group():
    X, groups = make_blobs(400, centers=[[0, 0], [20, 0], [0, 20], [20, 20]], random_state=0)
    assert choose(X).best_k == 4
    assert choose(X, sample_weight=2.5 * (groups < 3)).best_k == 3


def test_few_distinct_rows_are_their_own_clusters():
    result = choose(np.resize([0.1, 5, 9], (300, 1)))
    assert result.best_k == 3 and not result.table.inertia.loc[3:].any()
    assert choose(np.ones((50, 2))).best_k is None
    assert choose([[0.0], [1.0], [5.0]], [1, 2, 3]).table.inertia.tolist() == [14, 0.5, 0]


def test_a_model_is_a_whole_kmeans(blobs, tmp_path):
    frame = pd.DataFrame(blobs(300), columns=list("abc"))
    model = choose(frame).model(4)
    model.save(tmp_path / "model.npz")
    assert (
        isinstance(model, KMeans) and model.n_clusters == 4 and list(model.feature_names_in_) == list("abc")
    )
    np.testing.assert_array_equal(load_model(tmp_path / "model.npz").predict(frame), model.labels_)
    np.testing.assert_array_equal(model.cluster_sizes_, np.bincount(model.labels_))


def test_plot_draws_every_column_or_names_what_is_missing(blobs, monkeypatch):
    result = choose(blobs(100), [2, 3, 4])
    pytest.importorskip("matplotlib").use("agg")
    curves = [panel.lines[0].get_ydata() for panel in result.plot().axes]
    np.testing.assert_array_equal(np.transpose(curves), result.table)
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(ImportError, match="needs Matplotlib"):
        result.plot()


@pytest.mark.parametrize(
    ("ks", "message"),
    [
        (5, "such as range"),
        ([], "such as range"),
        (range(2, 10**12), "1 to 1,000 whole"),
        ([0, 2], "is 0"),
        ([2.5], "is 2.5"),
        ([2, 21], "20 rows"),
        ([2, 10**5], "would need"),
    ],
)
def test_impossible_values_of_k_are_refused(blobs, ks, message):
    with pytest.raises(InputError, match=message):
        choose(blobs(20), ks)


def test_outliers_do_not_shape_the_choice():
    X = make_blobs(600, centers=[[0, 0], [20, 0], [0, 20], [20, 20]], random_state=0)[0]
    X[:2, 0] = 1e6, -3e5
    found = [sweep(Rows.of(as_block(X)), range(2, 9), KMeansSettings(outliers=share)) for share in (0, 0.01)]
    assert found[0].best_k != 4 == found[1].best_k
    assert sweep(Rows.of(as_block(X[:9])), range(2, 9), KMeansSettings(outliers=0.5)).candidate < 9


@pytest.mark.parametrize("n_rows", [12, 30, 60])
def test_a_small_table_gets_few_clusters(n_rows):
    result = choose(np.random.default_rng(1).random((n_rows, 1)), range(2, 12))
    assert result.best_k is None and 3 <= result.candidate <= max(n_rows // 10, 3)


def test_a_gap_among_few_rows_must_be_deeper():
    errors = {k: (1 / k if k < 10 else 0.5 / k) for k in range(1, 27)}
    found = [advise(range(2, 13), errors, n, lambda k: 0.55, lambda: (3, "")).best_k for n in (200, 20_000)]
    assert found == [None, 10]
