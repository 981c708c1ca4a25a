"""One version of a table, read from its Parquet files in parallel."""

import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from daskcluster.errors import DaskClusterError, InputError
from daskcluster.redaction import redact
from daskcluster.storage.paths import locate, storage_errors
from daskcluster.tables.sources import formats
from daskcluster.tables.sources.files import File, stamp
from daskcluster.tables.sources.formats import typed
from daskcluster.tables.sources.lakes.columns import position_of, with_current_names
from daskcluster.tables.sources.source import Files, Request

_FOOTERS_AT_ONCE = 16


@dataclass(frozen=True)
class DataFile:
    url: str
    # The value of each column that the file itself may lack, such as a partition's key.
    constants: Mapping[str, pa.Scalar]
    # The sorted positions of the rows that have been deleted.
    deleted: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))


@dataclass(frozen=True)
class Snapshot:
    request: Request
    name: str
    identity: str  # of the table, which one made anew in the same place does not share
    version: str
    schema: pa.Schema
    list_files: Callable[[], Sequence[DataFile]]
    untyped: bool = False

    def __post_init__(self) -> None:
        self.request.options.check("lake", self.name)

    @property
    def names(self) -> list[str]:
        return [self.name]

    def fingerprint(self) -> str:
        return hashlib.sha256(f"{self.identity} {self.version}".encode()).hexdigest()

    def require_unchanged(self) -> None:
        """A snapshot never changes: what is written meanwhile goes to the next one."""

    def open(self) -> formats.Opened:
        with reading_log(self.name):
            files = self.list_files()
        with ThreadPoolExecutor(_FOOTERS_AT_ONCE) as pool:
            pieces = [piece for cut in pool.map(self._cut, files) for piece in cut if piece.n_rows]
        if not pieces:
            raise InputError(f"{self.name} has no rows at {self.version}.")
        schema = pa.schema(
            zip(self.schema.names, typed.plain_schema(self.schema, self.name).types, strict=True)
        )
        return formats.Opened(pieces, {self.name: schema}, [f"Read {self.name} at {self.version}."])

    def _cut(self, data: DataFile) -> list["CurrentRows"]:
        fs, path = locate(data.url)
        with storage_errors(redact(data.url)):
            file = File(fs, path, *stamp(fs.info(path)), "parquet")
        with file.open() as stream:
            footer = pq.read_schema(stream)
        opened = Files(self.request, [file], []).open()
        names, stored = opened.schemas[file.name].names, list(footer)
        found = {column.name: position_of(column, stored) for column in self.schema}
        stored_as = {name: names[at] for name, at in found.items() if at is not None}
        pieces, start = [], 0
        for piece in opened.pieces:
            stop = start + piece.n_rows  # type: ignore[attr-defined]
            deleted = data.deleted[slice(*np.searchsorted(data.deleted, [start, stop]))] - start
            n_rows = stop - start - len(deleted)
            pieces.append(CurrentRows(piece, self.schema, stored_as, data.constants, deleted, n_rows))
            start = stop
        return pieces


@dataclass(frozen=True)
class CurrentRows:
    """A piece of a data file, with the table's present columns and without its deleted rows."""

    stored: formats.Piece
    schema: pa.Schema
    stored_as: Mapping[str, str]
    constants: Mapping[str, pa.Scalar]
    deleted: np.ndarray
    n_rows: int

    @property
    def file(self) -> formats.Origin:
        return self.stored.file

    @property
    def size(self) -> int:
        return self.stored.size

    def read(self, columns: Sequence[str]) -> Iterator[pa.Table]:
        start, names = 0, columns or self.schema.names[:1]
        for batch in self.stored.read([self.stored_as[name] for name in names if name in self.stored_as]):
            rows = pa.table({name: self._column(self.schema.field(name), batch) for name in names})
            if len(self.deleted):
                rows = rows.filter(~np.isin(np.arange(start, start + len(batch)), self.deleted))
            start += len(batch)
            yield rows

    def _column(self, column: pa.Field, batch: pa.Table) -> pa.Array | pa.ChunkedArray:
        if column.name in self.stored_as:
            return with_current_names(batch[self.stored_as[column.name]], column.type)
        if column.name in self.constants:
            return pa.repeat(self.constants[column.name], len(batch))
        return pa.nulls(len(batch), column.type)  # added since the file was written


def not_read(name: str, feature: str) -> InputError:
    return InputError(
        f"{name} uses {feature}, which is not read. Have the table's engine rewrite it without that, or "
        "export it to Parquet."
    )


@contextmanager
def reading_log(name: str) -> Iterator[None]:
    """The libraries have no one class for a log that they cannot follow."""
    try:
        with storage_errors(name):
            yield
    except (DaskClusterError, MemoryError):
        raise
    except Exception as error:
        raise InputError(f"Cannot read the table {name}: {redact(str(error))}") from None
