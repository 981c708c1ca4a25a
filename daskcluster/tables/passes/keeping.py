"""Keeping what the scan has parsed for the later passes: in memory if it fits, else on local disk.

This decides the speed, and never the result: whatever is not kept, or is lost, is read again.
"""

import shutil
import tempfile
import threading
import uuid
import weakref
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from operator import getitem
from typing import ClassVar, TypeVar, cast

import dask
import dask.threaded
import pyarrow as pa
from dask.delayed import Delayed, delayed

from daskcluster.engine.placement import capacity, memory_here
from daskcluster.engine.scheduling import active_scheduler, compute
from daskcluster.tables.arrow import to_bytes
from daskcluster.tables.sources import formats
from daskcluster.tables.sources.table import Batch, Part, PendingPart, Table
from daskcluster.tables.tasks import merged

# The fit keeps its features in another 30%, and workers spill at 60%.
_MEMORY_SHARE = 0.2
_DISK_SHARE = 0.5  # of the free space, as the labels may go to the same disk
_COSTLY_FORMATS = ("text", "jsonl")  # reading Arrow back is several times as fast as parsing these again

T = TypeVar("T")


@dataclass(frozen=True)
class Allowance:
    """What each part of one table may take."""

    growth: float = 0  # bytes of memory per byte of the part's stated size
    spool: str | None = None  # the name that its parts share a file under, if they may go to disk

    @classmethod
    def of(cls, table: Table) -> "Allowance":
        pieces = [piece for part in table.parts if isinstance(part, Part) for piece in part.pieces]
        if table.in_memory or all(isinstance(piece, formats.Held) for piece in pieces):
            return cls()
        size, client = sum(piece.size for piece in pieces), active_scheduler()[1]
        memory = memory_here(size) if client is None else capacity(client)[1]
        growth = _MEMORY_SHARE * memory / max(size, 1)
        costly = any(file.format in _COSTLY_FORMATS for file in table.files)
        return cls(growth if growth >= 1 else 0, uuid.uuid4().hex if costly else None)

    def __bool__(self) -> bool:
        return bool(self.growth or self.spool)


class _Spool:
    """A temporary file that has no name, so it goes with the last part that uses it, or with the process."""

    _open: ClassVar["weakref.WeakValueDictionary[str, _Spool]"] = weakref.WeakValueDictionary()
    _opening = threading.Lock()

    def __init__(self) -> None:
        folder = dask.config.get("temporary-directory", None) or tempfile.gettempdir()
        self._room = _DISK_SHARE * shutil.disk_usage(folder).free
        self._file = tempfile.TemporaryFile(dir=folder, buffering=0)  # noqa: SIM115
        self._lock, self._end = threading.Lock(), 0
        weakref.finalize(self, self._file.close)

    @classmethod
    def named(cls, name: str) -> "_Spool":
        with cls._opening:
            return cls._open.get(name) or cls._open.setdefault(name, cls())

    def put(self, rows: pa.Table) -> range:
        """Where the rows' bytes now are."""
        content = to_bytes(rows)
        with self._lock:
            place = range(self._end, self._end + len(content))
            self._file.seek(place.start)
            if place.stop > self._room or self._file.write(content) != len(content):
                raise OSError("no room for the rows")
            self._end = place.stop
        return place

    def get(self, place: range) -> pa.Table:
        content = pa.allocate_buffer(len(place))  # Arrow's pool reuses memory, which Python's does not.
        with self._lock:
            self._file.seek(place.start)
            self._file.readinto(content)
        return pa.ipc.open_stream(content).read_all()


@dataclass(frozen=True)
class _InMemory(Part):
    skipped: Counter[str]
    batches: Sequence[Batch]

    def read(self, schema: pa.Schema, skipped: Counter[str] | None = None) -> Iterator[Batch]:
        if skipped is not None:
            skipped.update(self.skipped)
        for batch in self.batches:
            yield Batch(batch.rows.select(schema.names), batch.origins, batch.parsed)

    def __sizeof__(self) -> int:
        """Dask places tasks and spills by this."""
        return sum(map(_bytes, self.batches))


@dataclass(frozen=True)
class _Spooled(Part):
    skipped: Counter[str]
    spool: _Spool
    # Per batch: its rows, its parsed columns, and its origins.
    batches: Sequence[tuple[range, range, tuple[tuple[str, int], ...]]]

    def read(self, schema: pa.Schema, skipped: Counter[str] | None = None) -> Iterator[Batch]:
        if skipped is not None:
            skipped.update(self.skipped)
        for rows, columns, origins in self.batches:
            yield Batch(self.spool.get(rows).select(schema.names), origins, self._parsed(columns))

    def read_numbers(self, schema: pa.Schema) -> Iterator[Batch]:
        for rows, columns, origins in self.batches:
            parsed = self._parsed(columns)
            whole = pa.table(parsed) if parsed.keys() >= set(schema.names) else self.spool.get(rows)
            yield Batch(whole.select(schema.names), origins, parsed)

    def _parsed(self, place: range) -> dict[str, pa.Array]:
        columns = self.spool.get(place)
        return {name: columns[name].chunk(0) for name in columns.column_names}

    def __reduce__(self) -> tuple[type[Part], tuple[object]]:
        """Another process cannot reach the file, so it gets the input's own part."""
        return Part, (self.pieces,)


def held_here(table: Table) -> bool:
    """Whether all of the table is kept in this process, whose threads will do the work."""
    on_threads = active_scheduler()[0] is dask.threaded.get
    return on_threads and all(isinstance(part, _InMemory) for part in table.readable)


def _bytes(batch: Batch) -> int:
    return sum(each.get_total_buffer_size() for each in (batch.rows, *batch.parsed.values()))


class Keeper:
    """Collects a part's batches as they are scanned."""

    def __init__(self, part: Part, allowance: Allowance) -> None:
        self._part, self._name = part, allowance.spool
        self._room = allowance.growth * part.size
        self._held: list[Batch] = []
        self._spool: _Spool | None = None
        self._spooled: list[tuple[range, range, tuple[tuple[str, int], ...]]] = []

    def add(self, batch: Batch, parsed: Mapping[str, pa.Array]) -> None:
        self._held.append(Batch(batch.rows, batch.origins, parsed))
        self._room -= _bytes(self._held[-1])
        if self._room >= 0:
            return
        held, self._held = self._held, []
        try:
            for each in held if self._name else ():
                self._spool = spool = self._spool or _Spool.named(str(self._name))
                self._spooled.append((spool.put(each.rows), spool.put(pa.table(each.parsed)), each.origins))
        except OSError:  # A full or read-only disk costs time only.
            self._name = None

    def kept(self, skipped: Counter[str]) -> Part:
        if self._room >= 0 and self._held:
            return _InMemory(self._part.pieces, skipped, self._held)
        if self._name and self._spool:
            return _Spooled(self._part.pieces, skipped, self._spool, self._spooled)
        return Part(self._part.pieces)


def compute_keeping(table: Table, pairs: Sequence[Delayed], merge: Callable[[list[T]], T]) -> T:
    """Merge the first of each pair. The second is a part, which `table` then reads in place of its own."""
    item, client = delayed(getitem), active_scheduler()[1]
    result = merged([item(pair, 0) for pair in pairs], merge)
    parts = [item(pair, 1) for pair in pairs]
    if client is not None:
        result, *tasks = client.persist([result, *parts], optimize_graph=False)
        table.kept[:] = [PendingPart(task, part.size) for task, part in zip(tasks, table.parts, strict=True)]
        return cast(T, compute(result)[0])
    whole, *table.kept[:] = compute(result, *parts)
    return cast(T, whole)
