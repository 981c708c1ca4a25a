import contextlib
import errno
import os
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pandas as pd
import pytest

from daskcluster import InputError, UnreachableError, run_job
from daskcluster.errors import DaskClusterError
from daskcluster.jobs import lease, status, supervisor
from daskcluster.jobs.output import STATE, Output
from daskcluster.jobs.supervisor import Supervisor
from daskcluster.pipeline import labelling
from daskcluster.storage.folder import Folder


@pytest.fixture
def during(monkeypatch):
    """Calls a function once, when a run reports a stage and step."""

    def during(stage, action, step=0):
        report, pending = Supervisor.report, [action]

        def reporting(self, *progress):
            report(self, *progress)
            if pending and (*progress, 0)[:2] == (stage, step):
                pending.pop()()

        monkeypatch.setattr(Supervisor, "report", reporting)

    return during


def throw(error):
    def action(*_):
        raise error

    return action


def test_a_rerun_does_nothing(job, snapshot):
    first, before = run_job(job), snapshot(job["output"])
    os.utime(job["input"], (1, 1))
    assert run_job(job | {"n_clusters": "3", "workers": 2}) == run_job(job | {"overwrite": True}) == first
    assert snapshot(job["output"]) == before


def test_a_different_result_needs_overwrite(job, snapshot, write_people):
    run_job(job)
    (job["output"] / "notes.txt").write_text("mine")
    before = snapshot(job["output"])
    with pytest.raises(InputError, match=r"n_clusters was 3 and is now 2.*overwrite=True"):
        run_job(job | {"n_clusters": 2})
    write_people(job["input"], seed=1)
    with pytest.raises(InputError, match="input"):
        run_job(job)
    assert snapshot(job["output"]) == before

    summary = run_job(job | {"overwrite": True, "format": "parquet"})
    assert set(os.listdir(job["output"])) == {*summary["files"], "notes.txt", STATE}


def test_the_old_result_survives_a_failed_overwrite(job, snapshot, during):
    first, before = run_job(job), snapshot(job["output"])
    during("reporting", throw(RuntimeError("s3://me:hunter2@shop broke")))
    with pytest.raises(RuntimeError):
        run_job(job | {"n_clusters": 2, "overwrite": True})
    assert before.items() <= snapshot(job["output"]).items()
    found = status.read_status(Output(str(job["output"])))
    assert (found.state, found.exit_code, found.message) == ("failed", 1, "RuntimeError: s3://***@shop broke")
    assert run_job(job) == first
    assert snapshot(job["output"]) == before


@pytest.mark.parametrize("lost", ["summary.json", "labels.csv"])
def test_a_rerun_restores_a_deleted_file(job, lost):
    run_job(job)
    labels = (job["output"] / "labels.csv").read_bytes()
    (job["output"] / lost).unlink()
    run_job(job)
    assert (job["output"] / "labels.csv").read_bytes() == labels
    assert (job["output"] / "summary.json").exists()


@pytest.mark.parametrize("cut", ["labels.csv", "model.npz", "clusters.csv", "report.html"])
def test_a_rerun_restores_a_truncated_file(job, cut):
    run_job(job)
    whole = (job["output"] / cut).read_bytes()
    (job["output"] / cut).write_bytes(whole[:-20])
    run_job(job)
    assert (job["output"] / cut).read_bytes() == whole


def test_a_rerun_does_nothing_once_its_previous_result_is_cleared_away(job, tmp_path):
    run_job(job)
    following = job | {"previous": job["output"], "output": tmp_path / "next", "overwrite": True}
    first = run_job(following)
    shutil.rmtree(job["output"])
    assert run_job(following) == first


@pytest.mark.parametrize("damage", ['{"daskcluster_format": 1}', '{"daskcluster_format": 99}', "{"])
def test_a_damaged_summary_is_named(job, damage, tmp_path):
    run_job(job)
    (job["output"] / "summary.json").write_text(damage)
    with pytest.raises(InputError, match=r"summary\.json"):
        run_job(job)
    with pytest.raises(InputError, match=r"summary\.json"):
        run_job(job | {"previous": job["output"], "output": tmp_path / "next"})


def test_nothing_of_the_users_is_replaced(job, tmp_path, snapshot):
    run_job(job)
    (tmp_path / "report.html").write_text("mine")
    before = snapshot(tmp_path)
    for settings, message in [
        ({"output": tmp_path}, r"report\.html is in the way"),
        ({"output": job["input"]}, "is a file"),
        ({"output": job["input"] / "below"}, "a file stands"),
        ({"input": job["output"] / "labels.csv"}, "lies where this job writes"),
        ({"model": job["output"], "n_clusters": None}, "would replace the model"),
    ]:
        with pytest.raises(InputError, match=message):
            run_job(job | settings | {"overwrite": True})
    assert snapshot(tmp_path) == before


def test_an_output_inside_the_input_folder_is_not_input(job, tmp_path):
    job |= {"input": tmp_path}
    assert run_job(job) == run_job(job)


def test_a_copied_result_is_still_a_result(job, tmp_path):
    first = run_job(job)
    copy = shutil.copytree(job["output"], tmp_path / "copy", ignore=shutil.ignore_patterns(".*"))
    assert run_job(job | {"output": copy}) == first
    assert run_job(job | {"output": copy, "n_clusters": 2, "overwrite": True})["n_clusters"] == 2


def test_a_result_can_follow_itself(job, write_people):
    rolling = job | {"previous": job["output"], "overwrite": True}
    assert "drift" not in run_job(rolling)
    write_people(job["input"], seed=1)
    second = run_job(rolling)
    assert not second["drift"]["detected"]
    assert run_job(rolling) == second


def test_a_second_run_is_turned_away_while_the_first_goes_on(job, during, monkeypatch):
    monkeypatch.setattr(lease, "RENEW_EVERY", 0.05)
    with ThreadPoolExecutor(1) as pool:
        second = []
        during("labelling", lambda: second.append(pool.submit(run_job, job | {"n_clusters": 2}).exception()))
        assert run_job(job)["n_clusters"] == 3
    assert isinstance(second[0], UnreachableError)
    assert pd.read_csv(job["output"] / "labels.csv").cluster.nunique() == 3


def test_a_run_that_stalled_past_its_lease_publishes_nothing(job, during, monkeypatch, snapshot):
    monkeypatch.setattr(lease, "LIFETIME", 0)
    theirs = {}

    def take_over():
        run_job(job | {"n_clusters": 2})
        theirs.update(snapshot(job["output"]))

    during("labelling", take_over)
    with pytest.raises(UnreachableError, match="took over"):
        run_job(job)
    assert theirs.items() <= snapshot(job["output"]).items()
    assert status.read_status(Output(str(job["output"]))).state == "done"


def test_a_cut_off_publish_is_finished_without_another_fit(job, monkeypatch, during):
    run_job(job)
    job |= {"n_clusters": 2, "overwrite": True}
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Folder, "move", throw(KeyboardInterrupt()))
        run_job(job)
    assert not (job["output"] / "summary.json").exists()
    during("reading", throw(AssertionError("fitted again")))
    assert run_job(job)["n_clusters"] == 2
    assert Output(str(job["output"])).is_tidy()


@pytest.mark.parametrize("stage", ["fitting", "labelling", "reporting"])
def test_an_input_that_changes_during_the_run(job, during, write_people, stage):
    during(stage, lambda: write_people(job["input"], seed=1))
    with pytest.raises(InputError, match=r"changed during the run.*people\.csv"):
        run_job(job)
    assert not (job["output"] / "summary.json").exists()


@pytest.mark.parametrize("stage", ["labelling", "reporting"])
def test_a_full_disk(job, during, monkeypatch, stage):
    def open_full(self, path, mode="rb", **options):
        if mode != "rb":
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return opener(self, path, mode, **options)

    disk = type(Folder.at(job["output"]).fs)
    opener = disk._open
    with monkeypatch.context() as patch, pytest.raises(DaskClusterError, match="disk is full"):
        during(stage, lambda: patch.setattr(disk, "_open", open_full))
        run_job(job)
    assert not list(job["output"].rglob("labels*")) + list(job["output"].rglob("summary*"))
    assert run_job(job)["rows"] == 400


@pytest.mark.parametrize("change", [{}, {"seed": 1}], ids=["same job", "another job"])
def test_a_rerun_goes_on_from_its_own_checkpoint_only(slow_job, during, tmp_path, caplog, change):
    unbroken = run_job(slow_job | change | {"output": tmp_path / "unbroken"})
    during("lloyd", throw(KeyboardInterrupt()), step=10)
    with pytest.raises(KeyboardInterrupt):
        run_job(slow_job)
    with caplog.at_level("DEBUG", "daskcluster"):
        summary = run_job(slow_job | change)
    assert summary["resumed"] == (not change) == ("step 5," not in caplog.text)
    assert (summary["inertia"], summary["n_iter"]) == (unbroken["inertia"], unbroken["n_iter"])
    labels = [pd.read_parquet(tmp_path / name / "labels.parquet") for name in ("out", "unbroken")]
    pd.testing.assert_frame_equal(*labels)
    assert Output(slow_job["output"]).is_tidy()


@pytest.mark.parametrize("algorithm", ["auto", "macqueen", "hartigan-wong", "balanced", "divisive"])
def test_a_fit_that_is_stopped_again_and_again_ends_as_an_unbroken_one(
    slow_job, tmp_path, monkeypatch, algorithm
):
    job = slow_job | {"algorithm": algorithm, "tol": None, "n_clusters": "5..6"}
    job |= {"summary_size": 50} if algorithm == "divisive" else {"sample_size": 2000}
    unbroken = run_job(job | {"output": tmp_path / "unbroken"})
    save = Supervisor.save

    def save_and_stop(self, name, state):
        save(self, name, state)
        if next(left, None) is None:
            raise KeyboardInterrupt

    monkeypatch.setattr(Supervisor, "save", save_and_stop)
    for saves in (2, 5, 13, 10_000):
        left = iter(range(saves))
        with contextlib.suppress(KeyboardInterrupt):
            summary = run_job(job)
    assert summary["resumed"]
    assert summary["inertia"] == unbroken["inertia"]
    labels = [pd.read_parquet(tmp_path / name / "labels.parquet") for name in ("out", "unbroken")]
    pd.testing.assert_frame_equal(*labels)


def test_a_damaged_checkpoint_costs_only_time(job):
    Output(str(job["output"])).state.write("checkpoint.npz", b"PK\x03\x04 cut short")
    assert not run_job(job)["resumed"]


def test_status_and_cancel_of_a_running_job(slow_job, during, monkeypatch):
    for module, name in [(lease, "RENEW_EVERY"), (supervisor, "LOOK_EVERY"), (status, "POLL_EVERY")]:
        monkeypatch.setattr(module, name, 0.02)
    output, reached, released = Output(slow_job["output"]), threading.Event(), threading.Event()
    during("lloyd", lambda: (reached.set(), released.wait(30)), step=4)
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(run_job, slow_job)
        assert reached.wait(60)
        while (found := status.read_status(output)).details.get("step") != 4:
            assert found.state == "running"
        assert status.cancel(output).state == "cancelled"
        released.set()
        assert isinstance(running.exception(), status.Cancelled)
    assert run_job(slow_job)["resumed"]
    assert status.read_status(output).exit_code == 0


def test_labels_that_went_to_another_disk_are_missed(job, monkeypatch, tmp_path):
    write = labelling.write_labels
    elsewhere = str(tmp_path / "a worker's own disk")
    monkeypatch.setattr(
        labelling, "write_labels", lambda data, label, _, *more: write(data, label, elsewhere, *more)
    )
    with pytest.raises(InputError, match="workers wrote are missing"):
        run_job(job)
    assert not job["output"].exists()


def test_a_glob_in_a_folder_with_brackets(tmp_path, write_people):
    write_people(tmp_path / "shop [2027]/data/a.csv")
    (tmp_path / "shop [2027]/job.yaml").write_text("input: data/*.csv\noutput: out/{date}\nn_clusters: 3")
    days = [run_job(tmp_path / "shop [2027]/job.yaml", date) for date in ("2027-01-01", "2027-01-02")]
    assert days[1]["previous"] == days[0]["settings"]["output"]


def test_credentials_in_a_url_reach_no_result_and_no_log(job, tmp_path, snapshot, caplog):
    pytest.importorskip("aiohttp")
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path))
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    url = f"http://me:hunter2@127.0.0.1:{server.server_port}/{{}}.csv?signature=hunter2"
    with server, caplog.at_level("DEBUG", "daskcluster"):
        run_job(job | {"input": url.format("people")})
        with pytest.raises(InputError) as caught:
            run_job(job | {"input": url.format("absent")})
        server.shutdown()
    assert "hunter2" not in f"{snapshot(job['output'])} {caplog.text} {caught.value}"
