"""Arrow tables as other programs store them, brought to the types that the rest of the code handles."""

from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from daskcluster.errors import InputError
from daskcluster.tables.names import distinct_names
from daskcluster.tables.sources import formats

_SPARK_VECTOR = ["type", "size", "indices", "values"]


def plain(rows: pa.Table, name: str) -> pa.Table:
    """With distinct column names, no view types, and Spark ML's vectors as lists of numbers."""
    if (schema := formats.without_views(rows.schema)) != rows.schema:
        rows = rows.cast(schema)
    for position, field in enumerate(schema):
        if is_spark_vector(field.type):
            vectors = map(partial(_dense, field.name, name), rows.column(position).chunks)
            rows = rows.set_column(
                position, field.name, pa.chunked_array(list(vectors), pa.large_list(pa.float64()))
            )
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
    return plain(pa.Table.from_batches([], schema), name).schema


def is_spark_vector(kind: pa.DataType) -> bool:
    return bool(pa.types.is_struct(kind) and [field.name for field in kind] == _SPARK_VECTOR)


def _dense(column: str, name: str, vectors: pa.StructArray) -> pa.Array:
    """A sparse vector has a size and the indices of its values; a dense one has values alone."""
    _, size, indices, values = vectors.flatten()
    counts = values.value_lengths().fill_null(0).to_numpy()
    is_sparse = size.is_valid().to_numpy(zero_copy_only=False)
    lengths = np.where(is_sparse, size.fill_null(0).to_numpy(), counts)
    formats.refuse_too_wide(int(lengths.max(initial=0)), f"The vector {column!r} of {name}")
    row = np.repeat(np.arange(len(vectors)), counts)
    places = np.arange(len(row)) - (np.cumsum(counts) - counts)[row]
    places[is_sparse[row]] = indices.filter(size.is_valid()).flatten().to_numpy()
    if ((places < 0) | (places >= lengths[row])).any():
        raise InputError(f"Column {column!r} of {name} has a sparse vector with an index beyond its size.")
    offsets = np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])
    numbers = np.zeros(offsets[-1])
    numbers[offsets[row] + places] = values.flatten().to_numpy(zero_copy_only=False)
    return pa.LargeListArray.from_arrays(offsets, numbers, mask=pc.is_null(vectors))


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
