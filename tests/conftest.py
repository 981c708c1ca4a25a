import os
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, settings

from daskcluster.algorithms.monitor import Monitor

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data_folder():
    """The folder of public data sets, which are not part of the project."""
    if "DASKCLUSTER_DATA" not in os.environ:
        pytest.skip("DASKCLUSTER_DATA is not set")
    return Path(os.environ["DASKCLUSTER_DATA"])


@pytest.fixture(scope="session")
def scheduler_address():
    """A cluster of two worker processes on loopback, shared by all tests."""
    from distributed import LocalCluster

    with LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as cluster:
        yield cluster.scheduler_address


@pytest.fixture
def client(scheduler_address):
    from distributed import Client

    with Client(scheduler_address) as client:
        yield client


@pytest.fixture(scope="session")
def blobs():
    """Makes rows in overlapping groups of unequal sizes."""

    def make(n_rows=2000, n_features=3, n_groups=5, seed=0, spread=1.0):
        random = np.random.default_rng(seed)
        centers = random.normal(scale=3, size=(n_groups, n_features))
        groups = random.choice(n_groups, n_rows, p=random.dirichlet(np.full(n_groups, 4)))
        return centers[groups] + random.normal(scale=spread, size=(n_rows, n_features))

    return make


@pytest.fixture(scope="session")
def squares():
    """Every squared distance from rows to centers, the naive way."""
    return lambda X, centers: np.square(np.asarray(X, np.float64)[:, None] - centers).sum(axis=2)


@pytest.fixture(params=["auto", "lloyd", "macqueen", "hartigan-wong"])
def algorithm(request):
    return request.param


class Interrupting(Monitor):
    """Stops a fit at its next report after each new checkpoint."""

    def __init__(self):
        self.states, self.fresh = {}, False

    def save(self, name, state):
        self.states[name], self.fresh = {key: np.copy(value) for key, value in state.items()}, True

    def load(self, name):
        return self.states.get(name)

    def report(self, stage, step=0, error=None):
        if self.fresh:
            self.fresh = False
            raise KeyboardInterrupt


@pytest.fixture
def interrupted():
    """Runs `fit(monitor)` again and again, cut off after each checkpoint, until it ends."""

    def run(fit):
        monitor = Interrupting()
        for attempt in range(30):
            with suppress(KeyboardInterrupt):
                result = fit(monitor)
                assert attempt > 1
                return result
        pytest.fail("The fit makes no progress from its checkpoints.")

    return run


GROUPS = {"small": (0, 0, 0.5), "tall": (0, 8, 0.3), "wide": (8, 0, 0.2)}


@pytest.fixture
def write_people():
    """Writes a CSV of well-separated groups, each given as (x, y, share), with the truth in `group`."""

    def write_people(path, groups=GROUPS, rows=400, seed=0):
        random = np.random.default_rng(seed)
        places = np.array(list(groups.values()), float)
        truth = random.choice(len(groups), rows, p=places[:, 2] / places[:, 2].sum())
        points = (places[truth, :2] + random.normal(size=(rows, 2))) * [1000, 0.1]
        frame = pd.DataFrame({"group": np.array(list(groups))[truth], "x": points[:, 0], "y": points[:, 1]})
        path.parent.mkdir(parents=True, exist_ok=True)
        frame.to_csv(path, index=False)
        return frame

    return write_people


@pytest.fixture
def job(tmp_path, write_people):
    write_people(tmp_path / "people.csv")
    return {"input": tmp_path / "people.csv", "output": tmp_path / "out", "n_clusters": 3}


@pytest.fixture
def slow_job(tmp_path):
    """A job of many rounds, on noise that has no clusters to settle on."""
    np.save(tmp_path / "noise.npy", np.random.default_rng(0).random((4000, 3)))
    settings = {"n_clusters": 12, "algorithm": "lloyd", "tol": 0}
    return {"input": str(tmp_path / "noise.npy"), "output": str(tmp_path / "out"), **settings}


@pytest.fixture
def snapshot():
    """Every file under a folder, with its content and the time of its last change."""

    def snapshot(folder):
        files = (path for path in folder.rglob("*") if path.is_file())
        return {str(path.relative_to(folder)): (path.read_bytes(), path.stat().st_mtime_ns) for path in files}

    return snapshot
