"""The nightly job as a Prefect 3 flow. Run this file to serve it, with the daskcluster command on PATH."""

import subprocess
from datetime import UTC, date, timedelta
from pathlib import Path

from prefect import Task, flow, task
from prefect.client.schemas import State, TaskRun
from prefect.runtime import flow_run

JOB = Path(__file__).resolve().parents[1] / "jobs" / "nightly.yaml"


def worth_a_retry(_task: Task, _run: TaskRun, state: State) -> bool:
    """Wrong input (exit code 2) and drift (3) would end the same way again."""
    return getattr(state.result(raise_on_failure=False), "returncode", None) not in (2, 3)


@task(task_run_name="{day}", retries=3, retry_delay_seconds=600, retry_condition_fn=worth_a_retry)
def cluster(day: date) -> None:
    command = ["daskcluster", "run", str(JOB), "--date", day.isoformat()]
    process = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    print(process.stdout)
    process.check_returncode()


@flow(name="daskcluster", log_prints=True)
def nightly(first: date | None = None, last: date | None = None) -> None:
    """Cluster the date that the run was scheduled for, or each date from first to last."""
    last = last or flow_run.scheduled_start_time.astimezone(UTC).date()
    first = first or last
    if first > last:
        raise ValueError(f"first is {first}, which is after last, {last}; give an earlier date.")
    for days in range((last - first).days + 1):
        cluster(first + timedelta(days))


if __name__ == "__main__":
    # One run at a time, as each date takes its cluster ids from the one before.
    nightly.serve(name="nightly", cron="0 2 * * *", global_limit=1)
