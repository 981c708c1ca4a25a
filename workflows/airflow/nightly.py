"""The nightly job as an Airflow 3 DAG. It needs the daskcluster command on the PATH of Airflow's workers."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG

JOB = Path(__file__).resolve().parents[1] / "jobs" / "nightly.yaml"

with DAG(
    "daskcluster_nightly",
    schedule="0 2 * * *",
    start_date=datetime(2025, 1, 1, tzinfo=UTC),
    max_active_runs=1,  # each date takes its cluster ids from the one before
):
    BashOperator(
        task_id="cluster",
        bash_command='daskcluster run "$JOB" --date "$DATE"',
        # A run that is triggered by hand may have no logical date.
        env={"JOB": str(JOB), "DATE": "{{ (dag_run.logical_date or dag_run.run_after) | ds }}"},
        append_env=True,
        max_active_tis_per_dag=1,  # a backfill is not bound by max_active_runs
        retries=3,  # harmless: a retry goes on from the checkpoint, or finds the result done
        retry_delay=timedelta(minutes=10),
    )
