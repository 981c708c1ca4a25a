"""Workers die, come and go; the labels are those of a quiet run, and nothing is left behind."""

import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import dask
import dask.array as da
import numpy as np
import pytest
from distributed import Client, WorkerPlugin
from distributed.utils import key_split

from daskcluster import BalancedKMeans, HierarchicalClustering, KMeans, choose_k
from daskcluster.algorithms.kmeans.fit import fit_kmeans
from daskcluster.algorithms.kmeans.settings import KMeansSettings
from daskcluster.algorithms.monitor import Monitor
from daskcluster.engine import placement
from daskcluster.engine.inputs.source import as_source
from daskcluster.engine.rows import open_rows

pytestmark = pytest.mark.servers

X = da.random.default_rng(0).normal(size=(60_000, 4), chunks=(10_000, 4))
OPTIONS = {"random_state": 0, "sample_size": 3000, "max_iter": 5}
FITS = {
    "auto": lambda: KMeans(6, **OPTIONS).fit(X),
    "lloyd": lambda: KMeans(6, algorithm="lloyd", **OPTIONS).fit(X),
    "macqueen": lambda: KMeans(6, algorithm="macqueen", **OPTIONS).fit(X),
    "hartigan-wong": lambda: KMeans(6, algorithm="hartigan-wong", **OPTIONS).fit(X),
    "balanced": lambda: BalancedKMeans(6, **OPTIONS).fit(X),
    "hierarchy": lambda: HierarchicalClustering(6, summary_size=100, random_state=0).fit(X),
    "choose_k": lambda: choose_k(X, range(2, 6), random_state=0, sample_size=3000).model(4),
}


def labels(name):
    return FITS[name]().labels_.compute()


def quiet_labels(name):
    with dask.config.set(scheduler="threads"):
        return labels(name)


@pytest.fixture(scope="module")
def own_client():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with Client(n_workers=2, threads_per_worker=1, **options) as client:
        yield client


def killer(tasks, spared, proof):
    class Killer(WorkerPlugin):
        """Kills the first worker that starts one more of the named tasks than are spared."""

        started = 0

        def transition(self, key, start, finish, **_):
            if finish == "executing" and key_split(key).startswith(tasks):
                self.started += 1
                if self.started > spared:
                    with suppress(FileExistsError):
                        proof.touch(exist_ok=False)
                        os.kill(os.getpid(), signal.SIGKILL)

    return Killer()


@pytest.mark.parametrize(
    ("name", "tasks", "spared", "kept"),
    [
        ("auto", "block", 0, True),
        ("auto", "survey", 0, True),
        ("auto", "tally", 0, False),
        ("lloyd", "draw-important", 0, True),
        ("lloyd", "tally", 2, True),
        ("lloyd", "tally", 2, False),
        ("macqueen", "absorb", 0, True),
        ("hartigan-wong", "pick", 1, True),
        ("balanced", "", 6, True),
        ("hierarchy", "tally", 0, True),
        ("choose_k", "tally", 0, False),
    ],
)
def test_a_killed_worker_costs_time_only(own_client, tmp_path, monkeypatch, name, tasks, spared, kept):
    expected = quiet_labels(name)
    if not kept:
        monkeypatch.setattr(placement, "_MEMORY_SHARE", 0)
    own_client.wait_for_workers(2, timeout=60)
    own_client.register_plugin(killer(tasks, spared, tmp_path / "killed"), name="killer")
    np.testing.assert_array_equal(labels(name), expected)
    assert (tmp_path / "killed").exists()


def fit_lloyd(monitor):
    with open_rows(as_source(X)) as rows:
        return fit_kmeans(
            rows, KMeansSettings(6, algorithm="lloyd", max_iter=6, tol=0), monitor
        ).model.centers


def test_workers_join_and_retire(own_client):
    class Resizing(Monitor):
        def report(self, stage, step=0, error=None):
            if step == 2:
                own_client.cluster.scale(3)
                own_client.wait_for_workers(3, timeout=60)
            if step == 4:
                holders = [worker for worker, keys in own_client.has_what().items() if keys]
                assert own_client.retire_workers(holders[:1], close_workers=True)

    own_client.wait_for_workers(2, timeout=60)
    np.testing.assert_array_equal(fit_lloyd(Resizing()), fit_lloyd(Monitor()))


def test_fits_side_by_side(own_client):
    names = ["auto", "lloyd", "lloyd", "macqueen"]
    expected = [quiet_labels(name) for name in names]
    with ThreadPoolExecutor(len(names)) as pool:
        np.testing.assert_array_equal(list(pool.map(labels, names)), expected)


def test_fifty_fits_leave_nothing_behind(own_client):
    class Cancelling(Monitor):
        def report(self, stage, step=0, error=None):
            if step == 2:
                raise KeyboardInterrupt

    def held():
        def blocks_alive():
            import gc

            gc.collect()
            return sum(type(thing).__name__ in ("Block", "Assignment") for thing in gc.get_objects())

        tasks = own_client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks))
        return tasks + sum(own_client.run(blocks_alive).values())

    kept = []  # models and exceptions that the user holds on to must not pin anything either
    for number in range(50):
        try:
            kept.append(FITS["auto"]() if number % 5 else fit_lloyd(Cancelling()))
        except KeyboardInterrupt as interrupt:
            kept.append(interrupt)
    deadline = time.monotonic() + 30
    while held() and time.monotonic() < deadline:
        time.sleep(0.2)
    assert held() == 0
