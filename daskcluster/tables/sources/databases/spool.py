"""A stream of rows, kept in temporary Arrow files so that it can be read again and in parallel."""

import shutil
import tempfile
import weakref
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa

from daskcluster.errors import InputError
from daskcluster.storage.folder import Folder
from daskcluster.storage.paths import storage_errors
from daskcluster.tables.sources import formats
from daskcluster.tables.sources.databases.hashing import Hashes, hash_rows
from daskcluster.tables.sources.formats import typed
from daskcluster.wording import mention

Stream = Generator[pa.Table, None, None]


@dataclass(frozen=True)
class _Origin:
    name: str
    partition: tuple[tuple[str, str], ...] = ()


@dataclass(frozen=True)
class Spooled:
    """One file of a spool."""

    file: _Origin
    folder: Folder
    number: int
    size: int
    n_rows: int
    schema: pa.Schema

    def read(self, columns: Sequence[str]) -> Iterator[pa.Table]:
        path = self.folder.locate(f"{self.number}.arrow")
        with storage_errors(str(self.folder)):
            data = pa.memory_map(path) if self.folder.is_local else self.folder.fs.cat_file(path)
            rows = pa.ipc.open_stream(data).read_all()
        names = columns or self.schema.names
        # Not a safe cast, which refuses a large whole number in a column that also has fractions.
        yield rows.select(names).cast(pa.schema(map(self.schema.field, names)), safe=False)


class Spool:
    """The files last as long as this object, or any piece of it that has stayed in this process."""

    def __init__(self, name: str, stream: Stream) -> None:
        self.name, self.schema = name, pa.schema([])
        self._files: list[tuple[int, int]] = []  # the bytes and rows of each
        with storage_errors(tempfile.gettempdir(), writing=True):
            self.folder = Folder.at(tempfile.mkdtemp(prefix="daskcluster-query-"))
        self.remove = weakref.finalize(self.folder, shutil.rmtree, self.folder.path, ignore_errors=True)
        try:
            with closing(stream):
                for rows in _gathered(stream):
                    self._add(typed.plain(rows))
            if not self._files:
                raise InputError(f"The {mention('query')} on {name} gave no rows.")
        except BaseException:
            self.remove()
            raise

    @cached_property
    def hashes(self) -> Hashes:
        pieces = self.opened(self.folder).pieces
        return hash_rows(self.schema, (rows for piece in pieces for rows in piece.read(self.schema.names)))

    def opened(self, folder: Folder) -> formats.Opened:
        origin = _Origin(self.name)
        pieces = [Spooled(origin, folder, i, *sizes, self.schema) for i, sizes in enumerate(self._files)]
        return formats.Opened(pieces, {self.name: self.schema})

    def copied_to(self, folder: Folder) -> formats.Opened:
        folder.each(lambda name: folder.write(name, self.folder.read(name) or b""), self.folder.names())
        return self.opened(folder)

    def _add(self, rows: pa.Table) -> None:
        formats.refuse_too_wide(rows.num_columns, self.name)
        earlier = self.schema if self._files else rows.schema
        self.schema = pa.schema(map(self._widened, earlier, rows.schema.types))
        path = self.folder.locate(f"{len(self._files)}.arrow")
        with (
            storage_errors(f"the query's rows to {self.folder} (TMPDIR chooses that place)", writing=True),
            open(path, "wb") as file,
            pa.ipc.new_stream(file, rows.schema) as writer,
        ):
            writer.write_table(rows)
        self._files.append((rows.nbytes, rows.num_rows))

    def _widened(self, column: pa.Field, kind: pa.DataType) -> pa.Field:
        """SQLite's columns, and PostgreSQL's exact numbers, show their type only once all rows are seen."""
        if pa.types.is_interval(kind):
            raise unread_type(column.name, "interval")
        if (common := formats.common_type(column.type, kind)) is None:
            raise unread_type(column.name, f"{column.type} in some rows and {kind} in others")
        return pa.field(column.name, pa.float64() if pa.types.is_decimal256(common) else common)


def unread_type(column: str, kind: str) -> InputError:
    return InputError(
        f"Column {column!r} has a type that is not read: {kind}. In the {mention('query')}, leave it out, or "
        "cast it to a number, text or an array of numbers."
    )


def _gathered(stream: Stream) -> Iterator[pa.Table]:
    """Batches of one schema, joined until they are worth a file."""
    held: list[pa.Table] = []
    size = 0
    for rows in filter(len, stream):
        if held and (2 * size >= formats.BATCH_BYTES or rows.schema != held[0].schema):
            yield pa.concat_tables(held).combine_chunks()
            held, size = [], 0
        held.append(rows)
        size += rows.nbytes
    if held:
        yield pa.concat_tables(held).combine_chunks()
