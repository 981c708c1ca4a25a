"""Hashes of a table's content, which do not depend on how its rows are cut into batches."""

import hashlib
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pandas.util import hash_array
from pyarrow import types

from daskcluster.tables.arrow import plain_array

_NULL = np.uint64(0x9E3779B97F4A7C15)  # any value that numbers are unlikely to hash to


class Hashes(NamedTuple):
    in_order: str
    in_any_order: str


def hash_rows(schema: pa.Schema, batches: Iterable[pa.Table]) -> Hashes:
    columns = repr([(column.name, str(column.type)) for column in schema])
    in_order, total, n_rows = hashlib.sha256(columns.encode()), 0, 0
    for rows in batches:
        hashes = _combined(map(plain_array, rows.columns), len(rows))
        in_order.update(hashes.astype("<u8").tobytes())
        total, n_rows = (total + int(hashes.sum())) % 2**64, n_rows + len(rows)
    return Hashes(in_order.hexdigest(), hashlib.sha256(f"{columns} {n_rows} {total}".encode()).hexdigest())


def _combined(columns: Iterable[pa.Array], n_rows: int) -> np.ndarray:
    hashes = np.ones(n_rows, np.uint64)
    for column in columns:
        hashes = hash_array(hashes + _of_cells(column))
    return hashes


def _of_cells(array: pa.Array) -> np.ndarray:
    kind = array.type
    if isinstance(kind, pa.BaseExtensionType):
        return _of_cells(array.storage)
    if types.is_map(kind):
        return _of_cells(array.cast(pa.list_(pa.struct([kind.key_field, kind.item_field]))))
    if types.is_struct(kind):
        hashes = _combined(map(plain_array, array.flatten()), len(array))
    elif types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind):
        hashes = _of_lists(array)
    elif types.is_temporal(kind):
        return _of_cells(array.view(pa.int32() if kind.bit_width == 32 else pa.int64()))
    elif types.is_integer(kind) or types.is_floating(kind) or types.is_boolean(kind):
        hashes = hash_array(array.fill_null(pa.scalar(0).cast(kind)).to_numpy(zero_copy_only=False))
    else:
        spelled = array.cast(pa.large_string()) if types.is_decimal(kind) else array
        values = spelled.cast(pa.large_binary()).fill_null(b"").to_numpy(zero_copy_only=False)
        hashes = hash_array(values, categorize=False)
    return np.where(array.is_null().to_numpy(zero_copy_only=False), _NULL, hashes)


def _of_lists(array: pa.Array) -> np.ndarray:
    """For each list, the sum of its items' hashes, each mixed with its position."""
    lengths = pc.list_value_length(array).fill_null(0).to_numpy()
    ends = np.cumsum(lengths)
    items = _of_cells(plain_array(array.flatten()))
    positions = np.arange(1, len(items) + 1) - np.repeat(ends - lengths, lengths)
    sums = np.concatenate([np.zeros(1, np.uint64), hash_array(items + positions.astype(np.uint64)).cumsum()])
    return sums[ends] - sums[ends - lengths]
