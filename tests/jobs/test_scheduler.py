import gc
import logging
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import dask
import distributed.client
import pandas as pd
import pytest
from distributed import Client, LocalCluster, versions

from daskcluster import InputError, UnreachableError, run_job
from daskcluster.jobs import status
from daskcluster.jobs.job_file import load_job
from daskcluster.jobs.output import Output
from daskcluster.jobs.scheduler import open_client
from daskcluster.jobs.submit import submit
from daskcluster.jobs.supervisor import Supervisor
from daskcluster.storage.folder import Folder
from daskcluster.tables.sources import formats

DATE = "2027-01-02"


@pytest.mark.parametrize("way", ["address", "configuration", "given client", "current client"])
def test_a_cluster_gives_the_labels_of_threads(job, scheduler_address, tmp_path, way):
    run_job(job | {"output": tmp_path / "threads"})
    if way == "address":
        summary = run_job(job | {"scheduler": scheduler_address})
    elif way == "configuration":
        with dask.config.set({"scheduler-address": scheduler_address}):
            summary = run_job(job)
    else:
        with Client(scheduler_address, set_as_default=way == "current client") as client:
            before = client.run(lambda dask_worker: dask_worker.state.executed_count)
            summary = run_job(job, client=client if way == "given client" else None)
            assert client.run(lambda dask_worker: dask_worker.state.executed_count) != before
    assert summary["ran_on"] == {"scheduler": scheduler_address, "workers": 2}
    assert (job["output"] / "labels.csv").read_bytes() == (tmp_path / "threads/labels.csv").read_bytes()
    assert dask.config.get("scheduler", None) is None


@pytest.mark.parametrize("on_cluster", [False, True])
def test_jobs_that_overlap_neither_use_nor_change_dasks_setting(
    job, scheduler_address, monkeypatch, on_cluster
):
    def callers_own(*_, **__):
        raise AssertionError("A job's work went to the caller's scheduler.")

    both_at_work, seen, report = threading.Barrier(2, timeout=60), {}, Supervisor.report

    def meet(supervisor, *arguments, **options):
        if supervisor not in seen:
            both_at_work.wait()
            seen[supervisor] = dask.config.get("scheduler")
        report(supervisor, *arguments, **options)

    monkeypatch.setattr(Supervisor, "report", meet)
    monkeypatch.setattr(formats, "PART_BYTES", 2**13)
    other = job | {"output": f"{job['output']}2", "scheduler": scheduler_address if on_cluster else None}
    with dask.config.set(scheduler=callers_own), ThreadPoolExecutor(2) as pool:
        assert [summary["rows"] for summary in pool.map(run_job, [job, other])] == [400, 400]
        assert [*seen.values(), dask.config.get("scheduler")] == [callers_own] * 3


def test_a_connection_that_breaks_in_a_send_logs_no_traceback(scheduler_address, caplog, monkeypatch):
    async def send_into_a_broken_connection(stream):
        stream.send({"op": "heartbeat-client"})
        stream.comm.abort()
        await stream.stopped.wait()

    monkeypatch.setattr(logging.getLogger("distributed.batched"), "handlers", [caplog.handler])
    with open_client(scheduler_address) as client:
        client.sync(send_into_a_broken_connection, client.scheduler_comm, callback_timeout=30)
    assert "Traceback" not in caplog.text


def test_an_absent_scheduler(job):
    with socket.socket() as closed, dask.config.set({"distributed.comm.timeouts.connect": 0.2}):
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(UnreachableError, match=f"No scheduler answers at {address}"):
            run_job(job | {"scheduler": address})


def test_a_cluster_with_no_workers(job):
    with LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0") as empty:
        job |= {"scheduler": empty.scheduler_address, "worker_timeout": 0}
        for start in (run_job, lambda job: submit(load_job(job, "python"), DATE)):
            with pytest.raises(UnreachableError, match="no workers"):
                start(job)


def test_an_adaptive_cluster_is_woken(job):
    with LocalCluster(
        n_workers=0, processes=False, protocol="tcp", host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as idle:
        idle.adapt(minimum=0, maximum=1, interval="50ms")
        summary = run_job(job | {"scheduler": idle.scheduler_address, "worker_timeout": 30})
    assert summary["ran_on"]["workers"] == 1


def test_another_python_is_sent_no_code(job, client, monkeypatch):
    # Only the client is changed: the scheduler runs in this process too.
    monkeypatch.setattr(distributed.client, "version_module", SimpleNamespace(**vars(versions)))
    ours = versions.get_versions() | {"host": {"python": "3.99.0.final.0"}}
    distributed.client.version_module.get_versions = lambda packages: ours
    for sends_code in ("run", "run_on_scheduler", "submit"):
        monkeypatch.delattr(Client, sends_code)
    with pytest.raises(InputError, match=r"scheduler .* runs Python 3\.\d+, and this process Python 3\.99"):
        run_job(job)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("daskcluster.__version__ = '0.0.1'", "has daskcluster 0.0.1"),
        ("sys.modules['daskcluster'] = None", "does not have"),
    ],
)
def test_a_worker_without_our_version(job, client, change, message):
    worker = min(client.nthreads())
    client.run(
        exec,
        f"import daskcluster, sys; sys.kept = daskcluster, daskcluster.__version__; {change}",
        {},
        workers=[worker],
    )
    try:
        with pytest.raises(InputError, match=f"worker {worker}.*{message}"):
            run_job(job)
    finally:
        restore = "import sys; sys.modules['daskcluster'], sys.kept[0].__version__ = sys.kept"
        client.run(exec, restore, {}, workers=[worker])


def test_a_submitted_job_outlives_its_client(job, scheduler_address):
    job = load_job(job | {"scheduler": scheduler_address}, "python")
    assert submit(job, DATE) is None
    assert status.wait_for_end(Output(job.output)).exit_code == 0
    assert pd.read_csv(f"{job.output}/labels.csv").groupby("group").cluster.nunique().max() == 1
    assert submit(job, DATE) == Output(job.output).summary()


def test_the_errors_of_a_submitted_job_reach_the_user(job, scheduler_address):
    job |= {"scheduler": scheduler_address}
    with pytest.raises(InputError, match=r"absent\.csv"):
        submit(load_job(job | {"input": "absent.csv"}, "python"), DATE)
    submit(load_job(job | {"columns": "hight"}, "python"), DATE)
    found = status.wait_for_end(Output(str(job["output"])))
    assert (found.state, found.exit_code) == ("failed", 2)
    assert "hight" in found.message


def test_a_cancelled_job_leaves_no_task_behind(slow_job, scheduler_address):
    endless = load_job(slow_job | {"scheduler": scheduler_address, "n_init": 10_000}, "python")
    submit(endless, DATE)
    output = Output(endless.output)
    while status.read_status(output).details.get("stage") != "lloyd":
        time.sleep(0.05)
    assert status.cancel(output).state == "cancelled"
    with Client(scheduler_address) as client:
        deadline = time.monotonic() + 20
        while left := client.run_on_scheduler(
            lambda dask_scheduler: [str(key) for key in dask_scheduler.tasks]
        ):
            assert time.monotonic() < deadline, left
            gc.collect()  # other tests' collections may still hold futures
            time.sleep(0.1)


def test_workers_that_do_not_share_the_output_disk(job, client, monkeypatch):
    make = Folder.make
    monkeypatch.setattr(Folder, "make", lambda folder: "attempt" in folder.path or make(folder))
    with pytest.raises(InputError, match="cannot reach the output"):
        run_job(job)
    assert not job["output"].exists()
