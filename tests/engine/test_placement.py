"""One seed gives one result, wherever the rows are."""

import dask
import dask.array as da
import numpy as np
import pytest
from distributed import Client, get_task_stream
from hypothesis import given, settings
from hypothesis import strategies as st

from daskcluster import InputError, KMeans
from daskcluster.engine import placement
from daskcluster.engine.blocks.base import CACHE_BYTES_PER_ROW
from daskcluster.engine.geometry import EUCLIDEAN
from daskcluster.engine.inputs.source import as_source
from daskcluster.engine.scheduling import running_on


@pytest.fixture
def too_large_to_keep(monkeypatch):
    monkeypatch.setattr(placement, "_MEMORY_SHARE", 0)


@pytest.fixture(scope="module")
def grid_rows(blobs):
    """Rounded rows are full of ties, which any change in a sum's last digit would break another way."""
    return blobs(3000).round(1), np.random.default_rng(0).integers(3, size=3000) * 0.3


def result(X, weights, **options):
    model = KMeans(6, **{"sample_size": 400, "max_iter": 4, "n_init": 1, "random_state": 1} | options)
    model.fit(X, sample_weight=weights)
    return model.cluster_centers_, np.asarray(model.labels_), model.history_["inertia"].to_numpy()


@given(
    st.sampled_from(["auto", "lloyd", "macqueen", "hartigan-wong"]),
    st.sampled_from(["auto", "k-means||", "random", "first", "random-partition"]),
    st.sampled_from(["euclidean", "cosine"]),
    st.lists(st.integers(0, 3000), max_size=9),
    st.booleans(),
)
@settings(max_examples=60)
def test_any_chunking(grid_rows, algorithm, init, metric, cuts, weighted):
    X, weights = grid_rows[0], grid_rows[1] if weighted else None
    options = {"algorithm": algorithm, "init": init, "metric": metric}
    chunked = da.from_array(X, chunks=(tuple(np.diff([0, *sorted(cuts), 3000])), 3))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            "daskcluster.engine.blocks.making._JOINED_BYTES", 0
        )  # so that every chunk stays a block
        np.testing.assert_equal(result(chunked, weights, **options), result(X, weights, **options))


def test_any_number_of_threads(algorithm, blobs):
    X, results = blobs(30_000, 20), []
    for config in ({"scheduler": "sync"}, {"num_workers": 2}, {"num_workers": 7}):
        with dask.config.set(config):
            results.append(result(X, None, algorithm=algorithm, sample_size=9000))
    np.testing.assert_equal(results[1:], [results[0]] * 2)


def test_on_a_cluster(algorithm, grid_rows, client):
    X, weights = grid_rows
    with dask.config.set(scheduler="threads"):
        expected, unweighted = result(X, weights, algorithm=algorithm), result(X, None, algorithm=algorithm)
    with get_task_stream() as stream:
        np.testing.assert_equal(result(X, weights, algorithm=algorithm), expected)
    assert len({task["worker"] for task in stream.data}) == 2
    scattered = da.from_array(X, chunks=(70, 3)).map_blocks(np.copy).persist()
    np.testing.assert_equal(result(scattered, None, algorithm=algorithm), unweighted)


@pytest.mark.parametrize("where", ["threads", "cluster"])
def test_rows_too_large_to_keep(algorithm, grid_rows, too_large_to_keep, where, request):
    X, weights = grid_rows
    expected = result(X, weights, algorithm=algorithm)
    if where == "cluster":
        request.getfixturevalue("client")
    np.testing.assert_equal(result(da.from_array(X, chunks=(700, 3)), weights, algorithm=algorithm), expected)


def test_a_round_costs_few_tasks_however_fine_the_chunks(blobs, client):
    X = da.from_array(blobs(5000), chunks=(25, 3)).map_blocks(np.copy).persist()
    X.sum().compute()
    with get_task_stream() as stream:
        KMeans(5, algorithm="lloyd", init=blobs(5), max_iter=10, tol=0).fit(X)
    assert 0 < len(stream.data) < 100


@pytest.mark.parametrize("n_rows", [1000, 3500, 5500, 10_500])
def test_rows_in_memory_are_shared_equally_among_the_threads(blobs, client, monkeypatch, n_rows):
    row_bytes = 3 * 8 + CACHE_BYTES_PER_ROW
    monkeypatch.setattr(placement, "_STREAMED_TASK_BYTES", 1000 * row_bytes)
    monkeypatch.setattr(placement, "_KEPT_TASK_BYTES", 4000 * row_bytes)
    placed = placement.place(as_source(blobs(n_rows)), [n_rows], EUCLIDEAN)
    sizes = placed.map_reduce(lambda block: [len(block)], ())
    placed.close()
    assert len(sizes) % sum(client.nthreads().values()) == 0
    assert max(sizes) - min(sizes) < len(sizes)


def test_many_blocks_and_large_centers(blobs, client, monkeypatch):
    monkeypatch.setattr(placement, "_KEPT_TASK_BYTES", 1)
    X = blobs(700, 400)
    options = {"algorithm": "lloyd", "init": X[:40], "max_iter": 2}
    inertia = KMeans(40, **options).fit(da.from_array(X, chunks=(10, 400))).inertia_
    with dask.config.set(scheduler="threads"):
        assert inertia == KMeans(40, **options).fit(X).inertia_


def test_a_client_that_is_not_the_default(blobs, scheduler_address, monkeypatch):
    monkeypatch.setattr(placement, "_KEPT_TASK_BYTES", 1)
    monkeypatch.setattr(placement, "_STREAMED_TASK_BYTES", 1)
    X, model = blobs(600), KMeans(4, algorithm="lloyd", init="first", max_iter=2)
    expected = model.fit(X).inertia_
    with Client(scheduler_address, set_as_default=False) as client, running_on(client.get):
        assert model.fit(client.persist(da.from_array(X, (100, 3)) + 0)).inertia_ == expected


def test_a_fit_inside_a_task(blobs, client):
    X = blobs()
    futures = client.map(
        lambda seed: KMeans(4, algorithm="lloyd", random_state=seed).fit(X).inertia_, [0, 0, 0], pure=False
    )
    assert set(client.gather(futures)) == {KMeans(4, algorithm="lloyd", random_state=0).fit(X).inertia_}


def counting(X, reads):
    return da.from_array(X, chunks=(len(X) // 4, -1)).map_blocks(
        lambda block: reads.append(1) or block, meta=X[:0]
    )


def test_rows_that_fit_are_read_once(algorithm, blobs):
    reads = []
    KMeans(4, algorithm=algorithm).fit(counting(blobs(), reads))
    assert len(reads) == 4


@pytest.mark.parametrize("outlier", [0, 1e9])
def test_the_default_fit_reads_huge_data_three_times(blobs, too_large_to_keep, monkeypatch, outlier):
    monkeypatch.setattr("daskcluster.algorithms.kmeans.auto.HUGE_VALUES", 1000)
    X, reads = blobs(200_000), []
    X[123_456] += outlier
    model = KMeans(6, random_state=0).fit(counting(X, reads))
    assert len(reads) == 3 * 4
    assert (model.cluster_sizes_.min() == 1) == bool(outlier)


def test_an_input_that_changes_is_an_error(blobs, too_large_to_keep):
    X, reads = blobs(), []
    shrinking = counting(X, reads).map_blocks(lambda block: block[len(reads) > 8 :], meta=X[:0])
    with pytest.raises(InputError, match="must stay the same"):
        KMeans(4, algorithm="lloyd").fit(shrinking)
