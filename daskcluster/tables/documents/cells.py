"""A column of documents with its terms counted, in the form in which it is kept between passes."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from daskcluster.tables.arrow import from_numpy, list_ends, plain_array, to_numpy
from daskcluster.tables.cells.spelling import without_missing
from daskcluster.tables.documents.terms import TermCounts, count_terms

COUNTED = pa.large_list(
    pa.struct({"term": pa.dictionary(pa.int32(), pa.large_string()), "count": pa.int32()})
)


def counted_cells(column: pa.ChunkedArray, markers: Sequence[str]) -> pa.Array:
    """Each document's terms and their counts; null where the cell is blank, or says N/A or the like."""
    if column.type == COUNTED:
        return plain_array(column)
    text = without_missing(plain_array(column).cast(pa.large_string()), markers)
    terms, counts = count_terms(text)
    places = pa.DictionaryArray.from_arrays(from_numpy(counts.indices.astype(np.int32, copy=False)), terms)
    entries = pa.StructArray.from_arrays([places, from_numpy(counts.data)], ["term", "count"])
    return pa.LargeListArray.from_arrays(
        from_numpy(counts.indptr.astype(np.int64)), entries, COUNTED, mask=text.is_null()
    )


def as_counts(cells: pa.Array) -> TermCounts:
    from scipy.sparse import csr_array

    terms, counts = cells.flatten().flatten()
    entries = to_numpy(counts), to_numpy(terms.indices), list_ends(cells)
    return TermCounts(terms.dictionary, csr_array(entries, (len(cells), len(terms.dictionary))))
