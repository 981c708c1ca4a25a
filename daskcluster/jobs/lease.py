"""The right to write to one output, held by one run at a time and lost by a run that dies.

Leases are numbered files, and the highest number rules. A run takes over by creating the next number, which
needs only the create-if-absent that both a disk and S3 have. The holder rewrites its file every few
seconds with its progress, which is what `status` shows.
"""

import logging
import os
import re
import socket
import threading
import time
import uuid
from contextlib import suppress
from typing import Any

import psutil

from daskcluster.errors import UnreachableError
from daskcluster.storage.folder import Folder, to_json

LIFETIME = 30.0
RENEW_EVERY = 2.0

log = logging.getLogger("daskcluster")


class Lease:
    def __init__(self, folder: Folder) -> None:
        self.token = uuid.uuid4().hex
        self.progress: dict[str, Any] = {"stage": "starting", "step": 0, "text": "starting"}
        self.lost = False
        self._folder = folder
        self._number = 0
        self._started = time.time()
        self._writing = threading.Lock()
        self._released = threading.Event()

    def __enter__(self) -> "Lease":
        while not self._number:
            number, holder = latest(self._folder)
            if holder is not None and not self._outwait(number, holder):
                continue
            if self._folder.create(_name(number + 1), to_json(self._record())):
                self._number = number + 1
        threading.Thread(target=self._keep, name="daskcluster-lease", daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._released.set()
        # If the storage is gone the lease expires by itself, and the run's own error is the one to show.
        with suppress(Exception), self._writing:
            if self._held():
                for number in sorted(_numbers(self._folder)):
                    if number <= self._number:
                        self._folder.remove(_name(number))

    def check(self) -> None:
        """Raise unless the lease is still ours. This writes nothing, so it works on a full disk."""
        if self._released.is_set() or not self._held():
            self.lost = True
            raise UnreachableError("Another run took over the output while this one stalled; run again.")

    def confirm(self) -> None:
        """Make sure of the lease for another LIFETIME, or raise."""
        with self._writing:
            self.check()
            self._folder.write_json(_name(self._number), self._record())

    def _held(self) -> bool:
        _, holder = latest(self._folder)
        return holder is not None and holder.get("token") == self.token

    def _keep(self) -> None:
        while not self._released.wait(RENEW_EVERY) and not self.lost:
            # A hiccup of the storage should not end a long fit. Publishing confirms the lease again.
            with suppress(Exception):
                self.confirm()

    def _outwait(self, number: int, holder: dict[str, Any]) -> bool:
        """Watch another run's lease: True once it is dead, False if it went away. A live one is an error."""
        deadline = time.monotonic() + LIFETIME  # in case the holder's clock is ahead of ours
        if holder and is_alive(holder):
            log.info("Waiting to see whether the run on %s is alive", holder["host"])
        while is_alive(holder) and time.monotonic() < deadline:
            time.sleep(RENEW_EVERY / 8)
            number_now, now = latest(self._folder)
            if now is None or number_now != number:
                return False
            if holder and now.get("renewed") != holder["renewed"]:
                raise UnreachableError(
                    f"Another run (process {holder['pid']} on {holder['host']}) is writing to the same "
                    "output. Run again when it has ended, or stop it with `daskcluster cancel`."
                )
            holder = now
        return True

    def _record(self) -> dict[str, Any]:
        return {
            "token": self.token,
            "host": socket.gethostname(),
            "pid": os.getpid(),
            "pid_space": _pid_space(),
            "started": self._started,
            "renewed": time.time(),
            "progress": self.progress,
        }


def latest(folder: Folder) -> tuple[int, dict[str, Any] | None]:
    """The highest lease's number and record: empty while it is being created, None if there is none."""
    number = max(_numbers(folder), default=0)
    return number, folder.read_json(_name(number)) if number else None


def is_alive(holder: dict[str, Any]) -> bool:
    if not holder:
        return True
    if holder["pid_space"] == _pid_space():
        try:
            if psutil.Process(holder["pid"]).status() == psutil.STATUS_ZOMBIE:
                return False
        except psutil.NoSuchProcess:
            return False
    return time.time() < holder["renewed"] + LIFETIME


def _pid_space() -> str:
    """Equal for processes that can see each other. Containers may share a host name but not their pids."""
    namespace = os.readlink("/proc/self/ns/pid") if psutil.LINUX else ""
    return f"{socket.gethostname()} {round(psutil.boot_time())} {namespace}"


def _name(number: int) -> str:
    return f"lease-{number}.json"


def _numbers(folder: Folder) -> list[int]:
    return [int(match[1]) for name in folder.names() if (match := re.fullmatch(r"lease-(\d+)\.json", name))]
