"""Jobs whose input and output are on a real S3 server."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

from daskcluster import InputError, UnreachableError, load_model, run_job
from daskcluster.jobs import lease
from daskcluster.jobs.output import Output
from daskcluster.jobs.status import read_status
from daskcluster.storage.folder import Folder
from daskcluster.storage.paths import locate
from daskcluster.tables.labels import joining
from daskcluster.tables.sources import formats

pytestmark = pytest.mark.servers

DAY = "2027-01-01"


@pytest.fixture
def job(s3_bucket):
    for day in (1, 2):
        random = np.random.default_rng(day)
        for part in range(3):
            group = random.integers(3, size=300)
            frame = pd.DataFrame(
                {"kind": np.array(list("abc"))[group], "x": 20 * group + random.normal(size=300)}
            )
            frame.to_parquet(f"{s3_bucket}/in/2027-01-0{day}/{part}.parquet")
    return {
        "input": f"{s3_bucket}/in/{{date}}/*.parquet",
        "output": f"{s3_bucket}/out/{{date}}",
        "n_clusters": 3,
    }


@pytest.fixture
def output(job):
    return Output(job["output"].format(date=DAY))


def ids_in(output):
    labels = pd.read_parquet(f"{output}/labels.parquet", storage_options={"use_listings_cache": False})
    assert len(labels) == 900
    return labels.groupby("kind").cluster.agg(set).to_dict()


def test_two_days_on_a_cluster(job, output, client, s3_environment):
    first, second = run_job(job, DAY), run_job(job, "2027-01-02")
    assert (second["previous"], second["drift"]["detected"]) == (str(output), False)
    assert ids_in(output) == ids_in(second["settings"]["output"])
    assert run_job(job, DAY) == first
    assert set(output.folder.sizes()) == {*first["files"], ".daskcluster/manifest.json"}
    assert {load_model(str(output)).predict(pd.DataFrame({"x": [20.0]}))[0]} == ids_in(output)["b"]
    secret = s3_environment["AWS_SECRET_ACCESS_KEY"].encode()
    assert not any(secret in output.folder.read(name) for name in output.folder.sizes())


@pytest.mark.parametrize("copies", [0, 2, 6])
def test_a_publish_that_was_cut_off_is_finished(job, output, monkeypatch, copies):
    run_job(job, DAY)
    output.folder.write("mine.txt", b"mine")
    job |= {"n_clusters": 2, "overwrite": True}
    move, allowed = Folder.move, iter(range(copies))

    def copy_and_fail(folder, name, target):
        if next(allowed, None) is None:
            if name != "summary.json":
                folder.fs.cp_file(folder.locate(name), target.locate(name))
            raise UnreachableError("cut off")
        move(folder, name, target)

    with monkeypatch.context() as patch, pytest.raises(UnreachableError):
        patch.setattr(formats, "PART_BYTES", 2**17)  # so that parts take the place of one file
        patch.setattr(Folder, "move", copy_and_fail)
        run_job(job, DAY)
    assert output.summary() is None
    summary = run_job(job, DAY)
    assert len(summary["files"]) == 7
    assert set(output.folder.sizes()) == {*summary["files"], "mine.txt", ".daskcluster/manifest.json"}
    assert set.union(*ids_in(output).values()) == {0, 1}


def test_runs_at_once_leave_one_whole_result(job, output):
    with ThreadPoolExecutor(4) as pool:
        runs = [pool.submit(run_job, job | {"n_clusters": k}, DAY) for k in (1, 2, 3, 4)]
    (winner,) = [run.result() for run in runs if not run.exception()]
    assert all(isinstance(run.exception(), InputError | UnreachableError | None) for run in runs)
    assert output.summary() == winner
    assert len(set.union(*ids_in(output).values())) == winner["n_clusters"]


def test_the_lease_of_a_machine_that_died_expires(job, output, monkeypatch):
    with lease.Lease(output.state):
        _, record = lease.latest(output.state)
    output.state.write_json("lease-1.json", record | {"pid_space": "another machine"})
    output.staging(record["token"]).write("labels.parquet", b"half")
    assert read_status(output).state == "running"
    monkeypatch.setattr(lease, "LIFETIME", 1)
    run_job(job, DAY)
    assert output.is_tidy()


def test_submit_with_only_the_storage_in_common(job, output, scheduler_address, programs, tmp_path):
    (tmp_path / "job.yaml").write_text(json.dumps(job))
    programs.run(
        "daskcluster", "submit", tmp_path / "job.yaml", "--date", DAY, "--scheduler", scheduler_address
    )
    assert "done: 900 rows" in programs.run("daskcluster", "status", output, "--wait")


def test_failures_of_the_storage_have_their_exit_codes(job, s3_bucket, programs, s3_environment):
    fit = ("daskcluster", "fit", job["input"].format(date=DAY), "-k", "3", "-o")
    (closed,) = programs.free_ports(1)
    away = {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{closed}", "AWS_MAX_ATTEMPTS": 1}
    logs = [
        programs.run(*fit, f"{s3_bucket}/out", env={"AWS_SECRET_ACCESS_KEY": "wrong-secret"}, exit_code=2),
        programs.run(*fit, f"{s3_bucket}-mistyped/out", exit_code=2),
        programs.run(*fit, s3_bucket.replace("://", "://me:wrong-secret@"), exit_code=2),
        programs.run(*fit, f"{s3_bucket}/out", env=away, exit_code=75),
    ]
    assert all(log.count("\n") == 1 and "wrong-secret" not in log for log in logs), logs
    assert not Folder.at(s3_bucket).fs.exists(f"{s3_bucket}-mistyped")


@pytest.mark.parametrize(("size", "is_copied"), [(5 * 2**20, False), (1000, True)])
def test_the_store_joins_large_parts_itself(s3_bucket, monkeypatch, size, is_copied):
    fs, root = locate(s3_bucket)
    parts = {f"{root}/a b/part-{i}": bytes([i]) * length for i, length in enumerate([size, size + 1, 7])}
    fs.pipe(parts)
    copy, copies = joining._copy, []
    monkeypatch.setattr(joining, "_copy", lambda *args: copies.append(args) or copy(*args))
    joining.join_files(fs, list(parts), f"{root}/whole")
    assert fs.cat_file(f"{root}/whole") == b"".join(parts.values())
    assert bool(copies) == is_copied
