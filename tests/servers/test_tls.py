"""Jobs on a cluster that admits only the holders of a certificate."""

import json

import pytest

pytestmark = pytest.mark.servers


def make_authority(programs, folder, *holders):
    """A certificate authority, and for each role the environment with which Dask finds its certificate."""
    folder.mkdir()

    def issue(name, *signer):
        key = (
            "-newkey",
            "ec",
            "-pkeyopt",
            "ec_paramgen_curve:prime256v1",
            "-nodes",
            "-keyout",
            f"{name}.key",
        )
        subject = ("-subj", f"/CN={folder.name}-{name}")
        programs.run("openssl", "req", "-x509", *key, *subject, *signer, "-out", f"{name}.pem", cwd=folder)

    issue("ca", "-addext", "keyUsage=keyCertSign")
    environments = {}
    for role in holders:
        issue(role, "-CA", "ca.pem", "-CAkey", "ca.key")
        environments[role] = {
            "DASK_DISTRIBUTED__COMM__TLS__CA_FILE": folder / "ca.pem",
            f"DASK_DISTRIBUTED__COMM__TLS__{role.upper()}__CERT": folder / f"{role}.pem",
            f"DASK_DISTRIBUTED__COMM__TLS__{role.upper()}__KEY": folder / f"{role}.key",
        }
    return environments


@pytest.fixture(scope="module")
def tls_cluster(module_programs):
    """The address of a scheduler with one worker of one thread, and the environment of its clients."""
    programs = module_programs
    roles = make_authority(programs, programs.folder / "cluster", "scheduler", "worker", "client")
    (port,) = programs.free_ports(1)
    address = f"tls://127.0.0.1:{port}"
    loopback = ("--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--protocol", "tls")
    programs.start("dask", "scheduler", "--port", port, *loopback, env=roles["scheduler"])
    worker = programs.start("dask", "worker", address, "--nthreads", 1, *loopback, env=roles["worker"])
    programs.wait_until(lambda: "Registered to" in programs.output(worker), worker)
    return address, roles["client"]


@pytest.fixture
def job(programs, tmp_path):
    programs.run("daskcluster", "example", tmp_path / "people.csv")
    (tmp_path / "job.yaml").write_text("input: people.csv\noutput: out\nn_clusters: 3\n")
    return tmp_path / "job.yaml"


@pytest.mark.parametrize("command", ["run", "submit"])
def test_a_job_runs_over_mutual_tls(tls_cluster, programs, job, command):
    address, client = tls_cluster
    programs.run("daskcluster", command, job, env=client | {"DASK_SCHEDULER_ADDRESS": address})
    report = json.loads(
        programs.run("daskcluster", "status", job.parent / "out", "--wait", "--json").splitlines()[-1]
    )
    assert (report["state"], report["rows"]) == ("done", 600)
    assert json.loads((job.parent / "out/summary.json").read_text())["ran_on"]["scheduler"] == address


@pytest.mark.parametrize("certificate", ["none", "of another authority", "absent file"])
def test_a_client_without_the_right_certificate_is_told_so(tls_cluster, programs, job, tmp_path, certificate):
    address, client = tls_cluster
    environment = {
        "none": {},
        "of another authority": make_authority(programs, tmp_path / "other", "client")["client"],
        "absent file": client | {"DASK_DISTRIBUTED__COMM__TLS__CLIENT__KEY": tmp_path / "absent.key"},
    }[certificate]
    log = programs.run("daskcluster", "run", job, "--scheduler", address, env=environment, exit_code=2)
    assert "distributed.comm.tls" in log
    assert "Traceback" not in log
