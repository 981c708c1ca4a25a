"""What only a process of its own can show: imports, signals and the terminal."""

import contextlib
import os
import signal
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import psutil
import pytest

from daskcluster import run_job
from daskcluster.cli.example import write_example
from daskcluster.jobs.output import Output
from daskcluster.jobs.status import read_status

# The real program, but for a fit that hangs at its tenth round and checkpoints without delay.
HANGING = """
import time
from daskcluster.cli.main import main
from daskcluster.jobs import checkpoint, supervisor

def report(self, stage, step=0, error=None, report=supervisor.Supervisor.report):
    report(self, stage, step, error)
    if (stage, step) == ("lloyd", 10):
        print("hanging", flush=True)
        time.sleep(100)

supervisor.Supervisor.report = report
checkpoint.INTERVAL = {interval}
supervisor.LOOK_EVERY = 0.05
main()
"""


def imported_by(*arguments, **options):
    command = [sys.executable, "-X", "importtime", "-m", "daskcluster", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=True, **options)
    return {
        line.split("|")[-1].strip() for line in done.stderr.splitlines() if line.startswith("import time")
    }


def test_help_imports_nothing_heavy():
    assert not imported_by("fit", "--help") & {"numpy", "dask", "fsspec", "rich", "yaml", "pyarrow"}


def test_a_run_on_this_machine_imports_no_cluster(tmp_path):
    write_example(tmp_path / "people.csv", 200, 0)
    modules = imported_by("fit", "people.csv", "-o", "out", cwd=tmp_path)
    assert "numba" in modules
    assert not modules & {"sklearn", "distributed", "dask.dataframe", "dask.array"}


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
def test_a_terminal_gets_one_changing_line(tmp_path):
    write_example(tmp_path / "people.csv", 200, 0)
    screen, terminal = os.openpty()
    command = [sys.executable, "-m", "daskcluster", "fit", "people.csv", "-k3", "-o", "out"]
    process = subprocess.Popen(
        command, cwd=tmp_path, env=os.environ | {"TERM": "xterm"}, stdout=terminal, stderr=terminal
    )
    os.close(terminal)
    shown = b""
    with open(screen, "rb", buffering=0) as stream, contextlib.suppress(OSError):
        while chunk := stream.read(4096):
            shown += chunk
    assert process.wait() == 0
    assert b"0:00:0" in shown and b"200 rows in 3 clusters" in shown
    assert b"Reading\r\n20" not in shown
    assert shown.count(b"\x1b[?25l") == shown.count(b"\x1b[?25h") == 1  # the cursor is back


@pytest.mark.parametrize(
    ("stop", "exit_code", "state", "options"),
    [
        (signal.SIGTERM, 143, "cancelled", []),
        (signal.SIGKILL, -9, "dead", []),
        (signal.SIGINT, 130, "cancelled", ["--workers", "2"]),
    ],
)
def test_a_stopped_run_leaves_no_process_and_resumes(tmp_path, stop, exit_code, state, options):
    np.save(tmp_path / "noise.npy", np.random.default_rng(0).random((4000, 3)))
    job = {"input": tmp_path / "noise.npy", "n_clusters": 12, "algorithm": "lloyd", "tol": 0}
    program = HANGING.format(interval=0 if stop == signal.SIGKILL else 1000)
    arguments = ["fit", "noise.npy", "-k12", "--algorithm=lloyd", "--tol=0", "-o", "out", *options]
    with subprocess.Popen(
        [sys.executable, "-c", program, *arguments],
        cwd=tmp_path,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            assert process.stdout.readline() == "hanging\n", process.stderr.read()
            family = [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]
            listening = [
                c.laddr.ip for each in family for c in each.net_connections() if c.status == "LISTEN"
            ]
            while stop == signal.SIGKILL and not (tmp_path / "out/.daskcluster/checkpoint.npz").exists():
                time.sleep(0.05)
            os.killpg(process.pid, stop)  # as Ctrl-C does
            # The pipes close only when every process that inherited them has ended.
            _, log = process.communicate(timeout=30)
        finally:
            process.kill()
    assert process.returncode == exit_code
    assert "Traceback" not in log and "Warning" not in log, log
    # The scheduler and each worker have a port for Dask and one for HTTP, and each nanny has one.
    assert listening == ["127.0.0.1"] * (8 if options else 0)
    assert read_status(Output(str(tmp_path / "out"))).state == state

    assert run_job(job | {"output": tmp_path / "out"})["resumed"]
    run_job(job | {"output": tmp_path / "unbroken"})
    labels = [pd.read_parquet(tmp_path / name / "labels.parquet") for name in ("out", "unbroken")]
    pd.testing.assert_frame_equal(*labels)
