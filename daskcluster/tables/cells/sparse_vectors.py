"""Vectors as Spark ML stores them: a size, indices and values, or values alone for a dense one."""

from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from daskcluster.errors import InputError
from daskcluster.tables.arrow import SPARSE_VECTOR_FIELDS, from_numpy, list_ends, to_numpy

if TYPE_CHECKING:
    from scipy.sparse import csr_array


def lengths(vectors: pa.StructArray) -> pa.Array:
    _, size, _, values = vectors.flatten()
    return pc.coalesce(size.cast(pa.int64()), pc.list_value_length(values).cast(pa.int64()))


def as_rows(vectors: pa.StructArray, width: int) -> "csr_array":
    """A missing vector is an empty row, and a null among the values is NaN."""
    from scipy.sparse import csr_array

    _, size, indices, values = vectors.flatten()
    ends, is_sparse = list_ends(values), to_numpy(size.is_valid())
    counts = np.diff(ends)
    places = np.arange(ends[-1]) - np.repeat(ends[:-1], counts)
    if is_sparse.any():
        listed = indices.filter(size.is_valid())
        if not np.array_equal(np.diff(list_ends(listed)), counts[is_sparse]) or listed.flatten().null_count:
            raise InputError("A sparse vector does not have an index for each value. Write the input again.")
        places[np.repeat(is_sparse, counts)] = to_numpy(listed.flatten().cast(pa.int64()))
    if ((places < 0) | (places >= width)).any():
        raise InputError("A sparse vector has an index beyond its size. Write the input again.")
    numbers = values.flatten()
    numbers = numbers.cast(pa.float64()).fill_null(np.nan) if numbers.null_count else numbers
    rows = csr_array((to_numpy(numbers).copy(), places.astype(ends.dtype), ends), (len(vectors), width))
    rows.sum_duplicates()
    return rows


def from_rows(rows: "csr_array") -> pa.StructArray:
    n_rows, width = rows.shape
    ends = from_numpy(rows.indptr.astype(np.int64))
    fields = [
        from_numpy(np.zeros(n_rows, np.int8)),
        from_numpy(np.full(n_rows, width, np.int64)),
        pa.LargeListArray.from_arrays(ends, from_numpy(rows.indices.astype(np.int32, copy=False))),
        pa.LargeListArray.from_arrays(ends, from_numpy(rows.data)),
    ]
    return pa.StructArray.from_arrays(fields, SPARSE_VECTOR_FIELDS)
