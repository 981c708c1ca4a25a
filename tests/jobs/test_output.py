import itertools
import uuid

import pytest

from daskcluster.errors import InputError
from daskcluster.jobs.lease import Lease
from daskcluster.jobs.output import ENTRIES, STATE, Output
from daskcluster.pipeline.records import FORMAT, SUMMARY
from daskcluster.storage.folder import Folder

ONE_FILE = ["labels.parquet", "model.npz"]
PARTS = ["labels.parquet/part-0.parquet", "labels.parquet/part-1.parquet", "model.npz", "report.html"]


class Crash(BaseException):
    pass


def summary_of(names):
    return {key: kind() if isinstance(kind, type) else None for key, kind in ENTRIES.items()} | {
        "daskcluster_format": FORMAT,
        "files": names,
    }


def publish(output, names, content):
    with Lease(output.state) as lease:
        staging = output.staging(lease.token)
        for name in names:
            staging.write(name, content)
        output.publish(lease, summary_of(names) | {"is": content.decode()})
        output.discard_attempts(lease)


def contents(output):
    names = [name for name in output.folder.sizes() if not name.startswith(STATE) and name != SUMMARY]
    return {name: output.folder.read(name) for name in names}


@pytest.mark.parametrize("storage", ["disk", "object store"])
@pytest.mark.parametrize(("old", "new"), [(ONE_FILE, PARTS), (PARTS, ONE_FILE), (PARTS, PARTS[1:])])
def test_a_publish_cut_off_at_any_step_is_finished_by_the_next_run(tmp_path, monkeypatch, storage, old, new):
    whole = {
        "old": dict.fromkeys(old, b"old") | {"mine.txt": b"mine"},
        "new": dict.fromkeys(new, b"new") | {"mine.txt": b"mine"},
    }
    for steps in itertools.count():
        output = Output(str(tmp_path / str(steps)) if storage == "disk" else f"memory://{uuid.uuid4().hex}")
        output.folder.write("mine.txt", b"mine")
        publish(output, old, b"old")
        left = iter(range(steps))

        def crashing(operation, left=left):
            def step(folder, name, *args):
                if not name.startswith(("lease", ".draft")) and next(left, None) is None:
                    raise Crash
                return operation(folder, name, *args)

            return step

        with monkeypatch.context() as patch:
            for operation in ("write", "move", "remove"):
                patch.setattr(Folder, operation, crashing(getattr(Folder, operation)))
            try:
                publish(output, new, b"new")
                break
            except Crash:
                pass
        if summary := output.summary():
            assert contents(output) == whole[summary["is"]]
        with Lease(output.state) as lease:
            output.finish_publish(lease)
            output.discard_attempts(lease)
        assert contents(output) == whole[output.summary()["is"]]
        assert output.is_tidy()
    assert steps > 2 * len(new)
    assert contents(output) == whole["new"]


@pytest.mark.parametrize("name", ["model.npz", "summary.json", "labels.parquet/mine.parquet"])
def test_a_file_that_is_not_ours_is_never_replaced(tmp_path, name):
    output = Output(str(tmp_path))
    output.folder.write(name, b"{}")
    with pytest.raises(InputError, match=f"{name} is in the way"):
        publish(output, PARTS, b"new")
    assert output.folder.read(name) == b"{}"


def test_without_its_summary_a_result_is_ours_only_while_unchanged(tmp_path):
    output = Output(str(tmp_path))
    publish(output, ONE_FILE, b"old")
    (tmp_path / SUMMARY).unlink()
    (tmp_path / "model.npz").write_text("a model of my own")
    assert output.own_files() == {"labels.parquet"}


def test_a_damaged_summary_deletes_nothing_outside_the_folder(tmp_path):
    (tmp_path / "precious").write_text("kept")
    output = Output(str(tmp_path / "out[1]"))
    output.folder.write_json(SUMMARY, summary_of(["../precious"]))
    publish(output, ONE_FILE, b"new")
    assert (tmp_path / "precious").exists()
    assert contents(output) == dict.fromkeys(ONE_FILE, b"new")
