"""What hierarchies, balanced clusters and the choice of k promise alike."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.utils import estimator_checks

from daskcluster import BalancedKMeans, HierarchicalClustering, InputError, choose_k
from daskcluster.algorithms.balanced.fit import fit_balanced
from daskcluster.algorithms.balanced.settings import BalancedSettings
from daskcluster.algorithms.choose_k.sweep import sweep
from daskcluster.algorithms.hierarchy.fit import fit_hierarchy
from daskcluster.algorithms.hierarchy.settings import HierarchySettings
from daskcluster.algorithms.kmeans.settings import KMeansSettings
from daskcluster.algorithms.monitor import Monitor
from daskcluster.engine import placement
from daskcluster.engine.inputs.source import as_source
from daskcluster.engine.rows import open_rows

WEIGHT_CHECK = {
    f"check_sample_weight_equivalence_on_{kind}_data": "the bounds count rows, and ties follow row order"
    for kind in ("dense", "sparse")
}
BALANCED = BalancedKMeans(4, sample_size=1024, n_init=1, max_iter=4, init="k-means++", random_state=0)
FITS = {
    "balanced": lambda rows, monitor: fit_balanced(rows, BalancedSettings(5, sample_size=4000), monitor),
    "hierarchy": lambda rows, monitor: fit_hierarchy(rows, HierarchySettings(5, summary_size=50), monitor),
    "sweep": lambda rows, monitor: sweep(rows, [2, 3], KMeansSettings(sample_size=1000), monitor).fit(3),
}


@estimator_checks.parametrize_with_checks(
    [BalancedKMeans(3, n_init=1), HierarchicalClustering(), HierarchicalClustering(method="divisive")],
    expected_failed_checks=lambda _: WEIGHT_CHECK,
)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.fixture(params=["balanced", "agglomerative", "divisive", "summary", "choose_k"])
def fit(request):
    """Fits k clusters in one of the ways, with size bounds that rule no answer out."""
    models = {
        "balanced": BalancedKMeans(size_min=1, n_init=1),
        "agglomerative": HierarchicalClustering(),
        "divisive": HierarchicalClustering(method="divisive"),
        "summary": HierarchicalClustering(summary_size=5),
    }

    def fit(X, k, weights=None):
        if request.param == "choose_k":
            return choose_k(X, [k], sample_weight=weights, random_state=0).model(k)
        return models[request.param].set_params(n_clusters=k, random_state=0).fit(X, sample_weight=weights)

    return fit


def test_float32_far_from_the_origin(fit):
    groups = np.arange(400) % 2
    X = (100_000 + groups[:, None] + np.random.default_rng(0).normal(scale=0.05, size=(400, 2))).astype("f4")
    model = fit(X, 2)
    np.testing.assert_array_equal(model.labels_ ^ model.labels_[0], groups)
    np.testing.assert_array_equal(model.predict(X), model.labels_)


def test_one_huge_value_spoils_nothing_else(fit):
    X = np.append(np.repeat([1.0, 1.5], 50) + np.linspace(0, 0.01, 100), 1e12)[:, None]
    assert sorted(fit(X, 3).cluster_sizes_) == [1, 50, 50]


def test_light_and_weightless_rows_move_no_center(fit):
    model = fit(np.array([[1.0], [1], [5], [5], [100], [100], [1e6]]), 2, [*4 * [1e8], 1e-8, 1e-8, 0])
    np.testing.assert_allclose(np.sort(model.cluster_centers_[:, 0]), [1, 5])
    assert model.cluster_sizes_.sum() == 7


def test_as_many_clusters_as_rows_and_a_constant_column(fit):
    model = fit(np.array([[0.0, 7], [1, 7], [5, 7]]), 3)
    assert (sorted(model.labels_), model.inertia_) == ([0, 1, 2], 0)


def test_a_bad_value_is_named(fit, blobs):
    frame = pd.DataFrame(blobs(50), columns=list("abc"))
    frame.loc[31, "b"] = np.nan
    with pytest.raises(InputError, match="'b' holds NaN in row 31"):
        fit(frame, 2)


@pytest.fixture(scope="module")
def X(blobs):
    """Mostly duplicates, whose labels can depend on their positions."""
    return (blobs(3000, n_features=2) / 3).round()


def unknown_lengths(X):
    array = da.from_array(X, chunks=((0, 1, 1400, 0, 1599), 1))
    return array[array[:, 0] < np.inf]


def frame_with_empty_partitions(X):
    frame = pd.DataFrame(X, index=np.arange(len(X)) % 7, columns=["a", "b"])
    ends = [0, 0, 1, 1, 1400, 1400, 1400, len(X), len(X)]
    return dd.from_map(lambda rows: frame[rows], list(map(slice, ends, ends[1:])), meta=frame[:0])


@pytest.mark.parametrize(
    "lazy", [lambda X: da.from_array(X, 700), unknown_lengths, frame_with_empty_partitions]
)
def test_lazy_input_gives_the_same_labels_lazily(X, lazy):
    model, expected = clone(BALANCED).fit(lazy(X)), clone(BALANCED).fit(X)
    assert dask.is_dask_collection(model.labels_)
    np.testing.assert_array_equal(model.labels_.compute(), expected.labels_)
    for size in (20, "auto"):
        model, expected = (
            HierarchicalClustering(summary_size=size, random_state=0).fit(each).cut(5)
            for each in (lazy(X), X)
        )
        np.testing.assert_array_equal(model.labels_.compute(), expected.labels_)
        np.testing.assert_array_equal(model.summary_labels_.compute(), expected.summary_labels_)


def test_labels_join_the_frame_that_the_columns_came_from(X, tmp_path):
    """Dask reads a selection of columns in fewer partitions than the whole frame."""
    wide = pd.DataFrame(np.tile(X, 5), columns=list("abcdefghij"))
    dd.from_pandas(wide, npartitions=12).to_parquet(tmp_path, write_index=False)
    frame = dd.read_parquet(tmp_path)
    labels = clone(BALANCED).fit(frame[["a", "b"]]).labels_
    np.testing.assert_array_equal(
        frame.assign(cluster=labels).compute().cluster, clone(BALANCED).fit_predict(X)
    )


def test_worker_processes_give_the_same_results(client, blobs):
    X = blobs(20_000)

    def results(rows):
        tree = HierarchicalClustering(5, summary_size=40, random_state=0).fit(rows)
        table = choose_k(rows, [2, 3], sample_size=500, random_state=0).table
        return (
            np.asarray(clone(BALANCED).fit_predict(rows)),
            tree.linkage_matrix_,
            np.asarray(tree.labels_),
            table,
        )

    with dask.config.set(scheduler="sync"):
        expected = results(X)
    for found, wanted in zip(results(da.from_array(X, (3001, -1))), expected, strict=True):
        np.testing.assert_array_equal(found, wanted)


@pytest.mark.parametrize(("name", "most_passes"), [("balanced", 9), ("hierarchy", 3), ("sweep", 4)])
def test_data_that_does_not_fit_in_memory_is_read_a_few_times(blobs, monkeypatch, name, most_passes):
    X, reads = blobs(60_000), []
    with open_rows(as_source(X)) as rows:
        expected = FITS[name](rows, Monitor())
    monkeypatch.setattr(placement, "_MEMORY_SHARE", 0)
    counted = da.from_array(X, (20_000, -1)).map_blocks(lambda block: reads.append(1) or block, meta=X[:0])
    with open_rows(as_source(counted)) as rows:
        assert FITS[name](rows, Monitor()).inertia == expected.inertia
    assert 1 < len(reads) / 3 <= most_passes


@pytest.mark.parametrize("name", FITS)
def test_a_fit_that_is_cut_off_again_and_again_ends_like_an_unbroken_one(blobs, interrupted, name):
    X = blobs(30_000)
    with open_rows(as_source(X)) as rows:
        expected, resumed = (
            FITS[name](rows, Monitor()),
            interrupted(lambda monitor: FITS[name](rows, monitor)),
        )
    np.testing.assert_array_equal(resumed.predict(X, 0), expected.predict(X, 0))
    assert resumed.history == expected.history
