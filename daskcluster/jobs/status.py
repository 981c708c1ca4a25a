"""What has become of the job that writes to an output, read from the storage alone; and stopping it."""

import logging
import time
from dataclasses import dataclass, field
from typing import Any

from daskcluster.errors import DaskClusterError, DriftError, InputError, UnreachableError
from daskcluster.jobs import lease
from daskcluster.jobs.failures import explain
from daskcluster.jobs.output import Output, stopped_on_drift
from daskcluster.redaction import redact
from daskcluster.storage.folder import Folder
from daskcluster.wording import Spelling, counted, spell

FAILURE, CANCEL = "failure.json", "cancel.json"
POLL_EVERY = 0.5
# Dask starts a submitted job again when its worker dies, so a dead job gets this long to come back.
REVIVAL = 15.0

log = logging.getLogger("daskcluster")


class Cancelled(DaskClusterError):
    """Somebody asked the job to stop."""


@dataclass(frozen=True)
class Status:
    state: str  # running, done, failed, cancelled or dead
    message: str
    exit_code: int | None = None
    details: dict[str, Any] = field(default_factory=dict)


def read_status(output: Output) -> Status:
    # In the order in which a run writes them, so that an ending run is never missed.
    _, holder = lease.latest(output.state)
    failure = output.state.read_json(FAILURE)
    summary = output.summary()
    if holder and lease.is_alive(holder):
        about = {
            "host": holder["host"],
            "pid": holder["pid"],
            "seconds": round(time.time() - holder["started"]),
        }
        return Status("running", holder["progress"]["text"], None, about | holder["progress"])
    if failure:
        return Status(failure["state"], failure["message"], failure["exit_code"])
    if summary and (not holder or holder["token"] == summary["run"]):
        figures = {name: summary[name] for name in ("rows", "n_clusters")}
        if stopped_on_drift(summary):
            return Status("done", summary["drift"]["verdict"], DriftError.exit_code, figures)
        rows, clusters = counted(summary["rows"], "row"), counted(summary["n_clusters"], "cluster")
        return Status("done", f"{rows} in {clusters}", 0, figures)
    if holder:
        message = (
            f"The run on {holder['host']} ended without a word, at the stage "
            f"'{holder['progress']['stage']}'. The same command resumes it."
        )
        return Status("dead", message, UnreachableError.exit_code)
    raise InputError(f"There is no job and no result in {output}; give the job's output folder.")


def wait_for_end(output: Output) -> Status:
    seen_alive, stage = time.monotonic(), None
    while True:
        status = read_status(output)
        if status.state == "running":
            seen_alive = time.monotonic()
            stage, before = status.details.get("stage"), stage
            log.log(logging.DEBUG if stage == before else logging.INFO, "Running: %s", status.message)
        elif status.state != "dead" or time.monotonic() - seen_alive >= REVIVAL:
            return status
        time.sleep(POLL_EVERY)


def cancel(output: Output) -> Status:
    """Ask the running job, if there is one, to stop, and wait until it has."""
    asked = None
    while (status := read_status(output)).state == "running":
        token = (lease.latest(output.state)[1] or {}).get("token")
        if token and token != asked:
            output.state.write_json(CANCEL, {"token": (asked := token)})
        time.sleep(POLL_EVERY)
    if asked:
        output.state.remove(CANCEL)
    return status


def cancel_requested(state: Folder, token: str) -> bool:
    return (state.read_json(CANCEL) or {}).get("token") == token


def record_failure(state: Folder, error: BaseException, spelling: Spelling) -> None:
    known = explain(error)
    if not isinstance(error, Exception):
        known = Cancelled("The job was interrupted. The same command resumes it.")
    state.write_json(
        FAILURE,
        {
            "state": "cancelled" if isinstance(known, Cancelled) else "failed",
            "message": spell(known.message, spelling)
            if known
            else redact(f"{type(error).__name__}: {error}"),
            "exit_code": known.exit_code if known else 1,
        },
    )
