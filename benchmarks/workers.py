"""What passes cost the scheduler on 32 worker processes, and what follows for 10 billion rows on 200.

The workers share this machine's cores, so tasks, bytes and CPU seconds are counted, and not wall time.
"""

import asyncio
import contextlib
import multiprocessing
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple
from unittest.mock import patch

import dask.array as da
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from distributed import Client, Scheduler, Worker

import daskcluster
from benchmarks.datasets import mixture, shrunk
from benchmarks.harness import Table
from daskcluster.algorithms.kmeans.tally import measure
from daskcluster.engine.dealing import TASK_BYTES_PER_THREAD, task_count
from daskcluster.engine.inputs.source import as_source
from daskcluster.engine.rows import open_rows
from daskcluster.tables.sources.formats import PART_BYTES

WORKERS, THREADS = shrunk(32, 2), 2
FEATURES, K = 16, 32
ROW_BYTES = 4 * FEATURES
PREDICTED_ROWS, PREDICTED_WORKERS = 10**10, 200
PREDICTED_THREADS = 4 * PREDICTED_WORKERS
PREDICTED_PARTS = PREDICTED_ROWS * ROW_BYTES / PART_BYTES
_ROUNDS = 3
# The processes' chores go by wall time, which is long where so many share a few cores.
_QUIET = {
    "DASK_LOGGING__DISTRIBUTED": "error",
    "DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "False",
    "DASK_DISTRIBUTED__ADMIN__TICK__INTERVAL": "1s",
    "DASK_DISTRIBUTED__ADMIN__SYSTEM_MONITOR__INTERVAL": "1h",
    "DASK_DISTRIBUTED__SCHEDULER__WORKER_TTL": "1h",
    "DASK_DISTRIBUTED__WORKER__MEMORY__MONITOR_INTERVAL": "1h",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
}


class Cost(NamedTuple):
    tasks: float
    sent: float  # bytes, from worker to worker
    scheduler: float  # CPU seconds
    client: float


def _serve(server: Callable[..., Any], **options: Any) -> None:
    async def run() -> None:
        async with server(host="127.0.0.1", scheduler_file="scheduler.json", **options) as running:
            await running.finished()

    asyncio.run(run())


@contextlib.contextmanager
def _cluster() -> Iterator[Client]:
    """The scheduler has a process of its own. All are forked from one that has done the imports."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["benchmarks.workers", "daskcluster.pipeline.steps"])
    scheduler = partial(_serve, Scheduler, port=0, dashboard=False, dashboard_address="127.0.0.1:0")
    worker = partial(_serve, Worker, nthreads=THREADS, memory_limit="2GB", dashboard_address="127.0.0.1:0")
    processes = [context.Process(target=serve, daemon=True) for serve in [scheduler, *[worker] * WORKERS]]
    try:
        with patch.dict(os.environ, _QUIET):
            for process in processes:
                process.start()
        with Client(scheduler_file="scheduler.json") as client:
            client.wait_for_workers(WORKERS, timeout=120)
            client.run(lambda dask_worker: dask_worker.periodic_callbacks["heartbeat"].stop())
            yield client
    finally:
        for process in filter(multiprocessing.Process.is_alive, reversed(processes)):
            process.kill()
            process.join()


def _cost(client: Client, call: Callable[[], object], times: int = 1) -> Cost:
    def sent() -> int:
        return sum(client.run(lambda dask_worker: dask_worker.transfer_outgoing_bytes_total).values())

    def counters() -> np.ndarray:
        time.sleep(0.2)  # for the scheduler to forget the last tasks, which is part of their cost
        there = client.run_on_scheduler(lambda dask_scheduler: (dask_scheduler.n_tasks, time.process_time()))
        return np.array([*there, time.process_time()])

    sent_before, before = sent(), counters()
    for _ in range(times):
        call()
    tasks, on_scheduler, on_client = (counters() - before) / times
    return Cost(tasks, (sent() - sent_before) / times, on_scheduler, on_client)


def _rounds(client: Client) -> Cost:
    """Returns the cost of the first case."""
    table = Table(
        f"One round of Lloyd on {WORKERS} workers of {THREADS} threads",
        ["rows", "chunks", "k", "MB of centers", "tasks", "MB between workers", "scheduler ms a task"],
    )
    n_chunks, costs = 16 * WORKERS * THREADS, []
    X = da.random.default_rng(0).random((100 * n_chunks, FEATURES), np.float32, chunks=(100, FEATURES))
    for place, share, k in [("kept", 0.3, K), ("kept", 0.3, shrunk(4096, 1000)), ("read again", 0, K)]:
        centers = np.random.default_rng(0).random((k, FEATURES))
        with patch("daskcluster.engine.placement._MEMORY_SHARE", share), open_rows(as_source(X)) as rows:
            measure(rows, centers)
            costs.append(cost := _cost(client, partial(measure, rows, centers), _ROUNDS))
        sent, per_task = cost.sent / 1e6, 1000 * cost.scheduler / cost.tasks
        table.row(place, n_chunks, k, centers.nbytes / 1e6, round(cost.tasks), sent, per_task)
    return costs[0]


def _write(folder: str, n_files: int, n_rows: int) -> str:
    """One file under many names."""
    os.mkdir(folder)
    columns = {f"x{i}": values for i, values in enumerate(mixture(n_rows, FEATURES, K).T.copy())}
    pq.write_table(pa.table(columns), f"{folder}/0.parquet", use_dictionary=False)
    for number in range(1, n_files):
        os.link(f"{folder}/0.parquet", f"{folder}/{number}.parquet")
    return folder


def _fit_as_if_huge(folder: str, client: Client | None = None) -> None:
    """The default job, taking the steps that it takes on a table far larger than memory. A file is a part."""
    with (
        patch("daskcluster.tables.sources.table._LEAST_PIECE_BYTES", PART_BYTES),
        patch("daskcluster.tables.passes.keeping._MEMORY_SHARE", 0),
        patch("daskcluster.algorithms.kmeans.auto.HUGE_VALUES", 0),
    ):
        job = {"input": folder, "output": tempfile.mkdtemp(dir="."), "n_clusters": K}
        daskcluster.run_job(job, client=client)


def _work_per_row() -> float:
    """CPU seconds: the difference between two sizes, which leaves out the search and the report."""
    n_rows, seconds = shrunk(PART_BYTES // ROW_BYTES), []
    sizes = [2, 2, 14]  # the first warms up
    for number, n_files in enumerate(sizes):
        folder = _write(f"full{number}", n_files, n_rows)
        start = time.process_time()
        _fit_as_if_huge(folder)
        seconds.append(time.process_time() - start)
    return (seconds[2] - seconds[1]) / ((sizes[2] - sizes[1]) * n_rows)


def _commands(client: Client) -> tuple[Cost, float]:
    """The cost with as many parts in a task as in the prediction, and the client's seconds for a file."""
    table = Table(
        f"The default fit of a table, with its labels, on {WORKERS} workers of {THREADS} threads",
        ["parts", "tasks", "MB between workers", "scheduler s", "scheduler ms a task", "client s"],
    )
    threads = WORKERS * THREADS
    few, many = 2 * threads, round(PREDICTED_PARTS / PREDICTED_THREADS) * threads
    inputs = {count: _write(f"small{count}", count, shrunk(2500, 300)) for count in (few, many)}
    _fit_as_if_huge(inputs[few], client)
    costs = {
        count: _cost(client, partial(_fit_as_if_huge, folder, client)) for count, folder in inputs.items()
    }
    for count, cost in costs.items():
        per_task = 1000 * cost.scheduler / cost.tasks
        table.row(count, round(cost.tasks), cost.sent / 1e6, cost.scheduler, per_task, cost.client)
    return costs[many], (costs[many].client - costs[few].client) / (many - few)


def _predict(work_per_row: float, command: Cost, client_per_part: float, one_round: Cost) -> None:
    threads = PREDICTED_THREADS
    growth = task_count(PREDICTED_ROWS * ROW_BYTES, threads, threads * TASK_BYTES_PER_THREAD)
    growth /= WORKERS * THREADS
    work = work_per_row * PREDICTED_ROWS / threads
    table = Table(
        f"Predicted: 10 billion x {FEATURES} float32, k={K}, on {PREDICTED_WORKERS} workers of 4 threads",
        ["quantity", "value"],
    )
    table.row("Work for a row, measured: CPU microseconds", work_per_row * 1e6)
    table.row("Work of the default fit, with its labels: seconds", work)
    table.row("Its tasks", round(command.tasks * growth))
    table.row("The scheduler's time for them: seconds", command.scheduler * growth)
    table.row(
        f"The client's time for {PREDICTED_PARTS:,.0f} files: seconds", client_per_part * PREDICTED_PARTS
    )
    table.row("The scheduler's time for a further round on kept rows: seconds", one_round.scheduler * growth)
    table.close(f"The scheduler needs {command.scheduler * growth / work:.2f} times as long as the work.")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        work_per_row = _work_per_row()
        with _cluster() as client:
            one_round = _rounds(client)
            command, client_per_part = _commands(client)
        _predict(work_per_row, command, client_per_part, one_round)
