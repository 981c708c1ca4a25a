"""Sparse rows give what their dense form gives, and are never made dense."""

import pickle
import tracemalloc

import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
import sklearn.cluster
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import adjusted_rand_score, euclidean_distances
from sklearn.preprocessing import normalize

from daskcluster import (
    BalancedKMeans,
    GaussianMixture,
    HierarchicalClustering,
    InputError,
    KMeans,
    choose_k,
    load_model,
)
from daskcluster.engine.inputs.sparse import as_csr
from daskcluster.pipeline.own_centers import saved_estimator

METRICS = ["euclidean", "cosine"]


def documents(n_rows=300, n_terms=203, n_topics=4, length=6, on_topic=0.7, seed=0):
    """Counts of terms, most of them from a row's own topic; and the topics."""
    random = np.random.default_rng(seed)
    topics, shape = random.integers(n_topics, size=n_rows), (n_rows, length)
    own = topics[:, None] * (n_terms // n_topics) + random.geometric(0.1, shape) % (n_terms // n_topics)
    terms = np.where(random.random(shape) < on_topic, own, random.integers(n_terms, size=shape))
    rows = np.repeat(np.arange(n_rows), length)
    return sp.csr_array(
        (np.ones(terms.size), tuple(np.int32([rows, terms.ravel()]))), (n_rows, n_terms)
    ), topics


def uneven(**options):
    """Rows without ties."""
    X, _ = documents(**options)
    X.data *= np.random.default_rng(1).uniform(0.5, 1.5, X.nnz)
    return X


def chunked(X, rows):
    return da.from_array(X, chunks=(rows, X.shape[1]), asarray=False)


@given(st.integers(0, 999), st.sampled_from(METRICS), st.booleans(), st.sampled_from([0, 1e7]), st.booleans())
@settings(max_examples=12)
def test_lloyd_is_that_of_dense_rows_to_the_last_digit(seed, metric, weighted, offset, narrow):
    dense = normalize(documents(120, seed=seed)[0]).toarray().astype(np.float32 if narrow else np.float64)
    dense[:, -1] += offset  # unit rows are full of ties, and an offset defeats the expanded square
    dense[9] = 0
    weights = np.random.default_rng(seed).integers(3, size=120) * 0.7 if weighted else None
    ours, theirs = (
        KMeans(7, algorithm="lloyd", init="first", metric=metric, tol=0).fit(X, sample_weight=weights)
        for X in (sp.csr_array(dense), dense)
    )
    np.testing.assert_array_equal(ours.labels_, theirs.labels_)
    np.testing.assert_array_equal(ours.cluster_centers_, theirs.cluster_centers_)
    assert ours.inertia_ == pytest.approx(theirs.inertia_, rel=1e-9)
    np.testing.assert_allclose(ours.transform(sp.csr_array(dense)), theirs.transform(dense), 1e-5, 1e-9)


@pytest.mark.parametrize(
    ("init", "metric"),
    [("auto", "cosine"), ("k-means||", "euclidean"), ("random", "euclidean"), ("random-partition", "cosine")],
)
def test_any_chunking_and_exact_figures(algorithm, init, metric, squares, monkeypatch):
    monkeypatch.setattr("daskcluster.engine.blocks.making._JOINED_BYTES", 0)
    X, weights = documents()[0], np.arange(300) % 3
    options = {
        "init": init,
        "metric": metric,
        "sample_size": 100,
        "max_iter": 2,
        "n_init": 1,
        "random_state": 0,
    }
    whole, parts = (
        KMeans(4, algorithm=algorithm, **options).fit(each, sample_weight=weights)
        for each in (X, chunked(X, 170))
    )
    np.testing.assert_array_equal(parts.cluster_centers_, whole.cluster_centers_)
    np.testing.assert_array_equal(parts.labels_.compute(), whole.labels_)
    table = squares((normalize(X) if metric == "cosine" else X).toarray(), whole.cluster_centers_)
    assert whole.inertia_ == pytest.approx(table.min(axis=1) @ weights / (2 if metric == "cosine" else 1))


def test_chunks_of_columns_or_of_undeclared_type():
    X = uneven()
    expected = KMeans(4, random_state=0).fit(X).labels_
    undeclared = da.from_array(X.toarray(), chunks=(70, -1)).map_blocks(sp.csr_matrix, meta=np.empty((0, 0)))
    for lazy in (da.from_array(X, chunks=(70, 50), asarray=False), undeclared):
        np.testing.assert_array_equal(KMeans(4, random_state=0).fit(lazy).labels_.compute(), expected)


def test_on_a_cluster(client):
    X = documents()[0]
    lazy, whole = (KMeans(4, random_state=0).fit(each) for each in (chunked(X, 70), X))
    np.testing.assert_array_equal(lazy.labels_.compute(), whole.labels_)


@pytest.mark.parametrize("metric", METRICS)
def test_streams_are_those_of_dense_rows(metric):
    X = sp.hstack([uneven(), np.random.default_rng(0).uniform(size=(300, 1))], format="csr")
    ours, theirs = (KMeans(4, init="first", metric=metric) for _ in range(2))
    for start in range(0, 300, 100):
        ours.partial_fit(X[start : start + 100], half_life=20)
        theirs.partial_fit(X[start : start + 100].toarray(), half_life=20)
    np.testing.assert_allclose(ours.cluster_centers_, theirs.cluster_centers_, atol=1e-12)


def test_no_single_move_improves_hartigan_wong(squares):
    X = uneven()
    model = KMeans(5, algorithm="hartigan-wong", random_state=0).fit(X)
    sizes, table, own = model.cluster_sizes_, squares(X.toarray(), model.cluster_centers_), model.labels_
    savings = table[np.arange(300), own] * (sizes / np.maximum(sizes - 1, 1))[own]
    table[np.arange(300), own] = np.inf
    assert ((table * sizes / (sizes + 1)).min(axis=1) >= savings - 1e-9).all()


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize(("length", "on_topic"), [(10, 0.7), (200, 0.98)])
def test_the_default_fit_finds_the_topics(metric, length, on_topic):
    X, topics = documents(1500, 1000, 10, length, on_topic)
    model = KMeans(10, metric=metric, random_state=0).fit(X := normalize(X))
    assert adjusted_rand_score(topics, model.labels_) > 0.95
    assert (
        metric == "cosine"
        or model.inertia_ <= sklearn.cluster.KMeans(10, random_state=0).fit(X).inertia_ + 1e-6
    )


def test_any_format_gives_one_result_and_is_left_alone():
    X = documents()[0]
    halves = np.stack([X.data / 2, X.data / 2, 0 * X.data], axis=1).ravel()[::-1]
    columns = np.stack([X.indices, X.indices, X.indices // 2], axis=1).ravel()[::-1].astype(np.int64)
    messy = sp.csr_matrix((halves, columns, 3 * (X.nnz - X.indptr[::-1].astype(np.int64))), X.shape)
    before, expected = messy.indices.copy(), KMeans(4, random_state=0).fit(X[::-1]).labels_
    for form in (messy, messy.tocoo(), sp.csc_array(X[::-1]), sp.lil_matrix(X[::-1], dtype=np.int64)):
        np.testing.assert_array_equal(KMeans(4, random_state=0).fit(form).labels_, expected)
    np.testing.assert_array_equal(messy.indices, before)


@given(st.lists(st.sampled_from([0, 1, 15, 16, 17, 40, 1024, 1025]), min_size=1, max_size=5), st.booleans())
@settings(max_examples=20)
def test_columns_are_sorted_as_scipy_sorts_them(lengths, repeats):
    random = np.random.default_rng(sum(lengths))
    columns = np.concatenate([random.choice(2000, length, replace=repeats) for length in lengths])
    X = sp.csr_array((1.0 + np.arange(len(columns)), columns, np.cumsum([0, *lengths])), (len(lengths), 2000))
    rows, expected = as_csr(X, X.dtype), sp.csr_array(X.toarray())
    for part in ("data", "indices", "indptr"):
        np.testing.assert_array_equal(getattr(rows, part), getattr(expected, part))


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("k", [1, 17, 32, 33, 70])
def test_the_default_fit_on_many_rows(k, metric, monkeypatch):
    monkeypatch.setattr("daskcluster.algorithms.kmeans.sparse_search._FREE_WORK", 0)
    X, weights = normalize(uneven(n_rows=1000, n_terms=1000, on_topic=0.3, length=12)), np.arange(1000) % 3
    model = KMeans(k, metric=metric, random_state=0).fit(X, sample_weight=weights)
    table = euclidean_distances(X, model.cluster_centers_, squared=True)
    np.testing.assert_allclose(table[np.arange(1000), model.labels_], table.min(axis=1))
    assert model.inertia_ == pytest.approx(table.min(axis=1) @ weights / (2 if metric == "cosine" else 1))
    np.testing.assert_array_equal(model.cluster_weights_, np.bincount(model.labels_, weights))
    lloyd = KMeans(k, algorithm="lloyd", metric=metric, random_state=0).fit(X, sample_weight=weights)
    assert model.inertia_ <= lloyd.inertia_ + 1e-9


@pytest.mark.parametrize("value", [1e4, 1e12])
def test_one_huge_value_costs_the_others_nothing(value, monkeypatch):
    monkeypatch.setattr("daskcluster.algorithms.kmeans.sparse_search._FREE_WORK", 0)
    X, topics = documents(3000, 2000, 10, 10)
    (X := normalize(X)).data[0] = value
    labels = KMeans(11, random_state=0).fit(X).labels_
    assert np.count_nonzero(labels == labels[0]) == 1
    assert adjusted_rand_score(topics[1:], labels[1:]) > 0.95


def test_one_hot_rows_with_numbers_are_swept_to_the_end():
    random = np.random.default_rng(0)
    categories = np.eye(30)[random.geometric(0.2, 40_000) % 30]
    X = sp.csr_array(np.hstack([0.7 * categories, random.normal(size=(40_000, 4))]))
    model = KMeans(8, random_state=0).fit(X)
    finished = sklearn.cluster.KMeans(8, init=model.cluster_centers_, max_iter=10).fit(X)
    assert model.inertia_ < 1.002 * finished.inertia_


def test_repeated_entries_add_up_as_in_the_dense_form():
    baskets = sp.csr_array((np.ones(3, bool), [1, 1, 0], [0, 2, 3]), (2, 2))
    np.testing.assert_array_equal(KMeans(1).fit(baskets).cluster_centers_[0], baskets.toarray().mean(axis=0))


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("n_terms", [203, 10_000])
def test_few_distinct_rows(algorithm, metric, n_terms):
    X = uneven(n_terms=n_terms)[np.arange(200) % 3]
    with pytest.warns(match="only 3 distinct rows"):
        model = KMeans(5, algorithm=algorithm, metric=metric, random_state=0).fit(X)
    assert sorted(model.cluster_sizes_) == [66, 67, 67]


@pytest.mark.parametrize(
    "options", [{}, {"linkage": "average", "metric": "cosine"}, {"method": "divisive"}], ids=str
)
def test_hierarchies(options, tmp_path):
    X, topics = documents(200, length=40, on_topic=0.9)
    X.data *= np.random.default_rng(1).uniform(0.9, 1.1, X.nnz)
    ours, theirs = (HierarchicalClustering(4, **options).fit(each) for each in (X, X.toarray()))
    np.testing.assert_allclose(ours.linkage_matrix_[-5:, 2], theirs.linkage_matrix_[-5:, 2])
    np.testing.assert_allclose(ours.cluster_centers_, theirs.cluster_centers_, atol=1e-12)
    summarized = HierarchicalClustering(4, summary_size=20, random_state=0, **options).fit(chunked(X, 70))
    assert adjusted_rand_score(topics, summarized.labels_.compute()) == 1
    assert summarized.inertia_ == pytest.approx(theirs.inertia_)
    summarized.save(tmp_path / "model")
    for rows in (X, X.toarray()):
        np.testing.assert_array_equal(
            load_model(tmp_path / "model").cut(6).predict(rows), summarized.cut(6).labels_
        )


@pytest.mark.parametrize("metric", METRICS)
def test_balanced(metric, squares):
    X = uneven()
    options = {"init": X[:4].toarray() + 0.01, "metric": metric, "max_iter": 3, "random_state": 0}
    lazy, whole = (BalancedKMeans(4, **options).fit(each) for each in (chunked(X, 170), X))
    np.testing.assert_array_equal(lazy.labels_.compute(), whole.labels_)
    table = squares((normalize(X) if metric == "cosine" else X).toarray(), whole.cluster_centers_)
    seats = table.repeat(75, axis=1)
    assert table[np.arange(300), whole.labels_].sum() == pytest.approx(
        seats[linear_sum_assignment(seats)].sum()
    )
    assert list(np.bincount(BalancedKMeans(4, metric=metric, random_state=0).fit(X).labels_)) == [75] * 4


def test_balanced_centers_are_means_where_most_terms_are_rare():
    terms = (20_000 ** np.random.default_rng(0).random(32_000) ** 0.5).astype(np.int32)
    X = normalize(sp.csr_array((np.log(1.0 + terms), (np.arange(32_000) // 4, terms)), (8000, 20_000)))
    model = BalancedKMeans(10, random_state=0).fit(X)
    assert model.inertia_ < KMeans(1).fit(X).inertia_
    assert model.history_.inertia.iloc[-2] == pytest.approx(model.inertia_, rel=2e-3)


def test_outliers_and_nearest(squares):
    X = sp.vstack([uneven(length=60, on_topic=0.95), 1e4 * sp.eye_array(2, 203)], format="csr")
    model = KMeans(4, outliers=0.01, random_state=0).fit(X)
    assert model.is_outlier(X)[-2:].all() and model.cluster_sizes_.min() > 50
    table = np.sqrt(squares(X.toarray(), model.cluster_centers_))
    distances, labels = model.nearest(X, 3)
    np.testing.assert_allclose(distances, np.sort(table)[:, :3])
    np.testing.assert_array_equal(labels, np.argsort(table)[:, :3])


def test_choosing_k():
    X = documents(length=60, on_topic=0.95)[0]
    assert choose_k(X, range(2, 7), random_state=0).best_k == 4


def test_bad_input_is_refused():
    X = documents()[0]
    model = KMeans(2).fit(X)
    with pytest.raises(InputError, match="does not support sparse input"):
        GaussianMixture(2).fit(X)
    X.data[X.indptr[7]] = np.nan
    for call in (KMeans(2).fit, model.predict, model.transform):
        with pytest.raises(InputError, match=f"Column {X.indices[X.indptr[7]]} holds NaN in row 7"):
            call(X)
    X.indices[0] = 999
    with pytest.raises(InputError, match="indices"):
        model.predict(X)
    with pytest.raises(InputError, match="above the limit"):
        KMeans(2).fit(sp.csr_array((5, 2**30)))


SPREAD = 5000


def hashed(X):
    """The same rows, spread over 2^20 columns."""
    return sp.csr_array((X.data, X.indices * SPREAD, X.indptr), (X.shape[0], 2**20))


def unhashed(centers):
    assert centers[:, : 203 * SPREAD : SPREAD].nnz == centers.nnz
    return centers[:, : 203 * SPREAD : SPREAD].toarray()


@pytest.mark.parametrize(
    "model",
    [
        *(KMeans(150, algorithm=name, max_iter=2) for name in ("auto", "lloyd", "macqueen", "hartigan-wong")),
        BalancedKMeans(150, max_iter=1, n_init=1),
        HierarchicalClustering(150, summary_size=200),
    ],
    ids=str,
)
def test_hashed_rows_cost_the_columns_in_use(model, squares):
    X = uneven()
    model.set_params(random_state=0).fit(X)  # so that compiling is not traced
    tracemalloc.start()
    model.fit(hashed(X))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3e7  # dense centers would take 1.2 GB
    assert (model.n_features_in_, model.sparse_centers_.shape) == (2**20, (150, 2**20))
    table = squares(X.toarray(), unhashed(model.sparse_centers_))
    assert model.inertia_ == pytest.approx(table[np.arange(300), model.labels_].sum())


@pytest.mark.parametrize("metric", METRICS)
def test_a_hashed_model_measures_columns_that_it_never_saw(metric, squares, tmp_path):
    X, options = uneven(), {"algorithm": "lloyd", "metric": metric, "max_iter": 2}
    init = sp.csr_array(np.random.default_rng(0).uniform(size=(3, 203)) * (np.arange(203) % 3 > 0))
    plain = KMeans(3, init=init.toarray(), **options).fit(X[:20])
    KMeans(3, init=hashed(init), **options).fit(chunked(hashed(X[:20]), 7)).save(tmp_path / "model")
    model = pickle.loads(pickle.dumps(load_model(tmp_path / "model")))
    assert (model.init != hashed(init)).nnz == 0
    np.testing.assert_allclose(unhashed(sp.csr_array(model.cluster_centers_)), plain.cluster_centers_)
    np.testing.assert_allclose(model.transform(hashed(X)), plain.transform(X))
    np.testing.assert_allclose(model.nearest(hashed(X), 2)[0], plain.nearest(X, 2)[0])
    np.testing.assert_allclose(model.transform(hashed(X[-2:]).toarray()), plain.transform(X[-2:]))
    assert model.score(chunked(hashed(X), 170)) == pytest.approx(plain.score(X))
    copied = KMeans.from_centers(model.sparse_centers_, metric)
    np.testing.assert_allclose(copied.transform(chunked(hashed(X), 170)).compute(), plain.transform(X))
    wide, _ = saved_estimator(str(tmp_path / "model"))
    np.testing.assert_allclose(wide.transform(hashed(X)), plain.transform(X))


def test_a_hashed_stream_takes_in_new_columns():
    X = sp.hstack([uneven()[:, :-1], np.random.default_rng(0).uniform(size=(300, 1))], format="csr")
    ours, plain = KMeans(4, init="first"), KMeans(4, init="first")
    for part in (X[:10], X[10:40], X[10:40], X[40:]):
        ours.partial_fit(hashed(part))
        plain.partial_fit(part)
        np.testing.assert_allclose(ours.cluster_centers_[:, : 203 * SPREAD : SPREAD], plain.cluster_centers_)
    ours.partial_fit(sp.csr_array((2, 2**20)))
    assert list(ours.predict(hashed(X))) == list(plain.partial_fit(sp.csr_array((2, 203))).predict(X))


def test_hashed_rows_on_a_cluster(client):
    X, topics = documents(length=60, on_topic=0.95)
    lazy, weights = chunked(hashed(X), 70), da.ones(300, chunks=110)
    choice = choose_k(lazy, [3, 4, 5], sample_weight=weights, random_state=0)
    assert adjusted_rand_score(topics, choice.model().labels_.compute()) == 1
    tree = HierarchicalClustering(2).fit(lazy).cut(4)
    assert adjusted_rand_score(topics, tree.predict(lazy).compute()) == 1
    np.testing.assert_array_equal(unhashed(tree.summary_centers_), X.toarray())


def test_files_and_pickles_leave_out_the_zeros_of_centers(tmp_path):
    X = uneven(n_terms=50_000)
    model = KMeans(20, random_state=0).partial_fit(X)
    model.save(path := tmp_path / "model")
    assert path.stat().st_size < model.cluster_centers_.nbytes / 50
    copies = [model, load_model(path), pickle.loads(pickle.dumps(model))]
    assert len({each.partial_fit(X).cluster_centers_.tobytes() for each in copies}) == 1
    assert len(pickle.dumps(KMeans(20).fit(X))) < model.cluster_centers_.nbytes / 50


def test_the_limits_of_hashed_rows():
    X = hashed(uneven())
    model = KMeans(2).fit(X[:5])
    X.data[X.indptr[7]] = np.nan
    for call in (KMeans(2).fit, model.predict, model.partial_fit):
        with pytest.raises(InputError, match=f"Column {X.indices[X.indptr[7]]} holds NaN in row 7"):
            call(X)
    assert model.predict(X[:5]).tolist() == model.labels_.tolist()
    with pytest.raises(InputError, match="1,048,576 columns in use"):
        KMeans(200).fit(sp.eye_array(2**20))
    with pytest.raises(InputError, match="tree of 200 leaves"):
        HierarchicalClustering(2, summary_size=200).fit(sp.eye_array(2**20))
    with pytest.raises(InputError, match="use sparse_centers_"):
        _ = KMeans.from_centers(sp.eye_array(100, 2**24)).cluster_centers_
