"""The command line on a cluster started with `dask scheduler` and `dask worker`."""

import json
import signal
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

pytestmark = pytest.mark.servers

LOOPBACK = ("--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0")


class Cluster(NamedTuple):
    address: str
    scheduler: object
    workers: list


@pytest.fixture
def start_cluster(programs):
    def start_cluster():
        (port,) = programs.free_ports(1)
        address = f"tcp://127.0.0.1:{port}"
        scheduler = programs.start("dask", "scheduler", "--port", port, *LOOPBACK)
        workers = [
            programs.start("dask", "worker", address, "--nthreads", 1, "--no-nanny", *LOOPBACK) for _ in "12"
        ]
        for worker in workers:
            programs.wait_until(lambda worker=worker: "Registered to" in programs.output(worker), worker)
        return Cluster(address, scheduler, workers)

    return start_cluster


@pytest.fixture
def long_job(tmp_path):
    """Some hundreds of rounds, which take a cluster several seconds."""
    np.save(tmp_path / "noise.npy", np.random.default_rng(0).random((50_000, 4)))
    job = {
        "input": "noise.npy",
        "output": "out",
        "n_clusters": 40,
        "algorithm": "lloyd",
        "tol": 0,
        "n_init": 3,
    }
    (tmp_path / "job.yaml").write_text(json.dumps(job))
    (tmp_path / "unbroken.yaml").write_text(json.dumps(job | {"output": "unbroken"}))
    return tmp_path / "job.yaml"


def assert_resumed_to_the_unbroken_result(programs, folder):
    assert json.loads((folder / "out/summary.json").read_text())["resumed"]
    programs.run("daskcluster", "run", folder / "unbroken.yaml")
    labels = [pd.read_parquet(folder / name / "labels.parquet") for name in ("out", "unbroken")]
    pd.testing.assert_frame_equal(*labels)


def test_each_flight_has_its_own_label(data_folder, start_cluster, programs, tmp_path):
    values = np.load(data_folder / "large/flights.npz")["X"]
    flights = pd.DataFrame(values).add_prefix("c")
    columns = list(flights.columns)
    flights["flight_id"] = np.random.default_rng(0).permutation(len(flights))
    (tmp_path / "flights").mkdir()
    for number, rows in enumerate(np.array_split(flights.index, 12)):
        flights.loc[rows].to_parquet(tmp_path / f"flights/{number}.parquet", index=False)

    fit = ("daskcluster", "fit", tmp_path / "flights", "-k", 20, "--scale", "standard", "-o")
    programs.run(*fit, tmp_path / "out", "--scheduler", start_cluster().address)
    labels = pd.read_parquet(tmp_path / "out/labels.parquet")
    pd.testing.assert_frame_equal(labels[flights.columns], flights)

    rows = (values - values.mean(axis=0, dtype=float)) / values.std(axis=0, dtype=float)
    ids = json.loads((tmp_path / "out/summary.json").read_text())["sizes"]
    assert (list(ids.values()), len(columns)) == (
        sorted(np.bincount(labels.cluster), reverse=True),
        rows.shape[1],
    )
    with np.load(tmp_path / "out/model.npz") as model:
        distances = np.column_stack([np.linalg.norm(rows - center, axis=1) for center in model["centers"]])
    np.testing.assert_allclose(labels.distance, distances.min(axis=1), atol=1e-4)
    assert (pd.crosstab(labels.cluster, distances.argmin(axis=1)).max(axis=1).sum()) >= len(rows) - 3

    programs.run(*fit, tmp_path / "here")
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "here/labels.parquet"), labels)


@pytest.mark.parametrize("loss", [signal.SIGKILL, signal.SIGSTOP], ids=["dead", "silent"])
def test_a_lost_scheduler_gives_75_and_the_rerun_resumes(start_cluster, programs, long_job, tmp_path, loss):
    cluster = start_cluster()
    run = programs.start("daskcluster", "run", long_job, "--scheduler", cluster.address)
    programs.wait_until((tmp_path / "out/.daskcluster/checkpoint.npz").exists, run)
    cluster.scheduler.send_signal(loss)
    log = programs.finish(run, exit_code=75, timeout=60)
    assert "Lost the scheduler" in log and "Traceback" not in log, log
    assert "failed: Lost the scheduler" in programs.run(
        "daskcluster", "status", tmp_path / "out", "--wait", exit_code=75
    )
    programs.run("daskcluster", "run", long_job)
    assert_resumed_to_the_unbroken_result(programs, tmp_path)


def test_a_submitted_job_survives_the_worker_that_drives_it(start_cluster, programs, long_job, tmp_path):
    cluster = start_cluster()
    programs.run("daskcluster", "submit", long_job, "--scheduler", cluster.address)
    programs.wait_until((tmp_path / "out/.daskcluster/checkpoint.npz").exists, cluster.scheduler)
    driver = json.loads((tmp_path / "out/.daskcluster/lease-1.json").read_text())["pid"]
    (worker,) = [worker for worker in cluster.workers if worker.pid == driver]
    worker.kill()
    programs.run("daskcluster", "status", tmp_path / "out", "--wait")
    assert_resumed_to_the_unbroken_result(programs, tmp_path)
