"""Watches over a job's work: progress, checkpoints, cancellation and the health of the cluster.

The work runs on a thread of its own, because a thread that waits for Dask cannot be woken. The calling thread
stays free to notice a signal, a cancel request or a lost scheduler, and to leave at once.
"""

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from typing import TypeVar

from daskcluster.algorithms.monitor import Monitor, State, progress_line
from daskcluster.errors import DaskClusterError, InputError, UnreachableError
from daskcluster.jobs.checkpoint import Checkpoint
from daskcluster.jobs.lease import Lease
from daskcluster.jobs.scheduler import RemoteScheduler, Threads
from daskcluster.jobs.status import Cancelled, cancel_requested
from daskcluster.storage.folder import Folder

LOOK_EVERY = 1.0
LOG_EVERY = 10.0

log = logging.getLogger("daskcluster")
T = TypeVar("T")


class Supervisor(Monitor):
    def __init__(self, state: Folder, lease: Lease, checkpoint: Checkpoint) -> None:
        self._state = state
        self._lease = lease
        self._checkpoint = checkpoint
        self._abandoned = False
        self._logged: dict[str, float] = {}

    def report(self, stage: str, step: int = 0, error: float | None = None) -> None:
        if self._abandoned:
            raise DaskClusterError("The run has ended.")
        line = progress_line(stage, step, error)
        self._lease.progress = {"stage": stage, "step": int(step), "text": line}
        now = time.monotonic()
        is_news = now - self._logged.get(stage, -LOG_EVERY) >= LOG_EVERY
        if is_news:
            self._logged[stage] = now
        log.log(logging.INFO if is_news else logging.DEBUG, "%s", line[:1].upper() + line[1:])

    def save(self, name: str, state: State) -> None:
        self._checkpoint.save(name, state)

    def load(self, name: str) -> State | None:
        return self._checkpoint.load(name)

    def run(self, work: Callable[[], T], scheduler: Threads | RemoteScheduler) -> T:
        outcome: Future[T] = Future()

        def do_work() -> None:
            try:
                with scheduler.active():
                    result = work()
                outcome.set_result(result)
            except BaseException as error:
                outcome.set_exception(error)

        try:
            threading.Thread(target=do_work, name="daskcluster-job", daemon=True).start()
            while not wait([outcome], LOOK_EVERY).done:
                with suppress(UnreachableError):  # a hiccup of the storage should not end a long fit
                    self._checkpoint.write_if_due()
                self._look()
                scheduler.check()
            if outcome.exception():
                scheduler.check()  # a lost scheduler shows in the work as any of several errors
            self._look()
            return outcome.result()
        except BaseException as error:
            self._abandoned = True
            if not isinstance(error, InputError):  # which calls for another job, not for this one again
                with suppress(Exception):
                    self._lease.check()
                    self._checkpoint.write()
            raise

    def _look(self) -> None:
        if self._lease.lost:
            self._lease.check()
        with suppress(UnreachableError):
            if cancel_requested(self._state, self._lease.token):
                raise Cancelled("The job was cancelled. The same command resumes it.")
