import dask.array as da
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from daskcluster import InputError
from daskcluster.algorithms.kmeans import cutoff
from daskcluster.algorithms.kmeans.fit import fit_kmeans
from daskcluster.algorithms.kmeans.settings import KMeansSettings
from daskcluster.algorithms.kmeans.tally import inertia_of
from daskcluster.algorithms.model import Model
from daskcluster.algorithms.monitor import SILENT
from daskcluster.engine.inputs.source import as_source
from daskcluster.engine.rows import open_rows
from daskcluster.storage.model_file import pack, unpacked

GROUPS = np.array([[10.0, 0], [0, 10], [-10, -10]])


def fit(X, k, weights=None, metric="euclidean", monitor=SILENT, **settings):
    with open_rows(as_source(X, weights), metric) as rows:
        result = fit_kmeans(rows, KMeansSettings(k, **settings), monitor)
        assert inertia_of(rows, result.model) == pytest.approx(result.inertia)
        return result


def flags(model, X):
    return model.extra_columns(X, model.predict(X))["outlier"]


def grouped(n_rows, outliers):
    return np.vstack(
        [GROUPS[np.arange(n_rows) % 3] + np.random.default_rng(0).normal(size=(n_rows, 2)), outliers]
    )


@given(st.integers(0, 999), st.floats(0, 0.5), st.sampled_from([0, 5, 10**6]), st.integers(0, 9))
def test_the_cutoff_is_the_weighted_quantile(seed, share, gathered, digits):
    random = np.random.default_rng(seed)
    X, weights = random.lognormal(size=(200, 1)).round(digits), random.integers(4, size=200)
    with pytest.MonkeyPatch.context() as patch, open_rows(as_source(X, weights)) as rows:
        patch.setattr(cutoff, "_FEW_ROWS", gathered)
        patch.setattr(cutoff, "_MOST_GATHERED", gathered)
        found = cutoff.find_cutoff(rows, np.zeros((1, 1)), share)
    x = X[:, 0]
    assert found == min(c for c in x[weights > 0] if weights[x > c].sum() <= share * weights.sum() + 1e-9)


def test_rounds_are_the_textbooks(blobs, squares):
    X = blobs(500)
    centers = X[:4]
    for _ in range(5):
        table = squares(X, centers)
        kept = np.argsort(table.min(axis=1))[:450]
        centers = np.array([X[kept][table[kept].argmin(axis=1) == j].mean(axis=0) for j in range(4)])
    result = fit(X, 4, algorithm="lloyd", init=X[:4], outliers=0.1, max_iter=5, tol=0)
    np.testing.assert_allclose(result.model.centers, centers)
    assert result.inertia == pytest.approx(np.sort(squares(X, centers).min(axis=1))[:450].sum())
    assert (result.sizes.sum(), result.weights.sum(), flags(result.model, X).sum()) == (500, 450, 50)


@pytest.mark.parametrize(
    "far", [[[7e5, 0]], [[500, 500]] * 30, np.random.default_rng(1).uniform(-1e4, 1e4, (30, 2))], ids=len
)
def test_outliers_win_no_center(algorithm, far, squares):
    X = grouped(600, far)
    model = fit(X, 3, algorithm=algorithm, outliers=0.05).model
    assert squares(GROUPS, model.centers).min(axis=1).max() < 0.1
    assert flags(model, X)[600:].all()


def test_a_spare_center_does_not_go_to_an_outlier():
    X = grouped(99, [[7e5, 0]])
    assert list(np.flatnonzero(flags(fit(X, 8, outliers=0.01).model, X))) == [99]


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_any_chunking_and_any_interruption(metric, interrupted, monkeypatch):
    monkeypatch.setattr("daskcluster.engine.blocks.making._JOINED_BYTES", 0)
    X = grouped(20_000, [[500, -500]] * 9).round(1)
    weights = np.random.default_rng(0).uniform(size=len(X))
    options = {"outliers": 0.02, "sample_size": 500, "max_iter": 3, "tol": 0}
    whole = fit(X, 4, weights, metric, **options).model
    chunked = da.from_array(X, chunks=(7000, 2))
    other = interrupted(lambda monitor: fit(chunked, 4, weights, metric, monitor, **options)).model
    np.testing.assert_equal(other.to_record(), whole.to_record())
    assert 0.019 < weights[flags(whole, X)].sum() / weights.sum() <= 0.02
    with unpacked(pack(whole.to_record()), "model") as record:
        assert Model.from_record(record).cutoff == whole.cutoff


def test_few_distinct_rows():
    result = fit(np.array([[0.0]] * 50 + [[1.0]] * 49 + [[99.0]]), 4, outliers=0.02)
    assert sorted(result.model.centers[:, 0]) == [0, 1]
    assert result.notes


@pytest.mark.parametrize("share", [-0.1, 5, "many"])
def test_a_share_that_is_none_is_refused(share):
    with pytest.raises(InputError, match=r"a share from 0 to 0\.5"):
        KMeansSettings(outliers=share)
