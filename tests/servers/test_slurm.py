"""deploy/slurm on a real SLURM of one node, which lives in a network namespace of its own."""

import json
import secrets
import socket
import sys
from pathlib import Path

import pytest
import yaml

pytestmark = pytest.mark.servers

RECIPE = Path(__file__).parents[2] / "deploy/slurm"

# The node claims more than this machine has, so that two workers and the job fit at once.
SLURM_CONF = """
ClusterName=test
SlurmctldHost={hostname}({address})
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
NodeName=node NodeHostname={hostname} NodeAddr={address} CPUs=32 RealMemory=65536
PartitionName=all Nodes=node Default=YES
"""


@pytest.fixture
def on_node(programs, network):
    """Starts SLURM, and gives the words that run a command on its node."""
    folder = programs.folder
    address = network.add("node")
    conf = folder / "slurm.conf"
    conf.write_text(
        SLURM_CONF.format(hostname=socket.gethostname().split(".")[0], address=address, folder=folder)
    )
    # Version 2 would ask systemd for a cgroup, although nothing here uses one.
    (folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
    (folder / "spool").mkdir()
    (folder / "munge.key").write_bytes(secrets.token_bytes(128))
    on_node = (*network.on("node"), "env", f"SLURM_CONF={conf}")

    munge = programs.start(
        *on_node,
        "munged",
        "--foreground",
        "--force",  # it expects its socket in a folder that every user can enter
        f"--socket={folder}/munge.socket",
        *(f"--{kind}-file={folder}/munge.{kind}" for kind in ["key", "pid", "seed"]),
    )
    programs.wait_until((folder / "munge.socket").exists, munge)
    programs.start(*on_node, "slurmctld", "-D")
    node = programs.start(*on_node, "slurmd", "-D", "-N", "node")

    def is_idle():
        sinfo = programs.start(*on_node, "sinfo", "--noheader", "--format=%t")
        return sinfo.wait() == 0 and programs.output(sinfo).strip() == "idle"

    programs.wait_until(is_idle, node)
    return on_node


def test_the_recipe_runs_a_job_on_slurm_workers_over_tls(on_node, programs, workflows, add_day, tmp_path):
    add_day("2026-03-01")
    site = yaml.safe_load((RECIPE / "jobqueue.yaml").read_text())
    site["jobqueue"]["slurm"] |= {"cores": 1, "interface": "eth0", "shared-temp-directory": str(tmp_path)}
    (tmp_path / "jobqueue.yaml").write_text(yaml.safe_dump(site))

    def start(day):
        recipe = [sys.executable, RECIPE / "run.py", "nightly.yaml", "--date", day, "--workers", 2]
        return programs.start(*on_node, *recipe, env={"DASK_CONFIG": tmp_path / "jobqueue.yaml"}, cwd=jobs)

    jobs = workflows / "jobs"
    run = start("2026-03-01")
    listeners = set()

    def has_ended():
        lines = programs.run(*on_node, "ss", "--listening", "--tcp", "--numeric", "--processes").splitlines()
        listeners.update(line.split()[3].rsplit(":", 1)[0] for line in lines if "python" in line)
        return run.poll() is not None

    programs.wait_until(has_ended, run, timeout=300)
    programs.finish(run)

    assert json.loads((jobs / "results/nightly/2026-03-01/summary.json").read_text())["n_clusters"] == 3
    assert listeners == {"127.0.0.1", "10.77.0.1"}
    logs = "".join(log.read_text() for log in (jobs / "slurm-logs").iterdir())
    assert logs.count("Registered to:") == 2
    assert "tls://10.77.0.1" in logs
    assert "tcp://" not in logs
    assert not list(tmp_path.glob(".dask-jobqueue*")), "a key was left behind"
    assert programs.run(*on_node, "squeue", "--noheader", "--states=pending,running") == ""

    assert "2026-03-02" in programs.finish(start("2026-03-02"), exit_code=2)
