import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from daskcluster.errors import UnreachableError
from daskcluster.jobs import lease
from daskcluster.jobs.lease import Lease
from daskcluster.storage.folder import Folder


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(lease, "RENEW_EVERY", 0.05)
    return Folder.at(tmp_path / "state")


def leave_lease(folder, number=1, **changes):
    with Lease(folder):
        _, record = lease.latest(folder)
    folder.write(f"lease-{number}.json", json.dumps(record | changes).encode())


def test_a_live_holder_keeps_others_out(folder):
    with Lease(folder) as first:
        with pytest.raises(UnreachableError, match="Another run"), Lease(folder):
            pass
        first.confirm()
    assert folder.names() == []


def test_the_lease_of_a_dead_process_on_this_machine_is_free_at_once(folder):
    ended = subprocess.Popen([sys.executable, "-c", ""])
    ended.wait()
    leave_lease(folder, pid=ended.pid)
    assert not lease.is_alive(lease.latest(folder)[1])
    with Lease(folder) as taken:
        assert lease.latest(folder)[1]["token"] == taken.token
    assert folder.names() == []


@pytest.mark.parametrize("clock_ahead", [0, 3600])
def test_a_silent_holder_on_another_machine_is_outwaited(folder, monkeypatch, clock_ahead):
    monkeypatch.setattr(lease, "LIFETIME", 0.2)
    leave_lease(folder, pid_space="elsewhere", renewed=time.time() + clock_ahead)
    with Lease(folder):
        assert lease.latest(folder)[0] == 2


def test_a_holder_that_was_replaced_finds_out_and_leaves_the_new_lease(folder):
    with Lease(folder) as stalled:
        folder.write_json("lease-2.json", lease.latest(folder)[1] | {"token": "successor"})
        with pytest.raises(UnreachableError, match="took over"):
            stalled.confirm()
    assert lease.latest(folder)[1]["token"] == "successor"


def test_of_many_runs_at_once_one_holds_the_lease(folder):
    leave_lease(folder, pid_space="elsewhere", renewed=0)
    holders = []

    def contend(_):
        try:
            with Lease(folder) as held:
                holders.append(held)
                time.sleep(0.1)
                company = len(holders)
                holders.remove(held)
                return company
        except UnreachableError:
            return 0

    with ThreadPoolExecutor(8) as pool:
        assert max(pool.map(contend, range(8))) == 1
