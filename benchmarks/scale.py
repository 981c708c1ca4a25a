"""Larger than memory: the command on up to 100 million rows. Needs 20 GB free in the temporary folder."""

import contextlib
import os
import shutil
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path

import dask.array as da
import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
from distributed import get_task_stream

import daskcluster
from benchmarks.cluster import fit_only, persisted
from benchmarks.command import COMMAND
from benchmarks.datasets import describe, mixture
from benchmarks.harness import Table, local_cluster, timed

SMALL_CLUSTER = ["--workers", "2", "--memory-limit", "1GB"]
MOST_READINGS = 3  # the scan, one round and the labels


def _part(n_rows: int, n_features: int, number: int) -> pa.Table:
    X = mixture(n_rows, n_features, 32, part=number)
    return pa.table({f"x{column}": values for column, values in enumerate(X.T.copy())})


def _write(folder: str, n_files: int, n_rows: int, n_features: int = 16) -> str:
    os.mkdir(folder)
    for number in range(n_files):
        pq.write_table(
            _part(n_rows, n_features, number), f"{folder}/{number:04}.parquet", use_dictionary=False
        )
    return folder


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


def _files(folder: str) -> list[Path]:
    return sorted(Path(folder).iterdir())


def _out_of_core(table: Table) -> None:
    files = _files(_write("large", 100, 1_000_000))
    fit = partial(_fit, table)
    fit("1M x 16, k=32", files[:1], "-k", "32", *SMALL_CLUSTER)
    fit("10M x 16, k=32", files[:10], "-k", "32", *SMALL_CLUSTER)
    readings = fit("100M x 16, k=32", files, "-k", "32", *SMALL_CLUSTER)
    assert readings < MOST_READINGS + 0.5, "the default fit has gained a reading"
    fit("the same, with no workers", files, "-k", "32")
    for algorithm in (
        "lloyd --max-iter 3",
        "macqueen",
        "hartigan-wong --max-iter 2",
        "agglomerative",
        "balanced",
    ):
        fit(
            f"100M x 16, k=32, {algorithm}",
            files,
            "-k",
            "32",
            "--algorithm",
            *algorithm.split(),
            *SMALL_CLUSTER,
        )
    fit("100M x 16, k=2..12", files, *SMALL_CLUSTER)
    with pq.ParquetWriter("one.parquet", pq.read_schema(files[0]), use_dictionary=False) as writer:
        for file in files[:79]:
            writer.write_table(pq.read_table(file))
    shutil.rmtree("large")
    fit("one file of 5 GB, k=32", [Path("one.parquet")], "-k", "32", *SMALL_CLUSTER)
    os.remove("one.parquet")
    fit("5000 files of 2000 x 16, k=32", _files(_write("many", 5000, 2000)), "-k", "32", *SMALL_CLUSTER)
    fit("100k x 2000, k=32", _files(_write("wide", 20, 5000, 2000)), "-k", "32", *SMALL_CLUSTER)
    fit("1M x 16, k=10,000", _files(_write("fine", 1, 1_000_000)), "-k", "10000", *SMALL_CLUSTER)


def _two_workers_against_one() -> None:
    """Each worker is given an equal share: left to itself, `persist` may put most chunks on one."""
    table = Table(
        "10 rounds of Lloyd on rows shared equally: seconds", ["data", "one worker", "two", "ratio"]
    )
    for n, d, k in [(500_000, 64, 512), (1_000_000, 128, 1024)]:
        X, seconds = mixture(n, d, 256), []
        model = daskcluster.KMeans(k, algorithm="lloyd", init=X[:k], max_iter=10, tol=0)
        for n_workers in (1, 2):
            with local_cluster(n_workers) as client:
                homes = zip(np.split(X, n_workers), client.nthreads(), strict=True)
                shares = [persisted(share, 4, workers=[worker]) for share, worker in homes]
                seconds.append(timed(partial(fit_only, model, da.concatenate(shares)), budget=10)[0])
        table.row(describe(X, k), *seconds, seconds[0] / seconds[1])


def _cost_of_a_round() -> None:
    table = Table("One round of Lloyd on two workers", ["data", "chunks", "tasks", "kB returned by each"])
    with local_cluster():
        for d, k, n_chunks in [(16, 32, 8), (16, 32, 512), (64, 1024, 8)]:
            X = mixture(400_000, d, 32)
            rows = persisted(X, n_chunks)
            with get_task_stream() as stream:
                fit_only(daskcluster.KMeans(k, algorithm="lloyd", init=X[:k], max_iter=4, tol=0), rows)
            tallies = [task for task in stream.data if task["key"][0].startswith("tally")]
            n_rounds = len({task["key"][0] for task in tallies})
            table.row(describe(X, k), n_chunks, len(tallies) / n_rounds, tallies[-1]["nbytes"] / 1000)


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
    _cost_of_a_round()
