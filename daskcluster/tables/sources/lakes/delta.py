"""Delta Lake, whose log the deltalake library follows."""

import os
from functools import partial
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from daskcluster.storage.folder import Folder
from daskcluster.storage.paths import optional_library
from daskcluster.tables.sources.lakes.snapshot import DataFile, Snapshot, not_read, reading_log
from daskcluster.tables.sources.source import Request

# The protocol lets a reader open a table only if it knows all of the table's reader features.
_FEATURES = {
    *("columnMapping", "deletionVectors", "timestampNtz", "typeWidening", "v2Checkpoint"),
    *("vacuumProtocolCheck", "variantType"),
}
# The settings in an Azure connection string, by the names that deltalake has for them.
_AZURE = {
    "AccountName": "account_name",
    "AccountKey": "account_key",
    "SharedAccessSignature": "sas_token",
    "BlobEndpoint": "endpoint",
}


def current_snapshot(request: Request) -> Snapshot:
    folder = Folder.at(request.inputs[0])
    deltalake = optional_library("deltalake", "delta", str(folder))
    with reading_log(str(folder)):
        table = deltalake.DeltaTable(folder.url, storage_options=_storage_options(folder))
        for feature in table.protocol().reader_features or ():
            if feature.removesuffix("-preview") not in _FEATURES:
                raise not_read(str(folder), f"the Delta feature {feature}")
        schema, version = pa.schema(table.schema().to_arrow()), f"version {table.version()}"
    return Snapshot(
        request, str(folder), table.metadata().id, version, schema, partial(_files, table, folder)
    )


def _files(table: Any, folder: Folder) -> list[DataFile]:
    """The oldest first."""
    deleted = {}
    if "deletionVectors" in (table.protocol().reader_features or ()):
        for batch in pa.RecordBatchReader.from_stream(table.deletion_vectors()):
            for uri, kept in zip(batch["filepath"].to_pylist(), batch["selection_vector"], strict=True):
                deleted[unquote(uri)] = np.flatnonzero(~kept.values.to_numpy(zero_copy_only=False))
    actions = pa.table(table.get_add_actions())
    paths, times = actions["path"].to_pylist(), actions["modification_time"].to_pylist()
    files, root = [], unquote(table.table_uri).rstrip("/")
    for _, quoted, row in sorted(zip(times, paths, range(len(paths)), strict=True)):
        path = unquote(quoted)
        is_elsewhere = ":/" in quoted  # as in a shallow clone
        partition = dict(actions["partition"][row].items()) if table.metadata().partition_columns else {}
        positions = deleted.pop(path if is_elsewhere else f"{root}/{path}", np.empty(0, np.int64))
        files.append(DataFile(path if is_elsewhere else (folder / path).url, partition, positions))
    if deleted:
        raise not_read(
            str(folder), f"a deletion vector for {min(deleted)}, a file that its log does not list"
        )
    return files


def _storage_options(folder: Folder) -> dict[str, str]:
    """deltalake has a client of its own for the log. It reads the same variables as fsspec, but for these."""
    options = {"allow_http": "true"}  # matters only if the user has named such an endpoint
    if connection := getattr(folder.fs, "connection_string", None):
        settings = (setting.partition("=") for setting in connection.split(";"))
        options |= {f"azure_storage_{_AZURE[name]}": value for name, _, value in settings if name in _AZURE}
    elif "s3" in folder.fs.protocol and (endpoint := os.environ.get("AWS_ENDPOINT_URL_S3")):
        options["aws_endpoint_url"] = endpoint
    return options
