"""Queries on SQLite and DuckDB. Those on PostgreSQL are with the servers."""

import gc
import os
import sqlite3
import tempfile
from contextlib import closing

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from daskcluster import InputError, fit_table, run_job
from daskcluster.tables.sources import formats
from daskcluster.tables.sources.databases import sqlite
from daskcluster.tables.sources.databases.hashing import hash_rows
from daskcluster.tables.sources.options import ReadOptions
from daskcluster.tables.sources.source import find_source

ALL = "SELECT * FROM people"
PEOPLE = pd.DataFrame({"id": range(300), "x": 20.0 * (np.arange(300) % 3) + np.sin(np.arange(300))})


@pytest.fixture(autouse=True)
def temporary(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", tempfile.mkdtemp(dir=tmp_path))
    return tempfile.tempdir


def execute(url, *statements):
    kind, path = url.split(":///")
    with closing((sqlite3 if kind == "sqlite" else duckdb).connect(path)) as connection:
        for statement in statements:
            connection.execute(statement)
        connection.commit()


@pytest.fixture(params=["sqlite", "duckdb"])
def url(request, tmp_path):
    url = f"{request.param}:///{tmp_path}/my shop#1.db"
    values = ", ".join(f"({row.id}, '{row.x!r}')" for row in PEOPLE.itertuples())
    execute(url, "CREATE TABLE people (id BIGINT, x DOUBLE)", f"INSERT INTO people VALUES {values}")
    return url


def read(url, query):
    opened = find_source(url, ReadOptions(query=query)).open()
    (schema,) = opened.schemas.values()
    return pa.concat_tables(rows for piece in opened.pieces for rows in piece.read(schema.names))


def test_a_query_gives_the_result_of_a_file(url, tmp_path, temporary):
    expected = fit_table(PEOPLE, 3).labels.tolist()
    job = {"input": url, "query": ALL, "output": tmp_path / "out", "n_clusters": 3}
    summary = run_job(job)
    assert pd.read_parquet(tmp_path / "out/labels.parquet").cluster.tolist() == expected
    run_job({"input": url, "query": f"{ALL} LIMIT 9", "model": job["output"], "output": tmp_path / "new"})
    assert pd.read_parquet(tmp_path / "new/labels.parquet").cluster.tolist() == expected[:9]
    assert not os.listdir(temporary)

    execute(url, f"CREATE TABLE t AS {ALL} ORDER BY x", "DROP TABLE people", "ALTER TABLE t RENAME TO people")
    assert run_job(job) == summary
    execute(url, "UPDATE people SET x = x + 1e-9 WHERE id = 7")
    with pytest.raises(InputError, match="has changed"):
        run_job(job)


def test_a_result_in_memory_keeps_the_rows_that_it_was_fitted_on(url, tmp_path, temporary):
    result = fit_table(url.split(":///")[1], 3, query=ALL)
    execute(url, "DELETE FROM people")
    result.save(tmp_path / "out")
    assert pd.read_parquet(tmp_path / "out/labels.parquet").cluster.tolist() == list(result.labels)
    del result
    gc.collect()
    assert not os.listdir(temporary)


def test_a_query_runs_once(tmp_path):
    query = "SELECT i % 2 * 100 + random() AS x, random() AS y FROM range(200) t(i)"
    job = {"input": "duckdb://", "query": query, "output": tmp_path / "out", "n_clusters": 1}
    run_job(job | {"scale": "none"})
    labels = pd.read_parquet(tmp_path / "out/labels.parquet")
    rows = labels[["x", "y"]]
    assert np.allclose(labels.distance, np.linalg.norm(rows - rows.mean(), axis=1), rtol=1e-5)


def test_the_date_and_a_path_beside_the_job_file(url, tmp_path):
    query = f"{ALL} WHERE '{{date}}' = '2027-01-02'"
    relative = url.replace(f"{tmp_path}/", "")
    (tmp_path / "job.yaml").write_text(f"input: '{relative}'\nquery: {query}\noutput: out\nn_clusters: 2")
    assert run_job(tmp_path / "job.yaml", "2027-01-02")["rows"] == 300


def test_rows_are_not_held_whole(monkeypatch):
    monkeypatch.setattr(formats, "BATCH_BYTES", 2**17)
    query = find_source("duckdb://", ReadOptions(query="SELECT * FROM range(500000)"))
    pieces = query.open().pieces
    assert sum(piece.n_rows for piece in pieces) == 500_000
    assert max(piece.size for piece in pieces) <= 2**17


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("SELECT hight FROM people", "Cannot query .*hight"),
        (f"{ALL} WHERE id < 0", "gave no rows"),
        ("DELETE FROM people RETURNING x", "read-?only"),
        (None, "is a database. Say which rows"),
    ],
)
def test_wrong_queries(url, query, message, temporary):
    with pytest.raises(InputError, match=message):
        read(url, query)
    assert not os.listdir(temporary)
    assert len(read(url, ALL)) == 300


def test_wrong_inputs(url, tmp_path):
    with pytest.raises(InputError, match="Cannot query"):
        read(url.replace("my shop", "absent"), ALL)
    assert not list(tmp_path.glob("absent*"))
    for inputs in ("host=db password=secret", [url, url]):
        with pytest.raises(InputError, match="as the only input") as caught:
            read(inputs, ALL)
        assert "secret" not in str(caught.value)


def test_a_failure_after_the_first_rows_is_no_end_of_the_rows():
    # With several threads, DuckDB 1.5 may report only that one has interrupted the others.
    rows = "SELECT if(i < 900000, i, error('too far')) FROM range(1000000) t(i)"
    with pytest.raises(InputError, match="too far"):
        read("duckdb://", f"SET threads = 1; {rows}")


@pytest.mark.parametrize("cells_at_once", [1, 9, 1000])
def test_sqlite_columns_whose_cells_differ_in_type(tmp_path, monkeypatch, cells_at_once):
    monkeypatch.setattr(sqlite, "_CELLS_AT_ONCE", cells_at_once)
    execute(url := f"sqlite:///{tmp_path}/a.db", "CREATE TABLE t (a)")
    rows = read(url, "VALUES (NULL, 1, 1), (NULL, 2, 2.5), (3, 2.5, ''), (4, NULL, 'n/a')")
    expected = [[None, None, 3, 4], [1.0, 2.0, 2.5, None], ["1", "2.5", "", "n/a"]]
    assert list(rows.to_pydict().values()) == expected


def test_duckdb_types():
    columns = (
        "1.50 AS a, [1, 2]::FLOAT[2] AS a, {'k': [DATE '2027-01-02']}, MAP {'k': 1}, 'x'::ENUM('x'), NULL"
    )
    source = find_source("duckdb://", ReadOptions(query=f"SELECT {columns}, uuid(), now(), 'x'::BLOB"))
    assert source.fingerprint() and len(set(source.open().schemas[source.name].names)) == 9
    with pytest.raises(InputError, match=r"'age' has a type that is not read: interval"):
        read("duckdb://", "SELECT INTERVAL 3 DAY AS age")


@pytest.mark.parametrize("front_door", ["run_job", "fit_table"])
def test_workers_that_cannot_see_the_temporary_files(client, tmp_path, temporary, monkeypatch, front_door):
    # The same path leads each process to its own working folder, as a local disk does on two machines.
    if not os.path.exists("/proc/self/cwd"):
        pytest.skip("needs /proc")
    monkeypatch.chdir(temporary)
    monkeypatch.setattr(tempfile, "tempdir", "/proc/self/cwd")
    query = "SELECT i % 3 * 20 + sin(i) AS x FROM range(300) t(i)"
    if front_door == "fit_table":
        with pytest.raises(InputError, match="cannot reach the query's rows"):
            fit_table("duckdb://", 3, query=query)
    else:
        summary = run_job({"input": "duckdb://", "query": query, "output": tmp_path / "out", "n_clusters": 3})
        assert [cluster["size"] for cluster in summary["clusters"]] == [100] * 3
        assert os.listdir(tmp_path / "out/.daskcluster") == ["manifest.json"]


SCHEMA = pa.schema({"a": pa.int64(), "b": pa.int64(), "text": pa.string(), "list": pa.list_(pa.float32())})
NUMBERS = st.none() | st.integers(0, 2)
ROWS = st.tuples(
    NUMBERS, NUMBERS, st.none() | st.text("ab", max_size=1), st.none() | st.lists(NUMBERS, max_size=2)
)


@given(st.lists(ROWS, min_size=2, max_size=6), ROWS, st.integers(0, 6))
def test_hashes_tell_rows_apart_but_not_their_batches(rows, other, cut):
    def hashes(rows, cut=0):
        table = pa.Table.from_pylist([dict(zip(SCHEMA.names, row, strict=True)) for row in rows], SCHEMA)
        return hash_rows(SCHEMA, filter(len, [table[:cut], table[cut:]]))

    assert hashes(rows, cut) == hashes(rows)
    assert hashes(rows[::-1]).in_any_order == hashes(rows).in_any_order
    assert (hashes(rows[::-1]).in_order == hashes(rows).in_order) == (rows[::-1] == rows)
    a, b, text, items = rows[0]
    for changed in (other, (b, a, text, items), (a, b, text, items and items[::-1])):
        assert (hashes([changed, *rows[1:]]).in_any_order == hashes(rows).in_any_order) == (
            changed == rows[0]
        )
