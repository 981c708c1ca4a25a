"""32 small workers, all in this process, which talk over loopback as real ones do."""

from collections import Counter
from contextlib import contextmanager
from functools import cache

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from dask.utils import key_split
from distributed import Client, LocalCluster, SchedulerPlugin, wait

from daskcluster import KMeans, run_job
from daskcluster.algorithms.kmeans.tally import measure
from daskcluster.algorithms.model import Model
from daskcluster.engine import kept, placement
from daskcluster.engine.blocks import CenterIndex
from daskcluster.engine.inputs.source import as_source
from daskcluster.engine.rows import open_rows
from daskcluster.tables.passes import keeping
from daskcluster.tables.sources import formats

pytestmark = pytest.mark.servers

WORKERS, THREADS = 32, 2
X = da.random.default_rng(0).normal(size=(12_800, 4), chunks=(50, 4))
CENTERS = np.random.default_rng(0).normal(size=(5, 4))


@pytest.fixture(scope="module")
def cluster():
    quiet = {"distributed.worker.profile.enabled": False, "distributed.admin.system-monitor.interval": "1h"}
    options = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": None, "silence_logs": 50}
    options |= {"processes": False, "threads_per_worker": THREADS, "memory_limit": None}
    with dask.config.set(quiet):
        cluster = LocalCluster(n_workers=WORKERS, **options)
    with cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    with Client(cluster) as client:
        resize(client, WORKERS)
        yield client


def resize(client, n_workers):
    client.cluster.scale(n_workers)
    client.cluster.sync(client.cluster._correct_state)
    client.wait_for_workers(n_workers, timeout=60)


@contextmanager
def finished_tasks(client):
    """Each task's kind, its worker, and the workers on which its inputs were computed."""
    scheduler, tasks, places = client.cluster.scheduler, [], {}

    class Recorder(SchedulerPlugin):
        def transition(self, key, start, finish, *_, worker=None, **__):
            if (start, finish) == ("processing", "memory"):
                places[key] = worker
                inputs = [places.get(each.key) for each in scheduler.tasks[key].dependencies]
                tasks.append((key_split(key), worker, inputs))

    scheduler.add_plugin(Recorder(), name=(name := str(id(tasks))))
    try:
        yield tasks
    finally:
        scheduler.remove_plugin(name)


def tallies_by_worker(client, rows):
    with finished_tasks(client) as tasks:
        sums = measure(rows, CENTERS)
    with dask.config.set(scheduler="sync"), open_rows(as_source(values())) as here:
        np.testing.assert_equal(sums.means(CENTERS), measure(here, CENTERS).means(CENTERS))
    return Counter(worker for kind, worker, _ in tasks if kind == "tally"), tasks


@cache
def values():
    return X.compute(scheduler="sync")


def test_kept_rows_cost_a_task_a_thread_and_merge_at_home_first(client):
    with finished_tasks(client) as loading, open_rows(as_source(X)) as rows:
        assert rows.survey.n_weighted == len(X)
        assert len(loading) < 3 * WORKERS * THREADS < X.numblocks[0]
        tallies, tasks = tallies_by_worker(client, rows)
    assert list(tallies.values()) == [THREADS] * WORKERS
    merges = [(worker, inputs) for kind, worker, inputs in tasks if kind == "merge"]
    assert sum(inputs == [worker] * THREADS for worker, inputs in merges) == WORKERS
    assert len(merges) == WORKERS + WORKERS // 8


def test_rows_that_are_read_again_cost_a_task_a_thread(client, monkeypatch):
    monkeypatch.setattr(placement, "capacity", lambda _: (WORKERS * THREADS, 1))
    monkeypatch.setattr(placement, "_STREAMED_TASK_BYTES", 1)
    with open_rows(as_source(X)) as rows:
        assert rows.survey
        tallies, tasks = tallies_by_worker(client, rows)
    assert tallies.total() == WORKERS * THREADS
    assert len(tasks) <= 1.2 * tallies.total()
    assert len(tallies) > WORKERS / 2


@pytest.fixture
def moving_pays(monkeypatch):
    """Makes the second pass look as slow as any dealing."""
    monkeypatch.setattr(kept, "_LOOK_SECONDS", 0)
    monkeypatch.setattr(kept, "_PASS_SECONDS", -1e6)


def test_chunks_on_one_worker_are_evened_out_only_if_it_pays(client, monkeypatch, request):
    persisted = X.rechunk((200, 4)).persist(workers=[min(client.nthreads())], allow_other_workers=False)
    wait(persisted)
    with open_rows(as_source(persisted)) as rows:
        monkeypatch.setattr(kept, "_PASS_SECONDS", 1e6)
        for _ in range(3):
            assert list(tallies_by_worker(client, rows)[0].values()) == [THREADS]
        request.getfixturevalue("moving_pays")
        measure(rows, CENTERS)
        assert list(tallies_by_worker(client, rows)[0].values()) == [THREADS] * WORKERS


def test_workers_that_join_get_work_and_lost_ones_lose_nothing(client, moving_pays):
    resize(client, 16)
    with open_rows(as_source(X)) as rows:
        assert len(tallies_by_worker(client, rows)[0]) == 16
        resize(client, WORKERS)
        measure(rows, CENTERS)
        assert list(tallies_by_worker(client, rows)[0].values()) == [THREADS] * WORKERS
        for name in list(client.cluster.workers)[:5]:
            del client.cluster.worker_spec[name]
            client.sync(client.cluster.workers.pop(name).close)  # unlike retiring, this copies no rows first
        tallies_by_worker(client, rows)
        assert len(tallies_by_worker(client, rows)[0]) == WORKERS - 5


@pytest.fixture
def arrivals(monkeypatch):
    """The large centers that have been unpickled, on a worker or on the scheduler."""
    monkeypatch.setattr(CenterIndex, "__reduce__", lambda index: (arrive, (index.centers,)))
    ARRIVED.clear()
    return ARRIVED


ARRIVED = []


def arrive(centers):
    ARRIVED.append(index := CenterIndex(centers))
    return index


def test_large_centers_arrive_once_on_each_worker(client, arrivals):
    centers = np.random.default_rng(0).normal(size=(4000, 4))
    with finished_tasks(client) as tasks, open_rows(as_source(X)) as rows:
        assert rows.survey
        assert rows.map_reduce(count_nearest, CenterIndex(centers)) == len(X)
    assert len(arrivals) == WORKERS
    at_home = [worker in inputs for kind, worker, inputs in tasks if kind == "count-nearest"]
    assert at_home == [True] * WORKERS * THREADS


def count_nearest(block, index):
    return len(block.nearest(index))


@pytest.mark.parametrize("kind", ["array", "frame"])
def test_a_large_model_labels_without_a_copy_for_each_chunk(client, monkeypatch, kind):
    arrivals, unpickle = [], Model.__setstate__
    monkeypatch.setattr(Model, "__setstate__", lambda *args: arrivals.append(1) or unpickle(*args))
    model, rows = KMeans.from_centers(values()[:4000]), X[:5000]
    expected = model.predict(values()[:5000])
    rows = rows if kind == "array" else dd.from_dask_array(rows)
    labels = model.predict(rows)
    np.testing.assert_array_equal(labels.compute(), expected)
    assert 0 < len(arrivals) <= WORKERS + 10  # Dask's own copies, on the scheduler and to name tasks


@pytest.mark.parametrize("format", ["parquet", "csv"])
def test_a_table_of_many_parts_gives_the_same_files(client, tmp_path, monkeypatch, format):
    monkeypatch.setattr(formats, "PART_BYTES", 3000)
    monkeypatch.setattr(keeping.Allowance, "of", lambda _: keeping.Allowance())
    pd.DataFrame(values(), columns=list("abcd")).to_parquet(tmp_path / "in.parquet", row_group_size=64)
    job = {"input": tmp_path / "in.parquet", "n_clusters": 3, "format": format}
    with finished_tasks(client) as tasks:
        there = run_job(job | {"output": tmp_path / "there"}, client=client)
    with dask.config.set(scheduler="threads"):
        here = run_job(job | {"output": tmp_path / "here"})
    kinds = Counter(kind for kind, _, _ in tasks)
    assert kinds["label"] == kinds["scan"] == WORKERS * THREADS
    assert kinds["join"] == (WORKERS * THREADS if format == "csv" else 0)
    assert there["inertia"] == here["inertia"]
    assert (tmp_path / "there/clusters.csv").read_bytes() == (tmp_path / "here/clusters.csv").read_bytes()
    read = getattr(pd, f"read_{format}")
    pd.testing.assert_frame_equal(*(read(tmp_path / side / f"labels.{format}") for side in ("there", "here")))
    assert len(read(tmp_path / "there" / f"labels.{format}")) == len(X)
