"""Small helpers over Arrow's types and arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

SPARSE_VECTOR_FIELDS = ["type", "size", "indices", "values"]  # as in Spark ML


def is_text(kind: pa.DataType) -> bool:
    return bool(types.is_string(kind) or types.is_large_string(kind) or types.is_string_view(kind))


def is_number(kind: pa.DataType) -> bool:
    return bool(types.is_integer(kind) or types.is_floating(kind) or types.is_decimal(kind))


def is_vector(kind: pa.DataType) -> bool:
    kind = value_type(kind)
    if is_sparse_vector(kind):
        return True
    listed = types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind)
    return bool(listed and (is_number(kind.value_type) or types.is_boolean(kind.value_type)))


def is_sparse_vector(kind: pa.DataType) -> bool:
    is_spark = types.is_struct(kind) and [field.name for field in kind] == SPARSE_VECTOR_FIELDS
    return bool(is_spark and is_vector(kind.field("values").type))


def item_type(kind: pa.DataType) -> pa.DataType:
    """The type of a vector's numbers."""
    return (kind.field("values").type if is_sparse_vector(kind) else kind).value_type


def value_type(kind: pa.DataType) -> pa.DataType:
    """The type of the values themselves, behind a dictionary or a tensor."""
    if isinstance(kind, pa.FixedShapeTensorType):
        return kind.storage_type
    return kind.value_type if types.is_dictionary(kind) else kind


def plain_array(column: pa.ChunkedArray | pa.Array) -> pa.Array:
    """The column as one array of its `value_type`."""
    if isinstance(column, pa.ChunkedArray):
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    if isinstance(column.type, pa.FixedShapeTensorType):
        return column.storage
    if types.is_dictionary(column.type):
        column = column.dictionary_decode()
    return column.cast(pa.string()) if types.is_string_view(column.type) else column


def to_numpy(array: pa.Array) -> np.ndarray:
    """The values of a numeric or boolean array, read-only, with anything at all in place of nulls.

    `Array.to_numpy` would turn integers with nulls into floats, and imports pandas, at 0.2 s.
    """
    if types.is_boolean(array.type):
        return to_numpy(array.cast(pa.uint8())).view(bool)
    letter = "f" if types.is_floating(array.type) else "i" if types.is_signed_integer(array.type) else "u"
    dtype = np.dtype(f"{letter}{array.type.byte_width}")
    if not len(array):
        return np.empty(0, dtype)
    values = np.frombuffer(array.buffers()[1], dtype, len(array), array.offset * dtype.itemsize)
    values.flags.writeable = False
    return values


def list_ends(lists: pa.Array) -> np.ndarray:
    """0, and then where each list ends in `lists.flatten()`. A null list is empty."""
    lengths = np.where(to_numpy(lists.is_valid()), to_numpy(pc.list_value_length(lists)), 0)
    ends = np.concatenate([[0], np.cumsum(lengths)])
    return ends.astype(np.int32) if ends[-1] < 2**31 else ends


def from_numpy(values: np.ndarray, valid: np.ndarray | None = None) -> pa.Array:
    """The inverse of `to_numpy`, with nulls where `valid` is false."""
    if values.dtype == bool:
        return from_numpy(values.view(np.uint8), valid).cast(pa.bool_())
    values = np.ascontiguousarray(values, values.dtype.newbyteorder("="))
    bitmap = None if valid is None else pa.py_buffer(np.packbits(valid, bitorder="little"))
    return pa.Array.from_buffers(
        pa.from_numpy_dtype(values.dtype), len(values), [bitmap, pa.py_buffer(values)]
    )


def from_strings(texts: Sequence[str]) -> pa.Array:
    """As `pa.array`, which imports pandas."""
    encoded = [text.encode() for text in texts]
    ends = np.cumsum([0, *map(len, encoded)], dtype=np.int64)
    return pa.LargeStringArray.from_buffers(len(texts), pa.py_buffer(ends), pa.py_buffer(b"".join(encoded)))


def null_where(mask: pa.Array | pa.ChunkedArray, values: pa.Array | pa.ChunkedArray) -> Any:
    return pc.if_else(mask, pa.nulls(1, values.type)[0], values)


def to_bytes(rows: pa.Table) -> pa.Buffer:
    """The rows in Arrow's stream format."""
    with pa.ipc.new_stream(sink := pa.BufferOutputStream(), rows.schema) as writer:
        writer.write_table(rows)
    return sink.getvalue()
