"""Iceberg, whose manifests the PyIceberg library follows."""

import json
import posixpath
import re
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from daskcluster.errors import InputError
from daskcluster.redaction import redact
from daskcluster.storage.folder import Folder
from daskcluster.storage.paths import locate, optional_library
from daskcluster.tables.sources.lakes import CATALOG, METADATA
from daskcluster.tables.sources.lakes.columns import FORMER_NAMES
from daskcluster.tables.sources.lakes.snapshot import DataFile, Snapshot, not_read, reading_log
from daskcluster.tables.sources.source import Request
from daskcluster.wording import listing


class _Storage:
    """PyIceberg's way to files, through the storage and the keys that every other input is read with."""

    def __init__(self) -> None:
        self.moved = ("", "")

    def url(self, logged: str) -> str:
        """The log has absolute paths, which in a copy of a table still lead to the original."""
        old, new = self.moved
        return new + logged.removeprefix(old) if old and logged.startswith(f"{old}/") else logged

    def new_input(self, location: str) -> Any:
        from pyiceberg.io.fsspec import FsspecInputFile

        fs, path = locate(self.url(location))
        return FsspecInputFile(path, fs)


def current_snapshot(request: Request) -> Snapshot:
    url = request.inputs[0].rstrip("/")
    name, storage = redact(url), _Storage()
    optional_library("pyiceberg", "iceberg", name)
    from pyiceberg.serializers import FromInputFile

    with reading_log(name):
        location = _metadata_location(url)
        metadata = FromInputFile.table_metadata(storage.new_input(location))
        if posixpath.basename(folder := posixpath.dirname(location)) == "metadata":
            storage.moved = metadata.location.rstrip("/"), posixpath.dirname(folder)
        schema = _schema(metadata)
    version = f"snapshot {metadata.current_snapshot_id}"
    identity = f"{metadata.table_uuid} {metadata.current_schema_id}"
    return Snapshot(
        request, name, identity, version, schema, partial(_files, name, metadata, schema, storage)
    )


def _metadata_location(url: str) -> str:
    if url.endswith(METADATA):
        return url
    if url.startswith(CATALOG):
        from pyiceberg.catalog import load_catalog

        catalog, _, table = url.removeprefix(CATALOG).partition("/")
        return load_catalog(catalog).load_table(table).metadata_location
    # Each commit writes a file with the next number: 00007-<uuid>.metadata.json, or v7.metadata.json.
    folder, numbered = Folder.at(url) / "metadata", dict[int, list[str]]()
    for name in folder.names():
        if name.endswith(METADATA) and (match := re.match(r"v?(\d+)[-.]", name)):
            numbered.setdefault(int(match[1]), []).append(name)
    latest = numbered.get(max(numbered, default=0), [])
    # Two with the first number are two tables in one folder, and the longer history may be the dropped one.
    rivals = {name for names in (latest, numbered.get(0, [])) if len(names) > 1 for name in names}
    if rivals or not latest:
        which = f", as it has {listing(sorted(rivals))}" if rivals else ""
        raise InputError(
            f"{folder} does not show which version of the table is current{which}. Give the current "
            f"metadata file as the input, or the table's name as {CATALOG}CATALOG/NAMESPACE.TABLE."
        )
    return (folder / latest[0]).url


def _schema(metadata: Any) -> pa.Schema:
    # Files that were added to the table, and not written by it, have names but no ids.
    mapped = {each.field_id: each.names for each in metadata.name_mapping() or ()}
    fields = []
    for own, column in zip(metadata.schema().fields, metadata.schema().as_arrow(), strict=True):
        former = {FORMER_NAMES: json.dumps(mapped.get(own.field_id, []))} if mapped else {}
        fields.append(column.with_metadata(column.metadata | former))
    return pa.schema(fields)


def _files(name: str, metadata: Any, schema: pa.Schema, storage: Any) -> list[DataFile]:
    from pyiceberg.table import DataScan

    try:
        tasks = list(DataScan(metadata, storage).plan_files())
    except ValueError as error:
        if "equality deletes" in str(error):
            raise not_read(name, "equality deletes") from None
        raise
    read_deletes = cache(partial(_read_deletes, name, storage))  # one such file serves many data files
    files = []
    for task in tasks:
        if task.file.file_format != "PARQUET":
            raise not_read(name, f"data files in the {task.file.file_format.name} format")
        deletes = [read_deletes(each.file_path, each.file_format.name) for each in task.delete_files]
        positions = [np.empty(0, np.int64), *(of(task.file.file_path) for of in deletes)]
        constants = _constants(metadata, schema, task.file)
        files.append(
            DataFile(storage.url(task.file.file_path), constants, np.unique(np.concatenate(positions)))
        )
    return files


def _constants(metadata: Any, schema: pa.Schema, file: Any) -> dict[str, pa.Scalar]:
    keys = {
        key.source_id: file.partition[position]
        for position, key in enumerate(metadata.specs()[file.spec_id].fields)
        if str(key.transform) == "identity"
    }
    values = {own.name: keys.get(own.field_id, own.initial_default) for own in metadata.schema().fields}
    return {
        name: pa.scalar(value, schema.field(name).type) for name, value in values.items() if value is not None
    }


def _read_deletes(name: str, storage: _Storage, path: str, format: str) -> Callable[[str], np.ndarray]:
    """Gives the positions that this file deletes from a data file."""
    from pyiceberg.table.deletion_vector import deletion_vectors_from_puffin_file
    from pyiceberg.table.puffin import PuffinFile

    if format not in ("PARQUET", "PUFFIN"):
        raise not_read(name, f"delete files in the {format} format")
    with storage.new_input(path).open() as stream:
        if format == "PARQUET":
            rows = pq.read_table(stream, columns=["file_path", "pos"], read_dictionary=["file_path"])
            return lambda file: rows.filter(pc.field("file_path") == file)["pos"].to_numpy()
        vectors = deletion_vectors_from_puffin_file(PuffinFile(stream.read()))
    by_file = {vector.referenced_data_file: vector.to_vector().to_numpy() for vector in vectors}
    return lambda file: by_file.get(file, np.empty(0)).astype(np.int64)
