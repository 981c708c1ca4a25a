import json
import sqlite3
import sys
from contextlib import closing

import duckdb
import pandas as pd
import pyarrow as pa
import pytest

from tests.servers.conftest import postgres_server, postgres_url  # noqa: F401

SERVERS = [pytest.param(dialect, marks=pytest.mark.servers) for dialect in ("postgres", "spark")]


@pytest.fixture(params=["sqlite", "duckdb", *SERVERS])
def label(request):
    """Loads a frame into a real database, and returns what a model's query makes of it there."""
    run = request.getfixturevalue(f"in_{request.param}")

    def label(model, frame, table="order"):
        # NaN stays NaN in a column of numbers.
        rows = pa.table(
            {name: pa.array(cells, from_pandas=cells.dtype != float) for name, cells in frame.items()}
        )
        return run(rows, table, model.to_sql(table, request.param))

    return label


@pytest.fixture
def in_sqlite():
    with closing(sqlite3.connect(":memory:")) as database:
        yield through_cursor(database, "?", lambda cell: json.dumps(cell) if isinstance(cell, list) else cell)


@pytest.fixture
def in_postgres(postgres_url):  # noqa: F811
    import psycopg

    with psycopg.connect(postgres_url) as database:
        yield through_cursor(database, "%s", lambda cell: cell)


@pytest.fixture
def in_duckdb():
    def run(rows, table, query):
        with duckdb.connect() as database:
            database.register(table, rows)
            return fetched(database.execute(query))

    return run


@pytest.fixture(scope="session")
def in_spark(tmp_path_factory):
    sql = pytest.importorskip("pyspark.sql")
    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.pyspark.python": sys.executable,
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("spark")),
    }

    def run(rows, table, query):
        session.createDataFrame(rows).createOrReplaceTempView(f"`{table}`")
        answer = session.sql(query)
        return pd.DataFrame(answer.collect(), columns=answer.columns)

    with sql.SparkSession.builder.master("local[1]").config(map=settings).getOrCreate() as session:
        yield run


def through_cursor(database, placeholder, stored):
    def run(rows, table, query):
        types = {"int64": "bigint", "double": "float8", "bool": "boolean", "list<item: double>": "float8[]"}
        columns = ", ".join(
            f"{quoted(each.name)} {types.get(str(each.type), 'text')}" for each in rows.schema
        )
        database.execute(f"CREATE TABLE {quoted(table)} ({columns})")
        insert = f"INSERT INTO {quoted(table)} VALUES ({', '.join([placeholder] * rows.num_columns)})"
        database.cursor().executemany(insert, [list(map(stored, row.values())) for row in rows.to_pylist()])
        return fetched(database.execute(query))

    return run


def fetched(cursor):
    return pd.DataFrame(cursor.fetchall(), columns=[each[0] for each in cursor.description])


def quoted(name):
    return '"' + name.replace('"', '""') + '"'
