"""Arrow tables as other programs store them, brought to the types that the rest of the code handles."""

import numpy as np
import pyarrow as pa

from daskcluster.tables.names import distinct_names
from daskcluster.tables.sources import formats


def plain(rows: pa.Table) -> pa.Table:
    """With distinct column names, and no view types."""
    if (schema := formats.without_views(rows.schema)) != rows.schema:
        rows = rows.cast(schema)
    names = distinct_names(rows.column_names)
    return rows if names == rows.column_names else rows.rename_columns(names)


def plain_schema(schema: pa.Schema, name: str) -> pa.Schema:
    formats.refuse_too_wide(len(schema), name)
    if any(
        (field.metadata or {}).get(b"ARROW:extension:name", b"").startswith(b"pandas.") for field in schema
    ):
        import pandas as pd

        # Periods and intervals pass for plain numbers until a conversion makes pandas register its types.
        pa.array(pd.PeriodIndex([], freq="D").array)
        schema = pa.ipc.read_schema(schema.serialize())
    return plain(pa.Table.from_batches([], schema)).schema


def row_labels(schema: pa.Schema) -> list[str]:
    """The columns that pandas had as its index."""
    levels = (schema.pandas_metadata or {}).get("index_columns", [])
    names = (level if isinstance(level, str) else level["name"] for level in levels)
    return [str(name) for name in names if name is not None]


def range_index(schema: pa.Schema, n_rows: int) -> tuple[str, range] | None:
    """The name and values of an index that pandas has stored as a range, in place of a column."""
    for level in (schema.pandas_metadata or {}).get("index_columns", []):
        if isinstance(level, dict) and level["name"] is not None and str(level["name"]) not in schema.names:
            values = range(level["start"], level["stop"], level["step"])
            if len(values) == n_rows:  # else another program has cut the table since
                return str(level["name"]), values
    return None


def with_index(rows: pa.Table, index: tuple[str, range] | None, first_row: int) -> pa.Table:
    if index is None:
        return rows
    values = index[1][first_row : first_row + rows.num_rows]
    return rows.add_column(0, index[0], pa.array(np.arange(values.start, values.stop, values.step)))
