"""Queries on a real PostgreSQL."""

import json
from decimal import Decimal
from urllib.parse import quote

import pandas as pd
import pyarrow as pa
import pytest

from daskcluster import InputError, UnreachableError, fit_table, run_job
from daskcluster.jobs import submit
from daskcluster.jobs.job_file import load_job
from daskcluster.jobs.output import Output
from daskcluster.jobs.status import wait_for_end
from daskcluster.tables.sources.options import ReadOptions
from daskcluster.tables.sources.source import find_source

pytestmark = [pytest.mark.servers, pytest.mark.floors]

PASSWORD = "s3cr/et@pa%zz?wo#rd:"
FRAGMENTS = ("s3cr", "pa%zz", "wo#rd")


def execute(url, statement):
    import psycopg

    with psycopg.connect(url) as connection:
        connection.execute(statement)


def read(url, query):
    source = find_source(url, ReadOptions(query=query))
    assert source.fingerprint()
    opened = source.open()
    (schema,) = opened.schemas.values()
    return pa.concat_tables(rows for piece in opened.pieces for rows in piece.read(schema.names))


@pytest.fixture
def url(postgres_url):
    """With a password that is pasted as it is."""
    user = postgres_url.rpartition("/")[2]
    execute(
        postgres_url,
        f"""CREATE USER {user} PASSWORD '{PASSWORD}';
        CREATE TABLE people AS SELECT i AS id, (i % 3 * 20 + sin(i))::numeric(9, 3) AS x
            FROM generate_series(1, 300) i;
        GRANT ALL ON people TO {user}""",
    )
    return postgres_url.replace("tester:dummy-password", f"{user}:{PASSWORD}")


def test_fit_predict_and_rerun(url, postgres_url, tmp_path):
    job = {"input": url, "query": "SELECT * FROM people; ", "output": tmp_path / "out", "n_clusters": 3}
    summary = run_job(job)
    labels = pd.read_parquet(tmp_path / "out/labels.parquet")
    assert labels.groupby(labels.id % 3).cluster.nunique().tolist() == [1, 1, 1]
    assert list(fit_table(url, 3, query="TABLE people -- all").labels) == labels.cluster.tolist()
    new = run_job(
        {"input": url, "query": "SELECT 20 AS x", "model": job["output"], "output": tmp_path / "new"}
    )
    assert new["rows"] == 1
    execute(postgres_url, "UPDATE people SET x = x WHERE id < 9")  # which moves those rows to the end
    assert run_job(job) == summary
    execute(postgres_url, "DELETE FROM people WHERE id = 9")
    with pytest.raises(InputError, match="has changed"):
        run_job(job)


def test_the_password_reaches_no_result_and_no_log(url, programs, tmp_path):
    (closed,) = programs.free_ports(1)
    start, place = url.rsplit("@", 1)
    as_parameter = f"{start.removesuffix(f':{PASSWORD}')}@{place}?password={PASSWORD}"

    def fit(url, name, exit_code, query="TABLE people"):
        command = ("daskcluster", "fit", url, "--query", query, "-k", "3", "-o", tmp_path / name)
        return programs.run(*command, exit_code=exit_code)

    logs = [
        fit(url, "a", 0),
        fit(as_parameter, "b", 0),
        fit(f"{start}wrong@{place}", "c", 2),
        fit(url, "d", 2, "TABLE absent"),
        fit(f"{start}@127.0.0.1:{closed}/shop", "e", 75),
    ]
    assert "password authentication failed" in logs[2] and '"absent" does not exist' in logs[3]
    written = [file.read_text("latin-1") for file in tmp_path.rglob("*") if file.is_file()]
    assert not [word for word in FRAGMENTS for text in logs + written if word in text]


def test_a_submitted_job_that_fails_logs_no_password(url, client, programs, tmp_path):
    job = {"input": url, "query": "TABLE absent", "output": str(tmp_path / "out"), "n_clusters": 3}
    (tmp_path / "job.yaml").write_text(json.dumps(job))
    log = programs.run(
        "daskcluster", "submit", tmp_path / "job.yaml", "--scheduler", client.scheduler.address, exit_code=2
    )
    logs = str([log, client.get_worker_logs(), client.get_scheduler_logs(), client.get_events()])
    assert "absent" in logs and not [word for word in FRAGMENTS if word in logs]


def test_submit_outwaits_a_slow_query(postgres_url, scheduler_address, tmp_path, monkeypatch):
    monkeypatch.setattr(submit, "START_TIMEOUT", 10)
    query = "SELECT sin(i) AS x FROM pg_sleep(11), generate_series(1, 50) i"
    job = {"input": postgres_url, "query": query, "output": tmp_path / "out", "n_clusters": 2}
    submit.submit(load_job(job | {"scheduler": scheduler_address}, "python"), "2027-01-02")
    assert wait_for_end(Output(str(tmp_path / "out"))).exit_code == 0


def test_a_password_may_also_be_escaped(url):
    assert len(read(url.replace(PASSWORD, quote(PASSWORD, safe="")), "TABLE people")) == 300


def test_types(postgres_url):
    execute(postgres_url, "CREATE TYPE size AS ENUM ('small')")
    key = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"
    cells = {
        "12345678901234567890.01": Decimal("12345678901234567890.01"),
        "'NaN'::numeric IS NULL": False,
        "'Infinity'::numeric": float("inf"),
        "NULL::numeric": None,
        f"'{key}'::uuid": key,
        "'small'::size": "small",
        "ARRAY[1.5, 2]::real[]": [1.5, 2.0],
        "ARRAY[1.5, 2]": [1.5, 2.0],
        """'{"a": 1}'::jsonb""": '{"a": 1}',
        "'ab'::bytea": b"ab",
        "timestamptz '2027-01-02 03:04Z'": pd.Timestamp("2027-01-02 03:04Z"),
    }
    (row,) = read(postgres_url, f"SELECT {', '.join(cells)}").to_pylist()
    assert list(row.values()) == list(cells.values())
    for cell, kind in (("point(1, 2)", "point"), ("interval '1 day'", "interval"), ("1.25::money", "money")):
        with pytest.raises(InputError, match=f"type that is not read: {kind}"):
            read(postgres_url, f"SELECT {cell}")


def test_exact_numbers_that_grow_from_batch_to_batch(postgres_url):
    query = (
        "SELECT CASE WHEN i < 40 THEN i ELSE 1000.125 END, repeat('x', 2000000) FROM generate_series(1, 40) i"
    )
    assert read(postgres_url, query)[0].to_pylist() == [*range(1, 40), Decimal("1000.125")]


@pytest.mark.parametrize(
    ("cell", "error", "message"),
    [
        ("1 / (i - 40)", InputError, "division by zero"),
        (
            "CASE WHEN i = 40 THEN pg_terminate_backend(pg_backend_pid()) END",
            UnreachableError,
            "Cannot query",
        ),
    ],
)
def test_a_failure_after_the_first_rows_is_no_end_of_the_rows(postgres_url, cell, error, message):
    with pytest.raises(error, match=message):
        read(postgres_url, f"SELECT {cell}, repeat('x', 1000000) FROM generate_series(1, 50) i")


def test_a_query_changes_nothing(url):
    with pytest.raises(InputError, match="read-only"):
        read(url, "DELETE FROM people RETURNING x")
    assert len(read(url, "TABLE people")) == 300
