"""A fit across separate hosts that share nothing but S3, while one worker's link is cut."""

import json
import sys

import numpy as np
import pandas as pd
import pytest

pytestmark = pytest.mark.servers

# Gives a program a disk of its own, as its working and temporary folder.
OWN_DISK = ("sh", "-c", 'mount -t tmpfs disk "$TMPDIR" && cd "$TMPDIR" && exec "$@"', "sh")

# The first worker to begin its fifth pass over kept rows takes the "armed" file, and stays there until
# the test has cut its link. So the cut falls inside the fit, wherever Dask has put the rows.
HOLD_IN_THE_FIT = """
import contextlib, os, pathlib, time
from distributed import WorkerPlugin

class Hold(WorkerPlugin):
    def setup(self, worker):
        self.worker, self.passes = worker, set()

    def transition(self, key, start, finish, **_):
        signals = pathlib.Path(os.environ["SIGNALS"])
        if finish != "executing" or not (signals / "armed").exists():
            return
        if any(task.prefix == "block" for task in self.worker.state.tasks[key].dependencies):
            self.passes.add(key[0])
        if len(self.passes) == 5:
            with contextlib.suppress(FileNotFoundError):
                (signals / "armed").rename(signals / f"{self.worker.name}.held")
                while not (signals / "cut").exists():
                    time.sleep(0.01)

async def dask_setup(worker):
    await worker.plugin_add(Hold(), name="hold")
"""

COPY = """
import sys, s3fs
storage, (verb, source, target) = s3fs.S3FileSystem(), sys.argv[1:]
storage.makedirs("shared", exist_ok=True)
getattr(storage, verb)(source, target, recursive=True)
"""


def write_overlapping_groups(folder, n_files, rows):
    """Rows whose labels change from round to round, so that a round lost or counted twice would show."""
    random = np.random.default_rng(0)
    centers = random.normal(scale=0.3, size=(12, 80))
    folder.mkdir()
    for i in range(n_files):
        values = centers[random.integers(12, size=rows)] + random.normal(size=(rows, 80))
        pd.DataFrame(values).add_prefix("x").to_parquet(folder / f"{i}.parquet")


def test_a_cut_link_changes_no_label(programs, network, start_s3, tmp_path):
    address = {host: network.add(host) for host in ["storage", "scheduler", "one", "two", "client"]}
    scheduler_address = f"tcp://{address['scheduler']}:8786"
    storage, env = start_s3(programs, f"{address['storage']}:9000", network.on("storage"))
    env |= {
        "TMPDIR": tmp_path / "disk",
        "SIGNALS": tmp_path,
        # How long a silent peer is waited for. The defaults, 30 s each, only make the test slower.
        "DASK_DISTRIBUTED__COMM__TIMEOUTS__TCP": "12s",
        "DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "12s",
    }
    env["TMPDIR"].mkdir()

    def start(host, *command):
        return programs.start(*network.on(host), *OWN_DISK, *command, env=env)

    def start_dask(host, *arguments, ready):
        process = start(
            host, "dask", *arguments, "--host", address[host], "--dashboard-address", "127.0.0.1:0"
        )
        programs.wait_until(lambda: ready in programs.output(process), process)
        return process

    def start_fit(name):
        settings = [
            "-k",
            12,
            "--algorithm",
            "lloyd",
            "--init",
            "first",
            "--keep",
            "x0",
            "--scheduler",
            scheduler_address,
        ]
        return start(
            "client", "daskcluster", "fit", "s3://shared/rows", "-o", f"s3://shared/{name}", *settings
        )

    def result(name):
        programs.finish(start("client", sys.executable, "-c", COPY, "get", f"shared/{name}", tmp_path / name))
        summary = json.loads((tmp_path / name / "summary.json").read_text())
        return pd.read_parquet(tmp_path / name / "labels.parquet"), summary["inertia"]

    # Enough bytes for several chunks, so that both workers keep rows.
    write_overlapping_groups(tmp_path / "rows", n_files=8, rows=25_000)
    scheduler = start_dask("scheduler", "scheduler", ready="Scheduler at")
    (tmp_path / "hold.py").write_text(HOLD_IN_THE_FIT)
    for host in ["one", "two"]:
        options = ["--name", host, "--nthreads", 1, "--preload", tmp_path / "hold.py"]
        start_dask(host, "worker", scheduler_address, *options, ready="Registered to")
    programs.wait_until(lambda: "API:" in programs.output(storage), storage)
    programs.finish(start("client", sys.executable, "-c", COPY, "put", tmp_path / "rows", "shared/rows"))
    programs.finish(start_fit("quiet"))

    (tmp_path / "armed").touch()
    fit = start_fit("disturbed")
    programs.wait_until(lambda: any(tmp_path.glob("*.held")), fit)
    (lost,) = (file.stem for file in tmp_path.glob("*.held"))
    network.cut(lost)
    (tmp_path / "cut").touch()
    programs.finish(fit)

    assert f"Remove worker addr: tcp://{address[lost]}" in programs.output(scheduler)
    (quiet_labels, quiet_inertia), (labels, inertia) = result("quiet"), result("disturbed")
    assert len(labels) == 200_000
    assert labels.cluster.nunique() == 12
    pd.testing.assert_frame_equal(labels, quiet_labels, check_exact=True)
    assert inertia == quiet_inertia
