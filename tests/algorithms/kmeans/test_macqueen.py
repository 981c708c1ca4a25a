import dask.array as da
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from daskcluster import KMeans, load_model


def textbook(X, k, weights=None, half_life=np.inf, cosine=False):
    weights = np.ones(len(X)) if weights is None else weights
    X = X / np.linalg.norm(X, axis=1, keepdims=True) if cosine else X
    fading = 0.5 ** (1 / half_life)
    means, seen = X[:k].copy(), weights[:k] * fading ** np.arange(k)[::-1]

    def centers():
        return means / np.linalg.norm(means, axis=1, keepdims=True) if cosine else means

    for row, weight in zip(X[k:], weights[k:], strict=True):
        j = np.square(centers() - row).sum(axis=1).argmin()
        seen *= fading
        seen[j] += weight
        means[j] += (row - means[j]) * weight / seen[j]
    return centers()


@given(st.integers(0, 999), st.integers(1, 19), st.integers(3, 400), st.booleans(), st.booleans())
def test_equals_the_textbook_for_any_chunking(blobs, seed, k, chunk, weighted, cosine):
    X = blobs(400, 5, seed=seed)
    weights = np.random.default_rng(seed).uniform(0.1, 2, 400) if weighted else None
    model = KMeans(k, algorithm="macqueen", init="first", metric="cosine" if cosine else "euclidean")
    model.fit(da.from_array(X, chunks=(chunk, 5)), sample_weight=weights)
    np.testing.assert_allclose(model.cluster_centers_, textbook(X, k, weights, cosine=cosine), atol=1e-12)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("half_life", [None, 150])
def test_partial_fit_continues_the_stream_through_a_file(blobs, squares, tmp_path, half_life, metric):
    X = blobs(900)
    model = KMeans(4, init="first", metric=metric)
    for batch in np.split(X, [50, 51, 600]):
        model.partial_fit(batch, half_life=half_life).save(tmp_path / "model")
        labels, model = model.labels_, load_model(tmp_path / "model")
    expected = textbook(X, 4, half_life=half_life or np.inf, cosine=metric == "cosine")
    np.testing.assert_allclose(model.cluster_centers_, expected, atol=1e-12)
    np.testing.assert_array_equal(labels, squares(batch, expected).argmin(axis=1))
    assert model.inertia_ == pytest.approx(-model.score(batch))


@pytest.mark.parametrize("metric, half_life", [("euclidean", None), ("euclidean", 300), ("cosine", None)])
def test_looking_ahead_changes_nothing(metric, half_life):
    X = np.random.default_rng(0).normal(size=(9000, 12)) + np.linspace(0, 2, 9000)[:, None]
    whole, stepwise = (KMeans(16, init="first", metric=metric) for _ in range(2))
    whole.partial_fit(X, half_life=half_life)
    for batch in np.split(X, 9):
        stepwise.partial_fit(batch, half_life=half_life)
    np.testing.assert_array_equal(whole.cluster_centers_, stepwise.cluster_centers_)
    expected = textbook(X, 16, half_life=half_life or np.inf, cosine=metric == "cosine")
    np.testing.assert_allclose(whole.cluster_centers_, expected, atol=1e-12)
    np.testing.assert_array_equal(whole.cluster_weights_, np.bincount(whole.predict(X)))


def test_partial_fit_continues_a_fit(blobs):
    X = blobs(900)
    model = KMeans(4, algorithm="macqueen", init="first").fit(X[:300]).partial_fit(X[300:])
    np.testing.assert_allclose(model.cluster_centers_, textbook(X, 4), atol=1e-12)
    mean = KMeans(1).fit(X[:300]).partial_fit(X[300:]).cluster_centers_[0]
    np.testing.assert_allclose(mean, X.mean(axis=0))


def test_old_data_fades():
    old, new = np.zeros((5000, 1)), np.ones((100, 1))
    center = KMeans(1).partial_fit(old, half_life=100).partial_fit(new, half_life=100).cluster_centers_
    assert center[0, 0] == pytest.approx(0.5)


def test_a_stream_that_runs_out_of_time_says_so(blobs):
    assert not KMeans(3, algorithm="macqueen", max_time=0).fit(blobs(600_000)).converged_


@pytest.mark.filterwarnings("ignore:Found only")
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize(
    ("begin", "init"), [("partial_fit", "auto"), ("partial_fit", "first"), ("fit", "auto")]
)
def test_a_stream_that_begins_with_few_distinct_rows_gains_its_centers_later(metric, begin, init):
    groups = 10 * np.eye(6)
    later = groups[np.arange(600) % 6] + np.random.default_rng(0).normal(0, 0.01, (600, 6))
    first = groups[np.arange(40) % 2] * (np.arange(1, 41)[:, None] / 7 if metric == "cosine" else 1)
    model = KMeans(6, init=init, metric=metric, random_state=0)
    with pytest.warns(match="only 2 distinct rows"):
        getattr(model, begin)(first)
    assert len(model.partial_fit(first).cluster_centers_) == 2
    assert list(model.partial_fit(later).cluster_sizes_) == [100] * 6
    assert model.inertia_ < 1


def test_a_center_lost_to_equal_first_rows_is_seeded_again():
    X = np.array([[0.0], [0], [5], [0], [9], [9]])
    assert len(np.unique(KMeans(3, init="first").partial_fit(X).cluster_centers_)) == 3
