"""Every kind of input is treated alike: names are checked, and weights and labels stay with their rows."""

import copy
import pickle

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from daskcluster import BalancedKMeans, HierarchicalClustering, InputError, KMeans, choose_k, load_model

FITS = {
    "kmeans": lambda X: KMeans(3, random_state=0).fit(X),
    "stream": lambda X: KMeans(3, random_state=0).partial_fit(X),
    "balanced": lambda X: BalancedKMeans(3, n_init=1, random_state=0).fit(X),
    "tree": lambda X: HierarchicalClustering(2, summary_size=9, random_state=0).fit(X).cut(3),
    "choose_k": lambda X: choose_k(X, [3], random_state=0).model(3),
}
TABLES = {
    "arrow": pa.table,
    "batch": pa.record_batch,
    "polars": pl.from_pandas,
}


@pytest.fixture(params=FITS)
def fit(request):
    return FITS[request.param]


@pytest.fixture(scope="module")
def frame(blobs):
    return pd.DataFrame(blobs(600), columns=list("abc"))


@pytest.mark.parametrize("table", TABLES.values(), ids=TABLES)
def test_columns_of_arrow_and_polars_are_checked_by_name(frame, table, tmp_path):
    FITS["kmeans"](table(frame)).save(tmp_path / "model")
    model = load_model(tmp_path / "model")
    assert list(model.feature_names_in_) == list("abc")
    np.testing.assert_array_equal(model.predict(table(frame)), FITS["kmeans"](frame).labels_)
    for other in (table(frame[list("cba")]), frame[list("cba")]):
        with pytest.raises(ValueError, match="feature names"):
            model.predict(other)
    with pytest.raises(InputError, match="init has the columns"):
        KMeans(3, init=table(frame.iloc[:3, ::-1])).fit(frame)


@pytest.mark.parametrize(
    "kind", [pa.list_(pa.float32()), pa.large_list(pa.int64()), pa.list_(pa.float32(), 3)]
)
def test_list_columns_are_vectors(frame, kind):
    X = (frame.to_numpy() * 100).round()
    column = pa.array([[0, 0, 0], *X.astype(int).tolist()], kind)[1:]
    table, expected = pa.table({"v": pa.chunked_array([column[:99], column[99:]])}), FITS["kmeans"](X)
    for vectors in (column, table["v"], table, pl.from_arrow(table).lazy(), pl.from_arrow(table)["v"]):
        np.testing.assert_array_equal(FITS["kmeans"](vectors).labels_, expected.labels_)
    model = FITS["kmeans"](table.append_column("flag", pa.array(X[:, 0] > 0)))
    assert list(model.feature_names_in_) == ["v[0]", "v[1]", "v[2]", "flag"]
    assert model.inertia_ == pytest.approx(FITS["kmeans"](np.c_[X, X[:, 0] > 0]).inertia_)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([[1, 2], None, [3, 4]], "Column 'b' has 0 values in row 1"),
        ([[1, 2], [1], [3, 4, 5]], "Column 'b' has 1 values in row 1"),
        ([[1, 2], [1, None], [3, 4]], r"'b\[1\]' holds NaN in row 1"),
        ([True, None, False], "'b' holds NaN in row 1"),
        (["1", "2", "3"], "Column 'b' holds .*string"),
    ],
)
@pytest.mark.parametrize("table", [pa.table, pl.DataFrame])
def test_a_bad_cell_of_arrow_or_polars_is_named(table, cells, message):
    with pytest.raises(InputError, match=message):
        KMeans(1).fit(table({"a": [1, 2, 3], "b": cells}))


def test_a_data_array_on_dask_is_fitted(frame):
    X = pytest.importorskip("xarray").DataArray(frame, dims=("row", "feature")).chunk(row=250)
    model = KMeans(3, random_state=0).fit(X, sample_weight=abs(X[:, 0]))
    expected = KMeans(3, random_state=0).fit(frame, sample_weight=abs(frame.a))
    np.testing.assert_array_equal(model.labels_.compute(), expected.labels_)
    with pytest.raises(ValueError, match="feature names"):
        model.predict(X[:, ::-1])


@pytest.mark.parametrize("dtype", [float, int, object])
def test_masked_values_are_never_used(dtype):
    X = np.arange(12).reshape(6, 2).astype(dtype)
    masked = np.ma.masked_array(X, X == 7)
    model = KMeans(2).fit(X)
    for rows in (masked, list(masked), pd.Series(list(masked)), da.from_array(masked, 2, asarray=False)):
        for use in (KMeans(2).fit, lambda rows: np.asarray(model.predict(rows))):
            with pytest.raises(InputError, match="Column 1 holds NaN in row 3"):
                use(rows)
    for rows in (X, da.from_array(X, 4)):
        for weights in (masked[:, 1], da.from_array(masked[:, 1], 2, asarray=False)):
            with pytest.raises(InputError, match="sample_weight is nan in row 3"):
                KMeans(2).fit(rows, sample_weight=weights)
    with pytest.raises(InputError, match="init holds"):
        KMeans(2, init=masked[2:4]).fit(X)


@pytest.fixture(params=["disk", "tasks"])
def merged(request, frame):
    """The weights are 1 where `a` is high, so that a wrong pairing moves the mean."""
    left = dd.from_pandas(frame.assign(key=np.arange(600) * 7 % 50, w=1.0 * (frame.a > frame.a.median())), 5)
    right = dd.from_pandas(pd.DataFrame({"key": range(50), "other": 0}), 4)
    return left.merge(right, on="key", shuffle_method=request.param, broadcast=False)


def test_weights_from_a_shuffle_are_paired_rightly_or_refused(merged, frame):
    kept, mean = merged.persist(), frame.a[frame.a > frame.a.median()].mean()
    for X, weights in [(merged[["a"]], merged.w), (kept[["a"]], kept.w), (kept[["a"]].values, kept.w.values)]:
        assert KMeans(1).fit(X, sample_weight=weights).cluster_centers_[0, 0] == pytest.approx(mean)
    for X, weights in [
        (merged[["a"]].persist(), merged.w),
        (merged[["a"]], kept.w),
        (merged[["a"]].compute(), merged.w),
        (merged[["a"]].values, merged.w.values),
        (kept[["a"]].values, 2 * merged.w.to_dask_array()),
    ]:
        with pytest.raises(InputError, match="comes from a shuffle"):
            KMeans(1).fit(X, sample_weight=weights)


def test_an_array_from_a_shuffle_has_no_order_until_it_is_persisted(merged):
    X = merged[["a", "b"]].to_dask_array()
    with pytest.raises(InputError, match="comes from a shuffle"):
        FITS["balanced"](X)
    assert np.bincount(FITS["balanced"](X.persist()).labels_.compute()).tolist() == [200] * 3
    model = FITS["kmeans"](X)
    rows, labels = dask.compute(X, model.labels_)
    np.testing.assert_array_equal(labels, model.predict(rows))


def test_shuffles_on_a_cluster_are_seen_and_a_rechunk_is_none(client, frame):
    lazy = dd.from_pandas(frame, 3)
    for shuffled in (lazy.shuffle("a"), lazy.merge(lazy[["a"]] * 1, on="a", broadcast=False)):
        with pytest.raises(InputError, match="comes from a shuffle"):
            FITS["balanced"](shuffled.values)
        assert FITS["balanced"](shuffled.values.persist()).cluster_sizes_.tolist() == [200] * 3
    X = da.from_array(frame.to_numpy(), (600, 1)).rechunk((200, 3), method="p2p")
    assert KMeans(1).fit(X, sample_weight=np.full(600, 2)).cluster_weights_ == 1200


@pytest.mark.parametrize("rows_lazy", [False, True])
@pytest.mark.parametrize("weights_lazy", [False, True])
def test_weights_on_the_same_index_in_another_order_are_refused(frame, rows_lazy, weights_lazy):
    def mean(weights):
        X = dd.from_pandas(frame, 3) if rows_lazy else frame
        weights = dd.from_pandas(weights, 2, sort=False) if weights_lazy else weights
        return KMeans(1).fit(X, sample_weight=weights).cluster_centers_[0]

    weights = abs(frame.a)
    with pytest.raises(InputError, match="index of X in another order"):
        mean(weights.sort_values())
    for by_position in (weights, weights.set_axis(range(5, 605))):
        np.testing.assert_allclose(mean(by_position), np.average(frame, 0, weights))


def from_file(path, kind):
    """Rows that are read again in each graph."""
    parts = [dask.delayed(lambda first: np.load(path)[first : first + 200])(first) for first in (0, 200, 400)]
    X = da.concatenate([da.from_delayed(part, (200, 3), float) for part in parts])
    if kind == "unknown lengths":
        return X[X[:, 0] < np.inf]
    lazy = dd.from_dask_array(X, columns=list("abc"))
    return {"array": X, "frame": lazy, "shuffled": lazy.shuffle("b")}[kind]


@pytest.mark.parametrize("kind", ["array", "unknown lengths", "frame"])
def test_lazy_labels_notice_that_their_source_has_changed(fit, frame, tmp_path, kind):
    X = frame.to_numpy()
    np.save(path := tmp_path / "rows.npy", X)
    labels = fit(from_file(path, kind)).labels_
    np.save(path, X * (1 + 1e-14))
    np.testing.assert_array_equal(labels.compute(), fit(X).labels_)
    one_cell = X.copy()
    one_cell[333, 1] += 0.01
    for changed in (one_cell, X[::-1], X[:, ::-1]):
        np.save(path, changed)
        with pytest.raises(InputError, match="no longer holds the rows"):
            labels.compute()


def test_lazy_labels_of_shuffled_rows_notice_it_too(frame, tmp_path):
    np.save(path := tmp_path / "rows.npy", frame)
    model = FITS["kmeans"](X := from_file(path, "shuffled"))
    labelled = X.assign(cluster=model.labels_).compute()
    np.testing.assert_array_equal(labelled.cluster, model.predict(labelled[list("abc")]))
    np.save(path, frame + 5)
    with pytest.raises(InputError, match="no longer holds the rows"):
        model.labels_.compute()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_other_partitions_and_rounding_are_no_change(blobs, tmp_path, dtype):
    """Dask reads a few columns in fewer partitions than all, and so adds up their means in another order."""
    wide = pd.DataFrame(blobs(5000, 10).astype(dtype) + 2000, columns=list("abcdefghij"))
    dd.from_pandas(wide, npartitions=12).to_parquet(tmp_path, write_index=False)
    lazy = dd.read_parquet(tmp_path)
    X = lazy[["a", "b"]]
    model = FITS["kmeans"](((X - X.mean()) / X.std()).astype(dtype))
    labelled = lazy.assign(cluster=model.labels_)
    np.testing.assert_array_equal(np.bincount(labelled.compute().cluster), model.cluster_sizes_)
    dd.from_pandas(wide[::-1], npartitions=12, sort=False).to_parquet(tmp_path, write_index=False)
    with pytest.raises(InputError, match="no longer holds the rows"):
        labelled.compute()


def test_a_choice_of_k_labels_the_rows_as_they_were(frame):
    table, array = frame.copy(), frame.to_numpy(copy=True)
    of_table, of_array = (choose_k(X, [2, 3], random_state=0) for X in (table, array))
    table["cluster"] = of_table.model(2).labels_
    np.testing.assert_array_equal(of_table.model(3).labels_, of_array.model(3).labels_)
    array *= 2
    with pytest.raises(InputError, match="no longer holds the rows"):
        of_array.model(3)


def test_a_pickle_holds_no_rows_and_no_graph(fit, blobs):
    X = blobs(4000, 8)
    model = fit(da.from_array(X, (1000, -1)).map_blocks(lambda block: block))
    pickled = pickle.dumps(model)
    assert len(pickled) < X.nbytes / 20
    np.testing.assert_array_equal(pickle.loads(pickled).predict(X), model.predict(X))
    np.testing.assert_array_equal(copy.deepcopy(model).labels_.compute(), model.labels_.compute())


@pytest.mark.parametrize("lazy", [False, True])
def test_nor_does_that_of_a_choice_of_k_or_of_lazy_seeds(blobs, lazy):
    X = blobs(4000, 8)
    rows = da.from_array(X, (1000, -1)).map_blocks(lambda block: block) if lazy else X
    choice = choose_k(rows, [2, 3], random_state=0)
    pickled = pickle.dumps(choice)
    assert len(pickled) < X.nbytes / 20
    np.testing.assert_array_equal(pickle.loads(pickled).model(3).predict(X), choice.model(3).labels_)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(KMeans(3, init=rows[:3]))).init, X[:3])
