"""Runs a job so that running it again, at any moment and after any failure, is harmless."""

import datetime
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from daskcluster import __version__
from daskcluster.errors import DriftError, InputError
from daskcluster.jobs import checkpoint, status
from daskcluster.jobs.checkpoint import Checkpoint
from daskcluster.jobs.cluster import connect
from daskcluster.jobs.failures import explained
from daskcluster.jobs.job_file import JobSource, load_job, parse_date
from daskcluster.jobs.lease import Lease
from daskcluster.jobs.output import SUMMARY, Output, Summary, stopped_on_drift
from daskcluster.jobs.plan import Plan
from daskcluster.jobs.settings import Job
from daskcluster.jobs.supervisor import Supervisor
from daskcluster.redaction import redact_all

if TYPE_CHECKING:
    from distributed import Client

log = logging.getLogger("daskcluster")


def run_job(
    job: JobSource, date: str | datetime.date | None = None, client: "Client | None" = None
) -> Summary:
    """Run a job, as `daskcluster run` does, and return its summary.

    Parameters
    ----------
    job
        The path of a job file, or a dict of its keys.
    date
        What `{date}` in the job's paths stands for. Default: today.
    client
        The Dask client to run on, in place of the job's `scheduler` or `workers`.

    Raises
    ------
    InputError
        The input or the settings are wrong.
    DriftError
        The result is written, but it has drifted and the job sets `fail_on_drift`.
    UnreachableError
        The cluster or the storage did not answer, or another run holds the output. Retrying resumes.
    """
    with explained():
        summary = produce(load_job(job), parse_date(date), client)
    raise_on_drift(summary)
    return summary


def raise_on_drift(summary: Summary) -> None:
    if stopped_on_drift(summary):
        raise DriftError(f"{summary['drift']['verdict']} The result is written, and fail_on_drift is set.")


def produce(
    job: Job, date: str, client: "Client | None" = None, on_start: Callable[[], object] | None = None
) -> Summary:
    """Bring the job's output to its complete result.

    `on_start` is for a submitted job. It is called once `status` can tell what becomes of the run.
    """
    with explained():
        plan = Plan(job, date)
        output = plan.output
        if output.is_tidy() and (summary := plan.finished_result()):
            return _as_it_is(output, summary)
        with _holding(output, attended=on_start is None) as lease:
            output.finish_publish(lease)
            output.discard_attempts(lease)
            if summary := plan.finished_result():
                _as_it_is(output, summary)
            else:
                if on_start:
                    on_start()
                summary = _attempt(plan, lease, client)
            output.state.remove(checkpoint.NAME)
        return summary


def _as_it_is(output: Output, summary: Summary) -> Summary:
    log.info("%s already holds this result; nothing to do.", output, extra={"notice": True})
    return summary


def _attempt(plan: Plan, lease: Lease, client: "Client | None") -> Summary:
    from daskcluster.jobs.work import prepare  # slow to import, and not needed when there is nothing to do

    output, staging = plan.output, plan.output.staging(lease.token)
    basis = plan.basis()
    work = prepare(plan, basis, staging)
    saved = Checkpoint(output.state, f"{__version__} {plan.fingerprint} {basis and basis.summary['run']}")
    if saved.resumed:
        log.info("Resuming from the checkpoint of an earlier run.", extra={"notice": True})
    supervisor = Supervisor(output.state, lease, saved)
    with connect(plan.job, client) as scheduler:
        staging.make()
        scheduler.require_access(staging)
        try:
            summary = supervisor.run(lambda: work(supervisor), scheduler)
        except Exception:
            plan.require_same_input()  # a file that changes under a reader fails in many ways
            raise
    plan.require_same_input()
    summary |= {"run": lease.token, "resumed": saved.resumed, "ran_on": redact_all(scheduler.describe())}
    staging.write_json(SUMMARY, summary)
    output.publish(lease)
    return summary


@contextmanager
def _holding(output: Output, attended: bool) -> Iterator[Lease]:
    """Hold the output's lease, and leave behind only what `status` and the next run need."""
    is_new = output.folder.is_local and not output.folder.fs.exists(output.folder.path)
    try:
        with Lease(output.state) as lease:
            output.state.remove_drafts()
            output.state.remove(status.FAILURE)
            try:
                yield lease
            except BaseException as error:
                with suppress(Exception):
                    output.discard_attempts(lease)  # first, as it makes room on a full disk
                # A mistake that its maker has just read about need not litter the output.
                if not (attended and isinstance(error, InputError)):
                    with suppress(Exception):
                        lease.check()
                        status.record_failure(output.state, error)
                raise
            output.discard_attempts(lease)
            output.state.remove(status.CANCEL)
    finally:
        output.state.remove_if_empty()
        if is_new:
            output.folder.remove_if_empty()
