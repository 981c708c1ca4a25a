"""One column of one batch, read as numbers, vectors or categories."""

import unicodedata
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from daskcluster.tables.arrow import from_numpy, is_sparse_vector, is_text, plain_array, to_numpy
from daskcluster.tables.cells import sparse_vectors
from daskcluster.tables.cells.spelling import DAYS, MISSING_WORDS, SECONDS_A_DAY, parse_numbers

_TICKS_A_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


class Numbers(NamedTuple):
    """Each mask is None where it would be false throughout. Sparse values have one mask entry per row."""

    values: np.ndarray  # anything at all where `absent`
    absent: np.ndarray | None  # missing, or not a number
    words: np.ndarray | None = None  # not a number
    units: frozenset[str] = frozenset({""})


def read_numbers(column: pa.ChunkedArray | pa.Array, markers: Sequence[str]) -> Numbers:
    array, words, units = plain_array(column), None, frozenset({""})
    if pa.types.is_decimal(array.type) or pa.types.is_null(array.type):
        array = array.cast(pa.string())  # By way of text, a decimal rounds once, and a whole one not at all.
    if pa.types.is_duration(array.type):
        days = to_numpy(array.cast(pa.int64())) / (_TICKS_A_SECOND[array.type.unit] * SECONDS_A_DAY)
        array, units = from_numpy(days, to_numpy(array.is_valid())), frozenset({DAYS})
    if is_text(array.type):
        array, words, units = parse_numbers(array, markers)
    values = to_numpy(array)
    if values.dtype == bool:
        values = values.view(np.uint8)
    absent = to_numpy(array.is_null()) if array.null_count else None
    if values.dtype.kind == "f":
        absent = either(absent, np.isnan(values))
    for marker in markers:
        with suppress(ValueError), np.errstate(over="ignore"):
            number = int(marker) if marker.lstrip("-").isdecimal() else float(marker.replace(",", "."))
            absent = either(absent, values == number)
    return Numbers(values, absent, words, units)


def either(one: np.ndarray | None, other: np.ndarray | None) -> np.ndarray | None:
    if other is None or not other.any():
        return one
    return other if one is None else one | other


def vector_lengths(column: pa.ChunkedArray) -> np.ndarray:
    """The length of each row's vector; 0 for a missing one."""
    vectors = plain_array(column)
    lengths = (
        sparse_vectors.lengths(vectors) if is_sparse_vector(vectors.type) else pc.list_value_length(vectors)
    )
    return to_numpy(lengths.fill_null(0) if lengths.null_count else lengths)


def read_vectors(column: pa.ChunkedArray, width: int, markers: Sequence[str]) -> Numbers:
    """A row per vector. Each must have `width` numbers, or none."""
    present = vector_lengths(column) > 0
    if is_sparse_vector(column.type):
        items = from_numpy(sparse_vectors.as_rows(plain_array(column), width)[present].toarray().ravel())
    else:
        items = plain_array(column).flatten()
    flat = read_numbers(items, markers)
    values = flat.values.reshape(-1, width)
    absent = None if flat.absent is None else flat.absent.reshape(-1, width)
    if present.all():
        return Numbers(values, absent)
    all_values = np.zeros((len(present), width), values.dtype)
    all_absent = np.ones((len(present), width), bool)
    all_values[present] = values
    all_absent[present] = False if absent is None else absent
    return Numbers(all_values, all_absent)


def read_sparse(column: pa.ChunkedArray, width: int, markers: Sequence[str]) -> tuple[Numbers, np.ndarray]:
    """As `read_vectors`, but as a CSR array; and the rows with an entry that is missing or not finite."""
    from scipy.sparse import csr_array

    present = vector_lengths(column) > 0
    if is_sparse_vector(column.type):
        rows = sparse_vectors.as_rows(plain_array(column), width)
    else:
        items = plain_array(column).flatten().cast(pa.float64(), safe=False).fill_null(np.nan)
        rows = csr_array(to_numpy(items).reshape(-1, width))
        ends = rows.indptr[np.concatenate([[0], np.cumsum(present)])]
        rows = csr_array((rows.data, rows.indices, ends), (len(column), width))
    unsound = np.zeros(len(column), bool)
    if (
        entries := either(read_numbers(from_numpy(rows.data), markers).absent, np.isinf(rows.data))
    ) is not None:
        unsound[np.searchsorted(rows.indptr, np.flatnonzero(entries), "right") - 1] = True
    return Numbers(rows, either(None, ~present)), unsound


def category_key(text: str) -> str:
    """Spellings that differ in letter case, padding or the form of their accents are one category."""
    return unicodedata.normalize("NFKC", text).strip().casefold()


def read_categories(
    column: pa.ChunkedArray, markers: Sequence[str], values: Collection[str] = ()
) -> tuple[list[str], np.ndarray]:
    """The distinct spellings, and each row's position among them; -1 where it is missing.

    The `values`, in lower case, are missing only if the markers say so.
    """
    encoded = plain_array(column).cast(pa.large_string()).fill_null("").dictionary_encode()
    spellings = [text.strip() for text in encoded.dictionary.to_pylist()]
    missing = {word for word in MISSING_WORDS if word not in values}.union(map(category_key, markers))
    positions = [-1 if category_key(text) in missing else index for index, text in enumerate(spellings)]
    return spellings, np.array(positions, np.intp)[to_numpy(encoded.indices)]


def infinite(numbers: Numbers) -> np.ndarray | None:
    if numbers.values.dtype.kind != "f":
        return None
    found = np.isinf(numbers.values)
    return either(None, found if numbers.absent is None else found & ~numbers.absent)


def count_true(mask: np.ndarray | None) -> int:
    return 0 if mask is None else int(np.count_nonzero(mask))


def rows_of(mask: np.ndarray) -> np.ndarray:
    """The rows in which a mask over numbers or vectors is true anywhere."""
    return mask if mask.ndim == 1 else np.asarray(mask.any(axis=1))
