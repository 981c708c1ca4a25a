"""DuckDB: a file of its own, or no database at all, for a query that reads other files."""

import pyarrow as pa

from daskcluster.errors import InputError, UnreachableError
from daskcluster.redaction import redact
from daskcluster.storage.paths import optional_library
from daskcluster.tables.sources.databases.spool import Stream

_ROWS_AT_ONCE = 2**12  # few enough for rows that hold long vectors


def run(address: str, sql: str, name: str) -> Stream:
    duckdb = optional_library("duckdb", "duckdb", name)
    try:
        with duckdb.connect(address, read_only=address not in ("", ":memory:")) as connection:
            connection.execute("SET enable_progress_bar = false")
            rows = connection.sql(sql)  # None for a statement that gives no rows
            for batch in () if rows is None else rows.to_arrow_reader(_ROWS_AT_ONCE):
                yield pa.Table.from_batches([batch])
    except (duckdb.Error, OSError, pa.ArrowException) as error:  # once rows flow, errors come through Arrow
        kind = UnreachableError if "Could not set lock" in str(error) else InputError
        raise kind(f"Cannot query {name}: {redact(str(error))}") from None
