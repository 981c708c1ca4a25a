import io
import zipfile

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from daskcluster import BalancedKMeans, HierarchicalClustering, InputError, KMeans, choose_k, load_model


@pytest.mark.parametrize("sample_size", ["auto", 600])
def test_attributes_describe_the_returned_centers(algorithm, blobs, squares, sample_size):
    X, weights = blobs(), np.random.default_rng(0).random(2000)
    model = KMeans(7, algorithm=algorithm, sample_size=sample_size, random_state=0).fit(
        X, sample_weight=weights
    )
    distances = squares(X, model.cluster_centers_)
    np.testing.assert_array_equal(model.labels_, distances.argmin(axis=1))
    np.testing.assert_array_equal(model.predict(X), model.labels_)
    np.testing.assert_allclose(model.transform(X), np.sqrt(distances), rtol=1e-13)
    np.testing.assert_array_equal(model.cluster_sizes_, np.bincount(model.labels_))
    np.testing.assert_allclose(model.cluster_weights_, np.bincount(model.labels_, weights))
    assert model.inertia_ == pytest.approx(weights @ distances.min(axis=1), rel=1e-13)
    assert model.inertia_ == -model.score(X, sample_weight=weights) == model.history_["inertia"].iloc[-1]
    assert model.history_["inertia"].is_monotonic_decreasing


def test_cosine(algorithm, blobs):
    X = blobs()
    X[[0, 700]] = 0
    lengths = np.linalg.norm(X, axis=1, keepdims=True)
    model = KMeans(5, algorithm=algorithm, metric="cosine", random_state=0).fit(X)
    distances = 1 - X / np.maximum(lengths, 1e-300) @ model.cluster_centers_.T
    np.testing.assert_allclose(np.linalg.norm(model.cluster_centers_, axis=1), 1)
    np.testing.assert_array_equal(model.labels_, distances.argmin(axis=1))
    np.testing.assert_allclose(model.transform(X), distances, atol=1e-14)
    assert model.inertia_ == pytest.approx(distances.min(axis=1).sum())
    stretched = X * 2.0 ** np.random.default_rng(0).integers(-9, 9, (len(X), 1))
    np.testing.assert_array_equal(model.fit(stretched).labels_, distances.argmin(axis=1))


def test_dask_input_gives_lazy_output_on_the_same_index(blobs):
    frame = pd.DataFrame(blobs(), columns=list("abc"), index=np.arange(2000) * 3)
    expected = KMeans(4, random_state=0).fit(frame)
    lazy = dd.from_pandas(frame, npartitions=7)
    model = KMeans(4, random_state=0).fit(lazy)
    assert isinstance(model.labels_, dd.Series)
    labelled = lazy.assign(cluster=model.labels_).compute()
    pd.testing.assert_frame_equal(labelled, frame.assign(cluster=expected.labels_))
    np.testing.assert_array_equal(model.transform(lazy).compute(), expected.transform(frame))
    assert isinstance(KMeans(4).fit_predict(da.from_array(frame.to_numpy())), da.Array)


def test_weights_stay_with_their_rows_when_dask_merges_parquet_files(blobs, tmp_path):
    frame = pd.DataFrame(blobs(900, 8), columns=list("abcdefgh")).assign(w=np.arange(900) % 5)
    dd.from_pandas(frame, npartitions=9).to_parquet(tmp_path)
    lazy, columns = dd.read_parquet(tmp_path), list("abcdef")
    model = KMeans(4, random_state=0).fit(lazy[columns], sample_weight=lazy["w"])
    expected = KMeans(4, random_state=0).fit(frame[columns], sample_weight=frame["w"])
    assert model.inertia_ == expected.inertia_
    np.testing.assert_array_equal(lazy.assign(c=model.labels_).compute()["c"], expected.labels_)


def test_a_series_of_vectors(blobs):
    import dask

    X = blobs(200)
    vectors, expected = pd.Series(list(X)), KMeans(3, random_state=0).fit(X).labels_
    with dask.config.set({"dataframe.convert-string": False}):
        lazy = dd.from_pandas(vectors, npartitions=3)
    np.testing.assert_array_equal(KMeans(3, random_state=0).fit(vectors).labels_, expected)
    np.testing.assert_array_equal(KMeans(3, random_state=0).fit(lazy).labels_.compute(), expected)


@pytest.mark.parametrize("columns", [["a", "b", "c"], [0, 1, 2]])
@pytest.mark.parametrize("wrap", [lambda frame: frame, lambda frame: dd.from_pandas(frame, npartitions=2)])
def test_other_columns_are_never_misread(blobs, tmp_path, columns, wrap):
    frame = pd.DataFrame(blobs(50), columns=columns)
    KMeans(2).fit(wrap(frame)).save(tmp_path / "model")
    for other in (columns[::-1], columns[:2]):
        with pytest.raises(ValueError, match=r"feature names|columns"):
            load_model(tmp_path / "model").predict(wrap(frame[other]))


@pytest.mark.parametrize("column", [["x", "y"], pd.to_datetime(["2020-01-01", "2021-01-01"]), [1j, 2j]])
def test_a_column_of_something_else_is_named(column):
    with pytest.raises(InputError, match="Column 'b'"):
        KMeans(1).fit(pd.DataFrame({"a": [1, 2], "b": column}))


@pytest.mark.parametrize(
    "wrong",
    [
        {"n_clusters": 0},
        {"n_clusters": 2.5},
        {"n_clusters": 2_000_000},
        {"algorithm": "elkan"},
        {"init": "kmeans++"},
        {"init": np.zeros((8, 2))},
        {"init": np.full((8, 3), np.nan)},
        {"n_init": 0},
        {"max_iter": True},
        {"tol": -1},
        {"max_time": "soon"},
        {"metric": "manhattan"},
        {"empty": "keep"},
        {"sample_size": 7},
    ],
    ids=str,
)
def test_a_wrong_parameter_is_named(blobs, wrong):
    with pytest.raises(InputError, match=f"^{next(iter(wrong))} "):
        KMeans(**wrong).fit(blobs())


def test_progress_is_shown_on_request(blobs, capsys):
    KMeans(3, algorithm="lloyd").fit(blobs())
    assert capsys.readouterr().err == ""
    KMeans(3, algorithm="lloyd", progress=True).fit(blobs())
    assert "lloyd" in capsys.readouterr().err


@pytest.fixture(scope="module")
def saved(blobs, tmp_path_factory):
    X, path = blobs(), tmp_path_factory.mktemp("saved") / "model.bin"
    model = KMeans(np.int64(4), init=X[:4], algorithm="macqueen", random_state=3).fit(X)
    model.save(path)
    return model, path


def test_save_and_load(saved, blobs):
    model, path = saved
    loaded = load_model(path)
    np.testing.assert_equal(loaded.get_params(), model.get_params())
    for name in (
        "cluster_centers_",
        "inertia_",
        "cluster_sizes_",
        "cluster_weights_",
        "n_iter_",
        "converged_",
    ):
        np.testing.assert_array_equal(getattr(loaded, name), getattr(model, name))
    pd.testing.assert_frame_equal(loaded.history_, model.history_)
    np.testing.assert_array_equal(loaded.predict(blobs()), model.labels_)


@given(st.floats(0, 0.999), st.booleans())
def test_a_damaged_file_is_refused_or_reads_the_same(saved, where, truncate):
    model, path = saved
    content = bytearray(path.read_bytes())
    at = int(where * len(content))
    content[at:] = b"" if truncate else bytes([content[at] ^ 255]) + content[at + 1 :]
    path.with_suffix(".bad").write_bytes(content)
    try:
        loaded = load_model(path.with_suffix(".bad"))
    except InputError as error:
        assert "damaged" in str(error)
    else:
        np.testing.assert_array_equal(loaded.cluster_centers_, model.cluster_centers_)


def test_a_pickle_in_a_model_file_is_not_opened(saved, tmp_path):
    np.save(pickled := io.BytesIO(), np.array([{}], dtype=object), allow_pickle=True)
    (tmp_path / "model").write_bytes(saved[1].read_bytes())
    with zipfile.ZipFile(tmp_path / "model", "a") as archive:
        archive.writestr("extra.more.npy", pickled.getvalue())
    with pytest.raises(InputError, match="allow_pickle"):
        load_model(tmp_path / "model")


@pytest.mark.parametrize(
    "shuffle", [lambda f: f.set_index("key"), lambda f: f.sort_values("key"), lambda f: f.shuffle("key")]
)
def test_a_shuffle_does_not_part_weights_from_their_rows(blobs, shuffle):
    frame = pd.DataFrame({"key": np.arange(2000) * 7 % 50, "a": blobs()[:, 0]})
    frame["w"] = (frame["a"] > frame["a"].median()) * 1.0
    lazy = shuffle(dd.from_pandas(frame, npartitions=6))
    center = KMeans(1).fit(lazy[["a"]], sample_weight=lazy["w"]).cluster_centers_
    assert center[0, 0] == pytest.approx(np.average(frame["a"], weights=frame["w"]))
    for by_position in (lambda X: KMeans(1).fit(X, sample_weight=frame["w"].values), BalancedKMeans(2).fit):
        with pytest.raises(InputError, match="persist"):
            by_position(lazy[["a"]])
        by_position(lazy.persist()[["a"]])


def test_rows_of_one_direction_are_one_row_to_the_cosine(algorithm):
    X = np.vstack([np.outer(np.arange(1, 21), direction) for direction in ([1, 2, 3], [3, 1, 0])])
    with pytest.warns(UserWarning, match="only 2 distinct"):
        assert list(
            KMeans(5, algorithm=algorithm, metric="cosine", random_state=0).fit(X).cluster_sizes_
        ) == [20, 20]
    assert choose_k(X, range(2, 9), metric="cosine", random_state=0).best_k == 2


def test_seeds_with_other_columns_are_refused(blobs):
    frame = pd.DataFrame(blobs(), columns=list("abc"))
    with pytest.raises(InputError, match="init has the columns"):
        KMeans(3, init=frame.iloc[:3, ::-1]).fit(frame)


@pytest.mark.parametrize("cell", [pd.NA, None, "x"])
def test_an_object_column_that_is_no_number_is_named(cell):
    with pytest.raises(InputError, match="Column 'a'"):
        KMeans(2).fit(pd.DataFrame({"a": [1, 2, cell, 4]}, dtype=object))


def test_a_stream_passes_over_an_empty_batch_and_keeps_its_k(blobs):
    model = KMeans(3).partial_fit(blobs())
    before = model.cluster_centers_
    np.testing.assert_array_equal(model.partial_fit(np.empty((0, 3))).cluster_centers_, before)
    with pytest.raises(InputError, match="n_clusters is 5 but the stream has 3"):
        model.set_params(n_clusters=5).partial_fit(blobs())


@pytest.mark.parametrize("estimator", [KMeans, BalancedKMeans, HierarchicalClustering])
def test_every_estimator_scores_its_predictions(blobs, estimator):
    X, model = blobs(300, seed=1), estimator(3).fit(blobs(300))
    assert model.score(X) == pytest.approx(-np.square(X - model.cluster_centers_[model.predict(X)]).sum())


def test_a_stepped_range_claims_no_more_than_it_knows(blobs):
    X = np.vstack([np.random.default_rng(group).normal(6 * group, size=(100, 3)) for group in range(3)])
    assert "has 3 to 5 clusters" in choose_k(X, range(2, 21, 2), random_state=0).verdict


@pytest.mark.parametrize("wrap", [np.asarray, lambda X: da.from_array(X, (70, -1))])
def test_outliers_move_no_center_and_are_flagged(blobs, tmp_path, wrap):
    X = np.vstack([blobs(198), [[900, 0, 0], [0, -700, 0]]])
    model = KMeans(1, outliers=0.01, random_state=0).fit(wrap(X))
    np.testing.assert_allclose(model.cluster_centers_[0], X[:198].mean(axis=0))
    assert len(np.asarray(model.labels_)) == model.cluster_sizes_.sum() == 200
    model.save(tmp_path / "model")
    flags = np.asarray(load_model(tmp_path / "model").is_outlier(wrap(X)))
    assert np.flatnonzero(flags).tolist() == [198, 199]
    np.testing.assert_array_equal(flags, model.transform(X)[:, 0] > model.cutoff_ * (1 + 1e-12))
    assert not KMeans(1).fit(X).is_outlier(X).any()


def test_weights_can_be_balanced(blobs):
    X, weights = blobs(400), np.random.default_rng(0).lognormal(size=400)
    labels = BalancedKMeans(4, balance="weight", n_init=1, random_state=0).fit_predict(
        X, sample_weight=weights
    )
    assert np.abs(np.bincount(labels, weights) - weights.sum() / 4).max() <= weights.max()
