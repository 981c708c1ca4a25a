"""Runs a job so that running it again, at any moment and after any failure, is harmless."""

import datetime
import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from typing import TYPE_CHECKING

from daskcluster.errors import DriftError, InputError
from daskcluster.jobs import checkpoint, status
from daskcluster.jobs.failures import explained
from daskcluster.jobs.job import Job
from daskcluster.jobs.job_file import JobSource, load_job, parse_date
from daskcluster.jobs.lease import Lease
from daskcluster.jobs.output import Output, stopped_on_drift
from daskcluster.jobs.plan import Plan
from daskcluster.pipeline.records import Summary
from daskcluster.wording import Spelling, mention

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
    spelling: Spelling = "python" if isinstance(job, Mapping) else "job file"
    with explained(spelling):
        summary = produce(load_job(job, spelling), parse_date(date), client)
        raise_on_drift(summary)
    return summary


def raise_on_drift(summary: Summary) -> None:
    if stopped_on_drift(summary):
        raise DriftError(
            f"{summary['drift']['verdict']} That is an error, as {mention('fail_on_drift')} is set."
        )


def produce(
    job: Job, date: str, client: "Client | None" = None, on_start: Callable[[], object] | None = None
) -> Summary:
    """Bring the job's output to its complete result.

    `on_start` is for a submitted job. It is called once `status` can tell what becomes of the run.
    """
    with explained(job.spelling), closing(Plan(job, date)) as plan:
        output = plan.output
        if output.is_tidy() and (summary := plan.finished_result()):
            return _as_it_is(output, summary)
        with holding(output, on_start is None, job.spelling) as lease:
            if summary := plan.finished_result():
                _as_it_is(output, summary)
            else:
                if on_start:
                    on_start()
                from daskcluster.jobs.attempt import attempt  # slow to import

                summary = attempt(plan, lease, client)
            output.state.remove(checkpoint.NAME)
        return summary


def _as_it_is(output: Output, summary: Summary) -> Summary:
    log.info("%s already holds this result; nothing to do.", output, extra={"notice": True})
    return summary


@contextmanager
def holding(output: Output, attended: bool, spelling: Spelling = "python") -> Iterator[Lease]:
    """Hold the output's lease, and leave behind only what `status` and the next run need."""
    is_new = output.folder.is_local and not output.folder.fs.exists(output.folder.path)
    try:
        with Lease(output.state) as lease:
            output.state.remove_drafts()
            output.state.remove(status.FAILURE)
            try:
                output.finish_publish(lease)
                output.discard_attempts(lease)
                yield lease
            except BaseException as error:
                with suppress(Exception):
                    output.discard_attempts(lease)  # first, as it makes room on a full disk
                # A mistake that its maker has just read about need not litter the output.
                if not (attended and isinstance(error, InputError)):
                    with suppress(Exception):
                        lease.check()
                        status.record_failure(output.state, error, spelling)
                raise
            output.discard_attempts(lease)
            output.state.remove(status.CANCEL)
    finally:
        output.state.remove_if_empty()
        if is_new:
            output.folder.remove_if_empty()
