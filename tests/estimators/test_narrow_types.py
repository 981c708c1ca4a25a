"""Large float16, int8 and uint8 inputs are clustered as they are, with the result of their float32 copies."""

import dask.array as da
import numpy as np
import pytest

from daskcluster import BalancedKMeans, GaussianMixture, HierarchicalClustering, KMeans, choose_k
from daskcluster.engine.blocks import as_block
from daskcluster.engine.inputs import matrix
from daskcluster.engine.inputs.source import as_source
from daskcluster.engine.rows import open_rows
from daskcluster.errors import InputError

NARROW = ["float16", "int8", "uint8"]


@pytest.fixture
def any_size_is_large(monkeypatch):
    monkeypatch.setattr(matrix, "_MOST_VALUES_CONVERTED", 0)


@pytest.fixture
def rows(blobs):
    return lambda dtype: (blobs(3000, 9) * 6 + 128 * (dtype == "uint8")).astype(dtype)


def bytes_of(block):
    return block.values.nbytes


@pytest.mark.parametrize("dtype", NARROW)
def test_large_input_keeps_its_size(dtype):
    X = np.ones((2**16, 17), dtype)
    assert as_source(X).chunks[0][0] is X
    with open_rows(as_source(da.from_array(X, (1000, -1)))) as rows:
        assert rows.map_reduce(bytes_of) == X.nbytes
    assert as_source(X[:100]).dtype == np.float32


def test_every_float16_is_read_as_numpy_reads_it():
    X = np.arange(2**16, dtype=np.uint16).view(np.float16).reshape(1, -1)
    expected = np.nan_to_num(np.abs(X[0].astype(float)), nan=np.inf, posinf=np.inf)
    np.testing.assert_array_equal(as_block(X).magnitudes()[0], expected)
    finite = np.tile(X[np.isfinite(X)][:, None], 5)
    squares = as_block(finite).squares(np.ones((1, 5)), np.zeros(len(finite), np.int32))
    np.testing.assert_allclose(squares, np.square(finite.astype(float) - 1).sum(axis=1), rtol=1e-15)


def assert_as_float32(model, X, as_input=np.asarray):
    expected = type(model)(**model.get_params()).fit(X.astype(np.float32))
    model.fit(as_input(X))
    np.testing.assert_array_equal(model.cluster_centers_, expected.cluster_centers_)
    np.testing.assert_array_equal(np.asarray(model.labels_), expected.labels_)
    np.testing.assert_array_equal(model.predict(X), expected.predict(X.astype(np.float32)))


def test_the_default_fit(any_size_is_large, rows):
    X, model = rows("float16"), KMeans(6, sample_size=1000, random_state=0)
    assert_as_float32(model, X, lambda X: da.from_array(X, (700, -1)))
    np.testing.assert_array_equal(model.transform(X), model.transform(X.astype(np.float32)), strict=True)
    X[40, 3] = np.inf
    with pytest.raises(InputError, match="Column 3 holds infinity in row 40"):
        model.predict(X)


def test_masked_integers_are_missing(any_size_is_large, rows):
    X = np.ma.masked_array(rows("int8"))
    X[40, 3] = np.ma.masked
    for given in (X, da.from_array(X, (700, -1), meta=np.empty((0, 0), np.int8), asarray=False)):
        with pytest.raises(InputError, match="Column 3 holds NaN in row 40"):
            KMeans(3).fit(given)


@pytest.mark.servers  # for the time that compiling takes
@pytest.mark.parametrize("dtype", NARROW)
@pytest.mark.parametrize(
    "model",
    [
        KMeans(6, metric="cosine"),
        KMeans(1024),
        KMeans(600, algorithm="lloyd", init="random", n_init=1),
        KMeans(6, algorithm="macqueen"),
        KMeans(6, algorithm="hartigan-wong", outliers=0.01),
        BalancedKMeans(4),
        HierarchicalClustering(4),
        GaussianMixture(3),
    ],
    ids=repr,
)
def test_every_method(any_size_is_large, rows, dtype, model):
    assert_as_float32(model.set_params(random_state=0), X := rows(dtype))
    np.testing.assert_array_equal(model.nearest(X, 2), model.nearest(X.astype(np.float32), 2))


@pytest.mark.servers
@pytest.mark.parametrize("dtype", NARROW)
def test_choosing_k(any_size_is_large, rows, dtype):
    ours, expected = (choose_k(X, random_state=0) for X in (rows(dtype), rows(dtype).astype(np.float32)))
    assert ours.table.equals(expected.table) and ours.verdict == expected.verdict
