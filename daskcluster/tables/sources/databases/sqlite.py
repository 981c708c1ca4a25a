"""SQLite, in which each cell has a type of its own, whatever its column declares."""

import sqlite3
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from daskcluster.errors import InputError, UnreachableError
from daskcluster.tables.sources.databases.spool import Stream, unread_type

_CELLS_AT_ONCE = 2**17


def run(address: str, sql: str, name: str) -> Stream:
    try:
        with closing(sqlite3.connect(f"{Path(address).absolute().as_uri()}?mode=ro", uri=True)) as connection:
            cursor = connection.execute(sql)
            names = [column[0] for column in cursor.description or ()]
            while names and (rows := cursor.fetchmany(1 + _CELLS_AT_ONCE // len(names))):
                yield pa.table(list(map(_column, names, zip(*rows, strict=True))), names)
    except sqlite3.Error as error:
        kind = UnreachableError if "database is locked" in str(error) else InputError
        raise kind(f"Cannot query {name}: {error}.") from None


def _column(name: str, cells: Sequence[object]) -> pa.Array:
    kinds = set(map(type, cells)) - {type(None)}
    if len(kinds) <= 1:
        return pa.array(cells)
    if bytes in kinds:
        raise unread_type(name, "bytes in some rows and not in others")
    # The same casts as between batches, so that a cell's value does not depend on its neighbours.
    common = pa.string() if str in kinds else pa.float64()
    apart = (pa.array([cell if type(cell) is kind else None for cell in cells]) for kind in kinds)
    return pc.coalesce(*(array.cast(common, safe=False) for array in apart))
