"""Starts a job on a cluster, where it runs as one long task and needs nothing more from its sender."""

import time
import uuid
from functools import partial

import dask
from distributed import Event, fire_and_forget, get_worker, secede

from daskcluster.errors import InputError, UnreachableError
from daskcluster.jobs.failures import explained
from daskcluster.jobs.job import Job
from daskcluster.jobs.run import produce
from daskcluster.jobs.scheduler import connect, open_client
from daskcluster.pipeline.records import Summary
from daskcluster.wording import mention

# Seconds to wait for a worker's thread. A job that has one may take any time to list its input, or query it.
START_TIMEOUT = 120


def submit(job: Job, date: str) -> Summary | None:
    """Return once the job holds its output, or with the summary if the result is there already."""
    address = job.scheduler or dask.config.get("scheduler-address", None)
    if not address or job.workers:
        raise InputError(f"submit needs a running cluster; give its address with {mention('scheduler')}.")
    with explained(), open_client(address) as client, connect(job, client) as cluster:
        key = f"daskcluster-job-{uuid.uuid4().hex}"
        running, started = Event(f"{key}-running", client), Event(key, client)
        # Ahead of the cluster's backlog, as the task gives its thread back at once.
        future = client.submit(partial(_drive, job, date, key), key=key, priority=1_000_000)
        fire_and_forget(future)
        deadline = time.monotonic() + START_TIMEOUT
        while not future.done() and not started.is_set():
            cluster.check()
            if time.monotonic() > deadline and not running.is_set():
                client.cancel([future], force=True)
                raise UnreachableError(
                    f"The job did not start within {START_TIMEOUT} seconds, so it is withdrawn. "
                    "Submit it again when a worker has a free thread."
                )
            time.sleep(0.1)
        running.clear()  # or the scheduler would keep it for ever
        if started.is_set():
            started.clear()
            return None
        cluster.check()
        return future.result()


def _drive(job: Job, date: str, key: str) -> Summary:
    worker = get_worker()
    secede()  # or a cluster of one thread would have none left for the job's own tasks
    # The worker's shared client could not be closed, which is what ends a cancelled job's tasks.
    # Dask gives a client of this name the worker's TLS certificate.
    with open_client(worker.scheduler.address, security=worker.security, name="worker") as client:
        Event(f"{key}-running", client).set()
        return produce(job, date, client, on_start=Event(key, client).set)
