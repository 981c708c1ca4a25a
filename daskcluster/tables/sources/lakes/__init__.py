"""Delta Lake and Iceberg tables: Parquet files, with a log that says which of their rows are current."""

import glob
from importlib import import_module
from typing import TYPE_CHECKING

from daskcluster.storage.paths import locate
from daskcluster.tables.sources.files import FORMAT_OF, suffix_and_compression

if TYPE_CHECKING:
    from daskcluster.tables.sources.source import Request, Source

CATALOG = "iceberg://"
METADATA = (".metadata.json", ".metadata.json.gz")


def recognize(request: "Request") -> "Source | None":
    if len(request.inputs) != 1 or not (format := _format_at(request.inputs[0])):
        return None
    return import_module(f"{__name__}.{format}").current_snapshot(request)


def _format_at(url: str) -> str | None:
    if url.startswith(CATALOG) or url.endswith(METADATA):
        return "iceberg"
    if url.startswith(("http://", "https://")) or suffix_and_compression(url)[0] in FORMAT_OF:
        return None
    fs, path = locate(url)
    if glob.has_magic(path) and not fs.isdir(path):
        return None
    if fs.isdir(f"{path}/_delta_log"):
        return "delta"
    logged = fs.ls(f"{path}/metadata", detail=False) if fs.isdir(f"{path}/metadata") else []
    return "iceberg" if any(name.endswith(METADATA) for name in logged) else None
