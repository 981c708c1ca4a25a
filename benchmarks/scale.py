"""Larger than memory: the command on up to 100 million rows. Needs 15 GB free in the temporary folder."""

import contextlib
import os
import shutil
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import dask.array as da
import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq

import daskcluster
from benchmarks.cluster import fit_only, persisted
from benchmarks.command import COMMAND
from benchmarks.datasets import QUICK, describe, mixture, shrunk
from benchmarks.harness import Table, local_cluster, timed

SMALL_CLUSTER = ["--workers", "2", "--memory-limit", "1GB"]
MOST_READINGS = 3  # the scan, one round and the labels


def _part(n_rows: int, n_features: int, number: int) -> pa.Table:
    X = mixture(n_rows, n_features, 32, part=number)
    return pa.table({f"x{column}": values for column, values in enumerate(X.T.copy())})


def _write(folder: str, n_files: int, n_rows: int, n_features: int = 16) -> list[Path]:
    def write(number: int) -> Path:
        path = Path(folder, f"{number:04}.parquet")
        pq.write_table(_part(n_rows, n_features, number), path, use_dictionary=False)
        return path

    os.mkdir(folder)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(write, range(shrunk(n_files, 2))))


def _fit(table: Table, title: str, inputs: list[Path], *options: str) -> float:
    """Run the command, and watch its processes' memory. Returns how many times it read its input."""
    command = [*COMMAND, "fit", *map(str, inputs), "-o", "result", *options]
    peaks: dict[int, int] = {}
    read: dict[int, int] = {}
    start = time.perf_counter()
    with open("log", "w+") as log:
        client = psutil.Popen(command, stdout=log, stderr=subprocess.STDOUT)
        while client.poll() is None:
            with contextlib.suppress(psutil.Error):
                for process in [client, *client.children(recursive=True)]:
                    peaks[process.pid] = max(peaks.get(process.pid, 0), process.memory_info().rss)
                    read[process.pid] = process.io_counters().read_chars
            time.sleep(0.1)
    seconds = time.perf_counter() - start
    assert client.returncode == 0, Path("log").read_text()
    on_client = peaks.pop(client.pid) / 1e6
    workers = [peak / 1e6 for peak in peaks.values() if peak > 1e8]  # not helpers, nor an idle worker
    passes = sum(read[pid] for pid in peaks or [client.pid]) / sum(file.stat().st_size for file in inputs)
    table.row(title, seconds, passes, on_client, max(workers, default=None), len(workers))
    shutil.rmtree("result")
    return passes


def _out_of_core(table: Table) -> None:
    fit = partial(_fit, table)
    files = _write("large", 100, 1_000_000)
    fit("1M x 16, k=32", files[:1], "-k", "32", *SMALL_CLUSTER)
    fit("10M x 16, k=32", files[:10], "-k", "32", *SMALL_CLUSTER)
    for title, options in [("100M x 16, k=32", SMALL_CLUSTER), ("the same, with no workers", [])]:
        readings = fit(title, files, "-k", "32", *options)
        assert QUICK or readings < MOST_READINGS + 0.5, "the default fit has gained a reading"
    for algorithm in ("lloyd --max-iter 3", "agglomerative"):
        options = ["-k", "32", "--algorithm", *algorithm.split(), *SMALL_CLUSTER]
        fit(f"20M x 16, k=32, {algorithm}", files[:20], *options)
    fit("2,000 files of 2,000 x 16, k=32", _write("many", 2000, 2000), "-k", "32", *SMALL_CLUSTER)
    fit("50k x 2,000, k=32", _write("wide", 10, 5000, 2000), "-k", "32", *SMALL_CLUSTER)


def _two_workers_against_one() -> None:
    """Each worker is given an equal share: left to itself, `persist` may put most chunks on one."""
    table = Table(
        "10 rounds of Lloyd on rows shared equally: seconds", ["data", "one worker", "two", "ratio"]
    )
    cases = [(mixture(500_000, 64, 256), 512), (mixture(500_000, 128, 256), 1024)]
    seconds: list[list[float]] = [[] for _ in cases]
    for n_workers in (1, 2):
        with local_cluster(n_workers) as client:
            for (X, k), times in zip(cases, seconds, strict=True):
                model = daskcluster.KMeans(k, algorithm="lloyd", init=X[:k], max_iter=10, tol=0)
                homes = zip(np.split(X, n_workers), client.nthreads(), strict=True)
                rows = da.concatenate([persisted(share, 4, workers=[worker]) for share, worker in homes])
                warm_up = partial(fit_only, model, rows[:: len(X) // (4 * k)])
                times.append(timed(partial(fit_only, model, rows), warm_up, budget=3)[0])
    for (X, k), (one, two) in zip(cases, seconds, strict=True):
        table.row(describe(X, k), one, two, one / two)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        columns = [
            "input (float32 Parquet)",
            "seconds",
            "input read, times",
            "client MB",
            "worker MB",
            "busy workers",
        ]
        table = Table("daskcluster fit on two workers of 1 GB each", columns)
        _out_of_core(table)
    _two_workers_against_one()
