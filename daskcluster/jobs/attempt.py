"""One attempt at a job's result: the pipeline, watched over and checkpointed, and then the publish."""

import logging
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from daskcluster.algorithms.monitor import Monitor
from daskcluster.jobs.checkpoint import Checkpoint
from daskcluster.jobs.identity import checkpoint_keys, hash_of
from daskcluster.jobs.lease import Lease
from daskcluster.jobs.plan import Basis, Plan
from daskcluster.jobs.scheduler import connect
from daskcluster.jobs.supervisor import Supervisor
from daskcluster.pipeline.outcome import Outcome
from daskcluster.pipeline.own_centers import saved_estimator
from daskcluster.pipeline.previous import History, Previous
from daskcluster.pipeline.recipe import Recipe
from daskcluster.pipeline.records import Summary
from daskcluster.pipeline.steps import estimator_steps, fit_steps, predict_steps
from daskcluster.redaction import redact_all
from daskcluster.storage.folder import Folder
from daskcluster.tables.sources.databases.query import Query
from daskcluster.wording import mention, spell

if TYPE_CHECKING:
    from distributed import Client

log = logging.getLogger("daskcluster")


def attempt(plan: Plan, lease: Lease, client: "Client | None") -> Summary:
    job, output, staging = plan.job, plan.output, plan.output.staging(lease.token)
    if isinstance(plan.source, Query):
        plan.source.shared = output.staging(f"{lease.token}-rows")  # cleared with the attempts
    basis = plan.basis()
    recipe, steps = _steps(plan, basis, staging)
    rows = plan.source.order if isinstance(plan.source, Query) else plan.input_fingerprint
    saved = Checkpoint(output.state, checkpoint_keys(recipe, rows, basis.summary["run"] if basis else None))
    if saved.format == 1 or plan.repairs_format_1():  # that work was begun under another default scaling
        recipe = replace(recipe, default_scale="standard")
    if saved.resumed:
        log.info("Resuming from the checkpoint of an earlier run.", extra={"notice": True})
    supervisor = Supervisor(output.state, lease, saved)

    def work() -> Summary:
        outcome = steps(recipe, supervisor)
        if job.fail_on_drift and not basis:
            note = f"There is no previous result, so {mention('fail_on_drift')} had nothing to compare with."
            outcome.summary["notes"].append(spell(note, job.spelling))
        assert outcome.labelled.written is not None
        return outcome.write(staging, outcome.labelled.written)

    with connect(job, client) as scheduler:
        staging.make()
        scheduler.require_access(staging)
        try:
            summary = supervisor.run(work, scheduler)
        except Exception:
            plan.source.require_unchanged()  # a file that changes under a reader fails in many ways
            raise
    plan.source.require_unchanged()
    summary["resumed"], summary["ran_on"] = saved.resumed, redact_all(scheduler.describe())
    _record_job(summary, plan, basis)
    return output.publish(lease, summary)


def _steps(
    plan: Plan, basis: Basis | None, staging: Folder
) -> tuple[Recipe, Callable[[Recipe, Monitor], Outcome]]:
    """The job's work. The model that it builds on is read now, so that a fault there shows at once."""
    job = plan.job
    if plan.model_file:
        estimator = saved_estimator(plan.model_file)
        return Recipe(job.given, job.spelling), lambda recipe, monitor: estimator_steps(
            plan.source, recipe, *estimator, staging, monitor
        )
    if basis and job.model:
        model = basis.output.model()
        return Recipe(job.given, job.spelling), lambda recipe, monitor: predict_steps(
            plan.source, recipe, model, staging, monitor
        )
    previous = basis and Previous(basis.output.model(), basis.summary, basis.output.folder)
    recipe = previous.recipe(job.given, job.spelling) if previous else Recipe(job.given, job.spelling)
    history = History(previous, plan.used_ids(), None if previous else plan.relative())
    return recipe, lambda recipe, monitor: fit_steps(plan.source, recipe, history, staging, monitor)


def _record_job(summary: Summary, plan: Plan, basis: Basis | None) -> None:
    """Add what a rerun needs in order to recognize this result."""
    summary["date"] = plan.date
    summary["settings"] |= plan.settings
    summary[plan.basis_key] = str(basis.output) if basis else redact_all(plan.model_file)
    if "drift" in summary:
        summary["drift_accepted"] = plan.accepts_drift()
    summary["input_fingerprint"] = plan.input_fingerprint
    summary["basis_fingerprint"] = basis.summary["fingerprint"] if basis else None
    summary["fingerprint"] = hash_of([plan.fingerprint, summary["basis_fingerprint"]])
