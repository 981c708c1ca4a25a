"""Zarr arrays, cut along their own chunks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import zarr
from fsspec.implementations.local import LocalFileSystem

from daskcluster.errors import InputError
from daskcluster.tables.sources import formats
from daskcluster.tables.sources.files import File
from daskcluster.tables.sources.formats import arrays
from daskcluster.tables.sources.source import Files
from daskcluster.wording import listing


@dataclass(frozen=True)
class RowRange:
    file: File
    size: int
    start: int
    stop: int

    def read(self, columns: Sequence[str]) -> Iterator[pa.Table]:
        # A store's stamp lists all its chunks, so one task checks it for all.
        with self.file.reading(check=self.start == 0):
            array = _open(self.file)
            values = np.asarray(array[self.start : self.stop])
        step = arrays.batch_rows(values.shape, values.dtype)
        for start in range(0, len(values), step):
            yield arrays.as_table(values[start : start + step])


def open_files(source: Files) -> formats.Opened:
    files = source.files
    pieces, schemas = [], {}
    for file in files:
        with file.reading():
            array = _open(file)
        shape, dtype = array.shape, np.dtype(array.dtype)
        arrays.check(shape, dtype, file.name)
        schemas[file.name] = arrays.as_table(np.empty((0, *shape[1:]), dtype)).schema
        step = arrays.part_rows(shape, dtype)
        step = step - step % array.chunks[0] or step
        for start in range(0, shape[0], step):
            stop = min(start + step, shape[0])
            pieces.append(RowRange(file, (stop - start) * arrays.row_bytes(shape, dtype), start, stop))
    return formats.Opened(pieces, schemas)


def _open(file: File) -> zarr.Array:
    """The array at the path, or the only one in the group there."""
    local = isinstance(file.fs, LocalFileSystem)
    store = file.path if local else zarr.storage.FsspecStore.from_mapper(file.fs.get_mapper(file.path))
    node = zarr.open(store, mode="r")
    if isinstance(node, zarr.Array):
        return node
    members = dict(sorted(node.arrays()))
    if len(members) != 1:
        raise InputError(
            f"{file.name} is a group of {len(members)} arrays ({listing(members)}). "
            f"Name one, as in {file.name}/{next(iter(members), 'NAME')}."
        )
    return members.popitem()[1]
