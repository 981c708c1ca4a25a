"""The example jobs, run as they are: by hand, and through Airflow, Prefect and the systemd unit."""

import configparser
import json
import shlex
import urllib.request
from datetime import UTC, datetime

import pandas as pd
import pytest

pytestmark = pytest.mark.servers

DAYS = ["2026-03-01", "2026-03-02", "2026-03-03"]


def summary(workflows, day):
    return json.loads((workflows / "jobs/results/nightly" / day / "summary.json").read_text())


def assert_second_day_follows_first(workflows):
    first, second = (summary(workflows, day) for day in DAYS[:2])
    assert first["n_clusters"] == second["n_clusters"] == 3
    assert not first.get("drift")
    assert second["drift"]["detected"] is False


def make_everyone_taller(file):
    people = pd.read_csv(file)
    people.assign(height_cm=people.height_cm + 15).to_csv(file, index=False)


def test_each_example_job_runs_by_the_commands_in_its_comment(workflows, programs):
    jobs = sorted((workflows / "jobs").glob("*.yaml"))  # fit-weekly comes before label-nightly
    for job in jobs:
        for line in job.read_text().splitlines():
            if line.startswith("#   daskcluster"):
                programs.run(*shlex.split(line[1:]), cwd=job.parent)
    assert len(list(workflows.glob("jobs/results/**/labels.csv"))) == len(jobs) == 4


def test_airflow_runs_the_dag_date_by_date(workflows, add_day, programs):
    def airflow(*arguments, **options):
        return programs.run(
            programs.environment("AIRFLOW_VENV") / "bin/airflow",
            *arguments,
            env={
                "AIRFLOW_HOME": programs.folder / "airflow",
                "AIRFLOW__CORE__DAGS_FOLDER": workflows / "airflow",
                "AIRFLOW__CORE__LOAD_EXAMPLES": False,
                "AIRFLOW__CORE__DAGBAG_IMPORT_TIMEOUT": 120,
                "DO_NOT_TRACK": 1,
                "SCARF_ANALYTICS": "false",
            },
            **options,
        )

    airflow("db", "migrate")
    for day in DAYS[:2]:
        add_day(day)
        airflow("dags", "test", "daskcluster_nightly", day)
    assert_second_day_follows_first(workflows)

    make_everyone_taller(add_day(DAYS[2]))
    dag = workflows / "airflow/nightly.py"
    # One retry, and no wait before it.
    dag.write_text(
        dag.read_text().replace("timedelta(minutes=10)", "timedelta(0)").replace("retries=3", "retries=1")
    )
    output = airflow("dags", "test", "daskcluster_nightly", DAYS[2], exit_code=1)
    assert "exit code 3" in output
    assert summary(workflows, DAYS[2])["drift"]["detected"] is True


def test_prefect_backfills_in_order_and_stops_at_drift(workflows, add_day, programs):
    (port,) = programs.free_ports(1)
    venv = programs.environment("PREFECT_VENV")
    env = {
        "PREFECT_HOME": programs.folder / "prefect",
        "PREFECT_API_URL": f"http://127.0.0.1:{port}/api",
        "PREFECT_RUNNER_POLL_FREQUENCY": 1,
        "PREFECT_SERVER_UI_ENABLED": "false",
        "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
        "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
        "DO_NOT_TRACK": 1,
    }

    def get(path):
        with urllib.request.urlopen(f"{env['PREFECT_API_URL']}/{path}", timeout=10) as response:
            return json.load(response)

    server = programs.start(
        venv / "bin/prefect", "server", "start", "--host=127.0.0.1", f"--port={port}", env=env
    )
    programs.wait_until(lambda: get("health"), server)
    runner = programs.start(venv / "bin/python", workflows / "prefect/nightly.py", env=env)
    programs.wait_until(lambda: get("deployments/name/daskcluster/nightly"), runner)

    def backfill(first, last, **options):
        command = ["deployment", "run", "daskcluster/nightly", "--watch", "--watch-interval=1"]
        dates = [f"--param=first={first}", f"--param=last={last}"]
        programs.run(venv / "bin/prefect", *command, *dates, env=env, **options)

    files = [add_day(day) for day in [*DAYS, "2026-03-04"]]
    backfill(DAYS[0], DAYS[1])
    assert_second_day_follows_first(workflows)

    # A retry would come after ten minutes, which is longer than the test waits.
    make_everyone_taller(files[2])
    backfill(DAYS[2], "2026-03-04", exit_code=1)
    assert summary(workflows, DAYS[2])["drift"]["detected"] is True
    assert not (workflows / "jobs/results/nightly/2026-03-04").exists()


def test_systemd_accepts_the_units(workflows, programs):
    units = sorted((workflows / "systemd").iterdir())
    # A misspelt key is only a warning, which names its unit.
    assert "daskcluster" not in programs.run("systemd-analyze", "verify", *units)
    units[0].write_text(units[0].read_text().replace("Persistent=", "Persistant="))
    assert "daskcluster" in programs.run("systemd-analyze", "verify", *units)


def test_the_command_of_the_systemd_unit_runs_a_date_and_today(workflows, add_day, programs):
    unit = configparser.RawConfigParser(strict=False)
    unit.read(workflows / "systemd/daskcluster-nightly@.service")

    def start(instance):
        command = unit["Service"]["ExecStart"].replace("$$", "$").replace("%i", instance)
        programs.run(*shlex.split(command), cwd=workflows / "jobs")

    for day in DAYS[:2]:
        add_day(day)
        start(day)
    assert_second_day_follows_first(workflows)

    # Tomorrow too, should midnight pass meanwhile.
    days = [str(day.date()) for day in pd.date_range(datetime.now(UTC), periods=2)]
    for day in days:
        add_day(day)
    start("today")
    assert max(folder.name for folder in (workflows / "jobs/results/nightly").glob("2*")) in days
