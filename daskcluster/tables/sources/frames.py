"""pandas, Polars, Arrow and Dask tables, and dense and sparse matrices, as tables like those in files."""

import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import dask
import numpy as np
import pyarrow as pa

from daskcluster.engine.inputs.source import is_lazy
from daskcluster.engine.inputs.sparse import is_sparse
from daskcluster.engine.scheduling import compute
from daskcluster.errors import InputError
from daskcluster.tables.arrow import to_bytes, value_type
from daskcluster.tables.names import match_columns
from daskcluster.tables.sources import formats
from daskcluster.tables.sources.formats import arrays
from daskcluster.tables.sources.options import ReadOptions
from daskcluster.tables.sources.table import Part, PendingPart, Table
from daskcluster.wording import free_name

if TYPE_CHECKING:
    import pandas as pd

_TITLE = "a table"


@dataclass(frozen=True)
class _InMemory:
    """Stands where the rows of a file have their file."""

    name: str = "the table"
    partition: tuple[tuple[str, str], ...] = ()


@dataclass(frozen=True)
class _Slice:
    rows: pa.Table
    size: int
    file: _InMemory = _InMemory()

    def read(self, columns: Sequence[str]) -> Iterator[pa.Table]:
        for start, stop in _cuts(self.rows, self.size, formats.BATCH_BYTES):
            yield self.rows.slice(start, stop - start)

    def __reduce__(self) -> tuple[Callable[[pa.Buffer, int], "_Slice"], tuple[pa.Buffer, int]]:
        """Arrow's own pickle of a slice would hold the whole table."""
        return _slice_from, (to_bytes(self.rows), self.size)


def _slice_from(content: pa.Buffer, size: int) -> _Slice:
    return _Slice(pa.ipc.open_stream(content).read_all(), size)


def open_frame(frame: Any, options: ReadOptions) -> Table:
    options.check("frame", "a table in memory")
    if is_lazy(frame):
        return _open_lazy(frame)
    frame, row_labels = _with_index(frame) if _is_pandas(frame) else (frame, ())
    rows = as_arrow(frame)
    parts = [
        Part((_Slice(rows.slice(start, stop - start), rows.nbytes * (stop - start) // max(len(rows), 1)),))
        for start, stop in _cuts(rows, rows.nbytes, formats.PART_BYTES)
    ]
    return Table(_TITLE, rows.schema, tuple(parts), row_labels=row_labels, in_memory=True)


def as_arrow(frame: Any, wanted: Sequence[str] | None = None) -> pa.Table:
    """A table in memory as Arrow. If `wanted` columns are all there, the others may be left out."""
    if isinstance(frame, np.ndarray):
        arrays.check(frame.shape, frame.dtype, "The array")
        return arrays.as_table(frame)
    if is_sparse(frame):
        return arrays.sparse_table(frame, "The matrix")
    if _is_pandas(frame):
        return _from_pandas(frame, wanted)
    if hasattr(frame, "collect_schema"):  # Polars, whose own export has no string views
        frame = frame.lazy().collect().to_arrow()
    if not hasattr(frame, "__arrow_c_stream__"):
        raise InputError(
            f"The input is a {type(frame).__name__}; give a pandas, Polars, Arrow or Dask table, or a path."
        )
    rows = pa.table(frame)
    _require_distinct(rows.column_names)
    return rows.replace_schema_metadata().cast(formats.without_views(rows.schema).remove_metadata())


def _is_pandas(frame: object) -> bool:
    return "pandas" in sys.modules and isinstance(frame, sys.modules["pandas"].DataFrame)


def _cuts(rows: pa.Table, size: int, most_bytes: int) -> list[tuple[int, int]]:
    return formats.even_cuts(rows.num_rows, rows.num_rows * most_bytes // max(size, 1))


def _require_distinct(names: list[str]) -> None:
    if len(set(names)) < len(names):
        repeated = next(name for position, name in enumerate(names) if name in names[:position])
        raise InputError(f"The table has two columns named {repeated!r}; rename or drop one.")


def _with_index(frame: "pd.DataFrame", unnamed_too: bool = True) -> tuple["pd.DataFrame", tuple[str, ...]]:
    """The frame with an index that says something as its first columns, and their names."""
    index = frame.index
    is_plain = index.names == [None] and (not unnamed_too or type(index).__name__ == "RangeIndex")
    if is_plain:
        return frame, ()
    taken = set(map(str, frame.columns))
    names: list[str] = []
    for level in index.names:
        names.append(free_name("index" if level is None else str(level), {*taken, *names}))
    return frame.reset_index(names=names), tuple(names)


def _from_pandas(frame: "pd.DataFrame", wanted: Sequence[str] | None) -> pa.Table:
    names = list(map(str, frame.columns))
    _require_distinct(names)
    found = match_columns(wanted or (), names)
    needed = set(found.values() if wanted and len(found) == len(wanted) else names)
    columns = {}
    for position, name in enumerate(names):
        if name in needed:
            column = frame.iloc[:, position]
            try:
                columns[name] = pa.array(column, from_pandas=True)
            except (pa.ArrowException, TypeError, OverflowError):  # Such as numbers and words in one column.
                columns[name] = pa.array(column.astype("string"), from_pandas=True)
    return pa.table(columns)


def _open_lazy(frame: Any) -> Table:
    if not hasattr(frame, "columns"):
        raise InputError("The input is a Dask array or Series; give a Dask DataFrame, or fit it with KMeans.")
    empty, row_labels = _with_index(frame._meta, unnamed_too=False)
    kinds = {field.name: value_type(field.type) for field in as_arrow(empty).schema}
    # Only the rows can tell what a column of Python objects holds.
    if objects := [name for name, dtype in frame.dtypes.items() if dtype == np.dtype(object)]:
        partitions = frame[objects].to_delayed()
        for schema in compute(*map(dask.delayed(_schema_of), partitions)):
            for field in schema:
                kinds[field.name] = formats.common_type(kinds[field.name], field.type) or pa.large_string()
    parts = tuple(PendingPart(dask.delayed(_as_part)(partition)) for partition in frame.to_delayed())
    return Table(_TITLE, pa.schema(kinds), parts, row_labels=row_labels)


def _schema_of(partition: "pd.DataFrame") -> pa.Schema:
    return as_arrow(partition).schema


def _as_part(partition: "pd.DataFrame") -> Part:
    rows = as_arrow(_with_index(partition, unnamed_too=False)[0])
    return Part((_Slice(rows, rows.nbytes),))
