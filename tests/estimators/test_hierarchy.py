import tracemalloc
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.cluster import hierarchy
from sklearn.datasets import make_circles, make_moons
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score

from daskcluster import HierarchicalClustering, InputError, load_model

LINKAGES = ["ward", "single", "complete", "average"]
KINDS = [{"linkage": linkage} for linkage in LINKAGES] + [{"method": "divisive"}]
every_kind = pytest.mark.parametrize("kind", KINDS, ids=lambda kind: next(iter(kind.values())))


def tree(n_clusters=2, **parameters):
    return HierarchicalClustering(n_clusters, random_state=0, **parameters)


def same_partition(left, right):
    return len(set(zip(left, right, strict=True))) == len(set(left)) == len(set(right))


@pytest.mark.parametrize(
    ("linkage", "metric"), [*product(LINKAGES, ["euclidean"]), *product(LINKAGES[1:], ["cosine"])]
)
def test_the_tree_of_few_rows_is_scipys(blobs, linkage, metric):
    X = blobs(300)
    model, expected = tree(7, linkage=linkage, metric=metric).fit(X), hierarchy.linkage(X, linkage, metric)
    np.testing.assert_allclose(model.linkage_matrix_, expected, atol=1e-12)
    assert same_partition(model.labels_, hierarchy.fcluster(expected, 7, "maxclust"))
    np.testing.assert_array_equal(model.summary_labels_, np.arange(300))


@given(st.integers(0, 2**32), st.sampled_from(LINKAGES))
def test_ties_and_equal_rows_give_scipys_distances(seed, linkage):
    X = np.random.default_rng(seed).integers(0, 5, (40, 2)).astype(float)
    model = tree(linkage=linkage).fit(X)
    np.testing.assert_allclose(
        *map(hierarchy.cophenet, (model.linkage_matrix_, hierarchy.linkage(X, linkage)))
    )
    np.testing.assert_array_equal(model.summary_labels_, np.arange(40))


@every_kind
def test_weights_give_the_tree_of_repeated_rows(blobs, kind):
    X, weights = blobs(80), np.random.default_rng(0).integers(0, 5, 80)
    weighted, repeated = (
        tree(6, **kind).fit(X, sample_weight=weights),
        tree(6, **kind).fit(X.repeat(weights, 0)),
    )
    heights = repeated.linkage_matrix_[:, 2]
    np.testing.assert_allclose(weighted.linkage_matrix_[:, 2], heights[heights > 0])
    np.testing.assert_array_equal(weighted.labels_.repeat(weights), repeated.labels_)
    np.testing.assert_array_equal(weighted.cluster_sizes_, np.bincount(weighted.labels_))
    assert weighted.inertia_ == pytest.approx(repeated.inertia_)


@pytest.mark.parametrize("linkage", ["ward", "average"])
def test_leaves_count_by_their_sizes(blobs, linkage):
    model = tree(linkage=linkage, summary_size=30).fit(blobs(600))
    expected = hierarchy.linkage(model.summary_centers_.repeat(model.summary_sizes_, 0), linkage)
    np.testing.assert_allclose(model.linkage_matrix_[:, 2], expected[-29:, 2])


@pytest.mark.parametrize("kind", [*KINDS, {"method": "divisive", "metric": "cosine"}])
def test_every_level_describes_the_rows_exactly(blobs, kind):
    X = blobs(3000)
    model = tree(**kind, summary_size=60).fit(X)
    points = X / np.linalg.norm(X, axis=1, keepdims=True) if "metric" in kind else X
    np.testing.assert_array_equal(model.summary_sizes_, np.bincount(model.summary_labels_))
    assert hierarchy.is_valid_linkage(model.linkage_matrix_) and hierarchy.is_monotonic(model.linkage_matrix_)
    assert len(hierarchy.dendrogram(model.linkage_matrix_, no_plot=True)["leaves"]) == 60
    for k in (1, 9, 60):
        level = model.cut(k)
        np.testing.assert_array_equal(level.labels_, tree(k, **kind, summary_size=60).fit_predict(X))
        np.testing.assert_array_equal(level.labels_, level.predict(X))
        np.testing.assert_array_equal(level.cluster_sizes_, np.bincount(level.labels_, minlength=k))
        error = np.square(points - level.cluster_centers_[level.labels_]).sum()
        assert level.inertia_ == pytest.approx(error / 2 if "metric" in kind else error)
    assert model.n_clusters_ == model.labels_.max() + 1 == 2


def test_a_threshold_takes_precedence_and_cuts_like_fcluster(blobs):
    model = tree(2, distance_threshold=15.0).fit(blobs(200))
    assert same_partition(model.labels_, hierarchy.fcluster(model.linkage_matrix_, 15.0, "distance"))
    assert model.n_clusters_ > 2
    assert model.cut(distance_threshold=0).n_clusters_ == 200
    assert model.cut(3).n_clusters_ == 3


def test_divisive_splits_first_where_the_error_falls_most():
    X = np.array([[0.0], [1], [2], [3], [100], [130], [1000], [1010]])
    model = tree(method="divisive").fit(X)
    assert [model.cut(k).labels_.tolist() for k in (3, 4, 5)] == [
        [0, 0, 0, 0, 1, 1, 2, 2],
        [0, 0, 0, 0, 1, 2, 3, 3],
        [0, 0, 0, 0, 1, 2, 3, 4],
    ]
    np.testing.assert_allclose(model.linkage_matrix_[:, 2], hierarchy.linkage(X, "ward")[:, 2])


def test_the_first_split_is_as_good_as_many_restarts_of_two_means(blobs):
    from sklearn.cluster import KMeans

    for seed in range(5):
        X = blobs(150, n_groups=7, seed=seed)
        assert (
            tree(method="divisive").fit(X).inertia_
            < 1.005 * KMeans(2, n_init=10, random_state=0).fit(X).inertia_
        )


@every_kind
def test_tied_heights_give_exactly_the_clusters_asked_for(kind):
    assert tree(3, **kind).fit_predict([[1.0], [4.0], [5.0]]).tolist() == [0, 1, 2]
    grid = tree(**kind).fit(np.array(list(product(range(5), repeat=2))))
    assert [len(set(grid.cut(k).labels_)) for k in range(1, 26)] == list(range(1, 26))


@every_kind
@pytest.mark.parametrize("summary_size", ["auto", 12])
def test_equal_rows_are_never_parted(kind, summary_size):
    X = np.resize(np.arange(9) / 10, 17)[:, None]
    with pytest.warns(ConvergenceWarning, match="9 clusters, not 10"):
        model = tree(10, **kind, summary_size=summary_size).fit(X)
    assert (model.n_clusters_, model.inertia_) == (9, 0)
    np.testing.assert_array_equal(model.predict(X), model.labels_)


@every_kind
def test_one_row_is_a_tree(kind):
    assert tree(1, **kind).fit_predict([[1.0, 2.0]]).tolist() == [0]


@every_kind
@pytest.mark.parametrize("change", [lambda X: X * 1e-6, lambda X: X * 1e60, lambda X: X + 1e5])
def test_scale_and_offset_change_no_label(blobs, kind, change):
    X = blobs(60)
    np.testing.assert_array_equal(tree(5, **kind).fit_predict(change(X)), tree(5, **kind).fit_predict(X))


@pytest.mark.parametrize("shapes", [make_moons, lambda n, **more: make_circles(n, factor=0.5, **more)])
def test_single_linkage_parts_shapes_of_a_million_rows(shapes):
    X, groups = shapes(1_000_000, noise=0.05, random_state=0)
    wrong = np.mean(tree(linkage="single").fit_predict(X) != groups)
    assert min(wrong, 1 - wrong) < 1e-4


def test_a_few_far_rows_get_a_cluster(blobs):
    X = blobs(300_000)
    X[::25_000] += 1e4
    assert tree(6, summary_size=100).fit(X).cluster_sizes_.min() == 12


def test_memory_follows_the_summary_not_the_pairs_of_rows(blobs):
    X, model = blobs(120_000), tree(5, linkage="average", metric="cosine", summary_size=500)
    model.fit(X[:1000])
    tracemalloc.start()
    model.fit(X)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 30e6


def test_ward_finds_a_hundred_groups(data_folder):
    birch = np.load(data_folder / "labelled/birch1.npz")
    assert adjusted_rand_score(birch["y"], tree(100).fit_predict(birch["X"])) > 0.82


def test_a_loaded_tree_predicts_and_cuts(blobs, tmp_path):
    X = blobs(500)
    model = tree(3, linkage="average", summary_size=40).fit(X)
    model.save(tmp_path / "model.npz")
    loaded = load_model(tmp_path / "model.npz")
    np.testing.assert_array_equal(loaded.linkage_matrix_, model.linkage_matrix_)
    np.testing.assert_array_equal(loaded.predict(X), model.labels_)
    np.testing.assert_array_equal(loaded.cut(8).predict(X), model.cut(8).labels_)
    assert loaded.cut(8).inertia_ == model.cut(8).inertia_


def test_a_file_whose_merges_form_no_tree_is_refused(blobs, tmp_path):
    tree().fit(blobs(20)).save(path := tmp_path / "model.npz")
    arrays = dict(np.load(path))
    arrays["tree.linkage"][3, 0] = 1000
    np.savez(path, **arrays)
    with pytest.raises(InputError, match="damaged"):
        load_model(path)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"method": "divisive", "linkage": "single"}, "set linkage to ward"),
        ({"metric": "cosine"}, "set linkage to average"),
        ({"n_clusters": None}, "both None"),
        ({"n_clusters": 9, "summary_size": 5}, "summary_size is 5, but it must be 9 or more"),
        ({"distance_threshold": -1}, "distance_threshold is -1"),
        ({"summary_size": 100_000}, "would need about 80.0 GB"),
        ({"n_clusters": 100_000}, "would need about 80.0 GB"),
    ],
)
def test_impossible_requests_are_refused(parameters, message):
    with pytest.raises(InputError, match=message):
        tree().set_params(**parameters).fit(np.zeros((100_000, 1)))


def test_a_cut_below_the_leaves_is_refused(blobs):
    with pytest.raises(InputError, match="has 10 leaves"):
        tree(summary_size=10).fit(blobs(100)).cut(11)
